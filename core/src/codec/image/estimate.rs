//! Tries the predictors on a few units, to choose among them and to estimate a whole block's size.

use super::layout::{ImageLayout, Mode};
use super::line_encoder::{Coded, LineEncoder};
use super::lines::Line;
use crate::codec::probe::{Share, WHOLE, scatter};
use crate::simd::pixels::UNIT;

/// The predictors that lines choose among. Of two that cost the same, the earlier is taken.
pub(super) const PREDICTORS: [u8; 4] = [Mode::UP, Mode::NEAR, Mode::NEAR | Mode::UP, Mode::FAR];
/// The number of units in one trial, if the line has that many.
pub(super) const PROBE: usize = 2;
/// If none of the first `GLANCE` trials compresses, the block is treated as noise.
const GLANCE: usize = 4;

/// The number of units in a trial, and the number that it can choose from. A line's short unit is
/// excluded unless it is the only one.
fn probed_units(layout: &ImageLayout) -> (usize, usize) {
    let units = (layout.width * layout.element_size / UNIT).max(1);
    (units.min(PROBE), units)
}

/// Codes the units of `line` that `sample` picks, or returns `None` if it cannot have `predictor`.
#[inline(never)]
pub(super) fn probe(
    encoder: &LineEncoder<'_>,
    line: Line,
    sample: usize,
    predictor: u8,
) -> Option<Coded> {
    let (count, units) = probed_units(encoder.lines().layout);
    let start = scatter(sample, units - count + 1);
    encoder.encode(
        line,
        start..start + count,
        predictor,
        &mut [0; PROBE * 4 * UNIT],
        &mut [0; PROBE * 4],
    )
}

/// Estimates the compressed share of the block `bytes`, or returns `None` if they look like noise.
pub(super) fn estimate(bytes: &[u8], layout: &ImageLayout) -> Option<Share> {
    let encoder = LineEncoder::new(bytes, layout)?;
    let (lines, planes, units) = (encoder.lines(), layout.planes(), probed_units(layout).0);
    let samples = (bytes.len() >> 16).clamp(8, 32) * 2;
    let plain = (units * UNIT * planes).min(layout.line_bytes());
    // For even and odd lines, and each predictor: the bytes, and the planes that were always empty.
    let mut totals = [[(0, u8::MAX); PREDICTORS.len()]; 2];
    let (mut probed, mut shrinks) = ([0; 2], false);
    for sample in 0..samples {
        if sample == GLANCE && !shrinks {
            return None;
        }
        let number = (scatter(sample, lines.count) & !1 | sample & 1).min(lines.count - 1);
        let line = lines.line(number);
        if encoder.exact(line).is_some() {
            shrinks = true;
            continue;
        }
        probed[number % 2] += units;
        // Squaring decorrelates the unit's position from the line's, since both come from
        // `scatter`.
        let probe = |predictor| probe(&encoder, line, sample * sample, predictor);
        let mut coded = probe(Mode::UP).or_else(|| probe(0))?;
        for ((total, empty), predictor) in totals[number % 2].iter_mut().zip(PREDICTORS) {
            // A line that cannot have this predictor falls back on an earlier one.
            if predictor != Mode::UP {
                coded = probe(predictor).unwrap_or(coded);
            }
            shrinks |= coded.len + units * planes < plain;
            (*total, *empty) = (*total + coded.len, *empty & coded.mode.0);
        }
    }
    let cheapest = totals.iter().zip(probed).filter_map(|(totals, units)| {
        totals.iter().map(|&(bytes, empty)| bytes + units * Mode(empty).coded_planes(planes)).min()
    });
    Some(cheapest.sum::<usize>() * WHOLE / (samples * plain) + WHOLE.div_ceil(layout.line_bytes()))
}
