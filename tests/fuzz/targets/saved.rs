//! A saved replay buffer or a checkpoint. An input's first byte says which.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use batchwire::executor::{Component, Executor, Host, Scope, Space};
use batchwire::packet::Packet;
use batchwire::replay::{
    AddOptions, LoadOptions, ReplayBuffer, ReplayOptions, SaveOptions, SequenceOptions,
};
use batchwire::stream::{Reader, Writer};
use batchwire::{Array, ArrayView, Batch, DType, Filter, Nested, Packer};
use batchwire_fuzz::packet::repair_all;
use batchwire_fuzz::samples::{VALUES, drifting};
use batchwire_fuzz::scratch;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const CHECKPOINT: u8 = 0;
const REPLAY: u8 = 1;
/// From here on, the input is only what a buffer adds to its packets, which are made around it.
const METADATA: u8 = 0x40;
const BETWEEN: &[u8; 2] = b"\xfe\xfd";
/// Buffers whose planes have the image filter, plain and compact.
const IMAGES: [&[u8]; 2] = [
    include_bytes!("../../data/stored/v2/replay-images.bwire"),
    include_bytes!("../../data/stored/v2/replay-images-compact.bwire"),
];
const BUDGET: usize = 1 << 20;

fn seeds() -> Vec<Vec<u8>> {
    let (file, mut seeds) = (scratch::file(&[]), Vec::new());
    for (number, value) in VALUES.iter().enumerate() {
        let options = ReplayOptions::new().with_seed(1).with_max_rows(4 + number);
        let buffer = ReplayBuffer::new(BUDGET, options).unwrap();
        for _ in 0..3 * number {
            buffer.add(value).unwrap();
        }
        buffer.save(file.path()).unwrap();
        seeds.push([vec![REPLAY], fs::read(file.path()).unwrap()].concat());
    }
    // The last two have streams, and the very last an update and so a whole log.
    for (budget, max_rows, added) in [
        (BUDGET, 4, 8),
        (BUDGET, 9, 14),
        (1 << 17, 3, 5),
        (BUDGET, 2, 2),
        (BUDGET, 5, 6),
        (BUDGET, 5, 7),
    ] {
        let options = ReplayOptions::new().with_seed(1).with_max_rows(max_rows);
        let buffer = ReplayBuffer::new(budget, options).unwrap();
        let tags = AddOptions::new().with_streams(&[0, 1, 0, 2, 1, 0, 1][..added.min(7)]);
        let (rows, tags) = (stacks(0, added), if max_rows == 5 { tags } else { AddOptions::new() });
        buffer.extend_with(&ArrayView::new(&rows, &[added, 2, 16, 16]).unwrap(), &tags).unwrap();
        if added == 7 {
            for row in [0, 3] {
                buffer
                    .update(&[3], &ArrayView::new(&stacks(row, 1), &[1, 2, 16, 16]).unwrap())
                    .unwrap();
            }
            let mut compact = vec![REPLAY];
            buffer.save_to(&mut compact, SaveOptions::new().with_compact(true)).unwrap();
            seeds.push(compact);
        }
        buffer.save(file.path()).unwrap();
        let (mut reader, mut parts) = (Reader::open(file.path()).unwrap(), Vec::new());
        let mut first = buffer.ids().start as u8;
        while let Some(packet) = reader.next_packet().unwrap() {
            parts.push([&[first, packet.rows() as u8], packet.metadata().unwrap()].concat());
            first += packet.rows() as u8;
        }
        seeds.push([vec![METADATA], parts.join(&BETWEEN[..])].concat());
    }
    seeds.extend(IMAGES.map(|file| [&[REPLAY], file].concat()));
    executor().save(file.path()).unwrap();
    let mut checkpoint = [vec![CHECKPOINT], fs::read(file.path()).unwrap()].concat();
    seeds.push(checkpoint.clone());
    // Under another key, the checksum is not compared.
    let key = checkpoint.windows(5).position(|word| word == b"crc32").unwrap();
    checkpoint[key..][..5].fill(b'x');
    seeds.push(checkpoint);
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    match input.split_first()? {
        (&CHECKPOINT, bytes) => check_checkpoint(bytes.to_vec()),
        (&setting @ METADATA.., parts) => check_replay(file_of(parts)?, setting),
        (&setting, bytes) => check_replay(bytes.to_vec(), setting),
    }
}

/// Rows of two frames, each sharing one with the last. Frames are kept raw, as LZ4 or as patches.
fn stacks(first: usize, rows: usize) -> Vec<u8> {
    static FRAMES: LazyLock<Vec<u8>> =
        LazyLock::new(|| [drifting(6 * 256, 256), vec![9; 256], drifting(256, 256)].concat());
    Vec::from_iter((first..first + rows).map(|row| &FRAMES[row % 7 * 256..][..512])).concat()
}

