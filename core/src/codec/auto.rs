//! How [`Filter::Auto`] picks a filter.
//!
//! The compressed size with each filter, and with plain LZ4, is estimated from a few samples. That
//! decides most fields. Candidates that are too close to call are then tried on real rows. Sizes
//! are given as a [`Share`] of the input.

use core::ops::{Range, RangeInclusive};

use super::probe::{self, SITE, Share, WHOLE};
use super::{Among, Block, Choice, FILTER_NAMES, Filter, WORTHWHILE, compress};
use crate::schema::Field;

/// A share this small is good enough: searching for a smaller one is not worth the time.
pub(super) const PLENTY: Share = WHOLE / 10;
/// A trial encodes this many pieces spread over the field, or the whole field if the pieces would
/// cover most of it.
const PIECES: usize = 4;
/// A piece's size as (bytes, rows), whichever is larger: `GLIMPSE` for the first trial on images,
/// and `PIECE` for the final trial.
const GLIMPSE: (usize, usize) = (16 << 10, 3);
const PIECE: (usize, usize) = (256 << 10, 8);

/// A candidate encoding, with bounds on its compressed share.
struct Candidate {
    choice: Choice,
    share: RangeInclusive<Share>,
    trials: u8,
}

impl Candidate {
    fn new(choice: Choice, share: RangeInclusive<Share>) -> Self {
        Self { choice, share, trials: 0 }
    }
}

type Candidates = heapless::Vec<Candidate, { FILTER_NAMES.len() }>;

/// Picks the filter for `bytes`, which are all of `field`. `scratch` must be large enough to encode
/// them.
pub(super) fn choose(field: &Field<'_>, bytes: &[u8], among: Among, scratch: &mut [u8]) -> Choice {
    let rows = Block::new(field.dtype(), &field.row_shape(), bytes);
    let mut chooser = Chooser { field, rows, among, scratch };
    // The delta filter finds the same matches as LZ4, so if its estimate is small, LZ4 cannot beat
    // it.
    let is_plenty =
        |delta: Option<(Share, Choice)>| delta.is_some_and(|(share, _)| share <= PLENTY);
    let mut delta = chooser.estimate(Filter::Delta);
    if !is_plenty(delta)
        && let Some(shaped) = rows.with_found_shape()
    {
        chooser.rows = shaped;
        delta = chooser.estimate(Filter::Delta);
    }
    match delta {
        Some((_, choice)) if is_plenty(delta) => choice,
        _ => chooser.run(delta),
    }
}

/// The state of the choice for one field.
struct Chooser<'a> {
    field: &'a Field<'a>,
    rows: Block<'a>,
    among: Among,
    scratch: &'a mut [u8],
}

