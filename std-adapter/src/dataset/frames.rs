//! Deduplicates the frames of a round.
//!
//! Each frame appears eight times over in the stacks of `obs` and `next_obs`. A block's LZ4 matches
//! reveal most of the repeats. The rest are found by comparing frames while they are in the CPU
//! cache, which is faster than writing them all to memory and reading them back.

use std::ops::Range;

use batchwire_core::adapter::{Cut, PlaneStore, SparseBlock, prefetch};

use crate::schema::Field;
use crate::{ErrorKind, Result, heap};

/// A smaller frame is as quick to copy as to look for.
const MIN_FRAME_BYTES: usize = 1 << 10;
/// How many recent frames can be found by their checksums.
const RECENT: usize = 4096;
/// The link of a frame that has not been decoded.
const UNSET: usize = usize::MAX;

/// One field's rows, as links to frames.
pub(super) struct Links {
    /// The number of frames in a row, and the size of each in bytes.
    count: usize,
    len: usize,
    /// Where each frame of each row starts among the [`Frames`].
    starts: Vec<usize>,
}

impl Links {
    /// Returns `None` if the field's frames are too small to be worth deduplicating.
    pub(super) fn of(field: &Field<'_>) -> Option<Self> {
        let count = match Cut::of(field) {
            Cut::Planes(count) if field.row_bytes() / count >= MIN_FRAME_BYTES => count,
            _ => 1,
        };
        let len = field.row_bytes() / count;
        (len >= MIN_FRAME_BYTES).then_some(Self { count, len, starts: Vec::new() })
    }

    pub(super) fn resize(&mut self, rows: usize) -> Result<()> {
        let links = rows.checked_mul(self.count).ok_or(ErrorKind::Overflow)?;
        self.starts.clear();
        heap::reserve(&mut self.starts, links)?;
        self.starts.resize(links, UNSET);
        Ok(())
    }

    pub(super) fn unset(&mut self, rows: Range<usize>) {
        self.starts[rows.start * self.count..rows.end * self.count].fill(UNSET);
    }

    /// The indices of the frames in the range `bytes`, which is relative to `row`. Returns `None`
    /// unless the range is whole frames, none of which is linked yet.
    pub(super) fn unset_frames(&self, row: usize, bytes: Range<usize>) -> Option<Range<usize>> {
        let number =
            |at: usize| at.is_multiple_of(self.len).then(|| row * self.count + at / self.len);
        let numbers = number(bytes.start)?..number(bytes.end)?;
        self.starts[numbers.clone()].iter().all(|&start| start == UNSET).then_some(numbers)
    }

    pub(super) fn prefetch(&self, row: usize) {
        prefetch(self.starts[row * self.count..].as_ptr().cast());
    }

    /// The ranges of [`Frames::bytes`] that make up `rows`, with adjacent ranges merged.
    pub(super) fn ranges(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let starts = &self.starts[rows.start * self.count..rows.end * self.count];
        let runs = starts.chunk_by(|one, next| one + self.len == *next);
        runs.map(|run| run[0]..run[0] + run.len() * self.len)
    }
}

/// The distinct frames, back to back.
#[derive(Default)]
pub(super) struct Frames {
    pub(super) bytes: Box<[u8]>,
    /// The number of bytes in use. Lowering it discards the newest frames.
    pub(super) used: usize,
    /// A hash table from a checksum's low bits to the start of the newest such frame.
    recent: Vec<usize>,
}

impl Frames {
    /// Discards all frames, and reserves `bytes` for new ones. Pages that stay untouched take no
    /// memory.
    pub(super) fn reset(&mut self, bytes: usize) -> Result<()> {
        self.used = 0;
        self.recent.resize(RECENT, 0);
        heap::grow(&mut self.bytes, bytes.saturating_add(SparseBlock::SLACK))
    }

    /// Whether deduplication has saved at least a quarter of the size of `rows` rows.
    pub(super) fn is_worthwhile(&self, links: &[Option<Links>], rows: usize) -> bool {
        let given = rows * links.iter().flatten().map(|it| it.count * it.len).sum::<usize>();
        self.used <= given - given / 4
    }

    /// Decodes `block`, which holds a field's frames with these `numbers`.
    pub(super) fn decode(
        &mut self,
        &mut Links { count, len, ref mut starts }: &mut Links,
        numbers: Range<usize>,
        block: SparseBlock<'_>,
    ) -> Result<(), ErrorKind> {
        block.decode(len, &mut starts[numbers], &mut FieldFrames { frames: self, count, len })
    }

    /// Links the frames in `rows` that have no link yet. `first` is the index of the first row.
    pub(super) fn add(&mut self, links: &mut Links, first: usize, rows: &[u8]) {
        let Links { count, len, ref mut starts } = *links;
        for (number, frame) in (first * count..).zip(rows.chunks_exact(len)) {
            if starts[number] == UNSET {
                let (Self { bytes, used, recent }, earlier) = (&mut *self, &starts[..number]);
                let end = *used;
                starts[number] = find_or_reserve(bytes, used, recent, (earlier, count), frame);
                if starts[number] == end {
                    bytes[end..][..len].copy_from_slice(frame);
                }
            }
        }
    }
}

/// The offset of `frame` among the `used` bytes. If it is new, the next bytes are reserved for it,
/// and the caller must put it there. `earlier` has the offsets of the preceding frames, and a row
/// has `count` frames.
fn find_or_reserve(
    bytes: &[u8],
    used: &mut usize,
    recent: &mut [usize],
    (earlier, count): (&[usize], usize),
    frame: &[u8],
) -> usize {
    let kept = &bytes[..*used];
    let holds = |start: &usize| kept.get(*start..).is_some_and(|rest| rest.starts_with(frame));
    // A stack shifts by one frame per row, even when several environments are interleaved.
    let above = earlier.len().checked_sub(count).map(|above| earlier[above]);
    above.map(|start| start.saturating_add(frame.len())).filter(holds).unwrap_or_else(|| {
        let start = &mut recent[crc32fast::hash(frame) as usize % RECENT];
        if !holds(start) {
            (*start, *used) = (kept.len(), kept.len() + frame.len());
        }
        *start
    })
}

/// Receives the decoded frames of a field that has `count` frames of `len` bytes per row.
struct FieldFrames<'f> {
    frames: &'f mut Frames,
    count: usize,
    len: usize,
}

impl PlaneStore for FieldFrames<'_> {
    fn memory(&mut self) -> (&mut [u8], usize) {
        (&mut self.frames.bytes, self.frames.used)
    }

    fn keep(&mut self, earlier: &[usize]) -> usize {
        let Frames { bytes, used, recent } = self.frames;
        let frame = &bytes[*used..][..self.len];
        find_or_reserve(bytes, used, recent, (earlier, self.count), frame)
    }
}
