//! What a scalar stat remembers of the values pushed into it.

use super::{
    Buffer, Kind, exact::ExactSum, extreme::Extreme, options::Settings, ring::Ring, tally::Tally,
};

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is no heap to box it on")]
pub(super) enum Pushed {
    Running(Tally),
    SumOfWindow(Ring, ExactSum),
    ExtremeOfWindow(Ring, Extreme),
    /// Each read rescans the window, since removing a value from a variance loses precision.
    Window(Ring),
}

impl Pushed {
    pub(super) fn new(settings: &Settings) -> Self {
        match (settings.window.map(Ring::new), settings.kind) {
            (None, _) => Self::Running(Tally::EMPTY),
            (Some(ring), Kind::Min | Kind::Max) => Self::ExtremeOfWindow(ring, Extreme::new()),
            (Some(ring), Kind::Std) => Self::Window(ring),
            (Some(ring), _) => Self::SumOfWindow(ring, ExactSum::new()),
        }
    }

    /// `buffer` has the window reserved.
    #[inline]
    pub(super) fn push(&mut self, settings: &Settings, buffer: &mut impl Buffer<f64>, value: f64) {
        match self {
            Self::Running(_) if value.is_nan() => {}
            Self::Running(tally) => {
                *tally = match settings.coefficient {
                    None => tally.joined(settings.kind, Tally::of_one(settings.kind, value)),
                    // At 1 the old average has no weight, but 0 times an infinity would be NaN.
                    Some(c) if tally.count == 0 || c == 1.0 => Tally::new(value, 1),
                    Some(c) => Tally::new(c * value + (1.0 - c) * tally.total.get(), 1),
                };
            }
            Self::SumOfWindow(ring, sum) => {
                let leaving = ring.push(buffer.slots_mut(ring.len_after_push()), value);
                sum.exchange(value, leaving);
            }
            Self::ExtremeOfWindow(ring, extreme) => {
                let slots = buffer.slots_mut(ring.len_after_push());
                ring.push(slots, value);
                extreme.update(settings.kind, ring, slots, value);
            }
            Self::Window(ring) => _ = ring.push(buffer.slots_mut(ring.len_after_push()), value),
        }
    }

    #[inline]
    pub(super) fn tally(&self, kind: Kind, slots: &[f64]) -> Tally {
        match self {
            Self::Running(tally) => *tally,
            Self::SumOfWindow(_, sum) => Tally::new(sum.get(), sum.count() as u64),
            Self::ExtremeOfWindow(ring, extreme) => match extreme.get(kind, ring, slots) {
                value if value.is_nan() => Tally::EMPTY,
                value => Tally::new(value, ring.len() as u64),
            },
            Self::Window(ring) => Tally::of(kind, ring.values(slots)),
        }
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Running(tally) => tally.count,
            Self::SumOfWindow(ring, _) | Self::ExtremeOfWindow(ring, _) | Self::Window(ring) => {
                ring.len() as u64
            }
        }
    }
}
