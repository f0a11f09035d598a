//! Bounds on what input may ask for.

use crate::{ErrorKind, Limit, Shape};

/// Limits on the sizes that input may claim. Each is checked before memory is allocated.
///
/// Writers check them too, so that what is written can be read with the same settings.
///
/// ```
/// use batchwire_core::{Limit, Limits};
///
/// let limits = Limits::DEFAULT.with(Limit::DecodedBytes, 1 << 20);
/// assert_eq!(limits.get(Limit::Fields), 1024);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Limits([usize; 8]);

impl Limits {
    /// 1 GiB decoded in a packet and 1.25 GiB stored, a schema of 1 MiB, 1,024 fields, rank 8, 32
    /// levels of nesting, 4,096 sources, and 64 MiB of packets held.
    pub const DEFAULT: Self = Self([0; 8])
        .with(Limit::DecodedBytes, 1 << 30)
        .with(Limit::PacketBytes, 5 << 28)
        .with(Limit::SchemaBytes, 1 << 20)
        .with(Limit::Fields, 1024)
        .with(Limit::Rank, 8)
        .with(Limit::Depth, 32)
        .with(Limit::Sources, 4096)
        .with(Limit::HeldBytes, 64 << 20);

    /// Every limit as high as it goes.
    pub(crate) const NONE: Self = Self([usize::MAX; 8]).with(Limit::Rank, usize::MAX);

    /// These limits with one changed. The rank goes no higher than [`Shape::MAX_RANK`].
    #[must_use]
    pub const fn with(mut self, limit: Limit, max: usize) -> Self {
        let too_high = matches!(limit, Limit::Rank) && max > Shape::MAX_RANK;
        self.0[limit as usize] = if too_high { Shape::MAX_RANK } else { max };
        self
    }

    /// The maximum that is allowed.
    pub const fn get(&self, limit: Limit) -> usize {
        self.0[limit as usize]
    }

    /// Refuses `found` if it is more than is allowed.
    pub const fn check(&self, limit: Limit, found: u64) -> Result<(), ErrorKind> {
        let max = self.get(limit) as u64;
        if found > max { Err(ErrorKind::LimitExceeded { limit, found, max }) } else { Ok(()) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
