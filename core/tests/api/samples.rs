//! Data to test with, and the short way to and from packets.

use batchwire_core::packet::Draft;
use batchwire_core::schema::{FieldSpec, SchemaBuilder, Segment};
use batchwire_core::{ArrayView, Batch, BatchView, Filter, Limits, Result};
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

pub type Named<'a> = [(&'a str, ArrayView<'a>)];

pub fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// Words in a random order: it shrinks, but has no shape.
pub fn text(len: usize) -> Vec<u8> {
    const WORDS: [&str; 5] = ["packet ", "a row of ", "schema, ", "the batch ", "streams. "];
    let words = noise(len, 0).into_iter().flat_map(|pick| WORDS[usize::from(pick) % 5].bytes());
    words.take(len).collect()
}

/// Calls `then` with the dict of these arrays.
pub fn with_batch<R>(fields: &Named<'_>, then: impl FnOnce(BatchView<'_>) -> R) -> R {
    let mut buffer = [0; 512];
    let mut builder = SchemaBuilder::new(&mut buffer);
    for (name, array) in fields {
        builder.push(FieldSpec::like(&[Segment::Key(name)], array));
    }
    let arrays: Vec<_> = fields.iter().map(|&(_, array)| array).collect();
    then(BatchView::new(builder.finish(&Limits::DEFAULT).unwrap(), &arrays).unwrap())
}

pub fn write(draft: Draft<'_>) -> Vec<u8> {
    let mut packet = vec![0xaa; draft.bound().unwrap()];
    let len = draft.write(&mut packet).unwrap();
    packet.truncate(len);
    packet
}

pub fn pack(fields: &Named<'_>) -> Vec<u8> {
    pack_as(Filter::Auto, fields)
}

pub fn pack_as(filter: Filter, fields: &Named<'_>) -> Vec<u8> {
    with_batch(fields, |batch| write(Draft::new(batch).with_filters(&|_| filter)))
}

/// The bytes of each field of a small packet.
pub fn unpack(packet: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut storage = [0xaa; 8192];
    let mut batch = Batch::new(&mut storage[..]);
    batch.unpack(packet)?;
    Ok(batch.view().arrays().map(|(_, array)| array.bytes().to_vec()).collect())
}