impl Chooser<'_> {
    fn allows(&self, filter: Filter) -> bool {
        filter.code() <= self.among.newest && filter.applies_to(self.rows.bytes, self.field)
    }

    fn estimate(&mut self, filter: Filter) -> Option<(Share, Choice)> {
        let estimate = self.allows(filter).then(|| filter.estimate(&self.rows, self.scratch));
        estimate?.map(|(share, distance)| (share, Choice { filter, distance }))
    }

    /// Plain LZ4's `share`, weighted for comparison with the filters'.
    fn weighted(&self, share: Share) -> Share {
        share * self.among.lz4_weight / WHOLE
    }

    /// Chooses among plain LZ4, the delta filter with its estimate, and the other filters.
    fn run(&mut self, delta: Option<(Share, Choice)>) -> Choice {
        let Block { bytes, element_size, row_bytes, .. } = self.rows;
        // Given enough rows to pay for its models, the numeric filter does at least as well as the
        // sensor filter.
        let is_numeric =
            self.allows(Filter::Numeric) && element_size >= 4 && bytes.len() / 64 >= row_bytes;
        // On frames, so does the image filter, and a trial of the sensor filter would be the
        // slowest.
        let is_image = self.allows(Filter::Image)
            && element_size <= 2
            && self.rows.axes.len() > 1
            && row_bytes > 4096;
        let mut candidates = Candidates::new();
        for &(_, filter) in FILTER_NAMES {
            let estimate = match filter {
                Filter::Delta => delta,
                Filter::Sensor if is_numeric || is_image => None,
                _ => self.estimate(filter),
            };
            if let Some((share, choice)) =
                estimate.filter(|&(share, _)| share - share / 10 < WORTHWHILE)
            {
                // Highly compressible data is uneven, so its samples are less reliable.
                let doubt = share / 10 + share.min(WHOLE.saturating_sub(share) / 12);
                _ = candidates
                    .push(Candidate::new(choice, share - doubt.min(share / 2)..=share + doubt));
            }
        }
        let Some(bar) = lowest_ceiling(&candidates) else { return Choice::NONE };
        // Plain LZ4 goes first, because it wins ties, and its trial is the most likely to make the
        // others unnecessary.
        _ = candidates.insert(0, Candidate::new(Choice::NONE, self.plain_share(bar)));
        if self.among.is_staged {
            return best_before_a_stage(&candidates).unwrap_or(Choice::NONE);
        }
        if is_image && let Some(choice) = clear_lead_on_frames(&candidates) {
            return choice;
        }
        let winner = self.settle(candidates);
        if *winner.share.start() > WORTHWHILE {
            return Choice::NONE;
        }

        // If a filter helps and LZ4 helps more, the delta filter followed by LZ4 may get both
        // gains.
        let delta = Choice { filter: Filter::Delta, distance: row_bytes };
        if winner.choice == Choice::NONE
            && *winner.share.end() > PLENTY / 2
            && self.is_promising(delta)
        {
            let rivals =
                [winner, Candidate::new(delta, 0..=WHOLE)].map(|it| Candidate { trials: 1, ..it });
            return self.settle(Candidates::from_iter(rivals)).choice;
        }
        winner.choice
    }

    /// Bounds on plain LZ4's share. It takes more samples if the first ones leave it a chance of
    /// beating `bar`.
    fn plain_share(&self, bar: Share) -> RangeInclusive<Share> {
        let look = |sites| {
            let share = probe::searched(&self.rows, sites, bar);
            self.weighted(*share.start())..=self.weighted(*share.end())
        };
        let (len, sites) = (self.rows.bytes.len(), (self.rows.bytes.len() >> 12).clamp(4, 16));
        match look(sites) {
            first if first.contains(&bar) && len >= 32 * sites * SITE => look(6 * sites),
            first => first,
        }
    }

    /// Runs trials until only one of `candidates` can be the best.
    fn settle(&mut self, mut candidates: Candidates) -> Candidate {
        loop {
            let bar = lowest_ceiling(&candidates).unwrap_or(0);
            // A candidate that could win by at most 1/30 is not worth a trial.
            candidates.retain(|it| *it.share.start() < bar - bar / 30 || *it.share.end() == bar);
            let unsure =
                candidates.iter().enumerate().filter(|(_, it)| it.share.start() < it.share.end());
            match unsure.min_by_key(|(_, it)| it.trials) {
                Some((next, _)) if candidates.len() > 1 => self.try_out(&mut candidates[next]),
                _ => return candidates.swap_remove(0),
            }
        }
    }

    /// Narrows the bounds of `candidate`. After at most two trials they are a single value.
    fn try_out(&mut self, candidate: &mut Candidate) {
        let (row, count) = (self.rows.row_bytes, self.rows.bytes.len() / self.rows.row_bytes);
        // An image's repeats are nearby, so a few rows are a good guide. For other data they may
        // not be.
        let is_glimpse = candidate.trials == 0 && self.rows.axes.len() > 1;
        let (bytes, least) = if is_glimpse { GLIMPSE } else { PIECE };
        let (pieces, piece_rows) = match (bytes / row).max(least) {
            piece_rows if count >= 2 * PIECES * piece_rows => (PIECES, piece_rows),
            _ => (1, count),
        };
        let spacing = count / pieces;
        let firsts = (0..pieces).map(|piece| spacing * piece + (spacing - piece_rows) / 2);
        let left =
            firsts.map(|first| self.encoded_len(candidate.choice, first..first + piece_rows)).sum();
        let share = probe::share(left, pieces * piece_rows * row);
        let share = if candidate.choice == Choice::NONE { self.weighted(share) } else { share };
        // A piece cannot match the bytes before it, though the estimate could, so keep the ceiling.
        let (floor, ceiling) = candidate.share.clone().into_inner();
        candidate.share = match (pieces, is_glimpse) {
            (1, _) => share..=share,
            (_, true) if share > ceiling => floor..=ceiling,
            (_, true) => share - share / 8..=share + share / 16,
            _ => share.min(ceiling)..=share.min(ceiling),
        };
        candidate.trials += 1;
    }

    /// Whether `choice` comes close to plain LZ4 on the first few rows, where it has the least
    /// history to work with.
    fn is_promising(&mut self, choice: Choice) -> bool {
        let (row, count) = (self.rows.row_bytes, self.rows.bytes.len() / self.rows.row_bytes);
        let rows = 0..(count / 8).min(GLIMPSE.0 / row).max(GLIMPSE.1).min(count);
        self.allows(choice.filter) && {
            let left = self.encoded_len(choice, rows.clone());
            // A trial of a small field is cheap enough to give it the benefit of the doubt.
            let is_small = self.rows.bytes.len() <= PIECES * GLIMPSE.0;
            (if is_small { left - left / 25 } else { left + left / 30 })
                < self.encoded_len(Choice::NONE, rows)
        }
    }

    /// The encoded size of these rows with `choice`.
    fn encoded_len(&mut self, choice: Choice, rows: Range<usize>) -> usize {
        let row = self.rows.row_bytes;
        let block_bytes = choice.filter.block_bytes(self.field, rows.len());
        let bytes = &self.rows.bytes[rows.start * row..rows.end * row];
        let (mut rest, mut left) = (Block { bytes, ..self.rows }, 0);
        while !rest.bytes.is_empty() {
            let to_end = if block_bytes < row { row - rest.start % row } else { rest.bytes.len() };
            let Some(block) = rest.split_off(block_bytes.min(to_end)) else { break };
            let len = choice.encode(&block, self.scratch).or_else(|| {
                let (bytes, output) = block.little_endian(self.scratch)?;
                compress(bytes, &block.geometry, output)
            });
            left += len.unwrap_or(block.bytes.len());
        }
        left
    }
}

