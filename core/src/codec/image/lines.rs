//! Where a block's lines are, and what each may be predicted from.

use super::layout::{ImageLayout, Mode};

/// Where one line is, in bytes from the start of its block.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) start: usize,
    /// The bounds of the contiguous run of lines that it is in: the whole block, or the first
    /// channel of a planar frame.
    first: usize,
    pub(super) end: usize,
}

/// How many bytes back the line above and the earlier frame are, or 0 if they are not used.
#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub(super) up: usize,
    pub(super) back: usize,
}

/// The lines of a block.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    pub(super) layout: &'a ImageLayout,
    pub(super) count: usize,
    stride: usize,
    /// The size of a contiguous run of lines.
    run: usize,
    /// The distance in bytes for each value of a mode's two bits. An unusable distance is
    /// `usize::MAX`.
    backs: [usize; 4],
}

impl<'a> Lines<'a> {
    /// For a block of `len` bytes, or `None` if that is not whole lines or frames.
    pub(super) fn new(layout: &'a ImageLayout, len: usize) -> Option<Self> {
        let backs = layout.distances.map(|distance| distance.saturating_mul(layout.element_size));
        let [near, far] = backs.map(|back| if back < layout.grain() { usize::MAX } else { back });
        (len > 0 && len.is_multiple_of(layout.grain())).then(|| Self {
            layout,
            count: len / layout.line_bytes(),
            stride: layout.stride(),
            run: if layout.is_planar() { layout.channel_bytes() } else { len },
            backs: [0, near, far, usize::MAX],
        })
    }

    /// The line with this number, which is less than the count.
    #[inline(always)]
    pub(super) fn line(&self, number: usize) -> Line {
        let frame = if self.layout.is_planar() { number / self.layout.height } else { 0 };
        // Skip the other two channels of each earlier frame.
        let (start, first) = (number * self.stride + frame * 2 * self.run, frame * 3 * self.run);
        Line { start, first, end: first + self.run }
    }

    /// What `mode` predicts `line` from, or `None` if that is not all decoded before it.
    #[inline(always)]
    pub(super) fn prediction(&self, line: Line, mode: u8) -> Option<Prediction> {
        let up = if mode & Mode::UP == 0 { 0 } else { self.stride };
        let back = self.backs[usize::from(mode / Mode::NEAR % 4)];
        (line.first + up <= line.start && back <= line.start - up)
            .then_some(Prediction { up, back })
    }

    /// Whether `line` of `block` is the same as the one `back` bytes before it.
    #[inline(always)]
    pub(super) fn repeats(&self, block: &[u8], line: Line, back: usize) -> bool {
        let word = |at: usize| block[at..].first_chunk::<8>();
        // Most lines differ, and checking one word first avoids the `memcmp` calls.
        let middle = line.start + self.stride / 2;
        (self.stride < 16 || word(middle) == word(middle - back))
            && (0..if self.layout.is_planar() { 3 } else { 1 }).all(|channel| {
                let at = line.start + channel * self.run;
                block[at..][..self.stride] == block[at - back..][..self.stride]
            })
    }
}
