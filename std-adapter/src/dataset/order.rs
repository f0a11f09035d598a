//! The order of an epoch, and each rank's and worker's share of it.
//!
//! The items are cut into chunks where blocks end, and the chunks are shuffled. Each worker has one
//! range of that sequence. It takes its range in **rounds** that fit the buffer, and shuffles the
//! items of each. If every item fits, or is in a store, there is one round, of which each worker
//! takes a part.

use std::ops::Range;

use super::error::Result;
use super::items::extend;
use super::view::Width;
use super::{Dataset, EpochOptions};
use crate::random::{Random, below};
use crate::{ErrorKind, heap};

/// The chunks that a round should have.
const CHUNKS: u64 = 256;
/// The bounds of the default buffer.
const BUFFER_BYTES: Range<u64> = 32 << 20..256 << 20;
/// The buffer of an epoch that is not shuffled, which stays in the processor's cache.
const IN_ORDER_BYTES: u64 = 4 << 20;
/// What the buffer has for each item besides its fields: its turn, and a window's first row.
const ITEM_BYTES: u64 = 2 * size_of::<usize>() as u64;

/// The batches of one rank.
#[derive(Clone, Copy, Debug)]
struct Sizes {
    batches: u64,
    size: u64,
    /// The items that the last two batches are short of.
    short: [u64; 2],
    workers: u64,
}

impl Sizes {
    /// The batches of `worker`.
    fn count(&self, worker: u64) -> u64 {
        self.batches.saturating_sub(worker).div_ceil(self.workers)
    }

    /// The items in the first `count` batches of `worker`.
    fn items(&self, worker: u64, count: u64) -> u64 {
        let last_two = [2, 1].map(|back| self.batches.checked_sub(back));
        let is_counted =
            |batch: &u64| batch % self.workers == worker && batch / self.workers < count;
        let short =
            last_two.iter().zip(self.short).filter(|it| it.0.as_ref().is_some_and(is_counted));
        count * self.size - short.map(|(_, items)| items).sum::<u64>()
    }
}

/// One worker's part of an epoch.
pub(super) struct Share {
    /// The ids of all the items, in ranges, each with the number of items before it.
    sequence: Vec<(u64, Range<u64>)>,
    /// Where the worker's part of the sequence starts.
    start: u64,
    sizes: Sizes,
    worker: u64,
    batches_in_round: u64,
    /// Whether the one round is the whole dataset.
    is_whole: bool,
    /// The seed and the epoch, if it is shuffled.
    seed: Option<[u64; 2]>,
    /// The worker's batches that came before the position that it resumes from.
    pub(super) done: u64,
}

/// Items that are decoded together.
pub(super) struct Round {
    /// Their ids, in order. An item's **slot** is its place among these.
    pub(super) ids: Vec<Range<u64>>,
    /// The worker's batches that they make.
    pub(super) batches: Range<u64>,
    /// The slots of those batches' items.
    turns: Vec<usize>,
}

