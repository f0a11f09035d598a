//! Each kernel, on each instruction set, with its input and its output against pages that fault.
//!
//! A read or a write of one byte too many ends the tests with a segmentation fault.

mod entropy;
mod image;
mod memory;

use core::cell::Cell;
use std::{vec, vec::Vec};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use self::memory::{Guarded, Place};
use super::Level;
use crate::codec::plane::{self, channels, patch};
use crate::codec::{self, Block, Choice, Filtered, Geometry, numeric, sensor};
use crate::lz4::block;
use crate::lz4::sequences::Lengths;
use crate::stats::nansum;
use crate::write_only::Byte;
use crate::{DType, Filter};

std::thread_local! {
    /// What [`Level::best`] returns on this thread.
    pub(super) static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
}

/// Where a case puts its buffers.
struct Rig {
    rng: SmallRng,
    place: Place,
    input: Guarded,
    output: Guarded,
}

impl Rig {
    /// Runs `kernel` on a copy of `input` and `room` bytes of output, and also returns that output.
    fn run<R>(
        &mut self,
        input: &[u8],
        room: usize,
        kernel: impl FnOnce(&[u8], &mut [u8]) -> R,
    ) -> (R, Vec<u8>) {
        self.input.with(self.place, input, |input| {
            let run = |output: &mut [u8]| (kernel(input, output), output.to_vec());
            self.output.with(self.place, &vec![0xaa; room], run)
        })
    }

    /// Runs an encoder with `room` bytes of output, then with exactly what it used, and then with
    /// one byte less.
    fn encode(
        &mut self,
        input: &[u8],
        room: usize,
        encoder: impl Fn(&[u8], &mut [u8]) -> Option<usize>,
    ) -> Option<Vec<u8>> {
        let (len, mut encoded) = self.run(input, room, &encoder);
        encoded.truncate(len?);
        assert!(self.run(input, encoded.len(), &encoder) == (len, encoded.clone()));
        if let Some(less) = encoded.len().checked_sub(1) {
            assert_eq!(self.run(input, less, &encoder).0, None);
        }
        Some(encoded)
    }

    /// Runs a decoder on `block`, which must decode to `content`, and then on truncated and damaged
    /// copies.
    fn decode(&mut self, block: &[u8], content: &[u8], decoder: impl Fn(&[u8], &mut [u8]) -> bool) {
        assert!(self.run(block, content.len(), &decoder) == (true, content.to_vec()));
        if !block.is_empty() {
            let (mut damaged, at) = (block.to_vec(), self.rng.random_range(0..block.len()));
            damaged[at] = self.rng.random();
            self.run(&damaged, content.len(), &decoder);
            self.run(&block[..at], content.len(), &decoder);
        }
    }

    /// `len` bytes that repeat at `period`, but for a few.
    fn repeats(&mut self, len: usize, period: usize) -> Vec<u8> {
        let mut bytes = vec![0; period];
        self.rng.fill(&mut bytes[..]);
        let mut bytes = bytes.repeat(len.div_ceil(period));
        bytes.truncate(len);
        for _ in 0..self.rng.random_range(0..=len / 40) {
            bytes[self.rng.random_range(0..len)] ^= 1 << self.rng.random_range(0..8);
        }
        bytes
    }
}

/// Calls `case` with each length around the sizes of vectors, windows and groups, and with some
/// long ones. The lengths cover every alignment at the end away from the guard, and gaps cover
/// every alignment at the end next to it.
fn each_case(mut case: impl FnMut(&mut Rig, usize)) {
    let (rng, place) = (SmallRng::seed_from_u64(1), Place::AtEnd(0));
    let mut rig = Rig { rng, place, input: Guarded::new(), output: Guarded::new() };
    for level in Level::available() {
        FORCED.set(Some(level));
        // The same cases for each set, and so on each machine.
        rig.rng = SmallRng::seed_from_u64(1);
        for len in (1..400).chain((400..5000).step_by(191)) {
            let gap = rig.rng.random_range(1..64);
            for place in
                [Place::AtStart(0), Place::AtEnd(0), Place::AtStart(gap), Place::AtEnd(gap)]
            {
                rig.place = place;
                case(&mut rig, len);
            }
        }
    }
    FORCED.set(None);
}

