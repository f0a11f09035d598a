//! Keeps each distinct frame of a round once.
//!
//! A transition has its frames eight times over, in the stacks of `obs` and `next_obs`. Comparing
//! them in the processor's cache takes less time than writing them all to memory and reading them
//! back.

use std::ops::Range;

use batchwire_core::adapter::Cut;

use crate::schema::Field;
use crate::{ErrorKind, Result, heap};

/// A smaller frame is as quick to copy as to look for.
const SMALLEST_FRAME: usize = 1 << 10;
/// How many recent frames can be found by their checksums.
const RECENT: usize = 4096;

/// One field's rows, as links to frames.
pub(super) struct Links {
    /// The frames in a row, and the bytes of each.
    count: usize,
    len: usize,
    /// Where each frame of each row starts among the [`Frames`].
    starts: Vec<usize>,
}

impl Links {
    /// For a field whose rows are worth sharing.
    pub(super) fn of(field: &Field<'_>) -> Option<Self> {
        let count = match Cut::of(field) {
            Cut::Planes(count) if field.row_bytes() / count >= SMALLEST_FRAME => count,
            _ => 1,
        };
        let len = field.row_bytes() / count;
        (len >= SMALLEST_FRAME).then_some(Self { count, len, starts: Vec::new() })
    }

    pub(super) fn resize(&mut self, rows: usize) -> Result<()> {
        let links = rows.checked_mul(self.count).ok_or(ErrorKind::Overflow)?;
        self.starts.clear();
        heap::reserve(&mut self.starts, links)?;
        self.starts.resize(links, 0);
        Ok(())
    }

    /// The bytes of `rows` among the frames, in as few ranges as they make.
    pub(super) fn ranges(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let starts = &self.starts[rows.start * self.count..rows.end * self.count];
        let runs = starts.chunk_by(|one, next| one + self.len == *next);
        runs.map(|run| run[0]..run[0] + run.len() * self.len)
    }
}

/// The distinct frames, back to back.
#[derive(Default)]
pub(super) struct Frames {
    pub(super) bytes: Vec<u8>,
    /// The start of the latest frame with each checksum's low bits.
    recent: Vec<usize>,
    /// The bytes that it has been given.
    given: usize,
}

impl Frames {
    /// Forgets its frames, and makes room for `bytes` of them. What is not filled takes no memory.
    pub(super) fn reset(&mut self, bytes: usize) -> Result<()> {
        self.bytes.clear();
        if self.bytes.capacity() < bytes {
            self.bytes = Vec::new();
            heap::reserve(&mut self.bytes, bytes.saturating_add(bytes / 16))?;
        }
        self.recent.resize(RECENT, 0);
        self.given = 0;
        Ok(())
    }

    /// Whether a quarter of what it has been given was there already.
    pub(super) fn is_worthwhile(&self) -> bool {
        self.bytes.len() <= self.given - self.given / 4
    }

    /// Takes the `rows` of a field, from the one with the number `first`.
    pub(super) fn add(&mut self, links: &mut Links, first: usize, rows: &[u8]) -> Result<()> {
        let Links { count, len, starts } = links;
        self.given += rows.len();
        for (at, frame) in (first * *count..).zip(rows.chunks_exact(*len)) {
            let holds = |start: &usize| self.bytes.get(*start..start + *len) == Some(frame);
            // A stack moves on by a frame with each row, even where environments take turns.
            let expected = at.checked_sub(*count).map(|above| starts[above] + *len);
            if let Some(start) = expected.filter(holds) {
                starts[at] = start;
                continue;
            }
            let slot = crc32fast::hash(frame) as usize % RECENT;
            if !holds(&self.recent[slot]) {
                self.recent[slot] = self.bytes.len();
                heap::reserve(&mut self.bytes, *len)?;
                self.bytes.extend_from_slice(frame);
            }
            starts[at] = self.recent[slot];
        }
        Ok(())
    }
}
