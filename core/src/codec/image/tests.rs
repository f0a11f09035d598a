use std::{vec, vec::Vec};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::layout::Channels;
use super::*;
use crate::DType;
use crate::codec::probe::WHOLE;
use crate::codec::sensor::Rows;
use crate::codec::slack;
use crate::wire::Sink;
use crate::write_only::Byte;

/// A layout of any kind, with lines of `width` pixels and an earlier frame at two distances.
pub(crate) fn any_layout(rng: &mut SmallRng, width: usize) -> ImageLayout {
    use Channels::*;
    let channels = *[Grey, Colour, Colour, WithAlpha, Planar].choose(rng).unwrap();
    let (element_size, height) = (rng.random_range(1..=2), rng.random_range(1..4));
    let mut layout = ImageLayout { channels, element_size, width, height, distances: [0; 2] };
    let frame = layout.frame_bytes() / element_size;
    layout.distances = [frame, frame + rng.random_range(1..=frame)];
    layout
}

/// Three frames, whose lines follow from earlier ones in each of the ways that the filter knows,
/// give or take noise of any strength.
pub(crate) fn any_frames(rng: &mut SmallRng, layout: &ImageLayout) -> Vec<u8> {
    let size = layout.element_size;
    let (line, channels) = (layout.stride() / size, layout.stride() / size / layout.width);
    let mut elements: Vec<u16> = Vec::new();
    for _ in 0..3 * layout.frame_bytes() / layout.stride() {
        let back = *[channels, line, layout.distances[0], layout.distances[1]].choose(rng).unwrap();
        let mut noise = |shared: usize| {
            let bits = rng.random_range(0..=8 * size) * rng.random_range(0..=2) / 2;
            let each =
                (0..line).map(|_| (rng.random::<i32>() >> 16 >> (16 - bits)) * i32::from(bits > 0));
            each.flat_map(|noise| vec![noise as u16; shared]).collect::<Vec<_>>()
        };
        let (brightness, colour) = (noise(channels), noise(1));
        let together = rng.random_range(1..=2);
        for at in 0..line {
            let earlier = elements.len().checked_sub(back).map_or(0, |at| elements[at]);
            let colour = colour[at / channels / together * channels + at % channels];
            elements.push(earlier.wrapping_add(brightness[at]).wrapping_add(colour));
        }
    }
    match size {
        1 => elements.iter().map(|&element| element as u8).collect(),
        _ => bytemuck::cast_slice(&elements).to_vec(),
    }
}

/// A block of random modes, codes and groups for three frames, and the length that it should
/// decode to. Most are valid.
pub(crate) fn any_block(rng: &mut SmallRng, layout: &ImageLayout) -> (Vec<u8>, usize) {
    let (size, planes, lines) = (layout.element_size, layout.planes(), 3 * layout.height);
    let mut header = [0; 40];
    let mut sink = Sink::new(&mut header);
    layout.write(&mut sink);
    let (mut block, mut codes, mut bytes) = (sink.finish().unwrap().to_vec(), Vec::new(), 0);
    for line in 0..lines {
        let up = line % layout.height > 0 && rng.random();
        let earlier = rng.random_range(0..=line / layout.height) as u8;
        let paired = size == 1 && planes > 1 && rng.random();
        let empty = *[0, 0, 6, rng.random::<u8>()].choose(rng).unwrap() % (1 << planes);
        block.push(u8::from(up) | earlier << 1 | u8::from(paired) << 3 | empty << 4);
        for start in (0..layout.width).step_by(32 / size) {
            let pixels = (layout.width - start).min(32 / size);
            for plane in (0..planes).filter(|plane| empty >> plane & 1 == 0) {
                let byte: u8 = rng.random();
                let second = if size == 1 { pixels.saturating_sub(16) } else { pixels };
                for (code, count) in [(byte % 16, pixels.min(16)), (byte / 16, second)] {
                    let count =
                        if paired && plane > 0 && code >= 8 { count.div_ceil(2) } else { count };
                    bytes += (count * [0, 1, 2, 3, 4, 5, 6, 8][usize::from(code % 8)]).div_ceil(8);
                }
                codes.push(byte);
            }
        }
    }
    block.extend((0..bytes).map(|_| rng.random::<u8>()).chain(codes));
    (block, 3 * layout.frame_bytes())
}

fn encoded(bytes: &[u8], layout: &ImageLayout) -> Option<Vec<u8>> {
    let mut block = vec![0; bytes.len() + slack(bytes.len())];
    let len = encode(bytes, layout, &mut block)?;
    Some(block[..len].to_vec())
}

