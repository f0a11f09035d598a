//! Deinterleaves an image's channels into planes, and interleaves them again.
//!
//! An image is pixels with one element of `size` bytes for each channel.

use crate::DType;
use crate::simd::{Isa, Kernel, Level};
use crate::write_only::WriteOnly;

// The kernels here and in the sensor filter have a loop for each of these sizes, and no other.
const _: () = {
    let mut rest = DType::ALL;
    while let [dtype, others @ ..] = rest {
        assert!(matches!(dtype.size(), 1 | 2 | 4 | 8));
        rest = others;
    }
};

/// Fills `planes`, which are back to back and as long as `image`.
pub fn split(image: &[u8], channels: usize, size: usize, planes: &mut [u8]) {
    Level::best().run(Split { image, channels, size, planes });
}

/// Fills `image` from a plane for each channel.
pub(crate) fn join(planes: &[&[u8]], size: usize, image: &mut WriteOnly) {
    Level::best().run(Join { planes, size, image });
}

struct Split<'a> {
    image: &'a [u8],
    channels: usize,
    size: usize,
    planes: &'a mut [u8],
}

impl Kernel for Split<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa>(self, _: I) {
        let len = self.image.len() / self.channels;
        // The usual pixels get loops that the compiler can vectorise.
        match (self.size, self.channels) {
            (1, 3) => {
                let (a, rest) = self.planes.split_at_mut(len);
                let (b, c) = rest.split_at_mut(len);
                for (((pixel, a), b), c) in self.image.as_chunks().0.iter().zip(a).zip(b).zip(c) {
                    [*a, *b, *c] = *pixel;
                }
            }
            (1, 4) => {
                for (channel, plane) in self.planes.chunks_exact_mut(len).enumerate() {
                    for (byte, pixel) in plane.iter_mut().zip(self.image.as_chunks().0) {
                        *byte = (u32::from_le_bytes(*pixel) >> (8 * channel)) as u8;
                    }
                }
            }
            (4, 4) => {
                let (a, rest) = self.planes.as_chunks_mut::<4>().0.split_at_mut(len / 4);
                let (b, rest) = rest.split_at_mut(len / 4);
                let (c, d) = rest.split_at_mut(len / 4);
                let pixels = self.image.as_chunks().0.as_chunks().0.iter();
                for ((((pixel, a), b), c), d) in pixels.zip(a).zip(b).zip(c).zip(d) {
                    [*a, *b, *c, *d] = *pixel;
                }
            }
            (1, _) => self.any::<1>(len),
            (2, _) => self.any::<2>(len),
            (4, _) => self.any::<4>(len),
            _ => self.any::<8>(len),
        }
    }
}

impl Split<'_> {
    #[inline(always)]
    fn any<const SIZE: usize>(self, len: usize) {
        for (channel, plane) in self.planes.chunks_exact_mut(len).enumerate() {
            let pixels = self.image.as_chunks::<SIZE>().0.chunks_exact(self.channels);
            for (element, pixel) in plane.as_chunks_mut().0.iter_mut().zip(pixels) {
                *element = pixel[channel];
            }
        }
    }
}

struct Join<'a> {
    planes: &'a [&'a [u8]],
    size: usize,
    image: &'a mut WriteOnly,
}

impl Kernel for Join<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa>(self, _: I) {
        // Pixels are set an element at a time. Set whole, they would be made with shifts, not shuffles.
        match (self.size, self.planes) {
            (1, &[a, b, c]) => {
                let pixels = self.image.elements().as_chunks_mut().0.iter_mut();
                for ((([x, y, z], a), b), c) in pixels.zip(a).zip(b).zip(c) {
                    let _ = (x.set([*a]), y.set([*b]), z.set([*c]));
                }
            }
            (1, &[a, b, c, d]) => self.four::<1>([a, b, c, d]),
            (4, &[a, b, c, d]) => self.four::<4>([a, b, c, d]),
            (1, _) => self.any::<1>(),
            (2, _) => self.any::<2>(),
            (4, _) => self.any::<4>(),
            _ => self.any::<8>(),
        }
    }
}

impl Join<'_> {
    #[inline(always)]
    fn four<const SIZE: usize>(self, [a, b, c, d]: [&[u8]; 4]) {
        let (a, b, c, d) = (a.as_chunks().0, b.as_chunks().0, c.as_chunks().0, d.as_chunks().0);
        let pixels = self.image.elements::<SIZE>().as_chunks_mut().0.iter_mut();
        for (((([w, x, y, z], a), b), c), d) in pixels.zip(a).zip(b).zip(c).zip(d) {
            let _ = (w.set(*a), x.set(*b), y.set(*c), z.set(*d));
        }
    }

    #[inline(always)]
    fn any<const SIZE: usize>(self) {
        for (channel, plane) in self.planes.iter().enumerate() {
            let pixels = self.image.elements::<SIZE>().chunks_exact_mut(self.planes.len());
            for (element, pixel) in plane.as_chunks().0.iter().zip(pixels) {
                pixel[channel].set(*element);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{vec, vec::Vec};

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn every_instruction_set_moves_each_byte_where_its_index_says() {
        let mut rng = SmallRng::seed_from_u64(1);
        for (size, channels) in [(1, 2), (1, 3), (1, 4), (1, 12), (2, 4), (4, 3), (4, 4), (8, 2)] {
            let pixels = rng.random_range(100..300);
            let image: Vec<u8> = (0..pixels * channels * size).map(|_| rng.random()).collect();
            let place = |at: usize| (at / size % pixels * channels + at / size / pixels) * size;
            let planes: Vec<_> = (0..image.len()).map(|at| image[place(at) + at % size]).collect();
            for level in Level::available() {
                let to = &mut vec![0; image.len()][..];
                level.run(Split { image: &image, channels, size, planes: to });
                assert_eq!(to, planes);
                let planes = &Vec::from_iter(planes.chunks(pixels * size));
                level.run(Join { planes, size, image: crate::write_only::Byte::write_only(to) });
                assert_eq!(to, image);
            }
        }
    }
}
