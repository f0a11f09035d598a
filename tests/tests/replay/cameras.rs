//! Frames that patch badly: those of real cameras, and rendered ones from a camera that moves.

use batchwire::DType;
use batchwire::replay::{FieldUsage, ReplayBuffer};

use crate::rows::{Column, MIB, Table, buffer, random_bytes, reloaded, saved};

/// Frames of `[height, width, channels]`, from a camera that pans over a smooth scene. Its noise is
/// the same in each channel of a pixel.
fn footage(frames: usize, [height, width, channels]: [usize; 3], are_last: bool) -> Vec<u16> {
    let noise = random_bytes(frames * height * width, 1);
    let element = |at: usize| {
        let (frame, at) = (at / (height * width * channels), at % (height * width * channels));
        let (pixel, channel) = if are_last {
            (at / channels, at % channels)
        } else {
            (at % (height * width), at / (height * width))
        };
        let shade = pixel % width / 2 + pixel / width + 9 * frame + 40 * channel;
        shade as u16 + u16::from(noise[frame * height * width + pixel] % 8)
    };
    (0..frames * height * width * channels).map(element).collect()
}

fn bytes(elements: Vec<u16>) -> Vec<u8> {
    elements.into_iter().map(|element| element as u8).collect()
}

fn filled(table: &Table, rows: usize, max_bytes: usize) -> (ReplayBuffer, FieldUsage) {
    let buffer = buffer(max_bytes);
    buffer.extend(&table.rows(0..rows)).unwrap();
    table.assert_held_by(&buffer);
    let usage = buffer.usage().unwrap().remove(0);
    (buffer, usage)
}

#[test]
fn a_cameras_frames_get_the_image_filter_and_keep_it_through_a_save() {
    let depth = bytemuck::cast_slice(&footage(40, [30, 50, 1], true)).to_vec();
    let cases = [
        (Column::new("x", DType::U8, &[30, 50, 3], bytes(footage(40, [30, 50, 3], true))), 0.3),
        (Column::new("x", DType::U8, &[3, 30, 50], bytes(footage(40, [30, 50, 3], false))), 0.3),
        (Column::new("x", DType::U8, &[30, 50], bytes(footage(40, [30, 50, 1], true))), 0.65),
        (Column::new("x", DType::U8, &[40 * 56 * 3], bytes(footage(40, [40, 56, 3], true))), 0.3),
        (Column::new("x", DType::U16, &[30, 50], depth), 0.4),
    ];
    for (column, share) in cases {
        let table = Table(vec![column]);
        let (buffer, usage) = filled(&table, 40, 4 * MIB);
        assert_eq!((usage.planes, usage.raw, usage.image), (1, 1, 39), "{usage:?}");
        assert!(usage.bytes < share * usage.raw_bytes as f64, "{usage:?}");
        for compact in [false, true] {
            let copy = reloaded(&buffer, compact);
            table.assert_held_by(&copy);
            assert_eq!(copy.usage().unwrap(), std::slice::from_ref(&usage));
        }
        // A release that knows only version 1 of the hints must pass over these.
        assert!(
            String::from_utf8_lossy(&saved(&buffer, false)).contains(r#""hints":{"version":2"#)
        );
    }
}

#[test]
fn a_frame_of_over_four_mib_gets_the_image_filter() {
    let shape = [1100, 1280, 3];
    let frame = bytes(footage(1, [44, 1280, 3], true)).repeat(25);
    let later = frame.iter().map(|byte| byte.wrapping_add(3));
    let table = Table(vec![Column::new(
        "x",
        DType::U8,
        &shape,
        frame.iter().copied().chain(later).collect(),
    )]);
    assert_eq!(filled(&table, 2, 256 * MIB).1.image, 1);
}

#[test]
fn three_channels_are_a_colour_image_unless_they_turn_out_to_be_a_stack_of_grey_frames() {
    const PIXELS: usize = 20 * 24;
    let film = random_bytes(70 * 3 * PIXELS, 1);
    // The shape, whether the channels are last, those that each row moves on by, and the planes.
    let cases: [(&[usize], _, _, _); 6] = [
        (&[20, 24, 3], true, 3, 1),
        (&[20, 24, 3], true, 1, 3),
        (&[3, 20, 24], false, 1, 3),
        (&[9, 20, 24], false, 3, 3),
        (&[9, 20, 24], false, 1, 9),
        (&[2, 3, 20, 24], false, 3, 2),
    ];
    for (shape, are_last, step, planes) in cases {
        let len: usize = shape.iter().product();
        let byte = |at: usize| {
            let (row, at) = (at / len, at % len);
            film[row * step * PIXELS + if are_last { at % 3 * PIXELS + at / 3 } else { at }]
        };
        let table =
            Table(vec![Column::new("x", DType::U8, shape, (0..64 * len).map(byte).collect())]);
        let (_, usage) = filled(&table, 64, 4 * MIB);
        assert_eq!(usage.planes, planes, "{shape:?} by {step}");
        assert!(usage.bytes < 1.25 * (step * PIXELS) as f64, "{usage:?}");
    }
}

#[test]
fn key_frames_are_seldom_tried_while_nothing_patches_and_are_found_when_the_camera_stops() {
    let mut film = bytes(footage(2000, [24, 32, 1], true));
    let still = film[..24 * 32].to_vec();
    for (number, frame) in film.chunks_mut(24 * 32).enumerate().skip(1000) {
        frame.iter_mut().zip(&still).for_each(|(byte, still)| *byte = !still);
        frame[..2].copy_from_slice(&(number as u16).to_le_bytes());
    }
    let table = Table(vec![Column::new("x", DType::U8, &[24, 32], film)]);
    let (moving, all) = (filled(&table, 1000, 64 * MIB).1, filled(&table, 2000, 64 * MIB).1);
    assert!(moving.raw <= 4 && moving.image > 900, "{moving:?}");
    assert!(all.patched > 400, "{all:?}");
}
