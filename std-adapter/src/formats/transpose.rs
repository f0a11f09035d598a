//! Transposes an array: in memory, or from file to file a tile at a time.

use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::heap;

/// The bytes that are read or written in one run, where the shape allows. A tile has at most the
/// square of this. A power of two would map a tile's lines to the same cache sets.
const RUN_BYTES: usize = 4000;

/// A change in the order of an array's axes.
#[derive(Debug)]
pub struct Transpose {
    /// The input's shape without its axes of length 1, followed by the element size as a last axis.
    shape: Vec<usize>,
    /// For each axis of the output, its place in `shape`.
    axes: Vec<usize>,
}

/// A tile's extent on one axis.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    len: usize,
    /// The length of the whole axis.
    of: usize,
}

impl Transpose {
    /// The input is row-major in `shape`, and axis `i` of the output is its axis `axes[i]`.
    /// `None` if no byte would move.
    pub fn new(shape: &[usize], axes: &[usize], element_bytes: usize) -> Option<Self> {
        if element_bytes == 0 || shape.contains(&0) {
            return None;
        }
        let kept: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
        let axes = axes.iter().filter_map(|axis| kept.binary_search(axis).ok());
        let axes: Vec<usize> = axes.chain([kept.len()]).collect();
        let shape = kept.iter().map(|&axis| shape[axis]).chain([element_bytes]).collect();
        (!axes.is_sorted()).then_some(Self { shape, axes })
    }

    pub(crate) fn in_memory(&self, input: &[u8], output: &mut [u8]) {
        self.transpose_tile(&self.shape, input, output);
    }

    /// Reads the array from the current position of `input`, and writes it from the start of
    /// `output`.
    pub fn in_files(
        &self,
        input: &mut (impl Read + Seek),
        output: &mut (impl Write + Seek),
    ) -> io::Result<()> {
        let (origin, full) = (input.stream_position()?, self.tile_shape());
        let counts = || self.shape.iter().zip(&full).map(|(dim, len)| dim.div_ceil(*len));
        let (mut stored, mut transposed) = (Vec::new(), Vec::new());
        for mut number in 0..counts().product() {
            let mut spans: Vec<_> =
                self.shape.iter().map(|&of| Span { start: 0, len: 0, of }).collect();
            for ((span, len), count) in spans.iter_mut().zip(&full).zip(counts()).rev() {
                span.start = number % count * len;
                span.len = (span.of - span.start).min(*len);
                number /= count;
            }
            let tile: Vec<usize> = spans.iter().map(|span| span.len).collect();
            let len: usize = tile.iter().product();
            for bytes in [&mut stored, &mut transposed] {
                heap::resize(bytes, len).map_err(heap::as_io_error)?;
            }
            for_each_run(&spans, 0, &mut stored, &mut |offset, run| {
                input.seek(SeekFrom::Start(origin + offset))?;
                input.read_exact(run)
            })?;
            self.transpose_tile(&tile, &stored, &mut transposed);
            let spans: Vec<Span> = self.axes.iter().map(|&axis| spans[axis]).collect();
            for_each_run(&spans, 0, &mut transposed, &mut |offset, run| {
                output.seek(SeekFrom::Start(offset))?;
                output.write_all(run)
            })?;
        }
        output.rewind()
    }

    /// Long on the input's last axes and on the output's, so that both files see long runs.
    fn tile_shape(&self) -> Vec<usize> {
        let mut tile = vec![1; self.shape.len()];
        for order in [&Vec::from_iter(0..self.shape.len()), &self.axes] {
            let mut run = 1;
            for &axis in order.iter().rev() {
                let len = (RUN_BYTES / run).min(self.shape[axis]);
                tile[axis] = tile[axis].max(len);
                run *= len;
            }
        }
        tile
    }

    fn transpose_tile(&self, tile: &[usize], input: &[u8], output: &mut [u8]) {
        let step = |&axis: &usize| (tile[axis], tile[axis + 1..].iter().product());
        let steps: Vec<_> = self.axes[..self.axes.len() - 1].iter().map(step).collect();
        gather(input, &steps, output);
    }
}

/// Visits each part of `tile` that is contiguous in the whole array, with its offset there.
fn for_each_run(
    spans: &[Span],
    outer: u64,
    tile: &mut [u8],
    each: &mut impl FnMut(u64, &mut [u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (span, inner) = (spans[0], &spans[1..]);
    let (first, part) = (outer * span.of as u64 + span.start as u64, tile.len() / span.len);
    if inner.iter().all(|span| span.len == span.of) {
        return each(first * part as u64, tile);
    }
    (first..)
        .zip(tile.chunks_exact_mut(part))
        .try_for_each(|(index, part)| for_each_run(inner, index, part, each))
}

/// Fills `output` by walking `input` with each axis's length and stride, outermost first.
fn gather(input: &[u8], steps: &[(usize, usize)], output: &mut [u8]) {
    let [(len, stride), inner @ ..] = steps else {
        return output.copy_from_slice(&input[..output.len()]);
    };
    match (inner, output.len() / len) {
        ([], 1) => gather_line::<1>(input, *stride, output),
        ([], 2) => gather_line::<2>(input, *stride, output),
        ([], 4) => gather_line::<4>(input, *stride, output),
        ([], 8) => gather_line::<8>(input, *stride, output),
        (_, part) => (output.chunks_exact_mut(part).enumerate())
            .for_each(|(index, part)| gather(&input[index * stride..], inner, part)),
    }
}

fn gather_line<const N: usize>(input: &[u8], stride: usize, output: &mut [u8]) {
    for (index, element) in output.as_chunks_mut::<N>().0.iter_mut().enumerate() {
        element.copy_from_slice(&input[index * stride..][..N]);
    }
}
