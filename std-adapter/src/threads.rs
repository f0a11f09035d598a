//! Shares the blocks of a large batch among threads.
//!
//! The threads start and end within each call. That costs some tens of microseconds, and in return
//! nothing is left running that a `fork` could break.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::thread;

use batchwire_core::adapter::{Block, Decoder};

use crate::{Result, heap};

/// A thread is worth starting for this many bytes of work.
const BYTES_PER_THREAD: usize = 4 << 20;

/// How many threads to use for `bytes` of work, when `setting` are allowed. 0 allows one per core.
pub(crate) fn worth_using(setting: usize, bytes: usize) -> usize {
    let useful = (bytes / BYTES_PER_THREAD).max(1);
    match setting {
        0 if useful > 1 => {
            thread::available_parallelism().map_or(1, |cores| useful.min(cores.get()))
        }
        _ => useful.min(setting.max(1)),
    }
}

/// Does every job, on this thread and up to `threads - 1` others.
pub(crate) fn share<J>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    run: impl Fn(J) + Sync,
) {
    let jobs = Mutex::new(jobs);
    let take = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || std::iter::from_fn(take).for_each(&run);
    thread::scope(|scope| {
        for _ in 1..threads {
            // If the system has no thread to give, the others do its share.
            drop(thread::Builder::new().name("batchwire-codec".into()).spawn_scoped(scope, work));
        }
        work();
    });
}

/// Gathers the blocks of a large batch and decodes them together. A small one's go as they come.
pub(crate) struct SharedDecoder<'a> {
    setting: usize,
    /// Each with its turn among them, and its place.
    blocks: Vec<(usize, Block<'a>, Range<usize>)>,
}

impl<'a> Decoder<'a> for SharedDecoder<'a> {
    fn block(&mut self, block: Block<'a>, place: Range<usize>, fields: &mut [u8]) -> Result<()> {
        let total = fields.len();
        self.take(block, place.clone(), &mut fields[place], total)
    }

    fn finish(self, fields: &mut [u8]) -> Result<()> {
        self.finish_in(&mut [fields])
    }
}

impl<'a> SharedDecoder<'a> {
    pub(crate) fn new(setting: usize) -> Self {
        Self { setting, blocks: Vec::new() }
    }

    /// Decodes `block` to `output` now, or puts it off. `output` is at `place` among `total` bytes.
    pub(crate) fn take(
        &mut self,
        block: Block<'a>,
        place: Range<usize>,
        output: &mut [u8],
        total: usize,
    ) -> Result<()> {
        // Handing over a tiny block costs more than decoding it.
        if self.setting == 1 || total < 2 * BYTES_PER_THREAD || place.len() < 4096 {
            return block.decode_into(output);
        }
        heap::reserve(&mut self.blocks, 1)?;
        self.blocks.push((self.blocks.len(), block, place));
        Ok(())
    }

    /// Decodes the blocks that were put off. Their places count through `memories`, end to end.
    pub(crate) fn finish_in(mut self, memories: &mut [&mut [u8]]) -> Result<()> {
        if self.blocks.is_empty() {
            return Ok(());
        }
        self.blocks.sort_unstable_by_key(|(.., place)| place.start);
        let threads = worth_using(self.setting, memories.iter().map(|memory| memory.len()).sum());
        let (mut memories, mut left, mut taken) = (memories.iter_mut(), &mut [][..], 0);
        let jobs = self.blocks.iter().map_while(|(turn, block, place)| {
            while taken + left.len() < place.end {
                (taken, left) = (taken + left.len(), memories.next()?);
            }
            let (front, rest) = std::mem::take(&mut left).split_at_mut(place.end - taken);
            let output = &mut front[place.start - taken..];
            (left, taken) = (rest, place.end);
            Some((*turn, block, output))
        });
        // The error of the earliest block, so that it does not depend on which thread ran first.
        let earliest = Mutex::new((usize::MAX, Ok(())));
        share(threads, jobs, |(turn, block, output)| {
            if let Err(error) = block.decode_into(output) {
                let mut earliest = earliest.lock().unwrap_or_else(PoisonError::into_inner);
                if turn < earliest.0 {
                    *earliest = (turn, Err(error));
                }
            }
        });
        earliest.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}
