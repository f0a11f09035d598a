//! The kinds of stat that keep their values.

use core::{fmt, marker::PhantomData};

use super::{Buffer, Item, Kind, Sample, StatsError, StatsOptions, item::Sealed, ring::Ring};

/// Percentiles, a latest item, an item series, or any kind with a kept window.
///
/// `T` is [`Item`] for the item kinds and `f64` for the others. `B` holds the values: `[T; N]` has
/// room for `N`, pushed and merged together, and a call that needs more is refused.
///
/// ```
/// use batchwire_core::stats::{Kind, Series, StatsOptions};
///
/// let options = StatsOptions::new(Kind::Percentiles).with_percentiles(&[50.0, 100.0]);
/// let mut latency = Series::<f64, [f64; 8]>::new(options)?;
/// latency.push_slice(&[4.0, 1.0, 2.0])?;
/// assert!(latency.percentiles().eq([Some(2.0), Some(4.0)]));
/// # Ok::<(), batchwire_core::stats::StatsError>(())
/// ```
#[derive(Clone)]
pub struct Series<T, B> {
    pub(super) options: StatsOptions,
    /// The merged values in order, `gap` free slots, and then the ring of pushed values.
    pub(super) buffer: B,
    pub(super) ring: Ring,
    pub(super) merged: usize,
    /// Room for merges, so that the ring need not move at each one.
    gap: usize,
    /// How many of the merged values, at their end, came with the latest merge.
    pub(super) latest: usize,
    /// Whether the merged values are out of the result, and kept only as the latest merge.
    pub(super) retired: bool,
    /// How many of the ring's newest values came after the last clear.
    pub(super) fresh: usize,
    sample: PhantomData<T>,
}

impl<T: Sample, B: Buffer<T>> Series<T, B> {
    /// An empty series.
    pub fn new(options: impl Into<StatsOptions>) -> Result<Self, StatsError> {
        let options = options.into();
        options.validate()?;
        let mut series = Self::over(options, B::empty())?;
        series.buffer.reserve(options.window().unwrap_or(0))?;
        Ok(series)
    }

    /// An empty series, from valid options.
    pub(super) fn over(options: StatsOptions, buffer: B) -> Result<Self, StatsError> {
        if !T::serves(&options) {
            return Err(StatsError::WrongType(options.kind()));
        }
        let unwindowed = if options.kind() == Kind::Item { 1 } else { usize::MAX };
        let ring = Ring::new(options.window().unwrap_or(unwindowed));
        Ok(Self {
            options,
            buffer,
            ring,
            merged: 0,
            gap: 0,
            latest: 0,
            retired: false,
            fresh: 0,
            sample: PhantomData,
        })
    }

    /// A series with the same options and no values.
    pub fn empty_copy(&self) -> Result<Self, StatsError> {
        Self::new(self.options)
    }

    /// The kind and its options.
    pub fn options(&self) -> StatsOptions {
        self.options
    }

    /// Adds a value. Percentiles refuse NaN.
    pub fn push(&mut self, value: T) -> Result<(), StatsError> {
        self.push_slice(&[value])
    }

    /// Adds the values in order: all of them, or on an error none.
    pub fn push_slice(&mut self, values: &[T]) -> Result<(), StatsError> {
        self.check_values(values)?;
        self.push_checked(values.iter().cloned())
    }

