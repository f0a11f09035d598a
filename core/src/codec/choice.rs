//! The table of filters, the trait that each implements, and the choice made for a field.

use core::fmt;

use super::probe::{Share, WHOLE};
use super::{Block, MAX_BLOCK, WRONG_LENGTH, auto, delta, image, sensor};
use crate::ErrorKind;
use crate::schema::Field;
use crate::write_only::WriteOnly;

/// Generates [`Filter`] and its dispatch from the table. Each method is a `match` and not a table
/// of pointers, so firmware links only the encoders or decoders that it calls.
macro_rules! filters {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $method:ty;)*) => {
        /// A lossless transform that makes a field's bytes compress better.
        ///
        /// A filter that works from one row to the next is not used on a field of one row, or of
        /// rows over 2 MiB, even if it is asked for.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum Filter {
            /// The writer picks one of the others for each field of each packet, from a sample.
            #[default]
            Auto,
            /// No filter: `lz4 -dc` outputs the field's own little-endian bytes.
            None,
            $($(#[$doc])* $variant,)*
        }

        /// What the CLI and Python call each filter, in the order of the variants.
        pub const FILTER_NAMES: &[(&str, Filter)] =
            &[("auto", Filter::Auto), ("none", Filter::None), $(($name, Filter::$variant)),*];

        // `Auto` is resolved before any of these is called. They treat it as `None`.
        impl Filter {
            pub(crate) const fn code(self) -> u8 {
                match self { Self::Auto | Self::None => 0, $(Self::$variant => $code,)* }
            }

            pub(crate) fn from_code(code: u8) -> Option<Self> {
                match code { 0 => Some(Self::None), $($code => Some(Self::$variant),)* _ => None }
            }

            pub(crate) fn rules(self) -> Rules {
                match self {
                    Self::Auto | Self::None => Rules::USUAL,
                    $(Self::$variant => <$method>::RULES,)*
                }
            }

            fn needs_two_rows(self) -> bool {
                match self {
                    Self::Auto | Self::None => false,
                    $(Self::$variant => <$method>::NEEDS_TWO_ROWS,)*
                }
            }

            /// The block size in bytes for `rows` rows of `field`.
            pub(crate) fn block_bytes(self, field: &Field<'_>, rows: usize) -> usize {
                match self {
                    Self::Auto | Self::None => Rules::USUAL.block_bytes(rows, field.row_bytes()),
                    $(Self::$variant => <$method>::block_bytes(field, rows),)*
                }
            }

            pub(super) fn estimate(self, rows: &Block<'_>, scratch: &mut [u8]) -> Option<(Share, usize)> {
                match self {
                    Self::Auto | Self::None => None,
                    $(Self::$variant => <$method>::estimate(rows, scratch),)*
                }
            }
        }

        impl Choice {
            pub(crate) fn encode(self, block: &Block<'_>, output: &mut [u8]) -> Option<usize> {
                match self.filter {
                    Filter::Auto | Filter::None => None,
                    $(Filter::$variant => <$method>::encode(block, self.distance, output),)*
                }
            }
        }

        impl Filtered {
            pub(crate) fn decode(self, input: &[u8], output: &mut WriteOnly) -> Result<(), ErrorKind> {
                match self.filter {
                    Filter::Auto | Filter::None => Err(WRONG_LENGTH),
                    $(Filter::$variant => <$method>::decode(input, self, output),)*
                }
            }
        }
    };
}

// The variant, its code in a packet's directory, its name, and its method. Add lines at the end.
filters! {
    /// Each row is XORed with the one before. For frames too large for LZ4 to look back across.
    Delta = 1, "delta", delta::Delta<'_>;
    /// Each channel's row-to-row differences, bit-packed. For signals that change slowly.
    Sensor = 2, "sensor", sensor::Sensor;
    /// Each line's residuals after prediction from its neighbours and the previous frame,
    /// bit-packed. For camera and depth images with elements of one or two bytes.
    Image = 3, "image", image::Image;
    /// Floats as integer multiples of a scale, and integers as differences from a predicted step.
    /// For scaled readings, decimals, timestamps and simulator states.
    Numeric = 4, "numeric", super::numeric::Numeric;
}

