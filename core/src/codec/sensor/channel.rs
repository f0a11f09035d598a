//! Walks down one channel of some rows, and returns the steps between its values.

#![allow(unsafe_code)]

use core::ops::{BitOr, BitXor, Shl};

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

/// The integer that steps are worked on in: `i32` up to four bytes, to suit small chips.
pub(super) trait Word:
    Copy
    + PartialEq
    + From<i8>
    + Into<i64>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
{
    const BITS: u32;

    fn shift_down(self, bits: u32) -> Self;
    fn leading_zeros(self) -> u32;
    fn trailing_zeros(self) -> u32;

    /// Fills `steps` from elements of `size` bytes, the first at `from`. `last` is the value before
    /// them, and becomes their last.
    ///
    /// # Safety
    ///
    /// As many elements as `steps` has, `stride` apart, can be read.
    unsafe fn read(
        size: usize,
        from: *const u8,
        stride: usize,
        last: &mut Self,
        steps: &mut [Self],
    );
}

macro_rules! word {
    ($word:ty: $($size:pat => $element:ty),*) => {
        impl Word for $word {
            const BITS: u32 = <$word>::BITS;

            fn shift_down(self, bits: u32) -> Self {
                self.wrapping_shr(bits)
            }

            fn leading_zeros(self) -> u32 {
                self.leading_zeros()
            }

            fn trailing_zeros(self) -> u32 {
                self.trailing_zeros()
            }

            #[inline(always)]
            unsafe fn read(size: usize, mut from: *const u8, stride: usize, last: &mut Self, steps: &mut [Self]) {
                match size {$(
                    $size => {
                        let mut before = *last as $element;
                        let mut read = |step: &mut Self| {
                            // SAFETY: as promised.
                            let value = unsafe { from.cast::<$element>().read_unaligned() };
                            *step = value.wrapping_sub(before).into();
                            (before, from) = (value, from.wrapping_add(stride));
                        };
                        let mut rest = &mut *steps;
                        // Most sensors give 16 bits, so that size is worth a longer loop's flash.
                        if size_of::<$element>() == 2 {
                            let fours;
                            (fours, rest) = rest.as_chunks_mut();
                            for [a, b, c, d] in fours {
                                let _ = (read(a), read(b), read(c), read(d));
                            }
                        }
                        rest.iter_mut().for_each(read);
                        *last = before.into();
                    }
                )*}
            }
        }
    };
}
word!(i32: 1 => i8, 2 => i16, _ => i32);
word!(i64: _ => i64);

/// The part of a channel that is yet to be read.
#[derive(Clone, Copy)]
pub(super) struct Channel<'a, W> {
    rows: Rows<'a>,
    column: usize,
    size: usize,
    last: W,
}

impl<'a, W: Word> Channel<'a, W> {
    /// The elements of `size` bytes at `column` of each row, with 0 for the value before the first.
    /// `None` if they are not within the rows, or not of a size that `W` is for.
    pub(super) fn new(rows: Rows<'a>, column: usize, size: usize) -> Option<Self> {
        let suits = if W::BITS == 64 { size == 8 } else { matches!(size, 1 | 2 | 4) };
        (suits && column <= rows.stride.checked_sub(size)?).then_some(Self {
            rows,
            column,
            size,
            last: W::from(0),
        })
    }

    /// Reads steps, wrapped to the element's size and sign-extended, until `steps` is full or the
    /// rows end. Returns their number.
    #[inline(always)]
    pub(super) fn read(&mut self, steps: &mut [W]) -> usize {
        let mut count = self.read_run(steps);
        if let Some(rest @ [_, ..]) = steps.get_mut(count..) {
            self.rows.runs = [self.rows.runs[1], &[]];
            count += self.read_run(rest);
        }
        count
    }

    /// The same, within the first run.
    #[inline(never)]
    fn read_run(&mut self, mut steps: &mut [W]) -> usize {
        let Rows { runs: [run, _], stride } = &mut self.rows;
        if steps.len().checked_mul(*stride).is_none_or(|wanted| wanted > run.len()) {
            steps =
                steps.get_mut(..run.len().checked_div(*stride).unwrap_or(0)).unwrap_or_default();
        }
        let Some(rows) = run.split_off(..steps.len() * *stride) else { return 0 };
        let from = rows.as_ptr().wrapping_add(self.column);
        // SAFETY: there is a row for each step, and `new` has checked that an element is within one.
        unsafe { W::read(self.size, from, *stride, &mut self.last, steps) };
        steps.len()
    }
}