impl Share {
    pub(super) fn new(data: &Dataset, size: usize, options: &EpochOptions) -> Result<Self> {
        let &EpochOptions { rank, world_size, worker, workers, start, .. } = options;
        let fault = match () {
            () if size == 0 => Some("a batch must have at least one row"),
            () if rank >= world_size => Some("the rank must be less than the world size"),
            () if worker >= workers => Some("the worker must be less than the number of workers"),
            () => None,
        };
        fault.map_or(Ok(()), |why| Err(ErrorKind::InvalidArgument(why)))?;
        let (len, workers) = (data.len(), workers as u64);
        let bound = |rank: usize| (u128::from(len) * rank as u128 / world_size as u128) as u64;
        let sizes = sizes(len, bound(rank + 1) - bound(rank), size as u64, options);
        if start > sizes.batches {
            return Err(ErrorKind::InvalidArgument("the start is past the end of the epoch").into());
        }
        // Whoever is first to be asked makes the batch at the start.
        let worker = ((worker as u128 + u128::from(start)) % u128::from(workers)) as u64;
        let earlier = (0..worker.min(sizes.batches)).map(|it| sizes.items(it, sizes.count(it)));

        let costs = Costs::of(data);
        let buffer = match (options.shuffle, options.buffer_bytes) {
            (true, None) => {
                costs.block.saturating_mul(CHUNKS).clamp(BUFFER_BYTES.start, BUFFER_BYTES.end)
            }
            (true, Some(bytes)) => bytes as u64,
            (false, bytes) => {
                bytes.map_or(IN_ORDER_BYTES, |bytes| IN_ORDER_BYTES.min(bytes as u64))
            }
        };
        let is_whole = options.shuffle && (data.is_in_store() || costs.total <= buffer);
        let seed = options.shuffle.then_some([options.seed, options.epoch]);
        let mut chunks = Vec::from_iter(Some(0..len));
        if let Some(seed) = seed.filter(|_| !is_whole) {
            chunks = cut(data, costs.rows_in_chunk(data, buffer))?;
            shuffle(&mut chunks, &seed);
        }
        let overlaps = costs.overlap.saturating_mul(chunks.len() as u64);
        let item_bytes = costs.total.saturating_add(overlaps).div_ceil(len.max(1)).max(1);
        let count = sizes.count(worker);
        let rounds =
            if is_whole { 1 } else { count.div_ceil((buffer / item_bytes / sizes.size).max(1)) };
        let sequence = chunks.into_iter().scan(0, |before, ids| {
            Some((std::mem::replace(before, *before + (ids.end - ids.start)), ids))
        });
        Ok(Self {
            sequence: sequence.collect(),
            start: bound(rank) + earlier.sum::<u64>(),
            sizes,
            worker,
            batches_in_round: count.div_ceil(rounds.max(1)).max(1),
            is_whole,
            seed,
            done: start.saturating_sub(worker).div_ceil(workers),
        })
    }

    /// The batches of the rank.
    pub(super) fn total(&self) -> u64 {
        self.sizes.batches
    }

    /// The batches of the worker.
    pub(super) fn count(&self) -> u64 {
        self.sizes.count(self.worker)
    }

    /// Which of the rank's batches is the worker's with this number.
    pub(super) fn number_in_rank(&self, batch: u64) -> u64 {
        batch.saturating_mul(self.sizes.workers).saturating_add(self.worker)
    }

    /// Where the worker's batch with this number starts in the sequence.
    fn start_of(&self, batch: u64) -> u64 {
        self.start + self.sizes.items(self.worker, batch)
    }

    /// The round that has the worker's batch with this number.
    pub(super) fn round_of(&self, batch: u64) -> Result<Round> {
        let first = batch - batch % self.batches_in_round;
        let batches = first..self.count().min(first + self.batches_in_round);
        let own = self.start_of(batches.start)..self.start_of(batches.end);
        let loaded = if self.is_whole { self.sequence[0].1.clone() } else { own.clone() };
        let skipped = self
            .sequence
            .partition_point(|(before, ids)| before + (ids.end - ids.start) <= loaded.start);
        let parts = self.sequence[skipped..].iter().take_while(|(before, _)| *before < loaded.end);
        let mut parts = Vec::from_iter(parts.map(|(before, ids)| {
            ids.start + loaded.start.saturating_sub(*before)
                ..ids.end.min(ids.start + (loaded.end - before))
        }));
        parts.sort_unstable_by_key(|ids| ids.start);
        let mut ids = Vec::new();
        parts.into_iter().for_each(|part| extend(&mut ids, part));

        let count = usize::try_from(loaded.end - loaded.start).map_err(|_| ErrorKind::Overflow)?;
        let mut turns = Vec::new();
        heap::reserve(&mut turns, count)?;
        turns.extend(0..count);
        if let Some([seed, epoch]) = self.seed {
            shuffle(&mut turns, &[seed, epoch, loaded.start]);
        }
        turns.truncate((own.end - loaded.start) as usize);
        turns.drain(..(own.start - loaded.start) as usize);
        Ok(Round { ids, batches, turns })
    }