#[test]
fn the_lz4_encoder_and_decoder_stay_within_their_buffers() {
    let mut coded = 0;
    each_case(|rig, len| {
        let period = rig.rng.random_range(1..=len.div_ceil(3));
        let (bytes, geometry) = (rig.repeats(len, period), Geometry::of(DType::U8, &[period]));
        let encoder = |bytes: &[u8], output: &mut [u8]| codec::compress(bytes, &geometry, output);
        if let (Some(end), block) = rig.run(&bytes, len + codec::slack(len), encoder) {
            coded += 1;
            rig.run(&bytes, end, encoder);
            rig.decode(&block[..end], &bytes, |block, to| {
                codec::decompress(block, Lengths::Lz4, u8::write_only(to)).is_ok()
            });
        }
    });
    assert!(coded > 1000, "only {coded} cases reach the decoder");
}

#[test]
fn a_match_of_each_offset_stays_within_an_output_with_any_room_to_spare() {
    each_case(|rig, number| {
        let (offset, len) = (1 + number % 200, rig.rng.random_range(19..270));
        let literals = rig.repeats(200, 200);
        let sequence = [offset as u8, 0, (len - 19) as u8, 0];
        let block = [&[0xff, 200 - 15], &literals[..], &sequence].concat();
        let pattern = literals[200 - offset..].iter().cycle().take(len);
        let expected: Vec<u8> = literals.iter().chain(pattern).copied().collect();
        // Vectors are used from about 128 bytes to spare, and then come closest to the end.
        for spare in (120..136).chain([rig.rng.random_range(0..120)]) {
            let decoder = |block: &[u8], to: &mut [u8]| block::decode(Level::best(), block, to, 0);
            let (end, output) = rig.run(&block, expected.len() + spare, decoder);
            assert!(end == Ok(expected.len()) && output.starts_with(&expected));
        }
    });
}

#[test]
fn the_delta_filter_stays_within_its_buffers() {
    let mut coded = 0;
    each_case(|rig, len| {
        let distance = rig.rng.random_range(1..=len.div_ceil(2));
        let bytes = rig.repeats(len, distance);
        let (filter, row_bytes) = (Filter::Delta, distance);
        let encoder = |bytes: &[u8], to: &mut [u8]| {
            let block = Block::new(DType::U8, &[distance], bytes);
            Choice { filter, distance }.encode(&block, to)
        };
        if let Some(block) = rig.encode(&bytes, len, encoder) {
            coded += 1;
            rig.decode(&block, &bytes, |block, to| {
                let how = Filtered { filter, element_size: 1, row_bytes, distance };
                how.decode(block, u8::write_only(to)).is_ok()
            });
        }
    });
    assert!(coded > 1000, "only {coded} cases reach the decoder");
}

#[test]
fn the_sensor_filter_stays_within_its_buffers() {
    each_case(|rig, len| {
        let size = 1 << rig.rng.random_range(0..4);
        let row = size * rig.rng.random_range(1..4);
        let period = if rig.rng.random() { row } else { len };
        let bytes = rig.repeats(len.next_multiple_of(row), period);
        let encoder = |bytes: &[u8], output: &mut [u8]| {
            sensor::encode(sensor::Rows::contiguous(bytes, row), 0..row, size, output)
        };
        let block = rig.encode(&bytes, 2 * bytes.len() + 300, encoder).unwrap();
        rig.decode(&block, &bytes, |block, output| {
            sensor::decode(Level::best(), block, size, row, u8::write_only(output)).is_ok()
        });
    });
}

