//! Estimates a field's encoded length by encoding a few groups of some of its channels.

use super::column::{Column, Element};
use super::encode::estimate_column;
use super::plan::scatter;
use crate::codec::Block;
use crate::codec::probe::{Share, WHOLE};
use crate::codec::sensor::Rows;
use crate::simd::Level;

/// With up to this many channels, every one is tried, since channels differ more than one channel's
/// blocks do.
const FEW_CHANNELS: usize = 48;
const MAX_TRIALS: usize = 96;
/// Rows of more channels are images or embeddings, whose channels are much alike.
const MANY_CHANNELS: usize = 1024;

/// Estimates the compressed share of `field` in blocks of `block_rows` rows. It must have at least
/// that many.
pub(super) fn share(field: &Block<'_>, block_rows: usize) -> Option<Share> {
    let (level, element) = (Level::best(), Element::of(field.dtype));
    let (channels, rows) = (field.row_bytes / element.size, field.bytes.len() / field.row_bytes);
    let blocks = rows.div_ceil(block_rows);
    // A trial is one channel of one block. About a quarter of the possible trials are run, within
    // limits.
    let trials = match (6 + channels * blocks / 4).clamp(channels.min(FEW_CHANNELS), MAX_TRIALS) {
        _ if channels > MANY_CHANNELS => FEW_CHANNELS / 2,
        trials if trials < channels => trials,
        trials => (trials / channels).min(blocks) * channels,
    };
    let groups = (8 / trials).clamp(3, 6);
    let mut encoded = 0;
    for trial in 0..trials {
        let channel =
            if trials < channels { scatter(trial, trials, channels) } else { trial % channels };
        // The trials' rows run from the field's first to its last, so a change midway is seen.
        let first = scatter(trial, (trials - 1).max(1), rows - block_rows).min(rows - block_rows);
        let block = &field.bytes[first * field.row_bytes..][..block_rows * field.row_bytes];
        let column =
            Column::new(Rows::contiguous(block, field.row_bytes), channel * element.size, element)?;
        encoded += estimate_column(level, &column, groups, trial) as u64;
    }
    Some((encoded * WHOLE as u64 / (trials * block_rows * element.size) as u64) as Share)
}
