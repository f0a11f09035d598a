//! The table of filters, what each must supply, and the choice among them.

use core::fmt;

use super::probe::{Share, WHOLE};
use super::{Block, LARGEST_BLOCK, WRONG_LENGTH, auto, delta, image, sensor};
use crate::ErrorKind;
use crate::schema::Field;
use crate::write_only::WriteOnly;

/// Makes [`Filter`] and its dispatch from the table. Each method is a `match` and not a table of
/// pointers, so firmware links only the encoders or decoders that it calls.
macro_rules! filters {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $method:ty;)*) => {
        /// A lossless change to a field's bytes that makes them pack better.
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
            /// No filter: `lz4 -dc` gives the field's own little-endian bytes.
            None,
            $($(#[$doc])* $variant,)*
        }

        /// What the CLI and Python call each filter, in the order of the variants.
        pub const FILTER_NAMES: &[(&str, Filter)] =
            &[("auto", Filter::Auto), ("none", Filter::None), $(($name, Filter::$variant)),*];

        // `Auto` is settled before any of these is asked, and stands for `None` in them.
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

            /// The bytes in each block of `rows` rows of `field`.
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
    /// Each channel's steps from row to row, bit-packed. For signals that change slowly.
    Sensor = 2, "sensor", sensor::Sensor;
    /// Each line less a prediction from its neighbours and the frame before, bit-packed. For cameras
    /// and depth, in elements of one or two bytes.
    Image = 3, "image", image::Image;
    /// Floats as the integers that they are multiples of, and integers less their usual step. For
    /// scaled readings, decimals, clocks and simulators' states.
    Numeric = 4, "numeric", super::numeric::Numeric;
}

impl Filter {
    /// Whether it can be used on `bytes`, which are rows of `field`.
    pub(super) fn applies_to(self, bytes: &[u8], field: &Field<'_>) -> bool {
        let row = field.row_bytes();
        !self.needs_two_rows() || bytes.len() > row && row <= LARGEST_BLOCK / 2
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(FILTER_NAMES[*self as usize].0)
    }
}

/// What a filter supplies. `scratch` and an encoder's `output` have the room that LZ4 would need.
pub(super) trait Method {
    const RULES: Rules;

    /// Whether it needs two whole rows in a block. If not, it also gets one row, or a part of one.
    const NEEDS_TWO_ROWS: bool = true;

    /// The bytes in each block of `rows` rows of `field`: whole rows, or whole elements of one.
    fn block_bytes(field: &Field<'_>, rows: usize) -> usize {
        Self::RULES.block_bytes(rows, field.row_bytes())
    }

    /// The share of `rows`, which are a whole field, that it would leave, and the distance for that.
    /// `None` if it does not suit them.
    fn estimate(rows: &Block<'_>, scratch: &mut [u8]) -> Option<(Share, usize)>;

    /// Returns the length of the coded block, or `None` if that would not be shorter.
    fn encode(block: &Block<'_>, distance: usize, output: &mut [u8]) -> Option<usize>;

    /// Writes every byte of `output`, in this machine's byte order, or refuses `input`.
    fn decode(input: &[u8], how: Filtered, output: &mut WriteOnly) -> Result<(), ErrorKind>;
}

/// How a field with a filter is cut into blocks, and what its directory entry holds.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// A block has about this many bytes, or this many rows if that is more. Its first row has
    /// nothing to repeat, so it should have many; but threads need several blocks.
    pub(super) block: (usize, usize),
    /// Whether a block may be part of a row.
    pub(crate) splits_rows: bool,
    /// Whether the entry has a distance: how far back the filter looks, in bytes.
    pub(crate) has_distance: bool,
}

impl Rules {
    pub(super) const USUAL: Self =
        Self { block: (1 << 20, 32), splits_rows: true, has_distance: false };

    /// The bytes in each block of `rows` rows: whole rows, or part of a row that no block can hold.
    pub(crate) fn block_bytes(self, rows: usize, row: usize) -> usize {
        let ((bytes, min_rows), len) = (self.block, rows * row);
        // Spares small packets the divisions.
        if len <= bytes {
            return len;
        } else if row > LARGEST_BLOCK {
            return LARGEST_BLOCK;
        }
        (bytes / row).max(min_rows).min(LARGEST_BLOCK / row).min(rows) * row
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

/// What [`Filter::Auto`] chooses among.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Among {
    /// The highest code of a filter that it may choose.
    pub(crate) newest: u8,
    /// What plain LZ4's size counts for beside a filter's. It is [`WHOLE`] unless a later stage
    /// gains more on the one than on the other.
    pub(crate) lz4_weight: Share,
    /// Whether such a stage follows. A trial without it would then say no more than an estimate.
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

    /// Settles `filter` for `bytes`, which are rows of `field`.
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
