//! The kinds of stat that reduce to one number.

use core::{fmt, time::Duration};

use super::{
    Buffer, Kind, StatsError, StatsOptions, options::Settings, pushed::Pushed, tally::Tally,
    throughput::Meter,
};
use crate::clock::Clock;

/// A sum, mean, minimum, maximum, standard deviation, moving average or lifetime sum.
///
/// `B` holds the window: `[f64; N]` serves any window up to `N`, and a stat with no window needs
/// none. `C` is the clock for throughput, which stands still until [`with_clock`](Self::with_clock).
/// The time of a push does not depend on the window, even in the worst case. Nor does that of a
/// peek, but for a standard deviation.
#[derive(Clone)]
pub struct Stat<B = [f64; 0], C = fn() -> Duration> {
    pub(super) settings: Settings,
    pub(super) root: bool,
    pub(super) buffer: B,
    pub(super) pushed: Pushed,
    /// All that was merged since the last reduce.
    pub(super) merged: Tally,
    pub(super) latest: Tally,
    /// A root's lifetime sum as of the last reduce.
    pub(super) banked: Tally,
    pub(super) meter: Meter,
    pub(super) clock: C,
}

/// A [`Stat`]'s values, reduced to a few words that a parent can merge.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Summary {
    pub(super) settings: Settings,
    pub(super) tally: Tally,
}

impl Summary {
    /// The options of the stat that it came from.
    pub fn options(&self) -> StatsOptions {
        StatsOptions::of(self.settings)
    }

    /// The value that merging it into an empty stat would return.
    pub fn peek(&self) -> Option<f64> {
        self.tally.value(self.settings.kind)
    }
}

impl<B: Buffer<f64>> Stat<B> {
    /// An empty stat.
    pub fn new(options: impl Into<StatsOptions>) -> Result<Self, StatsError> {
        let options = options.into();
        options.validate()?;
        Self::empty(options.settings, false, || Duration::ZERO)
    }
}

impl<B: Buffer<f64>, C: Clock> Stat<B, C> {
    pub(super) fn empty(settings: Settings, root: bool, clock: C) -> Result<Self, StatsError> {
        if !settings.is_tallied() {
            return Err(StatsError::WrongType(settings.kind));
        }
        let mut buffer = B::empty();
        buffer.reserve(settings.window.unwrap_or(0))?;
        let pushed = Pushed::new(&settings);
        let [merged, latest, banked] = [Tally::EMPTY; 3];
        let meter = Meter::new(clock.now(), Duration::ZERO);
        Ok(Self { settings, root, buffer, pushed, merged, latest, banked, meter, clock })
    }

    /// Uses `clock` for throughput from now on. Call it on a new or a restored stat.
    pub fn with_clock<D: Clock>(self, clock: D) -> Stat<B, D> {
        let meter = Meter::new(clock.now(), self.meter.carried);
        let Self { settings, root, buffer, pushed, merged, latest, banked, .. } = self;
        Stat { settings, root, buffer, pushed, merged, latest, banked, meter, clock }
    }

    /// Makes this the top of its tree, where a lifetime sum outlives a reduce.
    #[must_use]
    pub fn into_root(self) -> Self {
        Self { root: true, ..self }
    }

    /// A stat with the same options, role and clock, and no values.
    pub fn empty_copy(&self) -> Result<Self, StatsError>
    where
        C: Clone,
    {
        Self::empty(self.settings, self.root, self.clock.clone())
    }

    /// The kind and its options.
    pub fn options(&self) -> StatsOptions {
        StatsOptions::of(self.settings)
    }

    /// Adds a value. NaN takes a slot of the window, and is left out of the result.
    #[inline]
    pub fn push(&mut self, value: f64) {
        self.pushed.push(&self.settings, &mut self.buffer, value);
        if self.settings.kind == Kind::LifetimeSum && !value.is_nan() {
            self.meter.growth.add(value);
        }
    }

    /// Adds the values in order.
    pub fn push_slice<T: Copy + Into<f64>>(&mut self, values: &[T]) {
        let passing = self.settings.window.map_or(0, |window| values.len().saturating_sub(window));
        values[passing..].iter().for_each(|&value| self.push(value.into()));
    }