    /// Adds values that [`check_values`](Self::check_values) would pass: all, or on an error none.
    pub(super) fn push_checked(
        &mut self,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<(), StatsError> {
        let count = values.len();
        let pushed = self.ring.len().saturating_add(count).min(self.ring.window());
        if let Err(refusal) = self.buffer.reserve(self.ring_start().saturating_add(pushed)) {
            if self.gap == 0 {
                return Err(refusal);
            }
            let needed = self.merged.saturating_add(pushed);
            self.buffer.reserve(needed)?;
            self.move_ring(needed, 0);
        }
        let start = self.ring_start();
        let slots = &mut self.buffer.slots_mut(start + pushed)[start..];
        for value in values {
            self.ring.push(slots, value);
        }
        self.fresh = self.fresh.saturating_add(count).min(pushed);
        self.retired |= self.options.kind() == Kind::Item && count > 0;
        Ok(())
    }

    fn ring_start(&self) -> usize {
        self.merged + self.gap
    }

    /// Moves the ring to leave a gap of `min_gap` or more. The `needed` slots, which include those
    /// and the ring's, have been reserved.
    ///
    /// The gap also gets half of the spare slots, counting no more of those than the ring has
    /// values. So the pushes and merges before the next move pay for this one.
    fn move_ring(&mut self, needed: usize, min_gap: usize) {
        let mut spare = self.ring.len();
        while spare > 0 && self.buffer.reserve(needed.saturating_add(spare)).is_err() {
            spare /= 2;
        }
        let (old, new) = (self.gap, min_gap + spare / 2);
        let end = self.merged + old.max(new) + self.ring.len();
        let slots = &mut self.buffer.slots_mut(end)[self.merged + old.min(new)..end];
        if new > old {
            slots.rotate_right(new - old)
        } else {
            slots.rotate_left(old - new)
        }
        self.gap = new;
    }

    pub(super) fn check_values(&self, values: &[T]) -> Result<(), StatsError> {
        if self.options.kind() == Kind::Percentiles && values.iter().any(T::is_unrankable) {
            return Err(StatsError::BadValue { kind: self.options.kind(), value: "NaN" });
        }
        Ok(())
    }

    /// How many values there are, pushed and merged.
    pub fn len(&self) -> usize {
        self.live_merged().len() + self.ring.len()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The merged values in the order of their senders, then the pushed ones, oldest first.
    /// A latest item has at most one.
    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.live_merged().iter().chain(self.pushed())
    }

    pub(super) fn pushed(&self) -> impl Iterator<Item = &T> + Clone {
        self.ring.values(&self.buffer.slots()[self.ring_start()..])
    }

    /// The values that came after the last clear: all of them, unless the window is kept.
    pub(super) fn unshipped(&self) -> impl Iterator<Item = &T> + Clone {
        self.live_merged().iter().chain(self.pushed().skip(self.ring.len() - self.fresh))
    }

    fn unshipped_len(&self) -> usize {
        self.live_merged().len() + self.fresh
    }

    /// The values of the latest [`merge`](Self::merge) alone, which outlast a clear.
    pub fn latest_values(&self) -> &[T] {
        &self.buffer.slots()[self.merged - self.latest..self.merged]
    }

    fn live_merged(&self) -> &[T] {
        if self.retired { &[] } else { &self.buffer.slots()[..self.merged] }
    }

    /// Empties the series. To reduce one, read it and then clear it.
    ///
    /// A kept window stays, and its values are not shipped again.
    pub fn clear(&mut self) {
        self.fresh = 0;
        if self.options.keeps_window() {
            self.retired = true;
            return;
        }
        let end = self.ring_start() + self.ring.len();
        let slots = &mut self.buffer.slots_mut(end)[..end];
        slots[..self.merged].rotate_right(self.latest);
        slots[self.latest..].fill_with(T::default);
        self.ring.clear();
        (self.merged, self.gap, self.retired) = (self.latest, 0, true);
    }

    /// What [`ship`](Self::ship) would return, with nothing cleared.
    pub fn summary(&self) -> Result<Self, StatsError> {
        let mut summary = Self::over(self.options, B::empty())?;
        let count = self.unshipped_len();
        summary.buffer.reserve(count)?;
        summary.append([self].into_iter(), count);
        Ok(summary)
    }

    /// Clears, and returns the values as a series for a parent to merge.
    pub fn ship(&mut self) -> Result<Self, StatsError> {
        self.summary().inspect(|_| self.clear())
    }

    /// Checks that [`merge`](Self::merge) will take `parts`, and reserves their room. Returns how
    /// many values they have.
    pub(super) fn prepare_merge<'a, P: Buffer<T> + 'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a Series<T, P>>,
    ) -> Result<usize, StatsError>
    where
        T: 'a,
    {
        let count = parts.into_iter().try_fold(0usize, |count, part| {
            self.options
                .check_same(&part.options)
                .map(|()| count.saturating_add(part.unshipped_len()))
        })?;
        // Merged values pass through the buffer on their way into a kept window.
        let growth =
            if self.options.keeps_window() { self.ring.window() - self.ring.len() } else { 0 };
        let needed = self.len().saturating_add(growth).saturating_add(count);
        let needed = if self.options.kind() == Kind::Item { needed.min(1) } else { needed };
        self.buffer.reserve(needed).map(|()| count)
    }

    /// Adds the values of `parts`. They stay until the next clear, whatever the window; a latest
    /// item is replaced by that of the last part that has one, and a kept window takes them as if they were
    /// pushed. On an error, none is added.
    pub fn merge<'a, P: Buffer<T> + 'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a Series<T, P>, IntoIter: Clone>,
    ) -> Result<(), StatsError>
    where
        T: 'a,
    {
        let parts = parts.into_iter();
        let count = self.prepare_merge(parts.clone())?;
        self.append(parts, count);
        if self.options.keeps_window() {
            self.retired = true;
            for slot in self.merged.saturating_sub(self.ring.window())..self.merged {
                self.push_checked([self.buffer.slots()[slot].clone()].into_iter())?;
            }
        }
        Ok(())
    }

    /// Makes the `count` values of `parts` the latest merge. Their room has been reserved.
    fn append<'a, P: Buffer<T> + 'a>(
        &mut self,
        parts: impl Iterator<Item = &'a Series<T, P>>,
        mut count: usize,
    ) where
        T: 'a,
    {
        let mut passed_over = 0;
        if self.options.kind() == Kind::Item && count > 0 {
            (passed_over, count) = (count - 1, 1);
            self.clear();
        }
        if self.retired {
            self.buffer.slots_mut(self.merged)[..self.merged].fill_with(T::default);
            (self.merged, self.gap, self.retired) = (0, self.ring_start(), false);
        }
        if count > self.gap {
            self.move_ring(self.merged + count + self.ring.len(), count);
        }
        let end = self.merged + count;
        let slots = &mut self.buffer.slots_mut(end)[self.merged..end];
        for (slot, value) in
            slots.iter_mut().zip(parts.flat_map(Series::unshipped).skip(passed_over))
        {
            slot.clone_from(value);
        }
        (self.merged, self.gap, self.latest) = (end, self.gap - count, count);
    }
}