fn decoded(block: &[u8], size: usize, len: usize) -> Result<Vec<u8>, ErrorKind> {
    let mut output = vec![0xaa; len];
    decode(block, size, u8::write_only(&mut output)).map(|()| output)
}

/// Frames of 48 by 96 grey pixels: a slope under noise that is `noise` wide and differs by frame.
fn slope(frames: usize, noise: u8) -> Vec<u8> {
    let mut rng = SmallRng::seed_from_u64(3);
    let shade = |at: usize| (at % 96 + at / 96 % 48) as u8;
    (0..frames * 48 * 96).map(|at| shade(at).wrapping_add(rng.random_range(0..=noise))).collect()
}

#[test]
fn a_block_that_was_worked_out_from_the_specification_decodes() {
    #[rustfmt::skip]
    let block = [
        1, 4, 0, 0,  // Three channels together, and lines of four pixels.
        0x40, 0x39,  // The first has no plane 2. The second is up and paired, with plane 2 alone.
        0x15, 0x0f,  // Green goes by steps of 4 bits: 5, 1, -1, 0.
        0b0001_1100, // Red less green, in 2 bits: 0, -1, 1, 0.
        0b0010_0011, // Blue, for two pixels each, in 3 bits: 3, -4.
        0x0c, 0x02, 0x0b,
    ];
    let first = [5, 5, 5, 5, 6, 6, 6, 5, 5, 5, 5, 5];
    let second = [5, 5, 8, 5, 6, 9, 6, 5, 1, 5, 5, 1];
    assert_eq!(decoded(&block, 1, 24).unwrap(), [first, second].concat());
    assert_eq!(model::decode(&block, 1, 24).unwrap(), [first, second].concat());
}

#[test]
fn a_bad_block_is_refused_with_its_cause() {
    let huge = [&[3][..], &[0xff; 4], &[0x07], &[0xff; 4], &[0x07, 0, 0]].concat();
    for (block, size, cause) in [
        (&[4, 8, 0, 0, 0x10, 0x10][..], 1, "image layout"),
        (&[0, 0, 0, 0], 1, "layout does not fit"),
        (&[0, 7, 0, 0, 0x10, 0x10], 1, "layout does not fit"),
        (&huge, 1, "layout does not fit"),
        (&[0, 2, 0, 0, 0x10, 0x10], 4, "over two bytes"),
        // No line above, no earlier frame, one that is too near, no such distance, no such plane,
        // and nothing to pair.
        (&[0, 8, 0, 0, 0x11, 0x10], 1, "mode"),
        (&[0, 8, 9, 0, 0x10, 0x12], 1, "mode"),
        (&[0, 8, 7, 0, 0x10, 0x12], 1, "mode"),
        (&[0, 8, 8, 8, 0x10, 0x16], 1, "mode"),
        (&[0, 8, 0, 0, 0x10, 0x30], 1, "mode"),
        (&[0, 8, 0, 0, 0x10, 0x18], 1, "mode"),
        (&[0, 8, 0, 0, 0x10, 0x00], 1, "groups"),
        (&[0, 8, 0, 0, 0x10, 0x00, 0x01], 1, "groups"),
        (&[0, 8, 0, 0, 0x10, 0x10, 0x00], 1, "groups"),
    ] {
        let error = std::format!("{}", decoded(block, size, 16).unwrap_err());
        assert!(error.contains(cause), "{block:?}: {error}");
        assert_eq!(model::decode(block, size, 16), None, "{block:?}");
    }
    assert_eq!(decoded(&[0, 8, 8, 0, 0x10, 0x12], 1, 16).unwrap(), [0; 16]);
}

#[test]
fn the_layout_follows_from_the_shape() {
    use Channels::*;
    for (axes, expected) in [
        (&[60, 80][..], Some((Grey, 80, 60))),
        (&[4, 60, 80], Some((Grey, 80, 60))),
        (&[60, 80, 3], Some((Colour, 80, 60))),
        (&[4, 60, 80, 3], Some((Colour, 80, 60))),
        (&[60, 80, 4], Some((WithAlpha, 80, 60))),
        (&[60, 80, 2], Some((Grey, 160, 60))),
        (&[3, 60, 80], Some((Planar, 80, 60))),
        (&[9, 60, 80], Some((Planar, 80, 60))),
        (&[2, 3, 60, 80], Some((Planar, 80, 60))),
        (&[1080], Some((Grey, 1080, 1))),
        (&[100, 2], None),
        (&[], None),
    ] {
        let found =
            ImageLayout::of(1, axes).map(|layout| (layout.channels, layout.width, layout.height));
        assert_eq!(found, expected, "{axes:?}");
    }
    assert_eq!(ImageLayout::of(4, &[60, 80]), None);
}

