//! What a device has been asked to free, and has freed.

/// A number of items, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amount {
    /// How many items.
    pub items: u64,
    /// Their bytes: a live item's when it was tracked, any other's when it was dropped.
    pub bytes: u64,
}

impl Amount {
    fn add(&mut self, bytes: u64) {
        self.items += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn remove(&mut self, bytes: u64) {
        self.items -= 1;
        self.bytes = self.bytes.saturating_sub(bytes);
    }

    fn raise_to(&mut self, items: u64, bytes: u64) {
        self.items = self.items.max(items);
        self.bytes = self.bytes.max(bytes);
    }

    pub(super) fn exceeds(self, bound: Self) -> bool {
        self.items > bound.items || self.bytes > bound.bytes
    }
}

/// One device's counters, all read at one moment. Every item is in one of the first four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Tracked, and not yet dropped.
    pub live: Amount,
    /// Dropped, and waiting for a thread or a fence, or being freed.
    pub pending: Amount,
    /// Freed.
    pub freed: Amount,
    /// Given up, because a deallocator or a fence failed or panicked.
    pub failed: Amount,
    /// The peak number of items, and of bytes, that were live or pending at once.
    pub peak: Amount,
    /// The peak number of items, and of bytes, that were pending at once.
    pub peak_pending: Amount,
}

impl Counters {
    pub(super) fn tracked(&mut self, bytes: u64) {
        self.live.add(bytes);
        self.raise_peak();
    }

    fn raise_peak(&mut self) {
        let Self { live, pending, .. } = *self;
        self.peak.raise_to(live.items + pending.items, live.bytes.saturating_add(pending.bytes));
    }

    pub(super) fn dropped(&mut self, tracked_bytes: u64, bytes: u64) {
        self.live.remove(tracked_bytes);
        self.pending.add(bytes);
        self.raise_peak();
        self.peak_pending.raise_to(self.pending.items, self.pending.bytes);
    }

    pub(super) fn finished(&mut self, bytes: u64, freed: bool) {
        self.pending.remove(bytes);
        if freed { &mut self.freed } else { &mut self.failed }.add(bytes);
    }
}
