//! How fast a count grows, when it grows in steps such as a packet's rows.

use std::collections::VecDeque;
use std::time::Duration;

const WINDOW: Duration = Duration::from_secs(5);
/// Steps that come within this time are one burst, and count as one.
const BURST: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(1);

/// Measures from step to step, since a fixed interval may hold none of them or one too many.
#[derive(Default)]
pub struct Rate {
    /// When each recent step came, and the total after it. Two are kept, however old.
    steps: VecDeque<(Duration, u64)>,
    burst_start: Duration,
}

impl Rate {
    /// Takes the total at `now`, which is counted from any fixed start.
    pub fn update(&mut self, now: Duration, total: u64) {
        match self.steps.back_mut() {
            Some((_, last)) if *last == total => {}
            Some(step) if now - self.burst_start < BURST => *step = (now, total),
            None if total == 0 => {}
            _ => {
                self.steps.push_back((now, total));
                self.burst_start = now;
            }
        }
        while self.steps.len() > 2 && now - self.steps[0].0 > WINDOW {
            self.steps.pop_front();
        }
    }

    /// Whether the steps have yet to start, or the next one is long overdue.
    pub fn is_stalled(&self, now: Duration) -> bool {
        let times = self.steps.iter().map(|&(time, _)| time);
        let longest = times.clone().zip(times.skip(1)).map(|(one, next)| next - one).max();
        let allowed = longest.map_or(WINDOW, |gap| 2 * gap + PATIENCE);
        self.steps.back().is_none_or(|&(last, _)| now - last > allowed)
    }

    /// `None` until there have been two steps.
    pub fn per_second(&self, now: Duration) -> Option<f64> {
        if self.is_stalled(now) {
            return Some(0.0);
        }
        let ((start, first), (end, last)) = (*self.steps.front()?, *self.steps.back()?);
        (end > start).then(|| last.saturating_sub(first) as f64 / (end - start).as_secs_f64())
    }
}
