//! How [`Filter::Auto`] chooses.
//!
//! Each filter, and plain LZ4, is estimated from a few samples. That settles most fields. Those that
//! are still in the running after it are tried on the rows themselves.

use core::ops::{Range, RangeInclusive};

use super::probe::{self, SITE, Share, WHOLE};
use super::{Among, Block, Choice, FILTER_NAMES, Filter, WORTHWHILE, compress};
use crate::schema::Field;

/// At this share a smaller packet is no longer worth the time that it takes to look for one.
pub(super) const PLENTY: Share = WHOLE / 10;
/// A trial is of this many pieces, spread over a field, or of all of it if they would be most of it.
const PIECES: usize = 4;
/// A piece has so many bytes, or so many rows if that is more: in a first look at images, and in a last trial.
const GLIMPSE: (usize, usize) = (16 << 10, 3);
const PIECE: (usize, usize) = (256 << 10, 8);

/// A way to encode a field, and what it may leave.
struct Runner {
    choice: Choice,
    share: RangeInclusive<Share>,
    trials: u8,
}

impl Runner {
    fn new(choice: Choice, share: RangeInclusive<Share>) -> Self {
        Self { choice, share, trials: 0 }
    }
}

type Runners = heapless::Vec<Runner, { FILTER_NAMES.len() }>;

/// Chooses for `bytes`, which are all of `field`. `scratch` has the room to encode them.
pub(super) fn choose(field: &Field<'_>, bytes: &[u8], among: Among, scratch: &mut [u8]) -> Choice {
    let rows = Block::new(field.dtype(), &field.row_shape(), bytes);
    let mut race = Race { field, rows, among, scratch };
    // The delta filter's estimate is of LZ4's own matches, so if it is small, LZ4 is no rival to it.
    let is_plenty =
        |delta: Option<(Share, Choice)>| delta.is_some_and(|(share, _)| share <= PLENTY);
    let mut delta = race.estimate(Filter::Delta);
    if !is_plenty(delta)
        && let Some(shaped) = rows.with_found_shape()
    {
        race.rows = shaped;
        delta = race.estimate(Filter::Delta);
    }
    match delta {
        Some((_, choice)) if is_plenty(delta) => choice,
        _ => race.run(delta),
    }
}

/// The choice for one field.
struct Race<'a> {
    field: &'a Field<'a>,
    rows: Block<'a>,
    among: Among,
    scratch: &'a mut [u8],
}

