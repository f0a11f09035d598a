//! The filters and the replay buffer's planes. An input is five settings and then bytes, which are
//! taken as rows to encode or as a block to decode.

#![no_main]

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Packer, unpack};
use batchwire_core::adapter::{Byte, Codec, Coding, Filtered, patch};
use batchwire_fuzz::lz4::{STORED, model};
use batchwire_fuzz::packet::{repair_whole, varint};
use batchwire_fuzz::samples::drifting;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const DTYPES: [DType; 5] = [DType::U8, DType::I16, DType::U32, DType::F32, DType::U64];
const FILTERS: [Filter; 4] = [Filter::None, Filter::Delta, Filter::Sensor, Filter::Auto];
// What is done with the bytes. The first four encode them, each with its filter.
const DELTA_BLOCK: u8 = 4;
const SENSOR_BLOCK: u8 = 5;
const PLANES: u8 = 6;
const PATCH: u8 = 7;

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![vec![PATCH, 0, 3, 3, 3, 0x21, 0, 7, 7]];
    for (code, dtype) in (0..).zip(DTYPES) {
        let rows = drifting(dtype.size() * 24 * 6, dtype.size() * 6);
        seeds.extend([0, 1, 2, 3, PLANES].map(|job| [&[job, code, 23, 1, 2], &rows[..]].concat()));
        let array = ArrayView::from_bytes(dtype, &[24, 2, 3], &rows).unwrap();
        for (job, filter) in [(DELTA_BLOCK, Filter::Delta), (SENSOR_BLOCK, Filter::Sensor)] {
            let mut packer = Packer::new().with_filter(filter);
            let bytes = packer.pack(&array).unwrap();
            let field = Packet::parse(bytes, &LIMITS).unwrap().fields().next().unwrap();
            let block = &bytes[bytes.len() - field.encoded_len()..bytes.len() - 4];
            if block.len() < rows.len() {
                seeds.push([&[job, code, 23, 1, 2], block].concat());
            }
        }
    }
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let (&[job, dtype, rows, height, width], bytes) = input.split_first_chunk()?;
    let dtype = DTYPES[usize::from(dtype) % DTYPES.len()];
    let shape = [rows, height, width].map(|len| usize::from(len) + 1);
    let len = dtype.size() * shape.iter().product::<usize>();
    if len > 1 << 17 || bytes.is_empty() {
        return None;
    }
    // Few bytes thus make many rows, with repeats at any distance.
    let content = || bytes.repeat(len.div_ceil(bytes.len()))[..len].to_vec();
    match job % 8 {
        job @ (DELTA_BLOCK | SENSOR_BLOCK) if bytes.len() < len => decode(job, dtype, shape, bytes),
        DELTA_BLOCK | SENSOR_BLOCK => None,
        PLANES => planes(dtype, shape, &content()),
        PATCH => apply(bytes, len),
        filter => encode(FILTERS[usize::from(filter)], dtype, shape, &content()),
    }
}

fn encode(filter: Filter, dtype: DType, shape: [usize; 3], content: &[u8]) -> Option<()> {
    let array = ArrayView::from_bytes(dtype, &shape, content).unwrap();
    let mut packet = Packer::new().with_filter(filter).pack(&array).unwrap().to_vec();
    assert!(unpack(&packet).unwrap().array(0).unwrap() == array);
    assert!(filter != Filter::None || model(&mut packet, false).unwrap() == content);
    Some(())
}

/// Decodes `block` as the one block of a packet, and by the words of `docs/format.md`.
fn decode(job: u8, dtype: DType, shape: [usize; 3], block: &[u8]) -> Option<()> {
    let (row, rows) = (dtype.size() * shape[1] * shape[2], shape[0]);
    let none = ArrayView::from_bytes(dtype, &[0, shape[1], shape[2]], &[]).unwrap();
    let mut packet = Packer::new().with_filter(Filter::None).pack(&none).unwrap().to_vec();
    packet.pop();
    let (entry, expected) = match job {
        DELTA_BLOCK => {
            // A distance beyond the block leaves only its matches, as in a stack of frames.
            let (filter, distance) = (Filter::Delta, usize::MAX);
            let coding =
                Coding::Filtered(Filtered { filter, element_size: 1, row_bytes: row, distance });
            let matched = delta_model(block, distance, row * rows);
            batchwire_fuzz::planes::check(block, coding, [rows, row], matched.as_deref());

            let distance = row.min(127);
            (vec![1, distance as u8], delta_model(block, distance, row * rows))
        }
        _ => (vec![2], sensor_model(block, dtype.size(), row, rows)),
    };
    packet.extend(entry);
    packet[26..28].copy_from_slice(&(rows as u16).to_le_bytes());
    packet.extend([0x04, 0x22, 0x4d, 0x18, 0x60, 0x50, 0xfb]);
    packet.extend([&(block.len() as u32 | STORED).to_le_bytes(), block, &[0; 4]].concat());
    repair_whole(&mut packet);
    let mut output = vec![0xaa; row * rows];
    let field = Packet::parse(&packet, &LIMITS).unwrap().fields().next().unwrap();
    let found = field.decode_into(&mut output).map(|()| output);
    assert!(found.as_ref().ok() == expected.as_ref(), "{:?}", found.err());
    expected.map(drop)
}

