//! What a writer can choose besides filters: how hard to pack, and who must be able to read it.

use core::fmt;

use crate::codec::{Among, Choice};
use crate::schema::Field;
use crate::{ErrorKind, Filter};

/// How a packet trades speed for size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Level {
    /// LZ4 or a filter. Every reader decodes it, firmware and GPUs too.
    #[default]
    Fast,
    /// An entropy stage after the filters, for disks and slow links.
    ///
    /// Writing and reading it need the core's `std` feature, so firmware refuses it. A field with
    /// [`Filter::None`] stays plain LZ4.
    Small,
}

impl Level {
    /// What the CLI and Python call each, in the order of the variants.
    #[doc(hidden)]
    pub const NAMES: &[(&str, Self)] = &[("fast", Self::Fast), ("small", Self::Small)];

    pub(crate) const NOT_BUILT: ErrorKind = ErrorKind::NeedsStd("the level \"small\"");

    /// Refuses a level that this build has no codec for.
    pub(crate) const fn check_is_built(self) -> Result<(), ErrorKind> {
        match self {
            Self::Small if cfg!(not(any(feature = "std", test))) => Err(Self::NOT_BUILT),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].0)
    }
}

/// An earlier release, whose readers must be able to read what is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Release {
    /// 0.1.0, which has the delta and sensor filters, and the fast level.
    V0_1_0,
}

impl Release {
    /// What the CLI and Python call each.
    #[doc(hidden)]
    pub const NAMES: &[(&str, Self)] = &[("0.1.0", Self::V0_1_0)];

    /// Filter codes are assigned in the order in which the filters were added.
    const fn newest_filter(self) -> Filter {
        match self {
            Self::V0_1_0 => Filter::Sensor,
        }
    }

    /// Refuses a filter or a level that it cannot read.
    #[doc(hidden)]
    pub fn check(self, filter: Filter, level: Level) -> Result<(), ErrorKind> {
        let Self::V0_1_0 = self;
        Err(ErrorKind::InvalidArgument(if level != Level::Fast {
            "release 0.1.0 cannot read that level: it has only fast"
        } else if filter.code() > self.newest_filter().code() {
            "release 0.1.0 cannot read that filter: it has only none, delta and sensor"
        } else {
            return Ok(());
        }))
    }
}

/// The settings that hold for all of a packet's fields.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Settings {
    pub(super) level: Level,
    pub(super) readable_by: Option<Release>,
}

impl Settings {
    /// Picks the filter and the level of `bytes`, which are rows of `field`.
    pub(super) fn choose(
        self,
        filter: Filter,
        field: &Field<'_>,
        bytes: &[u8],
        scratch: &mut [u8],
    ) -> Result<(Choice, Level), ErrorKind> {
        let mut among = Among::ALL;
        if let Some(release) = self.readable_by {
            release.check(filter, self.level)?;
            among.newest = release.newest_filter().code();
        }
        if self.level == Level::Fast || filter == Filter::None || bytes.is_empty() {
            return Ok((Choice::new(filter, among, field, bytes, scratch), Level::Fast));
        }
        self.level.check_is_built()?;
        // The entropy stage gains more on data that suits LZ4 than on the packed bits of a filter.
        #[cfg(any(feature = "std", test))]
        if filter == Filter::Auto {
            among.lz4_weight = crate::codec::entropy::share_of_lz4(bytes);
            among.is_staged = true;
        }
        let mut choice = Choice::new(filter, among, field, bytes, scratch);
        // The entropy stage's own matches reach the previous row, which makes the delta filter
        // redundant.
        if filter == Filter::Auto && choice.filter == Filter::Delta {
            choice = Choice { filter: Filter::None, distance: 0 };
        }
        Ok((choice, self.level))
    }
}
