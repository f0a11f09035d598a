//! The table of filters, what each must supply, and the choice among them.

use core::fmt;

use super::probe::Share;
use super::{Block, LARGEST_BLOCK, WRONG_LENGTH, delta, sensor};
use crate::ErrorKind;
use crate::schema::Field;
use crate::write_only::WriteOnly;

/// Makes [`Filter`] and its dispatch from the table. Each method is a `match` and not a table of
/// pointers, so firmware links only the encoders or decoders that it calls.
macro_rules! filters {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $method:ty;)*) => {
        /// A lossless change to a field's bytes that makes them pack better.
        ///
        /// Filters work from one row to the next within a block. So a field of one row, or of rows
        /// over 2 MiB, gets none, whichever is asked for.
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

            fn estimate(self, rows: &Block<'_>, scratch: &mut [u8]) -> Option<(Share, usize)> {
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
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(FILTER_NAMES[*self as usize].0)
    }
}

/// What a filter supplies. `scratch` and an encoder's `output` have the room that LZ4 would need.
pub(super) trait Method {
    const RULES: Rules;

    /// The share of `rows` that it would leave, and the distance for that, if it would beat plain
    /// LZ4. They are a whole field, of two rows or more.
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

/// The filter of one field of one packet, which is not `Auto`, and its distance if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub(crate) filter: Filter,
    pub(crate) distance: usize,
}

impl Choice {
    /// Settles `filter` for `bytes`, which are rows of `field`.
    pub(crate) fn new(filter: Filter, field: &Field<'_>, bytes: &[u8], scratch: &mut [u8]) -> Self {
        let (row, none) = (field.row_bytes(), Self { filter: Filter::None, distance: 0 });
        // Each filter works from one row to the next within a block.
        if bytes.len() <= row || row > LARGEST_BLOCK / 2 {
            return none;
        } else if filter != Filter::Auto {
            return Self { filter, distance: row };
        }
        let rows = Block::of(field, bytes);
        let estimates = FILTER_NAMES.iter().filter_map(|&(_, filter)| {
            let (share, distance) = filter.estimate(&rows, scratch)?;
            Some((share, Self { filter, distance }))
        });
        estimates.min_by_key(|&(share, _)| share).map_or(none, |(_, choice)| choice)
    }
}
