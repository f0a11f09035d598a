//! The image filter in whole packets: when it is chosen, and how large rows are cut for it.

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Limits, Packer, unpack};

use crate::samples::noise;

/// What a camera might see in this shape, whose axis `channels` has the colours: a slope that
/// drifts from row to row, under two bits of noise that all channels share.
fn footage(dtype: DType, shape: &[usize], channels: Option<usize>) -> Vec<u8> {
    let (count, apart) =
        channels.map_or((1, 1), |at| (shape[at], shape[at + 1..].iter().product()));
    let last = if channels == Some(shape.len() - 1) { shape.len() - 2 } else { shape.len() - 1 };
    let (pixels, width) = (shape.iter().product::<usize>() / count, shape[last]);
    let mut lines = noise(pixels, 0);
    for (y, line) in lines.chunks_mut(width).enumerate() {
        (0..).zip(line).for_each(|(x, pixel)| *pixel = (x / 3 + y / 2) as u8 / 2 + *pixel % 4);
    }
    let mut bytes = Vec::with_capacity(pixels * count * dtype.size());
    for run in lines.chunks(apart) {
        for channel in 0..count as u8 {
            for shade in run {
                let shade = shade + 30 * channel;
                match dtype.size() {
                    1 => bytes.push(shade),
                    _ => bytes.extend((u16::from(shade) * 5 + 900).to_ne_bytes()),
                }
            }
        }
    }
    bytes
}

/// The filter of a lone array and the bits for each element, once it has been seen to come back.
fn packed(dtype: DType, shape: &[usize], bytes: &[u8], filter: Filter) -> (Filter, f64) {
    let array = ArrayView::from_bytes(dtype, shape, bytes).unwrap();
    let mut packer = Packer::new().with_filter(filter);
    let packet = Packet::parse(packer.pack(&array).unwrap(), &Limits::DEFAULT).unwrap();
    assert!(unpack(&packet).unwrap().array(0).unwrap() == array, "{shape:?}");
    let field = packet.fields().next().unwrap();
    (field.filter(), (8 * dtype.size() * field.encoded_len()) as f64 / bytes.len() as f64)
}

#[test]
fn footage_of_any_layout_gets_the_image_filter_and_pays_for_its_noise_once_a_pixel() {
    for (shape, channels) in [
        (&[4, 40, 84][..], None),
        (&[1, 40, 84], None),
        (&[4, 40, 84, 1], Some(3)),
        (&[4, 2, 40, 84], None),
        (&[4, 40, 84, 3], Some(3)),
        (&[1, 40, 84, 3], Some(3)),
        (&[4, 3, 40, 84], Some(1)),
        (&[2, 2, 40, 84, 3], Some(4)),
        (&[2, 2, 3, 40, 84], Some(2)),
    ] {
        for (dtype, most) in [(DType::U8, 4.2), (DType::U16, 7.2)] {
            let bytes = footage(dtype, shape, channels);
            let (filter, bits) = packed(dtype, shape, &bytes, Filter::Auto);
            let a_pixel = bits * channels.map_or(1, |at| shape[at]) as f64;
            assert!(
                filter == Filter::Image && a_pixel < most,
                "{dtype} {shape:?}: {filter}, {a_pixel}"
            );
        }
    }
}

#[test]
fn an_opaque_alpha_channel_costs_next_to_nothing() {
    let colour = footage(DType::U8, &[2, 80, 96, 3], Some(3));
    let opaque: Vec<u8> = colour.chunks(3).flat_map(|pixel| [pixel, &[255]].concat()).collect();
    let (_, without) = packed(DType::U8, &[2, 80, 96, 3], &colour, Filter::Auto);
    let (filter, with) = packed(DType::U8, &[2, 80, 96, 4], &opaque, Filter::Auto);
    assert!(filter == Filter::Image && with * 4.0 < without * 3.0 * 1.05, "{with}, {without}");
}

#[test]
fn frames_too_large_for_two_to_share_a_block_or_for_one_to_fit_get_it_too() {
    // The last has two channels in its first block, and one in its second.
    for (shape, channels, most) in
        [([1, 720, 1280, 3], 3, 1.2), ([1, 1080, 1920, 3], 3, 1.2), ([1, 3, 1080, 1920], 1, 2.4)]
    {
        let bytes = footage(DType::U8, &shape, Some(channels));
        let (filter, bits) = packed(DType::U8, &shape, &bytes, Filter::Auto);
        assert!(filter == Filter::Image && bits < most, "{shape:?}: {filter}, {bits}");
    }
}

#[test]
fn a_field_that_cannot_be_images_gets_lz4_when_the_image_filter_is_asked_for() {
    let bytes = noise(96, 0).repeat(100);
    for (dtype, shape) in
        [(DType::F32, &[2, 30, 40][..]), (DType::U8, &[9600]), (DType::U8, &[2, 2400, 2])]
    {
        let (asked, plain) = (
            packed(dtype, shape, &bytes, Filter::Image),
            packed(dtype, shape, &bytes, Filter::None),
        );
        assert_eq!(asked.1, plain.1, "{dtype} {shape:?}");
    }
}

#[test]
fn frames_of_noise_are_stored_as_they_are() {
    let bytes = noise(4 * 40 * 84 * 3, 0);
    let stored = 8.0 * (bytes.len() + 4) as f64 / bytes.len() as f64;
    assert_eq!(packed(DType::U8, &[4, 40, 84, 3], &bytes, Filter::Auto), (Filter::None, stored));
    assert_eq!(packed(DType::U8, &[4, 40, 84, 3], &bytes, Filter::Image).1, stored);
}