fn delta_model(mut block: &[u8], distance: usize, len: usize) -> Option<Vec<u8>> {
    let length = |nibble: u8, block: &mut &[u8]| {
        let more = if nibble == 15 { varint(block).filter(|&more| more <= len)? } else { 0 };
        Some(usize::from(nibble) + more)
    };
    let mut bytes = Vec::new();
    while bytes.len() <= len {
        let token = *block.split_off_first()?;
        let literals = length(token >> 4, &mut block)?;
        bytes.extend(block.split_off(..literals)?);
        if block.is_empty() {
            (distance..bytes.len()).for_each(|at| bytes[at] ^= bytes[at - distance]);
            return (bytes.len() == len).then_some(bytes);
        }
        let offset = little_endian(block.split_off(..2)?) as usize;
        let from = bytes.len().checked_sub(offset).filter(|_| offset > 0)?;
        (from..from + length(token & 15, &mut block)? + 4).for_each(|at| bytes.push(bytes[at]));
    }
    None
}

fn sensor_model(mut block: &[u8], size: usize, row: usize, rows: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; row * rows];
    for channel in (0..row).step_by(size) {
        let mode = *block.split_off_first()?;
        let mut value = little_endian(block.split_off(..size)?);
        let steps = match mode {
            0x40 => vec![0; rows],
            0x80 => vec![little_endian(block.split_off(..size)?); rows],
            shift if usize::from(shift) < 8 * size => {
                steps(&mut block, size, rows - 1)?.iter().map(|step| step << shift).collect()
            }
            _ => return None,
        };
        for (at, step) in (channel..bytes.len()).step_by(row).zip(steps.into_iter().chain([0])) {
            bytes[at..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            value = value.wrapping_add(step);
        }
    }
    block.is_empty().then_some(bytes)
}

fn steps(block: &mut &[u8], size: usize, count: usize) -> Option<Vec<u64>> {
    let (mut steps, mut pair) = (Vec::new(), 0);
    for group in 0..count.div_ceil(8) {
        pair = if size > 2 || group % 2 == 0 { *block.split_off_first()? } else { pair >> 4 };
        let width = match pair & 15 {
            _ if size > 2 => pair,
            15 => 16,
            nibble => nibble,
        };
        let packed = block.split_off(..width.into()).filter(|group| group.len() <= 8 * size)?;
        let (low, high) = packed.split_at(packed.len().min(32));
        let part = |bytes: &[u8], index: usize| {
            let bits = (index * bytes.len()..(index + 1) * bytes.len()).rev();
            bits.fold(0, |code, bit| code << 1 | u64::from(bytes[bit / 8] >> (bit % 8) & 1))
        };
        let codes = (0..8).map(|index| part(low, index) | part(high, index) << 32);
        steps.extend(codes.map(|code| if code % 2 == 0 { code / 2 } else { !(code / 2) }));
    }
    Some(steps)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The first row is a key frame. The last comes back from its patch, and from its own coding.
fn planes(dtype: DType, shape: [usize; 3], content: &[u8]) -> Option<()> {
    let len = content.len() / shape[0];
    let (key, plane) = (&content[..len], &content[content.len() - len..]);
    let (mut coded, mut decoded) = (vec![0; Codec::bound(len)], key.to_vec());
    assert_eq!(patch::estimate(key, plane, usize::MAX) == 0, key == plane);
    if let Some(written) = patch::encode(key, plane, &mut coded) {
        patch::apply(&coded[..written], &mut decoded).unwrap();
        assert!(decoded == plane);
    }
    if let Some((coding, written)) = Codec::new(dtype, &shape[1..]).compress(plane, len, &mut coded)
    {
        decoded.fill(0xaa);
        coding.decode(&coded[..written], &(), u8::write_only(&mut decoded)).unwrap();
        assert!(decoded == plane);
    }
    Some(())
}

/// Applies `bytes` as a patch, and run by run.
fn apply(bytes: &[u8], len: usize) -> Option<()> {
    let model = |mut runs: &[u8]| {
        let (mut plane, mut at) = (vec![0xaa; len], 0);
        while !runs.is_empty() {
            let token = little_endian(runs.split_off(..2)?) as usize;
            let (start, run) = (at + token / 16, runs.split_off(..=token % 16)?);
            at = start + run.len();
            plane.get_mut(start..at)?.copy_from_slice(run);
        }
        Some(plane)
    };
    let mut plane = vec![0xaa; len];
    let found = patch::apply(bytes, &mut plane).ok().map(|()| plane);
    assert!(found == model(bytes));
    found.map(drop)
}
