//! The blocks that a pool keeps, by size class, and which of them goes next.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::PoolCounters;
use super::memory::Memory;
use crate::Storage;
use crate::align::Alignment;

/// A class of interchangeable blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Class {
    pub(super) capacity: usize,
    align: Alignment,
}

impl Class {
    /// Four classes to each doubling, from 256 bytes: a block is at most a quarter too large.
    pub(super) fn of(len: usize, align: Alignment) -> Option<Self> {
        let len = len.max(256);
        let capacity = len.checked_next_multiple_of(1 << (len.ilog2() - 2))?;
        Some(Self { capacity, align: align.max(Alignment::DEFAULT) })
    }
}

/// A block that is zero beyond the bytes that it has exposed, so a wipe need go no further.
pub(super) struct Spare<M: Memory> {
    pub(super) block: M::Block,
    pub(super) class: Class,
    exposed: usize,
    idle_since: Duration,
}

impl<M: Memory> Spare<M> {
    pub(super) fn allocate(memory: &M, class: Class) -> Result<Self, M::Error> {
        let block = memory.allocate(class.capacity, class.align)?;
        Ok(Self { block, class, exposed: 0, idle_since: Duration::ZERO })
    }

    pub(super) fn capacity(&self) -> usize {
        self.class.capacity
    }

    pub(super) fn expose(&mut self, len: usize) {
        self.exposed = self.exposed.max(len);
    }

    pub(super) fn wipe(&mut self) {
        M::wipe(&mut self.block, self.exposed);
        self.exposed = 0;
    }
}

impl<M: Memory<Block: Storage>> Spare<M> {
    pub(super) fn exposed(&self) -> &[u8] {
        &self.block.bytes()[..self.exposed]
    }

    pub(super) fn exposed_mut(&mut self) -> &mut [u8] {
        &mut self.block.bytes_mut()[..self.exposed]
    }
}

/// Each queue has its oldest block at the front.
struct Shelf<M: Memory> {
    wiped: VecDeque<Spare<M>>,
    dirty: VecDeque<Spare<M>>,
}

impl<M: Memory> Default for Shelf<M> {
    fn default() -> Self {
        Self { wiped: VecDeque::new(), dirty: VecDeque::new() }
    }
}

pub(super) struct Shelves<M: Memory> {
    shelves: BTreeMap<Class, Shelf<M>>,
    /// The kept blocks include the one that is being wiped.
    pub(super) counters: PoolCounters,
    pub(super) lent_bytes: usize,
    wiper_minimum: usize,
    /// Whether a wipe is queued with the service, or running there. There is one at most.
    pub(super) has_wiper: bool,
    pub(super) being_wiped: Option<Class>,
}

impl<M: Memory> Shelves<M> {
    pub(super) fn new(wiper_minimum: usize) -> Self {
        Self {
            shelves: BTreeMap::new(),
            counters: PoolCounters::default(),
            lent_bytes: 0,
            wiper_minimum,
            has_wiper: false,
            being_wiped: None,
        }
    }

    pub(super) fn is_for_wiper(&self, class: Class) -> bool {
        class.capacity >= self.wiper_minimum
    }

    pub(super) fn put(&mut self, mut spare: Spare<M>, now: Duration) {
        spare.idle_since = now;
        self.counters.kept_blocks += 1;
        self.counters.kept_bytes += spare.capacity();
        self.shelves.entry(spare.class).or_default().dirty.push_back(spare);
    }

    /// Whether the class's only block is being wiped, or is queued to be.
    pub(super) fn has_only_the_wipers(&self, class: Class) -> bool {
        let Some(shelf) = self.shelves.get(&class) else { return false };
        let unwiped = shelf.dirty.len() + usize::from(self.being_wiped == Some(class));
        self.has_wiper && self.is_for_wiper(class) && shelf.wiped.is_empty() && unwiped == 1
    }

    /// The newest block of the class, so that a surplus grows old and is trimmed.
    pub(super) fn lend(&mut self, class: Class) -> Option<Spare<M>> {
        let shelf = self.shelves.get_mut(&class)?;
        let spare = shelf.wiped.pop_back().or_else(|| shelf.dirty.pop_back())?;
        self.counters.reused += 1;
        self.lent_bytes += class.capacity;
        Some(self.count_out(spare))
    }

    /// The block that has been idle longest, if `accept` returns true for the time at which it
    /// became idle.
    pub(super) fn take_oldest(&mut self, accept: impl Fn(Duration) -> bool) -> Option<Spare<M>> {
        let lines = self.shelves.values_mut().flat_map(|s| [&mut s.wiped, &mut s.dirty]);
        let lines = lines.filter_map(|line| Some((line.front()?.idle_since, line)));
        let (_, line) =
            lines.min_by_key(|(since, _)| *since).filter(|(since, _)| accept(*since))?;
        let spare = line.pop_front()?;
        Some(self.count_out(spare))
    }

    fn count_out(&mut self, spare: Spare<M>) -> Spare<M> {
        self.counters.kept_blocks -= 1;
        self.counters.kept_bytes -= spare.capacity();
        spare
    }

    fn next_to_wipe(&mut self) -> Option<&mut VecDeque<Spare<M>>> {
        let large =
            self.shelves.iter_mut().filter(|(class, _)| class.capacity >= self.wiper_minimum);
        large.map(|(_, shelf)| &mut shelf.dirty).find(|dirty| !dirty.is_empty())
    }

    /// Lends the wiper a block, or dismisses it.
    pub(super) fn start_wipe(&mut self) -> Option<Spare<M>> {
        let spare = self.next_to_wipe().and_then(VecDeque::pop_front);
        self.being_wiped = spare.as_ref().map(|spare| spare.class);
        self.has_wiper = spare.is_some();
        spare
    }

    /// Takes back the block that was wiped, and returns whether the wiper should run again.
    pub(super) fn end_wipe(&mut self, spare: Spare<M>) -> bool {
        self.being_wiped = None;
        self.shelves.entry(spare.class).or_default().wiped.push_back(spare);
        self.has_wiper = self.next_to_wipe().is_some();
        self.has_wiper
    }
}
