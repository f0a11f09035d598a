//! Walks down one channel of some rows, and returns the zigzag codes of the steps between its values.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use super::GROUP;

/// Rows in this machine's byte order, in up to two runs as a ring holds them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows<'a> {
    /// Each run is whole rows.
    pub(crate) runs: [&'a [u8]; 2],
    /// The bytes of one row.
    pub(crate) stride: usize,
}

impl<'a> Rows<'a> {
    pub(crate) fn contiguous(bytes: &'a [u8], stride: usize) -> Self {
        Self { runs: [bytes, &[]], stride }
    }
}

/// Room for codes: whole pairs of groups.
///
/// A code is one word, to suit microcontrollers. That of an element of 8 bytes is two, the low one
/// first.
pub(super) struct Batch([MaybeUninit<u32>; Self::WORDS]);

impl Batch {
    pub(super) const WORDS: usize = 8 * GROUP;

    pub(super) const fn new() -> Self {
        Self([MaybeUninit::uninit(); Self::WORDS])
    }
}

/// The part of a channel that is yet to be read.
pub(super) struct Channel<'a> {
    /// For each run, its next element and how many it has left.
    runs: [(*const u8, usize); 2],
    stride: usize,
    size: usize,
    last: u64,
    rows: PhantomData<Rows<'a>>,
}

impl<'a> Channel<'a> {
    /// A channel of elements of `size` bytes, with no rows yet. `None` if that is no element's size.
    pub(super) fn new(size: usize) -> Option<Self> {
        let runs = [(core::ptr::dangling(), 0); 2];
        matches!(size, 1 | 2 | 4 | 8).then_some(Self {
            runs,
            stride: 0,
            size,
            last: 0,
            rows: PhantomData,
        })
    }

    /// Moves to the channel at `column`, and reads its first element. `None` if there are no rows,
    /// or the column is outside them.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn rewind(&mut self, rows: &Rows<'a>, column: usize) -> Option<()> {
        let stride = core::num::NonZero::new(rows.stride)?;
        let [mut first, second] =
            if rows.runs[0].is_empty() { [rows.runs[1], &[]] } else { rows.runs };
        let element = first.split_off(..rows.stride)?.get(column..)?.get(..self.size)?;
        let join = |value, &byte| value << 8 | u64::from(byte);
        self.last = match cfg!(target_endian = "big") {
            true => element.iter().fold(0, join),
            false => element.iter().rfold(0, join),
        };
        let run = |run: &[u8]| (run.as_ptr().wrapping_add(column), run.len() / stride);
        (self.runs, self.stride) = ([run(first), run(second)], rows.stride);
        Some(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs[0].1 == 0 && self.runs[1].1 == 0
    }

    /// The latest value that has been read, in the low bytes.
    pub(super) fn last(&self) -> u64 {
        self.last
    }

    /// The number of words in one code.
    pub(super) fn words(&self) -> usize {
        1 + self.size / 8
    }

    /// Reads the codes of the next `count` steps, or as many as there are and fit the batch. Steps wrap
    /// at the element's size. With `whole_groups`, zeros fill up the last group.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn read<'b>(
        &mut self,
        batch: &'b mut Batch,
        count: usize,
        whole_groups: bool,
    ) -> &'b mut [u32] {
        let (start, words) = (batch.0.as_mut_ptr().cast::<u32>(), self.words());
        let (mut filled, mut left) = (0, count.min(Batch::WORDS >> (words - 1)));
        loop {
            let count = left.min(self.runs[0].1);
            // SAFETY: the run has `count` elements, as `rewind` has checked that one is within each row,
            // and `left` was no more than the batch holds.
            unsafe { self.read_run(start.add(filled), count) };
            (filled, left) = (filled + count * words, left - count);
            if left == 0 || self.runs[1].1 == 0 {
                break;
            }
            (self.runs[0], self.runs[1].1) = (self.runs[1], 0);
        }
        while whole_groups && filled & (GROUP * words - 1) != 0 {
            // SAFETY: the batch is whole groups. It is volatile so that firmware links no `memset`.
            unsafe { start.add(filled).write_volatile(0) };
            filled += 1;
        }
        // SAFETY: these words have been written.
        unsafe { core::slice::from_raw_parts_mut(start, filled) }
    }

    /// # Safety
    ///
    /// The first run has `count` elements, and there is room for their codes at `to`.
    #[inline(always)]
    unsafe fn read_run(&mut self, mut to: *mut u32, mut count: usize) {
        let ((mut from, left), stride) = (self.runs[0], self.stride);
        self.runs[0] = (from.wrapping_add(count * stride), left - count);
        // These are macros because a size-optimised build would not inline closures.
        macro_rules! read_one {
            ($before:ident: $element:ty as $wide:ty) => {
                // SAFETY: as promised, since this runs `count` times.
                unsafe {
                    let value = from.cast::<$element>().read_unaligned();
                    let step = value.wrapping_sub($before) as $wide;
                    let code = (step << 1 ^ step >> (<$wide>::BITS - 1)) as u64;
                    to.write(code as u32);
                    if <$wide>::BITS == 64 {
                        to.add(1).write((code >> 32) as u32);
                    }
                    ($before, from, to) =
                        (value, from.wrapping_add(stride), to.add(size_of::<$wide>() / 4));
                }
            };
        }
        macro_rules! read {
            ($element:ty as $wide:ty) => {{
                let mut before = self.last as $element;
                // Most sensors produce 16-bit values, so unrolling that size is worth the flash.
                while size_of::<$element>() == 2 && count >= 4 {
                    read_one!(before: $element as $wide);
                    read_one!(before: $element as $wide);
                    read_one!(before: $element as $wide);
                    read_one!(before: $element as $wide);
                    count -= 4;
                }
                while count > 0 {
                    read_one!(before: $element as $wide);
                    count -= 1;
                }
                before as u64
            }};
        }
        self.last = match self.size {
            2 => read!(i16 as i32),
            1 => read!(i8 as i32),
            4 => read!(i32 as i32),
            _ => read!(i64 as i64),
        };
    }
}