    /// How many values the result covers, pushed and merged. A moving average counts as one.
    pub fn len(&self) -> usize {
        let len = self.merged.count.saturating_add(self.banked.count);
        usize::try_from(len.saturating_add(self.pushed.len())).unwrap_or(usize::MAX)
    }

    /// Whether the length is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value. With no numbers, a sum is 0 and any other kind has no value.
    #[inline]
    pub fn peek(&self) -> Option<f64> {
        let kind = self.settings.kind;
        self.banked.joined(kind, self.since_reduce()).value(kind)
    }

    /// The value of the latest [`merge`](Self::merge) alone, which a reduce does not clear.
    pub fn peek_latest(&self) -> Option<f64> {
        self.latest.value(self.settings.kind)
    }

    /// Returns the value and clears the stat. A moving average of pushed values and a root's
    /// lifetime sum are not cleared.
    pub fn reduce(&mut self) -> Option<f64> {
        let value = self.peek();
        let kind = self.settings.kind;
        if self.root && kind == Kind::LifetimeSum {
            self.banked = self.banked.joined(kind, self.since_reduce());
        }
        if kind != Kind::Ema {
            self.pushed = Pushed::new(&self.settings);
        }
        self.merged = Tally::EMPTY;
        self.meter.restart(self.clock.now());
        value
    }

    /// What [`ship`](Self::ship) would return, with nothing cleared.
    pub fn summary(&self) -> Summary {
        Summary { settings: self.settings, tally: self.since_reduce() }
    }

    /// Reduces, and returns what a parent merges. Of a lifetime sum, that is the growth since the
    /// last reduce.
    pub fn ship(&mut self) -> Summary {
        let summary = self.summary();
        self.reduce();
        summary
    }

    /// Adds what workers shipped. It stays until the next reduce, whatever the window.
    /// If any has another kind or other options, none is added.
    pub fn merge<'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a Summary>,
    ) -> Result<(), StatsError> {
        let kind = self.settings.kind;
        self.latest = parts.into_iter().try_fold(Tally::EMPTY, |all, part| {
            self.settings.check_same(&part.settings).map(|()| all.joined(kind, part.tally))
        })?;
        self.merged = self.merged.joined(kind, self.latest);
        if kind == Kind::LifetimeSum {
            self.meter.growth.absorb(self.latest.total);
        }
        Ok(())
    }

    /// A sum's value, or a lifetime sum's growth, per second since the last reduce.
    /// There is none if it is not tracked or no time has passed.
    pub fn throughput(&self) -> Option<f64> {
        let rate = || self.meter.rate(self.since_reduce().total.get(), self.clock.now());
        self.settings.throughput.then(rate)?
    }

    /// A lifetime sum's growth per second since it was made or restored.
    /// There is none if it is not tracked or no time has passed.
    pub fn throughput_since_restore(&self) -> Option<f64> {
        let tracked = self.settings.throughput && self.settings.kind == Kind::LifetimeSum;
        tracked.then(|| self.meter.growth_rate(self.clock.now()))?
    }

    /// Counts both throughputs from `time` on the stat's clock, such as when the workers started.
    pub fn set_reference_time(&mut self, time: Duration) {
        self.meter.set_reference(time);
    }

    #[inline]
    fn since_reduce(&self) -> Tally {
        let kind = self.settings.kind;
        self.merged.joined(kind, self.pushed.tally(kind, self.buffer.slots()))
    }
}

impl<B: Buffer<f64>, C: Clock> fmt::Display for Stat<B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.describe(f, self.len(), |f| match self.peek() {
            Some(value) => fmt::Debug::fmt(&value, f),
            None => f.write_str("none"),
        })
    }
}

impl<B: Buffer<f64>, C: Clock> fmt::Debug for Stat<B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl<B: Buffer<f64>, C: Clock> defmt::Format for Stat<B, C> {
    fn format(&self, f: defmt::Formatter<'_>) {
        let Settings { kind, window, .. } = self.settings;
        defmt::write!(f, "{}({}, window={}, len={})", kind, self.peek(), window, self.len());
    }
}