#[test]
fn a_stack_of_frames_costs_each_frame_once() {
    let (frames, frame) = (slope(18, 7), 48 * 96);
    let alone = encoded(&frames, &ImageLayout::of(1, &[48, 96]).unwrap()).unwrap().len();
    // Three might be taken for the channels of one frame.
    for depth in [2, 3, 4] {
        let rows = frames.windows(depth * frame).step_by(frame).collect::<Vec<_>>().concat();
        let layout = ImageLayout::of(1, &[depth, 48, 96]).unwrap().fitted(&rows, depth * frame);
        let block = encoded(&rows, &layout).unwrap();
        assert!(block.len() < alone * 11 / 10, "{depth}: {} for {alone}", block.len());
        assert!(decoded(&block, 1, rows.len()).unwrap() == rows);
    }
}

#[test]
fn a_still_scene_is_predicted_from_the_frame_before() {
    let mut frames = slope(1, 255).repeat(16);
    frames.iter_mut().step_by(7).for_each(|pixel| *pixel ^= 1);
    let block = encoded(&frames, &ImageLayout::of(1, &[48, 96]).unwrap()).unwrap();
    // One frame of noise, and then two bits a pixel and the codes.
    assert!(block.len() < frames.len() * 37 / 100, "{}", block.len());
}

#[test]
fn the_estimate_is_close_and_gives_up_on_noise() {
    let layout = ImageLayout::of(1, &[48, 96]).unwrap();
    for (frames, noise) in [(1, 3), (8, 0), (8, 1), (8, 7), (8, 31)] {
        let bytes = slope(frames, noise);
        let actual = encoded(&bytes, &layout).unwrap().len() * WHOLE / bytes.len();
        let estimated = estimate::estimate(&bytes, &layout).unwrap();
        assert!(estimated.abs_diff(actual) < WHOLE / 25, "{noise}: {estimated} for {actual}");
    }
    assert_eq!(estimate::estimate(&slope(8, 255), &layout), None);
    assert_eq!(encoded(&slope(8, 255), &layout), None);
}

#[test]
fn frames_of_half_floats_and_tiny_frames_are_estimated_too() {
    let bytes = slope(8, 3);
    let halves = Vec::from_iter(bytes.iter().flat_map(|&x| (0x3800 + u16::from(x)).to_ne_bytes()));
    for rows in
        [Block::new(DType::F16, &[48, 96], &halves), Block::new(DType::U8, &[2, 96], &bytes)]
    {
        let (share, _) = Image::estimate(&rows, &mut []).unwrap();
        assert!(share < WHOLE * 3 / 4, "{}: {share}", rows.dtype);
    }
}

#[test]
fn the_encoder_for_chips_takes_frames_where_they_lie_and_keeps_to_its_room() {
    let mut rng = SmallRng::seed_from_u64(2);
    let (mut scalar, mut vector) = (0, 0);
    for width in 1..150 {
        let layout = any_layout(&mut rng, width);
        let (size, bytes) = (layout.element_size, any_frames(&mut rng, &layout));
        let (row, before) = (bytes.len() / 3, rng.random_range(0..4));
        let rows = bytes.chunks(row).map(|row| [&vec![7; before], row, &[9]].concat());
        let (ring, stride) = (rows.collect::<Vec<_>>().concat(), before + row + 1);
        let rows = Rows { runs: ring.split_at(rng.random_range(0..=3) * stride).into(), stride };
        let encode = |room: usize| {
            let mut block = vec![0; room];
            let len = encode_scalar(rows, before..before + row, &layout, &mut block)?;
            Some(block[..len].to_vec())
        };
        let block = encode(3 * bytes.len() + 40).unwrap();
        assert!(model::decode(&block, size, bytes.len()).unwrap() == bytes, "{layout:?}");
        assert!(encode(block.len()).unwrap() == block && encode(block.len() - 1).is_none());
        scalar += block.len();
        vector += encoded(&bytes, &layout).map_or(bytes.len(), |block| block.len());
    }
    assert!(scalar < vector * 6 / 5, "{scalar} for {vector}");
}
