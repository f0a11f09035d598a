//! The image filter's encoder: chooses each line's predictor, and lays out the block.

use super::estimate::{PREDICTORS, PROBE, probe};
use super::layout::{ImageLayout, Mode};
use super::line_encoder::LineEncoder;
use super::lines::Line;
use crate::wire::Sink;

/// The predictors are tried once in this many units.
const PROBE_EVERY: usize = 24 * PROBE;

/// Returns the length of the coded block, or `None` if it would not be shorter than `bytes` or
/// `output` is too short. `output` needs a little more than the coded length. The length of `bytes`
/// plus [`slack`] is always enough.
///
/// [`slack`]: crate::codec::slack
pub(crate) fn encode(bytes: &[u8], layout: &ImageLayout, output: &mut [u8]) -> Option<usize> {
    let encoder = LineEncoder::new(bytes, layout)?;
    let (lines, planes, units) = (encoder.lines(), layout.planes(), layout.units());
    let mut header = Sink::new(output);
    layout.write(&mut header);
    let header = header.len();
    // The codes are staged at the end of the output until the groups' length is known.
    let all_codes = lines.count * units * planes;
    let waiting = output.len().checked_sub(all_codes)?.min(bytes.len());
    let (front, codes) = output.split_at_mut(waiting);
    let (modes, groups) = front.get_mut(header..)?.split_at_mut_checked(lines.count)?;

    let (mut costs, mut groups_len, mut codes_len) = ([Costs::default(); 2], 0, 0);
    for (number, mode) in modes.iter_mut().enumerate() {
        let line = lines.line(number);
        if let Some(predictor) = encoder.exact(line) {
            *mode = predictor | (((1 << planes) - 1) * Mode::EMPTY);
            continue;
        }
        // Even and odd lines differ if chroma was subsampled vertically.
        let predictor = costs[number % 2].choose(&encoder, line);
        let codes = &mut codes[codes_len..][..units * planes];
        let coded = encoder.encode(line, 0..units, predictor, &mut groups[groups_len..], codes)?;
        (*mode, groups_len) = (coded.mode.0, groups_len + coded.len);
        codes_len += units * drop_empty(codes, planes, coded.mode);
    }
    let end = header + lines.count + groups_len;
    output.copy_within(waiting..waiting + codes_len, end);
    Some(end + codes_len).filter(|&len| len < bytes.len())
}

/// A moving average of each predictor's cost.
#[derive(Clone, Copy, Default)]
struct Costs {
    recent: [usize; PREDICTORS.len()],
    /// The number of units until the predictors are next tried.
    due: usize,
    probes: usize,
}

impl Costs {
    /// The predictor for a line, or 0 if it can have none.
    fn choose(&mut self, encoder: &LineEncoder<'_>, line: Line) -> u8 {
        let lines = encoder.lines();
        // A branch on each predictor's cost would often be mispredicted.
        let (mut best, mut possible) = (usize::MAX, 0);
        for (k, predictor) in PREDICTORS.into_iter().enumerate() {
            let fits = lines.prediction(line, predictor).is_some();
            best = best.min(if fits { self.recent[k] * PREDICTORS.len() + k } else { usize::MAX });
            possible += usize::from(fits);
        }
        if possible > 1 {
            while self.due < lines.layout.units() {
                (self.due, self.probes) = (self.due + PROBE_EVERY, self.probes + 1);
                for (cost, predictor) in self.recent.iter_mut().zip(PREDICTORS) {
                    if let Some(coded) = probe(encoder, line, self.probes, predictor) {
                        *cost = *cost - *cost / 8 + 16 * coded.len;
                    }
                }
            }
            self.due -= lines.layout.units();
        }
        if possible == 0 { 0 } else { PREDICTORS[best % PREDICTORS.len()] }
    }
}

/// Moves the codes of a line's planes that are not empty to the front, and returns how many
/// planes those are.
fn drop_empty(codes: &mut [u8], planes: usize, mode: Mode) -> usize {
    let kept = mode.coded_planes(planes);
    if kept == 1 && planes == 3 && !mode.is_empty(0) {
        (0..codes.len() / 3).for_each(|unit| codes[unit] = codes[unit * 3]);
    } else if kept < planes {
        let (mut len, mut plane) = (0, 0);
        for at in 0..codes.len() {
            codes[len] = codes[at];
            len += usize::from(!mode.is_empty(plane));
            plane = if plane + 1 == planes { 0 } else { plane + 1 };
        }
    }
    kept
}
