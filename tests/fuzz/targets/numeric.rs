//! The numeric filter. An input is five settings and then bytes, which are taken as a block to
//! decode, as rows to encode, or as the recipe for a signal to encode.

#![no_main]

#[path = "../../../core/src/codec/numeric/model.rs"]
mod model;

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Packer};
use batchwire_fuzz::lz4::STORED;
use batchwire_fuzz::packet::repair_whole;
use batchwire_fuzz::samples::drifting;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const DTYPES: [DType; 7] =
    [DType::U8, DType::I16, DType::F16, DType::U32, DType::I64, DType::F32, DType::F64];
// What the bytes are taken as.
const BLOCK: u8 = 0;
const ROWS: u8 = 1;
const RECIPE: u8 = 2;

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (code, dtype) in (0..).zip(DTYPES) {
        let settings = |job| [job, code, 1, 99, 0];
        seeds.push([&settings(ROWS)[..], &drifting(400, 2 * dtype.size())].concat());
        for (kind, scale, offset) in [(0, 0.013, 0.0), (1, 100.0, 0.0), (2, 0.01, -273.15f64)] {
            let steps =
                [&drifting(40, 3)[..], &[0xff; 70], &[0xfe, 1, 0xfd, 0xfc], &[0; 70]].concat();
            let recipe =
                [&[kind][..], &f64::to_le_bytes(scale), &offset.to_le_bytes(), &steps].concat();
            let block = encode(dtype, [100, 2], &signal(dtype, [100, 2], &recipe).unwrap());
            seeds.push([&settings(RECIPE)[..], &recipe].concat());
            seeds.extend(block.map(|block| [&settings(BLOCK)[..], &block].concat()));
        }
    }
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let (&[job, dtype, channels, low, high], bytes) = input.split_first_chunk()?;
    let dtype = DTYPES[usize::from(dtype) % DTYPES.len()];
    let shape =
        [usize::from(u16::from_le_bytes([low, high]) % 1024) + 1, usize::from(channels % 4) + 1];
    let len = dtype.size() * shape[0] * shape[1];
    match job % 3 {
        _ if bytes.is_empty() => return None,
        BLOCK => return (bytes.len() < len).then(|| decode(dtype, shape, bytes))?.map(drop),
        ROWS => encode(dtype, shape, &bytes.repeat(len.div_ceil(bytes.len()))[..len]),
        _ => encode(dtype, shape, &signal(dtype, shape, bytes)?),
    };
    Some(())
}

/// Rows whose counts move by the recipe's steps and are scaled by its arithmetic. The highest steps
/// stand for odd values. Random bytes would never lead the encoder to a scale.
fn signal(dtype: DType, [rows, channels]: [usize; 2], recipe: &[u8]) -> Option<Vec<u8>> {
    let (&kind, recipe) = recipe.split_first()?;
    let (&scale, recipe) = recipe.split_first_chunk()?;
    let (&offset, steps) = recipe.split_first_chunk().filter(|(_, steps)| !steps.is_empty())?;
    let (scale, offset) = (f64::from_le_bytes(scale), f64::from_le_bytes(offset));
    let (mut count, mut bytes) = (29_000i64, Vec::new());
    for (at, &step) in steps.iter().cycle().take(rows * channels).enumerate() {
        count += (i64::from(step % 16) - 7) << (step / 16 % 4 * (kind / 4 % 8));
        let float = match (step, kind % 4) {
            (0xff, _) => f64::NAN,
            (0xfe, _) => -0.0,
            (0xfd, _) => f64::from_bits(at as u64),
            (0xfc, _) => f64::INFINITY,
            (_, 0) => count as f64 * scale + offset,
            (_, 1) => count as f64 / scale + offset,
            (_, 2) => (count as f32 * scale as f32 + offset as f32).into(),
            _ => (count as f64 * scale).sin(),
        };
        let bits = match dtype {
            DType::F32 => (float as f32).to_bits().into(),
            DType::F64 => float.to_bits(),
            _ => (count as u64).wrapping_mul(scale as u64 | 1).wrapping_add(offset as u64),
        };
        bytes.extend(&bits.to_le_bytes()[..dtype.size()]);
    }
    Some(bytes)
}

/// Checks that `content` comes back, also with `Auto`. Returns its block, unless that is plain.
fn encode(dtype: DType, shape: [usize; 2], content: &[u8]) -> Option<Vec<u8>> {
    let array = ArrayView::from_bytes(dtype, &shape, content).unwrap();
    let [_, packet] = [Filter::Auto, Filter::Numeric].map(|filter| {
        let packet = Packer::new().with_filter(filter).pack(&array).unwrap().to_vec();
        assert!(batchwire::unpack(&packet).unwrap().array(0).unwrap() == array);
        packet
    });
    let field = Packet::parse(&packet, &LIMITS).unwrap().fields().next().unwrap();
    let (size, block) =
        packet[packet.len() - 4 - field.encoded_len()..packet.len() - 4].split_first_chunk()?;
    let is_coded = u32::from_le_bytes(*size) >= STORED && block.len() < content.len();
    assert!(!is_coded || decode(dtype, shape, block).unwrap() == content);
    is_coded.then(|| block.to_vec())
}

/// Decodes `block` as the one block of a packet, and by the words of `docs/format.md`.
fn decode(dtype: DType, [rows, channels]: [usize; 2], block: &[u8]) -> Option<Vec<u8>> {
    let none = ArrayView::from_bytes(dtype, &[0, channels], &[]).unwrap();
    let mut packet = Packer::new().with_filter(Filter::None).pack(&none).unwrap().to_vec();
    *packet.last_mut().unwrap() = 4;
    packet[26..28].copy_from_slice(&(rows as u16).to_le_bytes());
    packet.extend([0x04, 0x22, 0x4d, 0x18, 0x60, 0x50, 0xfb]);
    packet.extend([&(block.len() as u32 | STORED).to_le_bytes(), block, &[0; 4]].concat());
    repair_whole(&mut packet);
    let mut output = vec![0xaa; dtype.size() * rows * channels];
    let field = Packet::parse(&packet, &LIMITS).unwrap().fields().next().unwrap();
    let found = field.decode_into(&mut output).map(|()| output);
    let expected = model::decode(block, dtype.size(), channels, rows).map(|values| {
        Vec::from_iter(
            values.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())),
        )
    });
    assert!(found.as_ref().ok() == expected.as_ref(), "{:?}", found.err());
    expected
}