impl<S: AsRef<str> + Clone, B: Buffer<Item<S>>> fmt::Display for Series<Item<S>, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A series may be of any length, so only its end is shown.
        const SHOWN: usize = 8;
        let hidden = self.len().saturating_sub(SHOWN);
        self.options.settings.describe(f, self.len(), |f| {
            let (open, close) = match self.options.kind() {
                Kind::Item => (if self.is_empty() { "none" } else { "" }, ""),
                _ => (if hidden > 0 { "[..., " } else { "[" }, "]"),
            };
            f.write_str(open)?;
            for (i, item) in self.values().skip(hidden).enumerate() {
                f.write_str(if i > 0 { ", " } else { "" })?;
                item.describe(f)?;
            }
            f.write_str(close)
        })
    }
}

impl<T: Sample, B: Buffer<T>> fmt::Debug for Series<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Series").field("options", &self.options).field("len", &self.len()).finish()
    }
}

#[cfg(feature = "defmt")]
impl<T: Sample, B: Buffer<T>> defmt::Format for Series<T, B> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Series({}, len={})", self.options, self.len());
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::VecDeque, vec::Vec};

    use super::*;

    #[test]
    fn a_full_array_refuses_more_and_keeps_what_it_has() {
        let mut series = Series::<f64, [f64; 3]>::new(Kind::Percentiles).unwrap();
        series.push_slice(&[1.0, 2.0]).unwrap();
        let full = Err(StatsError::Full { needed: 4, capacity: 3 });
        assert_eq!(series.push_slice(&[3.0, 4.0]), full);
        assert_eq!(series.merge([&series.clone()]), full);
        assert!(series.values().eq(&[1.0, 2.0]));
    }

    /// Pushes and merges in turn until the array is full, and returns how many values were moved.
    fn moves_to_fill<const N: usize>(window: Option<usize>, merges_a_push: usize) -> usize {
        let options = StatsOptions::new(Kind::Percentiles);
        let options = window.map_or(options, |window| options.with_window(window));
        let (mut series, mut part) = (Series::<f64, [f64; N]>::new(options).unwrap(), None);
        let (mut merged, mut pushed, mut moved) = (Vec::new(), VecDeque::new(), 0);
        for turn in 0.. {
            let (start, len, value) = (series.ring_start(), series.ring.len(), turn as f64);
            if series.len() == N {
                break;
            } else if turn % (merges_a_push + 1) == 0 {
                series.push(value).unwrap();
                pushed.push_back(value);
                pushed.drain(..window.map_or(0, |window| pushed.len().saturating_sub(window)));
            } else {
                let part = part.get_or_insert_with(|| series.empty_copy().unwrap());
                part.clear();
                part.push(value).unwrap();
                series.merge([&*part]).unwrap();
                merged.push(value);
            }
            moved += if series.ring_start() == start { 0 } else { len };
        }
        assert!(series.values().eq(merged.iter().chain(&pushed)));
        moved
    }

    #[test]
    fn pushes_and_merges_in_turn_fill_every_slot_and_seldom_move_a_value() {
        for (window, merges_a_push) in [(None, 1), (None, 7), (Some(4000), 1), (Some(3), 2)] {
            // Moving the ring at each merge would take over 500 moves a slot with no window.
            let moved = moves_to_fill::<10_000>(window, merges_a_push);
            assert!(moved < 25 * 10_000, "{moved} moves with a window of {window:?}");
        }
    }

    #[test]
    fn a_window_or_a_kind_that_the_type_cannot_hold_is_refused() {
        let new = |options: StatsOptions| Series::<Item, [Item; 3]>::new(options).unwrap_err();
        let full = StatsError::Full { needed: 4, capacity: 3 };
        assert_eq!(new(StatsOptions::new(Kind::ItemSeries).with_window(4)), full);
        assert_eq!(new(Kind::Percentiles.into()), StatsError::WrongType(Kind::Percentiles));
    }
}
