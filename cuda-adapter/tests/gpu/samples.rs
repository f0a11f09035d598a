//! What the tests upload.

use batchwire::{ArrayView, Element, pack};
use batchwire_cuda::{DeviceBatch, Gpu, Uploader};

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