/// A packet for each part, which is its first row's number, its count of rows and its metadata.
fn file_of(mut parts: &[u8]) -> Option<Vec<u8>> {
    let packer = Packer::new().with_filter(Filter::None);
    let mut writer = Writer::whole(Vec::new()).unwrap().with_packer(packer);
    for _ in 0..12 {
        let len = parts.windows(2).position(|pair| pair == BETWEEN).unwrap_or(parts.len());
        let (&[first, rows], metadata) = parts.split_off(..len)?.split_first_chunk()?;
        let rows = usize::from(rows % 16);
        let bytes = stacks(first.into(), rows);
        writer
            .write_with_metadata(&ArrayView::new(&bytes, &[rows, 2, 16, 16]).unwrap(), metadata)
            .unwrap();
        if parts.split_off(..2).is_none() {
            break;
        }
    }
    Some(writer.finish().unwrap())
}

/// A buffer that loads holds the file's last rows, draws only those, and loads again once saved.
fn check_replay(mut bytes: Vec<u8>, setting: u8) -> Option<()> {
    repair_all(&mut bytes);
    // Loading takes no limits, so what is over the small ones stops here.
    let (mut reader, mut packets) = (Reader::new(&bytes[..]).with_limits(LIMITS), Vec::new());
    while let Some(packet) = reader.next_packet().ok()? {
        packets.push((packet.bytes().to_vec(), packet.schema().bytes().to_vec(), packet.rows()));
    }
    let options = LoadOptions::new().with_evict(setting & 2 != 0);
    let options =
        if setting & 4 == 0 { options } else { options.with_max_bytes(usize::from(setting) << 10) };
    let file = scratch::file(&bytes);
    let buffer =
        ReplayBuffer::load(file.path(), options).map_err(|error| error.to_string()).ok()?;
    assert!(buffer.nbytes() <= buffer.max_bytes());

    let (mut held, mut expected) = (Batch::new(), Batch::new());
    // A compact file's rows have another schema, which lacks their frames.
    let is_plain = |schema: &Vec<u8>| *schema == packets[0].1;
    if let Some((packet, schema, rows)) = packets.iter().rfind(|it| it.2 > 0 && is_plain(&it.1)) {
        let schema = batchwire::schema::Schema::parse(schema, &LIMITS).unwrap();
        expected.unpack(Packet::parse_with_schema(packet, schema, &LIMITS).unwrap()).unwrap();
        buffer.get(&[buffer.ids().end - 1], &mut held).unwrap();
        let last = expected.nested().try_map(|array| array.slice_rows(rows - 1..*rows));
        assert_eq!(held.nested(), last.unwrap());
    }
    // Sampling trusts the planes and the links that loading took.
    let ids = Vec::from_iter(buffer.ids().take(32));
    if !ids.is_empty() {
        buffer.get(&ids, &mut held).unwrap();
    }
    let whole = SequenceOptions::new().with_whole(true).with_across_episodes(true);
    if let Ok(found) = buffer.sample_sequences(2, 2, &whole, &mut held) {
        assert!(found.ids.iter().all(|id| buffer.ids().contains(id)));
    }
    buffer.save(file.path()).unwrap();
    let again = ReplayBuffer::load(file.path(), LoadOptions::new().with_evict(true)).unwrap();
    let drawn = buffer.sample_prioritized(3, 0.5, &mut held).ok();
    if again.ids() == buffer.ids() {
        assert_eq!(again.sample_prioritized(3, 0.5, &mut expected).ok(), drawn);
    }
    if let Some((ids, weights)) = drawn {
        assert!(ids.iter().all(|id| buffer.ids().contains(id)));
        assert!(weights.iter().all(|weight| (0.0..=1.0).contains(weight)));
    }
    Some(())
}

fn executor() -> Executor<Host> {
    let create = |scope: &mut Scope<'_, Host>| {
        scope.variable("n", Array::zeros(DType::I16, &[2, 1])?.view())?;
        scope.floats("w", &[], || 0.5)?;
        scope.floats("e", &[0, 2], || 0.0)?;
        Ok(())
    };
    let mut executor = Executor::new(Default::default()).unwrap();
    executor.build([Component::new("m", create, [])], [("none", Nested::<Space>::None)]).unwrap();
    executor.set_step(12);
    executor
}

/// A checkpoint that loads gives the safetensors crate's values. One that does not changes nothing.
fn check_checkpoint(mut bytes: Vec<u8>) -> Option<()> {
    // The header is all but the variables' eight bytes, unless its length is far out.
    if let Some(len) = bytes.len().checked_sub(16).filter(|_| bytes[1] == 0) {
        bytes[..2].copy_from_slice(&(len as u16).to_le_bytes());
    }
    let state = |executor: &Executor<Host>| {
        let names = executor.variable_names().unwrap();
        let value = |name| executor.variable(name).unwrap().view().bytes().to_vec();
        Vec::from_iter(names.iter().map(|name| (name.to_string(), value(name))))
    };
    let mut executor = executor();
    let before = (state(&executor), executor.step());
    if executor.load(scratch::file(&bytes).path()).map_err(|error| error.to_string()).is_err() {
        assert_eq!((state(&executor), executor.step()), before);
        return None;
    }
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    for (name, value) in state(&executor) {
        assert_eq!(tensors.tensor(&name).unwrap().data(), value);
    }
    Some(())
}
