//! Times batchwire and plain LZ4 on the same rows, on one thread.
//!
//! The two take turns on each packet's rows, so both meet the same machine, and both reuse their
//! buffers. Ours are whole packets, with a schema and checksums. LZ4's are a bare block for each field.

use std::time::{Duration, Instant};

use batchwire::{ArrayView, Batch, Packer};

use crate::{Result, Source, liblz4};

/// A pass ends after this many plain bytes, and each time is that of the fastest pass.
const PASS_BYTES: usize = 32 << 20;
const PASSES: usize = 9;

type Fields<'a> = [(&'static str, ArrayView<'a>)];

/// What one codec made of some rows.
#[derive(Clone, Copy, Default)]
struct Score {
    bytes: usize,
    encoding: Duration,
    decoding: Duration,
}

trait Codec {
    /// Encodes and decodes `fields`, adds that to `score`, and says whether they came back the same.
    fn round_trip(&mut self, fields: &Fields<'_>, score: &mut Score) -> Result<bool>;
}

struct Ours(Packer, Batch);

impl Codec for Ours {
    fn round_trip(&mut self, fields: &Fields<'_>, score: &mut Score) -> Result<bool> {
        let Self(packer, batch) = self;
        let packet = timed(&mut score.encoding, || packer.pack(fields))?;
        timed(&mut score.decoding, || batch.unpack(packet))?;
        score.bytes += packet.len();
        Ok(fields.iter().all(|(name, array)| batch.array(*name).is_ok_and(|it| it == *array)))
    }
}

/// A block and its decoded bytes, for each field.
struct PlainLz4(Vec<(Vec<u8>, Vec<u8>)>);

impl Codec for PlainLz4 {
    fn round_trip(&mut self, fields: &Fields<'_>, score: &mut Score) -> Result<bool> {
        self.0.resize_with(fields.len(), Default::default);
        let mut is_same = true;
        for ((_, array), (block, decoded)) in fields.iter().zip(&mut self.0) {
            let plain = array.bytes();
            block.resize(liblz4::bound(plain.len()), 0);
            decoded.resize(plain.len(), 0);
            let len = timed(&mut score.encoding, || liblz4::compress(plain, block))?;
            timed(&mut score.decoding, || liblz4::decompress(&block[..len], decoded))?;
            score.bytes += len;
            is_same &= decoded == plain;
        }
        Ok(is_same)
    }
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    *total += started.elapsed();
    result
}

/// Prints a table of both codecs on the first rows of `source`.
pub fn print(source: &impl Source) -> Result<()> {
    let mut codecs: [&mut dyn Codec; 2] =
        [&mut Ours(Packer::new(), Batch::new()), &mut PlainLz4(Vec::new())];
    let (rows, plain, mut best) = pass(source.clone(), &mut codecs, 0)?;
    for number in 1..PASSES {
        for (best, score) in best.iter_mut().zip(pass(source.clone(), &mut codecs, number)?.2) {
            best.encoding = best.encoding.min(score.encoding);
            best.decoding = best.decoding.min(score.decoding);
        }
    }

    for (name, array) in source.clone().next_rows()?.unwrap_or_default() {
        println!("{name}: {}{:?}", array.dtype(), &array.shape()[1..]);
    }
    let speed = |time: Duration| plain as f64 / time.as_secs_f64() / 1e9;
    let [ours, theirs] = best.map(|Score { bytes, encoding, decoding }| {
        (bytes as f64 / rows as f64, plain as f64 / bytes as f64, speed(encoding), speed(decoding))
    });
    println!("{rows} rows of {} bytes, on one thread, best of {PASSES} passes\n", plain / rows);
    println!(
        "{:18}{:>12}{:>9}{:>13}{:>13}",
        "", "bytes a row", "ratio", "encode GB/s", "decode GB/s"
    );
    for (name, (row, ratio, encode, decode)) in [("batchwire", ours), (&liblz4::name(), theirs)] {
        println!("{name:18}{row:12.1}{ratio:9.2}{encode:13.2}{decode:13.2}");
    }
    let (ratio, encode, decode) = (ours.1 / theirs.1, ours.2 / theirs.2, ours.3 / theirs.3);
    println!("{:30}{ratio:8.2}x{encode:12.2}x{decode:12.2}x\n", "batchwire / liblz4");
    Ok(())
}

/// Returns the number of rows, their plain bytes, and each codec's score. The codecs go first in
/// turn, starting from `turn`.
fn pass(
    mut source: impl Source,
    codecs: &mut [&mut dyn Codec; 2],
    mut turn: usize,
) -> Result<(usize, usize, [Score; 2])> {
    let (mut rows, mut plain, mut scores) = (0, 0, [Score::default(); 2]);
    while plain < PASS_BYTES
        && let Some(fields) = source.next_rows()?
    {
        for which in [turn % 2, 1 - turn % 2] {
            if !codecs[which].round_trip(&fields, &mut scores[which])? {
                return Err("a codec gave back other bytes than it was given".into());
            }
        }
        rows += fields[0].1.rows();
        plain += fields.iter().map(|(_, array)| array.bytes().len()).sum::<usize>();
        turn += 1;
    }
    Ok((rows, plain, scores))
}
