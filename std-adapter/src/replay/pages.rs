//! Pages of one size, and logs made of them.
//!
//! Everything that grows with the rows is stored in such pages, and any log can reuse a page that
//! another has released. So the heap does not fragment.
//!
//! A saved buffer records the size of its pages, so a later release may choose another size for the
//! same budget. What is frozen is that every size in [`PAGE_BYTES`] works, and that a log has no
//! gaps between its pages.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use batchwire_core::adapter::{self, Heap};

use crate::resident;
use crate::{ErrorKind, Result, heap};

/// A page's size is a power of two in this range. The system allocator rounds larger blocks up to
/// whole pages of its own.
pub(super) const PAGE_BYTES: RangeInclusive<usize> = 512..=64 << 10;

/// What an allocation of `len` bytes takes from the system, with the allocator's own header.
pub(super) const fn footprint(len: usize) -> usize {
    if len == 0 { 0 } else { len.saturating_add(31) & !15 }
}

/// An empty vector with room for exactly `len` items.
pub(super) fn vec_for<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let bytes = len.saturating_mul(size_of::<T>());
    items.try_reserve_exact(len).map_err(|_| ErrorKind::OutOfMemory(bytes))?;
    Ok(items)
}

/// Hands out pages, and keeps some of those that come back.
pub(super) struct Pool {
    page_bytes: usize,
    lent: usize,
    spare: Vec<Box<[u8]>>,
    /// The pages that it has freed since it last had the allocator trimmed.
    freed: usize,
}

impl Pool {
    pub(super) fn new(page_bytes: usize, most_spare: usize) -> Result<Self> {
        Ok(Self { page_bytes, lent: 0, freed: 0, spare: vec_for(most_spare)? })
    }

    /// The memory that it will have taken once `more` pages are lent.
    pub(super) fn bytes_with(&self, more: usize) -> usize {
        let pages = self.lent + self.spare.len().max(more);
        pages.saturating_mul(footprint(self.page_bytes))
    }

    /// Frees a spare page if there are more than `kept`. Returns whether it did.
    pub(super) fn shed(&mut self, kept: usize) -> bool {
        self.spare.len() > kept && self.spare.pop().map(|page| self.free(page)).is_some()
    }

    fn take(&mut self) -> Result<Box<[u8]>> {
        // Trimming goes through the whole process's heap, so it waits until much has been freed
        // and the buffer grows again.
        if self.spare.is_empty() && self.freed > ((256 << 10) / self.page_bytes).max(self.lent / 16)
        {
            self.freed = 0;
            resident::trim();
        }
        let page = self.spare.pop().map_or_else(|| heap::zeroed(self.page_bytes), Ok)?;
        self.lent += 1;
        Ok(page)
    }

    fn give(&mut self, page: Box<[u8]>) {
        self.lent -= 1;
        if self.spare.len() < self.spare.capacity() {
            self.spare.push(page);
        } else {
            self.free(page);
        }
        while self.shed(self.lent / 6 + 2) {}
    }

    fn free(&mut self, page: Box<[u8]>) {
        self.freed += 1;
        resident::free(page);
    }
}

struct Page {
    bytes: Box<[u8]>,
    /// Rows before this id need the page, and so all later pages.
    needed_before: u64,
}

/// The memory that a log must allocate to cover more bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    pub(super) pages: usize,
    /// The bytes of a longer list of pages, which is made while the old one is still there.
    pub(super) list_bytes: usize,
}

/// A sliding window on an endless run of bytes. It grows at the back and is released from the
/// front.
pub(super) struct Log {
    pages: VecDeque<Page>,
    /// The number of the first page.
    first: u64,
    shift: u32,
}

impl Log {
    /// `page_bytes` is a power of two.
    pub(super) fn new(page_bytes: usize) -> Self {
        Self { pages: VecDeque::new(), first: 0, shift: page_bytes.ilog2() }
    }

    /// The memory of a list with room for `pages` pages.
    pub(super) const fn list_bytes_for(pages: usize) -> usize {
        footprint(pages.saturating_mul(size_of::<Page>()))
    }

