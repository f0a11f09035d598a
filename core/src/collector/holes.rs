//! Where rows were dropped, so that no packet spans a hole.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU32;

/// How many holes can lie between queued rows at once. With this many, the last one grows until the
/// sender has passed the first. The link has rows to send all that time, so throughput does not
/// fall.
const SLOTS: u32 = 4;

/// The count of dropped rows, and a ring of the holes that have rows after them.
///
/// Only the sender stores `passed`, and only the producer the rest. A hole is closed before the row
/// after it is pushed, so a sender that sees the row sees the hole.
#[derive(Debug)]
pub(super) struct Holes {
    dropped: AtomicU32,
    /// `dropped` when the latest hole was closed.
    placed: AtomicU32,
    closed: AtomicU32,
    passed: AtomicU32,
    /// For each hole, the rows pushed before it and the rows dropped by its end.
    slots: [[AtomicU32; 2]; SLOTS as usize],
}

impl Holes {
    pub(super) const fn new() -> Self {
        Self {
            dropped: AtomicU32::new(0),
            placed: AtomicU32::new(0),
            closed: AtomicU32::new(0),
            passed: AtomicU32::new(0),
            slots: [const { [AtomicU32::new(0), AtomicU32::new(0)] }; SLOTS as usize],
        }
    }

    /// Forgets every drop.
    pub(super) fn cleared(&mut self) -> &Self {
        [&self.dropped, &self.placed, &self.closed, &self.passed]
            .iter()
            .for_each(|count| count.store(0, Relaxed));
        self
    }

    /// The rows dropped so far, modulo 2^32. Those pushed before them can be seen afterwards.
    pub(super) fn dropped(&self) -> u32 {
        self.dropped.load(Acquire)
    }

    /// For the producer: counts rows that were not queued.
    pub(super) fn drop_rows(&self, rows: u32) {
        self.dropped.store(self.dropped.load(Relaxed).wrapping_add(rows), Release);
    }

    /// For the producer: whether the last row was dropped.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.dropped.load(Relaxed) != self.placed.load(Relaxed)
    }

    /// For the producer, which has room for a row after `pushed`: ends the open hole, if it can.
    #[cold]
    pub(super) fn close(&self, pushed: u32) -> bool {
        let (closed, dropped) = (self.closed.load(Relaxed), self.dropped.load(Relaxed));
        if closed.wrapping_sub(self.passed.load(Acquire)) == SLOTS {
            return false;
        }
        let [place, total] = &self.slots[(closed % SLOTS) as usize];
        place.store(pushed, Relaxed);
        total.store(dropped, Relaxed);
        self.placed.store(dropped, Relaxed);
        self.closed.store(closed.wrapping_add(1), Release);
        true
    }

    /// For the sender, which has seen `rows` rows after `released`, one or more: how many of them
    /// come before the next hole. A hole before the first is passed, and sets `dropped`.
    pub(super) fn unbroken(&self, released: u32, rows: u32, dropped: &mut u32) -> u32 {
        loop {
            let passed = self.passed.load(Relaxed);
            if passed == self.closed.load(Acquire) {
                return rows;
            }
            let [place, total] = &self.slots[(passed % SLOTS) as usize];
            match place.load(Relaxed).wrapping_sub(released) {
                0 => *dropped = total.load(Relaxed),
                before => return rows.min(before),
            }
            self.passed.store(passed.wrapping_add(1), Release);
        }
    }
}
