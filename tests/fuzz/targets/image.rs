//! The image filter. An input is six settings and then bytes, which are taken as a block to decode
//! or as the steps between the pixels of frames to encode.

#![no_main]

#[path = "../../../core/src/codec/image/model.rs"]
mod model;

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Packer, unpack};
use batchwire_fuzz::lz4::STORED;
use batchwire_fuzz::packet::repair_whole;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const DECODE: u8 = 0;
const ENCODE: u8 = 1;
/// As rows of one axis, whose shape the encoder must find. Each has a multiple of the steps.
const ENCODE_FLAT: u8 = 3;

fn seeds() -> Vec<Vec<u8>> {
    let steps = [0, 1, 0, 0, 255, 0, 2, 0, 0, 0, 254, 0, 1];
    let mut seeds = Vec::new();
    for (wide, layout) in (0..2).flat_map(|wide| (0..5).map(move |layout| (wide, layout))) {
        let settings = [wide, layout, 2, 3, 40];
        let (dtype, shape) = array(settings);
        let content = frames(dtype, &shape, &steps);
        let mut packer = Packer::new().with_filter(Filter::Image);
        let bytes = packer.pack(&ArrayView::from_bytes(dtype, &shape, &content).unwrap()).unwrap();
        let field = Packet::parse(bytes, &LIMITS).unwrap().fields().next().unwrap();
        let block = &bytes[bytes.len() - field.encoded_len()..bytes.len() - 4];
        seeds.extend([
            [&[DECODE], &settings[..], block].concat(),
            [&[ENCODE], &settings[..], &steps].concat(),
        ]);
    }
    for (wide, line) in [(0, 40), (0, 72), (1, 32)] {
        // A line goes up and down unevenly, and the next is a little brighter.
        let half = Vec::from_iter((0..line / 2).map(|at: u32| (at * at % 11) as u8));
        let down = half.iter().map(|step| step.wrapping_neg());
        let mut steps = Vec::from_iter(half.iter().copied().chain(down));
        steps[0] += 1;
        seeds.push([&[ENCODE_FLAT, wide, 0, 3, 47, 0], &steps[..]].concat());
    }
    seeds
}

fn array([wide, layout, rows, height, width]: [u8; 5]) -> (DType, Vec<usize>) {
    let [rows, height, width] = [rows % 4, height % 8, width].map(|len| usize::from(len) + 1);
    let shape = match layout % 5 {
        0 => vec![rows, height, width],
        1 => vec![rows, height, width, 3],
        2 => vec![rows, height, width, 4],
        3 => vec![rows, 3, height, width],
        _ => vec![rows, 4, height, width],
    };
    (if wide % 2 == 0 { DType::U8 } else { DType::U16 }, shape)
}

/// Few steps thus make frames that are smooth, and that repeat at any distance.
fn frames(dtype: DType, shape: &[usize], steps: &[u8]) -> Vec<u8> {
    let elements = steps.iter().cycle().take(shape.iter().product()).scan(0u16, |sum, &step| {
        *sum = sum.wrapping_add_signed(step.cast_signed().into());
        Some(sum.to_le_bytes())
    });
    elements.flat_map(|bytes| bytes.into_iter().take(dtype.size())).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[job, settings @ ..], bytes) = input.split_first_chunk::<6>()?;
    let (dtype, mut shape) = array(settings);
    if bytes.is_empty() {
        return None;
    } else if job % 2 == DECODE {
        return decode(dtype, shape, bytes);
    } else if job % 4 == ENCODE_FLAT {
        let lines = usize::from(settings[3]) + 1;
        shape = vec![shape[0], (lines * bytes.len()).min(1 << 14)];
    }
    let content = frames(dtype, &shape, bytes);
    let array = ArrayView::from_bytes(dtype, &shape, &content).unwrap();
    for filter in [Filter::Image, Filter::Auto] {
        let mut packer = Packer::new().with_filter(filter);
        assert!(unpack(packer.pack(&array).unwrap()).unwrap().array(0).unwrap() == array);
    }
    Some(())
}

/// Decodes `block` as the one block of a packet, and by the words of `docs/format.md`.
fn decode(dtype: DType, mut shape: Vec<usize>, block: &[u8]) -> Option<()> {
    let len = dtype.size() * shape.iter().product::<usize>();
    if block.len() >= len {
        return None;
    }
    let rows = std::mem::take(&mut shape[0]);
    let none = ArrayView::from_bytes(dtype, &shape, &[]).unwrap();
    let mut packet = Packer::new().with_filter(Filter::None).pack(&none).unwrap().to_vec();
    *packet.last_mut()? = 3;
    packet[26..28].copy_from_slice(&(rows as u16).to_le_bytes());
    packet.extend([0x04, 0x22, 0x4d, 0x18, 0x60, 0x50, 0xfb]);
    packet.extend([&(block.len() as u32 | STORED).to_le_bytes(), block, &[0; 4]].concat());
    repair_whole(&mut packet);
    let mut output = vec![0xaa; len];
    let field = Packet::parse(&packet, &LIMITS).unwrap().fields().next().unwrap();
    let found = field.decode_into(&mut output).map(|()| output);
    let expected = model::decode(block, dtype.size(), len);
    assert!(found.as_ref().ok() == expected.as_ref(), "{:?}", found.err());
    expected.map(drop)
}
