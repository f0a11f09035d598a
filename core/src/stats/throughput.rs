//! The intervals that a sum's rates are taken over.

use core::time::Duration;

use super::compensated::Compensated;

#[derive(Clone, Copy, Debug)]
pub(super) struct Meter {
    reduced_at: Duration,
    /// Time since the last reduce that passed before the state was saved. It belongs
    /// with the values that were gathered in it, which would otherwise inflate the next rate.
    pub(super) carried: Duration,
    restored_at: Duration,
    /// What a lifetime sum has gained since `restored_at`.
    pub(super) growth: Compensated,
}

impl Meter {
    pub(super) const fn new(now: Duration, carried: Duration) -> Self {
        Self { reduced_at: now, carried, restored_at: now, growth: Compensated::new(0.0) }
    }

    pub(super) fn restart(&mut self, now: Duration) {
        (self.reduced_at, self.carried) = (now, Duration::ZERO);
    }

    pub(super) fn set_reference(&mut self, time: Duration) {
        self.restart(time);
        self.restored_at = time;
    }

    pub(super) fn since_reduce(&self, now: Duration) -> Duration {
        now.saturating_sub(self.reduced_at).saturating_add(self.carried)
    }

    pub(super) fn rate(&self, amount: f64, now: Duration) -> Option<f64> {
        per_second(amount, self.since_reduce(now))
    }

    pub(super) fn growth_rate(&self, now: Duration) -> Option<f64> {
        per_second(self.growth.get(), now.saturating_sub(self.restored_at))
    }
}

fn per_second(amount: f64, interval: Duration) -> Option<f64> {
    (!interval.is_zero()).then(|| amount / interval.as_secs_f64())
}