    /// The slots of the worker's batch with this number, which `round` has.
    pub(super) fn slots<'r>(&self, round: &'r Round, batch: u64) -> &'r [usize] {
        let before = |batch| (self.start_of(batch) - self.start_of(round.batches.start)) as usize;
        &round.turns[before(batch)..before(batch + 1)]
    }
}

/// The batches of a rank that has `own` of `len` items.
fn sizes(len: u64, own: u64, size: u64, options: &EpochOptions) -> Sizes {
    let (ranks, workers) = (options.world_size as u64, options.workers as u64);
    if options.drop_last {
        return Sizes { batches: len / ranks / size, size, short: [0; 2], workers };
    }
    let size = size.min(len.max(1));
    let batches = len.div_ceil(ranks).div_ceil(size);
    let short = match batches * size - own {
        // Another rank has an item more, which starts a batch. This one's last takes one from the
        // one before.
        all if all == size && size > 1 && batches > 1 => [1, size - 1],
        some => [0, some],
    };
    Sizes { batches, size, short, workers }
}

/// Bytes of a buffer.
struct Costs {
    /// For every item.
    total: u64,
    row: u64,
    /// For the rows of a usual block.
    block: u64,
    /// For the rows that the windows of one chunk share with those of the next.
    overlap: u64,
}

impl Costs {
    fn of(data: &Dataset) -> Self {
        let (mut row, mut item, items) = (0u64, ITEM_BYTES, &data.items);
        for width in data.widths() {
            match width {
                Width::PerRow(bytes) => row = row.saturating_add(bytes as u64),
                Width::PerItem(bytes) => item = item.saturating_add(bytes as u64),
            }
        }
        let step = items.stride.min(items.length);
        let rows = items.all().map(|run| (run.count - 1) * step + items.length).sum::<u64>();
        let packets = &data.table.packets;
        let block_rows = packets.iter().map(|packet| u64::from(packet.block_rows)).sum::<u64>();
        Self {
            total: rows.saturating_mul(row).saturating_add(items.len().saturating_mul(item)),
            row: row.saturating_add(item / items.stride).max(1),
            block: block_rows.div_ceil(packets.len().max(1) as u64).saturating_mul(row),
            overlap: (items.length - step).saturating_mul(row),
        }
    }

    /// The rows that a chunk has at least.
    fn rows_in_chunk(&self, data: &Dataset, buffer: u64) -> u64 {
        // The last windows of a chunk need a block of the next, which is then decoded twice.
        let shared = if data.items.length > 1 { self.block.max(self.overlap) } else { 0 };
        ((buffer / CHUNKS).max(shared.saturating_mul(8).min(buffer / 32)) / self.row).max(1)
    }
}

/// Cuts the items into chunks that cover at least `rows` rows, and end where blocks do.
fn cut(data: &Dataset, rows: u64) -> Result<Vec<Range<u64>>> {
    let (items, mut chunks, mut start) = (&data.items, Vec::new(), 0);
    while let Some(run) = items.runs(start..items.len()).next() {
        let end = items.count_before(data.block_end(run.first.saturating_add(rows)));
        heap::reserve(&mut chunks, 1)?;
        chunks.push(std::mem::replace(&mut start, end)..end);
    }
    Ok(chunks)
}

/// Fisher and Yates's shuffle, with numbers that depend on each of `seeds`.
fn shuffle<T>(items: &mut [T], seeds: &[u64]) {
    let random = Random::new(0);
    seeds.iter().for_each(|&seed| random.branch(seed));
    for (last, number) in (1..items.len()).rev().zip(random.take(items.len())) {
        items.swap(last, below(last as u64 + 1, number) as usize);
    }
}
