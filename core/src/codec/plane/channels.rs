//! Takes the channels of an image apart into planes, and puts them together again.
//!
//! An image is pixels of `channels` elements of `size` bytes. Its planes lie back to back, and are
//! as long as it is.

use crate::simd::{Isa, Kernel, Level};

/// Fills `planes` from `image`.
pub fn split(image: &[u8], channels: usize, size: usize, planes: &mut [u8]) {
    Level::best().run(Transpose::<true> { from: image, to: planes, channels, size });
}

/// Fills `image` from `planes`.
pub fn join(planes: &[u8], channels: usize, size: usize, image: &mut [u8]) {
    Level::best().run(Transpose::<false> { from: planes, to: image, channels, size });
}

struct Transpose<'a, const SPLIT: bool> {
    from: &'a [u8],
    to: &'a mut [u8],
    channels: usize,
    size: usize,
}

impl<const SPLIT: bool> Kernel for Transpose<'_, SPLIT> {
    type Output = ();

    #[inline(always)]
    fn run<I: Isa>(self, _: I) {
        match (self.size, self.channels) {
            (1, 3) => self.three_bytes(),
            (1, 4) => self.four_bytes(),
            (1, _) => self.any::<1>(),
            (2, _) => self.any::<2>(),
            (4, _) => self.any::<4>(),
            _ => self.any::<8>(),
        }
    }
}

// The usual pixels get loops that the compiler can vectorise.
impl<const SPLIT: bool> Transpose<'_, SPLIT> {
    #[inline(always)]
    fn three_bytes(self) {
        let len = self.from.len() / 3;
        if SPLIT {
            let (a, rest) = self.to.split_at_mut(len);
            let (b, c) = rest.split_at_mut(len);
            for (((pixel, a), b), c) in self.from.as_chunks().0.iter().zip(a).zip(b).zip(c) {
                [*a, *b, *c] = *pixel;
            }
        } else {
            let [a, b, c] = [0, 1, 2].map(|channel| &self.from[channel * len..][..len]);
            for (((pixel, a), b), c) in self.to.as_chunks_mut().0.iter_mut().zip(a).zip(b).zip(c) {
                *pixel = [*a, *b, *c];
            }
        }
    }

    #[inline(always)]
    fn four_bytes(self) {
        let len = self.from.len() / 4;
        if SPLIT {
            for (channel, plane) in self.to.chunks_exact_mut(len).enumerate() {
                for (byte, pixel) in plane.iter_mut().zip(self.from.as_chunks().0) {
                    *byte = (u32::from_le_bytes(*pixel) >> (8 * channel)) as u8;
                }
            }
        } else {
            let [a, b, c, d] = [0, 1, 2, 3].map(|channel| &self.from[channel * len..][..len]);
            let pixels = self.to.as_chunks_mut().0.iter_mut();
            for ((((pixel, &a), &b), &c), &d) in pixels.zip(a).zip(b).zip(c).zip(d) {
                let [a, b, c, d] = [a, b, c, d].map(u32::from);
                *pixel = (a | b << 8 | c << 16 | d << 24).to_le_bytes();
            }
        }
    }

    #[inline(always)]
    fn any<const SIZE: usize>(self) {
        let (from, to) = (self.from.as_chunks::<SIZE>().0, self.to.as_chunks_mut::<SIZE>().0);
        let len = from.len() / self.channels;
        for channel in 0..self.channels {
            if SPLIT {
                let pixels = from.chunks_exact(self.channels);
                for (element, pixel) in to[channel * len..].iter_mut().zip(pixels) {
                    *element = pixel[channel];
                }
            } else {
                let pixels = to.chunks_exact_mut(self.channels);
                for (element, pixel) in from[channel * len..].iter().zip(pixels) {
                    pixel[channel] = *element;
                }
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
        for (size, channels) in [(1, 2), (1, 3), (1, 4), (1, 12), (2, 4), (4, 3), (8, 2)] {
            let pixels = rng.random_range(100..300);
            let image: Vec<u8> = (0..pixels * channels * size).map(|_| rng.random()).collect();
            let place = |at: usize| (at / size % pixels * channels + at / size / pixels) * size;
            let planes: Vec<_> = (0..image.len()).map(|at| image[place(at) + at % size]).collect();
            for level in Level::available() {
                let to = &mut vec![0; image.len()][..];
                level.run(Transpose::<true> { from: &image, to, channels, size });
                assert_eq!(to, planes);
                level.run(Transpose::<false> { from: &planes, to, channels, size });
                assert_eq!(to, image);
            }
        }
    }
}