impl Filter {
    /// Whether it can be used on `bytes`, which are rows of `field`.
    pub(super) fn applies_to(self, bytes: &[u8], field: &Field<'_>) -> bool {
        let row = field.row_bytes();
        !self.needs_two_rows() || bytes.len() > row && row <= MAX_BLOCK / 2
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(FILTER_NAMES[*self as usize].0)
    }
}

/// The interface of a filter. `scratch` and an encoder's `output` are as large as LZ4 would need.
pub(super) trait Method {
    const RULES: Rules;

    /// Whether a block must have at least two whole rows. If not, the filter may also be given a
    /// single row, or part of one.
    const NEEDS_TWO_ROWS: bool = true;

    /// The block size in bytes for `rows` rows of `field`. A block is whole rows, or whole elements
    /// of one row.
    fn block_bytes(field: &Field<'_>, rows: usize) -> usize {
        Self::RULES.block_bytes(rows, field.row_bytes())
    }

    /// Estimates the compressed share of `rows`, which are a whole field, and returns it with the
    /// distance to use. `None` if the filter does not suit them.
    fn estimate(rows: &Block<'_>, scratch: &mut [u8]) -> Option<(Share, usize)>;

    /// Returns the length of the coded block, or `None` if that would not be shorter.
    fn encode(block: &Block<'_>, distance: usize, output: &mut [u8]) -> Option<usize>;

    /// Writes every byte of `output`, in this machine's byte order, or rejects `input` as corrupt.
    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind>;
}

/// How a field with a filter is cut into blocks, and what its directory entry holds.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// The target block size as (bytes, rows), whichever is larger. A block's first row has nothing
    /// to refer to, so blocks should be long, but threads need several blocks to share.
    pub(super) block: (usize, usize),
    /// Whether a block may be part of a row.
    pub(crate) splits_rows: bool,
    /// Whether the entry has a distance: how far back the filter looks, in bytes.
    pub(crate) has_distance: bool,
}

impl Rules {
    pub(super) const USUAL: Self =
        Self { block: (1 << 20, 32), splits_rows: true, has_distance: false };

    /// The block size in bytes for `rows` rows. A block is whole rows, unless one row exceeds the
    /// maximum block size.
    pub(crate) fn block_bytes(self, rows: usize, row: usize) -> usize {
        let ((bytes, min_rows), len) = (self.block, rows * row);
        // Skip the divisions for small packets.
        if len <= bytes {
            return len;
        } else if row > MAX_BLOCK {
            return MAX_BLOCK;
        }
        (bytes / row).max(min_rows).min(MAX_BLOCK / row).min(rows) * row
    }
}

/// All that a filter's decoder needs to know of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Filtered {
    pub filter: Filter,
    pub element_size: u8,
    pub row_bytes: usize,
    pub distance: usize,
}

/// The candidates for [`Filter::Auto`], and how to compare them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Among {
    /// The highest code of a filter that it may choose.
    pub(crate) newest: u8,
    /// The weight of plain LZ4's size relative to a filter's. It is [`WHOLE`] unless a later stage
    /// shrinks one of them more than the other.
    pub(crate) lz4_weight: Share,
    /// Whether such a stage follows. If so, a trial without it would be no better than an estimate.
    pub(crate) is_staged: bool,
}

impl Among {
    pub(crate) const ALL: Self = Self { newest: u8::MAX, lz4_weight: WHOLE, is_staged: false };
}

/// The filter of one field of one packet, which is not `Auto`, and its distance if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub(crate) filter: Filter,
    pub(crate) distance: usize,
}

impl Choice {
    pub(super) const NONE: Self = Self { filter: Filter::None, distance: 0 };

    /// Resolves `filter` for `bytes`, which are rows of `field`.
    pub(crate) fn new(
        filter: Filter,
        among: Among,
        field: &Field<'_>,
        bytes: &[u8],
        scratch: &mut [u8],
    ) -> Self {
        if bytes.is_empty() || !filter.applies_to(bytes, field) {
            Self::NONE
        } else if filter == Filter::Auto {
            auto::choose(field, bytes, among, scratch)
        } else {
            Self { filter, distance: field.row_bytes() }
        }
    }
}
