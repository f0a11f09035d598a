//! Predicts the next integer from the previous ones.

use super::{GROUP, Group, unzigzag, zigzag};
use crate::simd::Isa;

/// How many times a channel is differenced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// Expects a constant: noise about a level.
    Level,
    /// Expects the last integer plus a constant step: clocks, counters and slow signals.
    Delta,
    /// Expects the last integer plus the last step: smooth signals.
    DeltaOfDelta,
    /// Expects the step to change as it last did: very smooth signals, such as planned motion.
    ThirdDelta,
}

impl Order {
    pub(super) const ALL: [Self; 4] =
        [Self::Level, Self::Delta, Self::DeltaOfDelta, Self::ThirdDelta];

    /// How much of a predictor's state it uses.
    pub(super) fn state_len(self) -> usize {
        [1, 2, 2, 3][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Predictor {
    pub(super) order: Order,
    /// The last integer, step and change of step. If the order expects a constant, that is in the
    /// first entry that is not differenced.
    pub(super) state: [u64; 3],
}

impl Predictor {
    /// A channel's predictor before its first model.
    pub(super) const INITIAL: Self = Self { order: Order::Delta, state: [0; 3] };

    /// Primes the state so that the first of `integers` are predicted exactly.
    pub(super) fn lead_into(&mut self, &[a, b, c, ..]: &Group) {
        let [last, step, bend] = &mut self.state;
        if self.order == Order::ThirdDelta {
            *bend = c.wrapping_sub(b).wrapping_sub(b).wrapping_add(a);
        }
        if let Order::DeltaOfDelta | Order::ThirdDelta = self.order {
            *step = b.wrapping_sub(a).wrapping_sub(*bend).wrapping_sub(*bend);
        }
        if self.order != Order::Level {
            *last = a.wrapping_sub(*step).wrapping_sub(*bend);
        }
    }

    /// The value that remains after differencing, when the prediction is exact.
    #[inline(always)]
    fn constant(&self) -> u64 {
        match self.order {
            Order::Level => self.state[0],
            Order::Delta => self.state[1],
            Order::DeltaOfDelta | Order::ThirdDelta => 0,
        }
    }

    /// Turns the first `count` of `numbers`, which are one or more, from integers into their codes,
    /// and the rest into zeros.
    #[inline(always)]
    pub(super) fn encode(&mut self, numbers: &mut Group, count: usize) {
        let constant = self.constant();
        for last in self.state.iter_mut().take(self.order as usize) {
            let before = core::mem::replace(last, numbers[(count - 1) % GROUP]);
            (1..GROUP).rev().for_each(|at| numbers[at] = numbers[at].wrapping_sub(numbers[at - 1]));
            numbers[0] = numbers[0].wrapping_sub(before);
        }
        numbers.iter_mut().for_each(|number| *number = zigzag(number.wrapping_sub(constant)));
        if count < GROUP {
            numbers[count..].fill(0);
        }
    }

    /// Turns the first `count` of `numbers` from codes into their integers, and leaves the rest
    /// unspecified.
    #[inline(always)]
    pub(super) fn decode(&mut self, isa: impl Isa, numbers: &mut Group, count: usize) {
        let constant = self.constant();
        numbers.iter_mut().for_each(|code| *code = unzigzag(*code).wrapping_add(constant));
        for last in self.state.iter_mut().take(self.order as usize).rev() {
            isa.accumulate(numbers, *last);
            if count > 0 {
                *last = numbers[(count - 1) % GROUP];
            }
        }
    }
}
