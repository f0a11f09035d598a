//! What the tests upload.

use batchwire::{ArrayView, Element, pack};
use batchwire_cuda::{DeviceBatch, Gpu, Uploader};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A packet of two fields whose every value depends on `seed`.
pub fn packet(seed: usize, rows: usize) -> Vec<u8> {
    let pixels: Vec<u8> = (0..rows * 21).map(|at| (at / 5 + seed) as u8).collect();
    let obs = ArrayView::new(&pixels, &[rows, 3, 7]).unwrap();
    pack(&[("obs", obs), ("reward", ArrayView::vector(&rewards(seed, rows)))]).unwrap()
}

pub fn rewards(seed: usize, rows: usize) -> Vec<f32> {
    (0..rows).map(|row| (seed * 1000 + row) as f32).collect()
}

/// A batch whose field 0 is `values`.
pub fn upload<T: Element>(gpu: &Gpu, values: &[T]) -> DeviceBatch {
    Uploader::new(gpu).unwrap().unpack(&pack(&ArrayView::vector(values)).unwrap()).unwrap()
}

/// Frames of `len` bytes, as a game has them: a still scene, in which a little changes each time.
pub fn frames(seed: u64, count: usize, len: usize) -> Vec<Vec<u8>> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut frame: Vec<u8> = (0..len).map(|at| (at / 300 * 30 + at % 84 / 28) as u8).collect();
    let next = |_| {
        for _ in 0..len.min(4) {
            let (at, run, shade) =
                (rng.random_range(0..len), rng.random_range(1..24), rng.random());
            frame[at..len.min(at + run)].fill(shade);
        }
        frame.clone()
    };
    (0..count).map(next).collect()
}

/// Each `depth` frames that follow each other, end to end.
pub fn stacks(frames: &[Vec<u8>], depth: usize) -> Vec<u8> {
    Vec::from_iter(frames.windows(depth).map(<[_]>::concat)).concat()
}