impl Race<'_> {
    fn allows(&self, filter: Filter) -> bool {
        filter.code() <= self.among.newest && filter.applies_to(self.rows.bytes, self.field)
    }

    fn estimate(&mut self, filter: Filter) -> Option<(Share, Choice)> {
        let estimate = self.allows(filter).then(|| filter.estimate(&self.rows, self.scratch));
        estimate?.map(|(share, distance)| (share, Choice { filter, distance }))
    }

    /// What plain LZ4's `share` counts for.
    fn weighted(&self, share: Share) -> Share {
        share * self.among.lz4_weight / WHOLE
    }

    /// Chooses among plain LZ4, the delta filter with its estimate, and the other filters.
    fn run(&mut self, delta: Option<(Share, Choice)>) -> Choice {
        let Block { bytes, element_size, row_bytes, .. } = self.rows;
        // With rows enough to pay for its plans, the numeric filter does all that the sensor filter does.
        let is_numeric =
            self.allows(Filter::Numeric) && element_size >= 4 && bytes.len() / 64 >= row_bytes;
        // So does the image filter on frames, where the sensor filter's trial would be the slowest.
        let is_image = self.allows(Filter::Image)
            && element_size <= 2
            && self.rows.axes.len() > 1
            && row_bytes > 4096;
        let mut runners = Runners::new();
        for &(_, filter) in FILTER_NAMES {
            let estimate = match filter {
                Filter::Delta => delta,
                Filter::Sensor if is_numeric || is_image => None,
                _ => self.estimate(filter),
            };
            if let Some((share, choice)) =
                estimate.filter(|&(share, _)| share - share / 10 < WORTHWHILE)
            {
                // Data that leaves little is uneven, and its samples say less.
                let doubt = share / 10 + share.min(WHOLE.saturating_sub(share) / 12);
                _ = runners.push(Runner::new(choice, share - doubt.min(share / 2)..=share + doubt));
            }
        }
        let Some(bar) = lowest_ceiling(&runners) else { return Choice::NONE };
        // First, since it wins a tie, and its trial is the likeliest to spare the others theirs.
        _ = runners.insert(0, Runner::new(Choice::NONE, self.plain_share(bar)));
        if self.among.is_staged {
            return best_before_a_stage(&runners).unwrap_or(Choice::NONE);
        }
        if is_image && let Some(choice) = clear_lead_on_frames(&runners) {
            return choice;
        }
        let winner = self.settle(runners);
        if *winner.share.start() > WORTHWHILE {
            return Choice::NONE;
        }

        // Where a filter gains and LZ4 gains more, the delta filter and then LZ4 may gain both ways.
        let delta = Choice { filter: Filter::Delta, distance: row_bytes };
        if winner.choice == Choice::NONE
            && *winner.share.end() > PLENTY / 2
            && self.is_promising(delta)
        {
            let rivals =
                [winner, Runner::new(delta, 0..=WHOLE)].map(|it| Runner { trials: 1, ..it });
            return self.settle(Runners::from_iter(rivals)).choice;
        }
        winner.choice
    }

    /// What plain LZ4 may leave. It looks more closely if a first look leaves it a chance to beat `bar`.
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

    /// Tries `runners` in turn, until only one of them can be the best.
    fn settle(&mut self, mut runners: Runners) -> Runner {
        loop {
            let bar = lowest_ceiling(&runners).unwrap_or(0);
            // One that could win by no more than a thirtieth is not worth a trial.
            runners.retain(|it| *it.share.start() < bar - bar / 30 || *it.share.end() == bar);
            let unsure =
                runners.iter().enumerate().filter(|(_, it)| it.share.start() < it.share.end());
            match unsure.min_by_key(|(_, it)| it.trials) {
                Some((next, _)) if runners.len() > 1 => self.try_out(&mut runners[next]),
                _ => return runners.swap_remove(0),
            }
        }
    }

    /// Narrows what `runner` may leave, and on its second trial at the latest, settles it.
    fn try_out(&mut self, runner: &mut Runner) {
        let (row, count) = (self.rows.row_bytes, self.rows.bytes.len() / self.rows.row_bytes);
        // An image repeats what is just before it, so a few rows say much. Other data may not.
        let is_glimpse = runner.trials == 0 && self.rows.axes.len() > 1;
        let (bytes, least) = if is_glimpse { GLIMPSE } else { PIECE };
        let (pieces, piece_rows) = match (bytes / row).max(least) {
            piece_rows if count >= 2 * PIECES * piece_rows => (PIECES, piece_rows),
            _ => (1, count),
        };
        let spacing = count / pieces;
        let firsts = (0..pieces).map(|piece| spacing * piece + (spacing - piece_rows) / 2);
        let left =
            firsts.map(|first| self.encoded_len(runner.choice, first..first + piece_rows)).sum();
        let share = probe::share(left, pieces * piece_rows * row);
        let share = if runner.choice == Choice::NONE { self.weighted(share) } else { share };
        // A piece does not see the repeats that lie before it, which the estimate did.
        let (floor, ceiling) = runner.share.clone().into_inner();
        runner.share = match (pieces, is_glimpse) {
            (1, _) => share..=share,
            (_, true) if share > ceiling => floor..=ceiling,
            (_, true) => share - share / 8..=share + share / 16,
            _ => share.min(ceiling)..=share.min(ceiling),
        };
        runner.trials += 1;
    }

    /// Whether `choice` comes close to plain LZ4 on the first few rows, where it has least to go on.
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

    /// The bytes of the blocks that `choice` makes of these rows.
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
fn best_before_a_stage(runners: &Runners) -> Option<Choice> {
    let is_image = |it: &&Runner| it.choice.filter == Filter::Image;
    // The stage takes about a quarter off the image filter's block. On video the other estimates
    // are hopeful, so it need only beat their ceilings.
    let bar = runners.iter().filter(|it| !is_image(it)).map(|it| *it.share.end()).min()?;
    let image = runners.iter().find(is_image).filter(|it| it.share.end() * 3 / 4 < bar);
    let others = runners.iter().filter(|it| !is_image(it));
    image.or(others.min_by_key(|it| it.share.start() + it.share.end())).map(|it| it.choice)
}

/// The image filter, if it is likely to leave under three quarters of what any other would.
///
/// The ranges of the estimates are wide enough for any data, and often overlap on video. A trial of
/// LZ4 on a few frames would then take longer than the filter takes on all of them.
fn clear_lead_on_frames(runners: &Runners) -> Option<Choice> {
    let likely = |it: &Runner| {
        let (floor, ceiling) = it.share.clone().into_inner();
        // Plain LZ4's floor allows for distant repeats, of which a camera's frames have few.
        ceiling - (ceiling - floor) / if it.choice == Choice::NONE { 4 } else { 2 }
    };
    let image = runners.iter().find(|it| it.choice.filter == Filter::Image)?;
    let mut others = runners.iter().filter(|it| it.choice != image.choice);
    others.all(|it| likely(image) * 4 < likely(it) * 3).then_some(image.choice)
}

/// The share that the best of `runners` is sure not to pass.
fn lowest_ceiling(runners: &Runners) -> Option<Share> {
    runners.iter().map(|runner| *runner.share.end()).min()
}