/// Chooses by the estimates alone, for blocks that the entropy stage will code.
fn best_before_a_stage(candidates: &Candidates) -> Option<Choice> {
    let is_image = |it: &&Candidate| it.choice.filter == Filter::Image;
    // The entropy stage shrinks the image filter's block by about a quarter. On video the other
    // estimates are optimistic, so the image filter only has to beat their upper bounds.
    let bar = candidates.iter().filter(|it| !is_image(it)).map(|it| *it.share.end()).min()?;
    let image = candidates.iter().find(is_image).filter(|it| it.share.end() * 3 / 4 < bar);
    let others = candidates.iter().filter(|it| !is_image(it));
    image.or(others.min_by_key(|it| it.share.start() + it.share.end())).map(|it| it.choice)
}

/// Returns the image filter if its output is likely to be under 3/4 the size of every other
/// candidate's.
///
/// The ranges of the estimates are wide enough for any data, and often overlap on video. A trial of
/// LZ4 on a few frames would then take longer than the filter takes on all of them.
fn clear_lead_on_frames(candidates: &Candidates) -> Option<Choice> {
    let likely = |it: &Candidate| {
        let (floor, ceiling) = it.share.clone().into_inner();
        // Plain LZ4's lower bound allows for distant repeats, which are rare in camera frames.
        ceiling - (ceiling - floor) / if it.choice == Choice::NONE { 4 } else { 2 }
    };
    let image = candidates.iter().find(|it| it.choice.filter == Filter::Image)?;
    let mut others = candidates.iter().filter(|it| it.choice != image.choice);
    others.all(|it| likely(image) * 4 < likely(it) * 3).then_some(image.choice)
}

/// The lowest upper bound among `candidates`.
fn lowest_ceiling(candidates: &Candidates) -> Option<Share> {
    candidates.iter().map(|candidate| *candidate.share.end()).min()
}