#[test]
fn the_numeric_filter_stays_within_its_buffers() {
    each_case(|rig, len| {
        let dtype = [DType::U8, DType::I16, DType::F32, DType::F64][rig.rng.random_range(0..4)];
        let (size, channels) = (dtype.size(), rig.rng.random_range(1..4));
        let row_bytes = size * channels;
        let mut bytes = rig.repeats(len.next_multiple_of(row_bytes), [row_bytes, len][len % 2]);
        if dtype == DType::F32 && len % 3 > 0 {
            let decimal = |bytes: &mut [u8; 4]| *bytes = (f32::from(bytes[0]) / 10.0).to_ne_bytes();
            bytes.as_chunks_mut().0.iter_mut().skip(1).for_each(decimal);
        }
        let encoder = |bytes: &[u8], output: &mut [u8]| {
            numeric::encode(sensor::Rows::contiguous(bytes, row_bytes), 0..row_bytes, dtype, output)
        };
        let block = rig.encode(&bytes, 2 * bytes.len() + 300, encoder).unwrap();
        let how =
            Filtered { filter: Filter::Numeric, element_size: size as u8, row_bytes, distance: 0 };
        rig.decode(&block, &bytes, |block, output| {
            how.decode(block, u8::write_only(output)).is_ok()
        });
    });
}

#[test]
fn a_patch_stays_within_its_buffers() {
    let mut keys = Guarded::new();
    each_case(|rig, len| {
        let both = rig.repeats(2 * len, len);
        let (key, plane) = both.split_at(len);
        keys.with(rig.place, key, |key| {
            let estimate = |plane: &[u8], _: &mut [u8]| {
                plane::prefetch(plane);
                patch::estimate(key, plane, usize::MAX)
            };
            assert_eq!(rig.run(plane, 0, estimate).0 == 0, key == plane);
            let runs = rig.encode(plane, 2 * len + 2, |plane, to| patch::encode(key, plane, to));
            rig.decode(&runs.unwrap(), plane, |runs, output| {
                output.copy_from_slice(key);
                patch::apply(runs, output).is_ok()
            });
        });
    });
}

#[test]
fn channels_are_split_and_joined_within_their_buffers() {
    each_case(|rig, len| {
        let other = (1 << rig.rng.random_range(0..4), rig.rng.random_range(2..6));
        for (size, count) in [(1, 3), (1, 4), other] {
            let image = rig.repeats(len.next_multiple_of(size * count), len);
            let split =
                |image: &[u8], planes: &mut [u8]| channels::split(image, count, size, planes);
            let planes = rig.run(&image, image.len(), split).1;
            let join = |planes: &[u8], image: &mut [u8]| {
                channels::join(
                    &Vec::from_iter(planes.chunks(planes.len() / count)),
                    size,
                    u8::write_only(image),
                );
            };
            assert!(rig.run(&planes, image.len(), join).1 == image);
        }
    });
}

#[test]
fn nansum_reads_only_its_values() {
    fn sum<T: bytemuck::Pod + Into<f64>>(rig: &mut Rig, values: &[T]) -> f64 {
        // Values cannot be misaligned.
        let (Place::AtStart(gap) | Place::AtEnd(gap)) = &mut rig.place;
        *gap = gap.next_multiple_of(size_of::<T>());
        rig.run(bytemuck::cast_slice(values), 0, |bytes, _| {
            nansum::<T>(bytemuck::cast_slice(bytes))
        })
        .0
    }
    each_case(|rig, len| {
        let singles = Vec::from_iter((0..len).map(|at| if at % 3 == 1 { f32::NAN } else { 1.0 }));
        let doubles = Vec::from_iter(singles.iter().map(|&value| f64::from(value)));
        let expected = (len - (len + 1) / 3) as f64;
        assert_eq!((sum(rig, &singles), sum(rig, &doubles)), (expected, expected));
    });
}
