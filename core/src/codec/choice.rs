//! Which filter a field gets, and how it is cut into blocks.

use core::fmt;

use super::probe::{self, Share, WHOLE};
use super::source::Delta;
use super::{Geometry, WELL_SHAPED, sensor, shaped_share};
use crate::lz4::BlockSize;
use crate::schema::Field;

/// A lossless change to a field's bytes that makes them pack better.
///
/// Filters work from one row to the next within a block. So a field of one row, or of rows over
/// 2 MiB, gets none, whichever is asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Filter {
    /// The writer picks one of the others for each field of each packet, from a sample.
    #[default]
    Auto,
    /// No filter: `lz4 -dc` gives the field's own little-endian bytes.
    None,
    /// Each row is XORed with the one before. For frames too large for LZ4 to look back across.
    Delta,
    /// Each channel's steps from row to row, bit-packed. For signals that change slowly.
    Sensor,
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::None => "none",
            Self::Delta => "delta",
            Self::Sensor => "sensor",
        })
    }
}

/// A filter that has been settled on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Plain,
    Delta { distance: usize },
    Sensor,
}

const LARGEST_BLOCK: usize = BlockSize::MiB4.bytes();
/// Rows wider than this are images or embeddings, and are not tried with the sensor filter.
const WIDEST_SENSOR_ROW: usize = 4096;

impl Coding {
    pub(crate) fn filter(self) -> Filter {
        match self {
            Self::Plain => Filter::None,
            Self::Delta { .. } => Filter::Delta,
            Self::Sensor => Filter::Sensor,
        }
    }

    /// The bytes in each block: whole rows, or part of a row that no block can hold.
    pub(crate) fn block_bytes(self, row_bytes: usize) -> usize {
        // The first row of a block has nothing to repeat, so a block should have many. Against
        // that, threads need several blocks, and the sensor filter walks one once per channel.
        let (bytes, rows) = match self {
            Self::Plain | Self::Delta { .. } => (1 << 20, 32),
            Self::Sensor => (32 << 10, 256),
        };
        let row = row_bytes.max(1);
        if row > LARGEST_BLOCK {
            return LARGEST_BLOCK;
        }
        (bytes / row).max(rows).min(LARGEST_BLOCK / row) * row
    }
}

/// Settles the filter for `bytes`, which are rows of `field`. `scratch` is as for `compress`.
pub(crate) fn choose(
    filter: Filter,
    field: &Field<'_>,
    bytes: &[u8],
    scratch: &mut [u8],
) -> Coding {
    let row = field.row_bytes();
    // Each filter works from one row to the next within a block.
    if bytes.len() <= row || row > LARGEST_BLOCK / 2 {
        return Coding::Plain;
    }
    match filter {
        Filter::None => Coding::Plain,
        Filter::Delta => Coding::Delta { distance: row },
        Filter::Sensor => Coding::Sensor,
        Filter::Auto if row <= WIDEST_SENSOR_ROW => sensor_or_plain(field, bytes, scratch),
        Filter::Auto => {
            delta_or_plain(&Geometry::of(field.dtype(), &field.row_shape()), row, bytes)
        }
    }
}

fn sensor_or_plain(field: &Field<'_>, bytes: &[u8], scratch: &mut [u8]) -> Coding {
    let geometry = Geometry::of(field.dtype(), &field.row_shape());
    let (encoded, sampled) = sensor::estimate(bytes, field.dtype().size(), field.row_bytes());
    let sensor: Share = encoded * WHOLE / sampled;
    if sensor >= geometry.worthwhile {
        return Coding::Plain;
    }
    // The filter takes four bits for eight values that do not change, where LZ4 takes next to none.
    let block = &bytes[..bytes.len().min(LARGEST_BLOCK)];
    let wins = sensor < WHOLE / 128
        || sensor < shaped_share(block, &geometry, block.len() / 4)
            && (sensor < WELL_SHAPED / 4 || sensor < probe::general(block, scratch));
    if wins { Coding::Sensor } else { Coding::Plain }
}

fn delta_or_plain(geometry: &Geometry, row: usize, bytes: &[u8]) -> Coding {
    let bytes = &bytes[..bytes.len().min(LARGEST_BLOCK)];
    let far = geometry.far.into_iter().filter(|&distance| distance > 0);
    let shares =
        far.map(|distance| (shaped_share(Delta { bytes, distance }, geometry, row), distance));
    match shares.min_by_key(|&(share, _)| share) {
        Some((share, distance))
            if share < geometry.worthwhile && share <= shaped_share(bytes, geometry, row) =>
        {
            Coding::Delta { distance }
        }
        _ => Coding::Plain,
    }
}
