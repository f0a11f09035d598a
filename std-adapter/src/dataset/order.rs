//! The order of an epoch, and each rank's and worker's share of it.
//!
//! The items are split into chunks at block boundaries, and the chunks are shuffled. Each rank gets
//! one range of that sequence. It reads its range in **rounds** that fit the shuffle buffer, and
//! shuffles the items within each round. If all items fit, or are already in memory, there is a
//! single round, and each rank takes a part of it. None of this depends on the workers, which are
//! dealt whole batches.
//!
//! Saved positions depend on this order, so it is frozen, with the constants and costs that set it.

use std::ops::Range;

use super::error::Result;
use super::items::extend;
use super::position::{Deal, Settings};
use super::view::Width;
use super::{Dataset, EpochOptions};
use crate::random::{Random, below};
use crate::{ErrorKind, heap};

/// The target number of chunks in a round.
const CHUNKS: u64 = 256;
/// The minimum and maximum size of the default shuffle buffer.
const BUFFER_BYTES: Range<u64> = 32 << 20..256 << 20;
/// The buffer size for an unshuffled epoch, small enough to stay in the CPU cache.
const IN_ORDER_BYTES: u64 = 4 << 20;
/// The buffer's overhead per item: its entry in the permutation, and a window's first row. It is a
/// fixed number, because the order must be the same on every machine.
const ITEM_BYTES: u64 = 16;

/// Part of every saved position's checksum. A new order would be an option, with its own number.
const ORDER_VERSION: u64 = 1;

/// The sizes of one rank's batches.
#[derive(Clone, Copy, Debug)]
struct Sizes {
    batches: u64,
    size: u64,
    /// How many items each of the last two batches lacks.
    short: [u64; 2],
}

impl Sizes {
    /// The number of items in the first `count` batches.
    fn items(&self, count: u64) -> u64 {
        let short =
            [2, 1].into_iter().zip(self.short).filter(|(back, _)| count + back > self.batches);
        count * self.size - short.map(|(_, items)| items).sum::<u64>()
    }
}

/// One worker's part of an epoch.
pub(super) struct Share {
    /// The ids of all the items, in ranges, each with the number of items before it.
    sequence: Vec<(u64, Range<u64>)>,
    /// Where the rank's part of the sequence starts.
    start: u64,
    sizes: Sizes,
    pub(super) deal: Deal,
    batches_in_round: u64,
    /// Whether a single round holds the whole dataset.
    is_whole: bool,
    /// The seed and the epoch, if it is shuffled.
    seed: Option<[u64; 2]>,
}

/// Items that are decoded together.
pub(super) struct Round {
    /// Their ids, in order. An item's **slot** is its place among these.
    pub(super) ids: Vec<Range<u64>>,
    /// The indices of the worker's batches in this round.
    pub(super) batches: Range<u64>,
    /// The number of the rank's first batch in this round.
    first: u64,
    /// The slots of the rank's items, in the order in which its batches take them.
    permutation: Vec<usize>,
}

impl Share {
    pub(super) fn new(data: &Dataset, size: usize, options: &EpochOptions) -> Result<Self> {
        let &EpochOptions { rank, world_size, shuffle: is_shuffled, drop_last, .. } = options;
        let (worker, workers) = options.worker.unwrap_or((0, 1));
        let fault = match () {
            () if size == 0 => Some("a batch must have at least one row"),
            () if rank >= world_size => Some("the rank must be less than the world size"),
            () if worker >= workers => Some("the worker must be less than the number of workers"),
            () => None,
        };
        fault.map_or(Ok(()), |why| Err(ErrorKind::InvalidArgument(why)))?;
        let len = data.len();
        let bound = |rank: usize| (u128::from(len) * rank as u128 / world_size as u128) as u64;
        let sizes = sizes(len, bound(rank + 1) - bound(rank), size as u64, options);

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
        let count = sizes.batches;
        let rounds =
            if is_whole { 1 } else { count.div_ceil((buffer / item_bytes / sizes.size).max(1)) };
        let batches_in_round = count.div_ceil(rounds.max(1)).max(1);
        let order =
            [ORDER_VERSION, is_whole.into(), if is_shuffled { batches_in_round } else { 0 }];
        let settings = Settings {
            epoch: options.epoch,
            batch_size: size as u64,
            shuffle: is_shuffled,
            seed: options.seed,
            world_size: world_size as u64,
            drop_last,
            rows_checksum: rows_checksum(data),
            order_checksum: checksum(chunks.iter().map(|ids| ids.start).chain(order)),
        };
        let (start, in_runs) = (options.start.as_ref(), is_shuffled && rounds > 1);
        let sequence = chunks.into_iter().scan(0, |before, ids| {
            Some((std::mem::replace(before, *before + (ids.end - ids.start)), ids))
        });
        Ok(Self {
            sequence: sequence.collect(),
            start: bound(rank),
            sizes,
            deal: Deal::new((settings, count), start, (worker, workers), in_runs)?,
            batches_in_round,
            is_whole,
            seed,
        })
    }