    pub(super) fn list_bytes(&self) -> usize {
        Self::list_bytes_for(self.pages.capacity())
    }

    /// The position of the first byte that is still here.
    pub(super) fn start(&self) -> u64 {
        self.first << self.shift
    }

    /// The position just past its last page.
    pub(super) fn end(&self) -> u64 {
        (self.first + self.pages.len() as u64) << self.shift
    }

    /// The number of new pages needed to cover `range`, and the new capacity of its page list if
    /// that must grow.
    fn lack(&self, range: &Range<u64>) -> (usize, Option<usize>) {
        if range.is_empty() {
            return (0, None);
        }
        let first = if self.pages.is_empty() { range.start >> self.shift } else { self.first };
        let len = (((range.end - 1) >> self.shift) + 1 - first) as usize;
        let room = self.pages.capacity();
        (len.saturating_sub(self.pages.len()), (len > room).then(|| len.max(room + room / 4)))
    }

    /// Adds to `growth` what [`cover`](Self::cover) would take.
    pub(super) fn plan(&self, range: &Range<u64>, growth: &mut Growth) {
        let (pages, room) = self.lack(range);
        growth.pages += pages;
        growth.list_bytes += room.map_or(0, Self::list_bytes_for);
    }

    /// Makes its list long enough for `range`, and returns the pages that it lacks.
    pub(super) fn reserve(&mut self, range: &Range<u64>) -> Result<usize> {
        let (pages, room) = self.lack(range);
        if let Some(room) = room {
            (self.pages.try_reserve_exact(room - self.pages.len()))
                .map_err(|_| ErrorKind::OutOfMemory(Self::list_bytes_for(room)))?;
        }
        Ok(pages)
    }

    /// Grows until `range` can be written.
    pub(super) fn cover(&mut self, range: &Range<u64>, pool: &mut Pool) -> Result<()> {
        if range.end <= self.end() && !self.pages.is_empty() {
            return Ok(());
        }
        let pages = self.reserve(range)?;
        if self.pages.is_empty() {
            self.first = range.start >> self.shift;
        }
        for _ in 0..pages {
            self.pages.push_back(Page { bytes: pool.take()?, needed_before: 0 });
        }
        Ok(())
    }

    /// Keeps the bytes from `at` on until the row `id` is evicted.
    pub(super) fn pin(&mut self, at: u64, id: u64) {
        let (page, _) = self.locate(at);
        let needed_before = &mut self.pages[page].needed_before;
        *needed_before = (id + 1).max(*needed_before);
    }

    /// Frees the pages that end by `end`, as far as no row from `oldest` on has pinned one.
    pub(super) fn release(&mut self, end: u64, oldest: u64, pool: &mut Pool) {
        while self.first < end >> self.shift
            && self.pages.front().is_some_and(|page| page.needed_before <= oldest)
            && let Some(page) = self.pages.pop_front()
        {
            pool.give(page.bytes);
            self.first += 1;
        }
    }

    /// Frees every page, and the list.
    pub(super) fn clear(&mut self, pool: &mut Pool) {
        std::mem::take(&mut self.pages).into_iter().for_each(|page| pool.give(page.bytes));
    }

    #[inline]
    fn locate(&self, at: u64) -> (usize, usize) {
        (((at >> self.shift) - self.first) as usize, (at & ((1 << self.shift) - 1)) as usize)
    }
}

impl adapter::Log for Log {
    #[inline]
    fn tail(&self, at: u64) -> &[u8] {
        let (page, offset) = self.locate(at);
        &self.pages[page].bytes[offset..]
    }

    #[inline]
    fn tail_mut(&mut self, at: u64) -> &mut [u8] {
        let (page, offset) = self.locate(at);
        &mut self.pages[page].bytes[offset..]
    }
}

/// Plugs this module's logs into the core.
pub(super) struct Paged;

impl Heap for Paged {
    type Log = Log;
    type List<T> = Vec<T>;

    fn start(log: &Log) -> u64 {
        log.start()
    }
}

pub(super) type RowLayout = adapter::RowLayout<Paged>;
pub(super) type Planes = adapter::Planes<Log>;
pub(super) type Rows = adapter::Rows<Paged>;