    /// The number of batches that the rank has.
    pub(super) fn total(&self) -> u64 {
        self.sizes.batches
    }

    /// The number of batches that the worker has.
    pub(super) fn count(&self) -> u64 {
        self.deal.count()
    }

    /// Where the rank's batch with this number starts in the sequence.
    fn start_of(&self, number: u64) -> u64 {
        self.start + self.sizes.items(number)
    }

    /// The round that has the worker's batch with this index.
    pub(super) fn round_of(&self, batch: u64) -> Result<Round> {
        let first = self.deal.number(batch) / self.batches_in_round * self.batches_in_round;
        let end = self.total().min(first + self.batches_in_round);
        let next = (batch..self.count()).find(|&later| self.deal.number(later) >= end);
        let batches = batch..next.unwrap_or(self.count());
        let own = self.start_of(first)..self.start_of(end);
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
        let mut permutation = Vec::new();
        heap::reserve(&mut permutation, count)?;
        permutation.extend(0..count);
        if let Some([seed, epoch]) = self.seed {
            shuffle(&mut permutation, &[seed, epoch, loaded.start]);
        }
        permutation.truncate((own.end - loaded.start) as usize);
        permutation.drain(..(own.start - loaded.start) as usize);
        Ok(Round { ids, batches, first, permutation })
    }

    /// The slots of the worker's batch with this index, which `round` has.
    pub(super) fn slots<'r>(&self, round: &'r Round, batch: u64) -> &'r [usize] {
        let before = |number| (self.start_of(number) - self.start_of(round.first)) as usize;
        let number = self.deal.number(batch);
        &round.permutation[before(number)..before(number + 1)]
    }
}

fn rows_checksum(data: &Dataset) -> u32 {
    let files = data.identities().flat_map(|(_, (len, checksum))| [len, checksum.into()]);
    let runs = data.items.all().flat_map(|run| [run.first, run.count]);
    checksum(files.chain(runs).chain([data.items.length, data.items.stride]))
}

fn checksum(numbers: impl Iterator<Item = u64>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    numbers.for_each(|number| hasher.update(&number.to_le_bytes()));
    hasher.finalize()
}

/// The batch sizes of a rank that has `own` of the `len` items.
fn sizes(len: u64, own: u64, size: u64, options: &EpochOptions) -> Sizes {
    let ranks = options.world_size as u64;
    if options.drop_last {
        return Sizes { batches: len / ranks / size, size, short: [0; 2] };
    }
    let size = size.min(len.max(1));
    let batches = len.div_ceil(ranks).div_ceil(size);
    let short = match batches * size - own {
        // Another rank has one more item, and so one more batch. To match it, this rank moves one
        // item from its previous batch into a last batch of its own.
        all if all == size && size > 1 && batches > 1 => [1, size - 1],
        some => [0, some],
    };
    Sizes { batches, size, short }
}

/// What the dataset takes up in the shuffle buffer, in bytes.
struct Costs {
    /// For all the items together.
    total: u64,
    row: u64,
    /// For the rows of an average block.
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

    /// The minimum number of rows in a chunk.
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

/// A Fisher-Yates shuffle, seeded with all of `seeds`.
fn shuffle<T>(items: &mut [T], seeds: &[u64]) {
    let random = Random::new(0);
    seeds.iter().for_each(|&seed| random.branch(seed));
    for (last, number) in (1..items.len()).rev().zip(random.take(items.len())) {
        items.swap(last, below(last as u64 + 1, number) as usize);
    }
}
