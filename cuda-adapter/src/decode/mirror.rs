//! A copy on the device of a replay buffer's log of planes.
//!
//! It is a ring, so new bytes take the place of evicted ones. Kernels write it, in the same order of
//! work as those that read it, so no byte is replaced while an earlier batch needs it.

use std::ops::Range;

use batchwire::adapter::{Log, Mirrored};
use batchwire::dealloc::Tracked;

use super::job::{Launch, Lister};
use crate::driver::DeviceAllocation;
use crate::fence::EventFence;
use crate::memory::ran_out;
use crate::{Error, Gpu, Result};

/// The most new bytes that one batch uploads. A mirror that is further behind catches up over
/// several.
const MAX_UPLOAD: u64 = 32 << 20;
const MIN_CAPACITY: u64 = 1 << 20;

/// `capacity` bytes, followed by a copy of the first `longest` of them, so that every plane is
/// contiguous.
#[derive(Clone, Copy, Default)]
pub(super) struct Ring {
    pub(super) start: u64,
    pub(super) capacity: u64,
    pub(super) longest: u64,
}

impl Ring {
    #[inline]
    pub(super) fn address(&self, at: u64) -> u64 {
        self.start + at % self.capacity
    }

    /// `positions`, cut where the ring ends.
    fn parts(&self, positions: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let cut = positions.start.next_multiple_of(self.capacity).min(positions.end);
        [positions.start..cut, cut..positions.end].into_iter().filter(|part| !part.is_empty())
    }

    /// Lists the copies that write `positions`, whose bytes start at the address `from`.
    fn write(&self, positions: Range<u64>, from: u64, lister: &mut Lister<impl Log>) -> Result<()> {
        for part in self.parts(positions.clone()) {
            let (from, to) = (from + (part.start - positions.start), self.address(part.start));
            let len = part.end - part.start;
            lister.copy(Launch::Mirror, from, to, len as usize)?;
            let repeated = (self.start + self.longest).saturating_sub(to).min(len);
            lister.copy(Launch::Mirror, from, to + self.capacity, repeated as usize)?;
        }
        Ok(())
    }
}

struct Replica {
    /// Not from the pool, which would keep every size that the ring outgrows.
    memory: Tracked<DeviceAllocation>,
    ring: Ring,
    log_id: u64,
    held: Range<u64>,
}

#[derive(Default)]
pub(super) struct Mirror {
    pub(super) max_bytes: usize,
    replica: Option<Replica>,
    /// The log that was too long for the budget last time.
    too_long: Option<u64>,
    /// Memory that is no longer needed once the work so far is done.
    retired: Vec<Tracked<DeviceAllocation>>,
}

impl Mirror {
    pub(super) fn bytes(&self) -> usize {
        self.replica
            .as_ref()
            .map_or(0, |replica| (replica.ring.capacity + replica.ring.longest) as usize)
    }

    /// Lists the jobs that bring it up to date with `log`. Returns its ring if it then has all of it.
    /// If those jobs do not run, it must be [cleared](Self::clear).
    pub(super) fn update(
        &mut self,
        gpu: &Gpu,
        log: Mirrored,
        lister: &mut Lister<impl Log>,
    ) -> Result<Option<Ring>> {
        let (needed, longest) = (log.held.end - log.held.start, log.longest as u64);
        let room = (self.max_bytes as u64).saturating_sub(longest) / 16 * 16;
        let is_other = |replica: &Replica| replica.log_id != log.id || replica.ring.capacity > room;
        // A full buffer's log fluctuates in length. Without a margin, each crossing of the budget
        // would upload all of it again.
        let margin = if self.too_long == Some(log.id) { needed / 4 } else { 0 };
        let fits = needed + margin <= room;
        self.too_long = (!fits).then_some(log.id);
        if needed == 0 || !fits || self.replica.as_ref().is_some_and(is_other) {
            self.clear();
        }
        if needed == 0 || !fits {
            return Ok(None);
        }
        if let Some(Replica { held, .. }) = &mut self.replica {
            *held = log.held.start..held.end.max(log.held.start);
        }
        if self.replica.as_ref().is_none_or(|replica| replica.ring.capacity < needed) {
            let capacity = (needed + needed / 4).max(MIN_CAPACITY).next_multiple_of(16).min(room);
            self.grow(gpu, &log, capacity, lister)?;
        }
        let Some(Replica { ring, held, .. }) = &mut self.replica else { return Ok(None) };
        let new = held.end..log.held.end.min(held.end + MAX_UPLOAD);
        if !new.is_empty() {
            let len = (new.end - new.start) as usize;
            let staged = lister.stage_log(new.start, len, ring.address(new.start))?;
            held.end = new.end;
            ring.write(new, staged, lister)?;
        }
        Ok((held.end == log.held.end).then_some(*ring))
    }

    /// Moves to a larger ring. If the device has no room, it gives up until the log is shorter.
    fn grow(
        &mut self,
        gpu: &Gpu,
        log: &Mirrored,
        capacity: u64,
        lister: &mut Lister<impl Log>,
    ) -> Result<()> {
        let old = self.replica.as_ref().map(|replica| (replica.ring, replica.held.clone()));
        self.clear();
        let longest = log.longest as u64;
        let memory = DeviceAllocation::new(gpu.context(), (capacity + longest) as usize);
        let memory = memory.map_err(Error::from);
        if ran_out(&memory) {
            self.max_bytes = (log.held.end - log.held.start) as usize;
            self.too_long = Some(log.id);
            return Ok(());
        }
        let memory = gpu.track(memory?)?;
        let ring = Ring { start: memory.address(), capacity, longest };
        let held = old.as_ref().map_or(log.held.start..log.held.start, |(_, held)| held.clone());
        self.replica = Some(Replica { memory, ring, log_id: log.id, held });
        let Some((old, held)) = old else { return Ok(()) };
        old.parts(held)
            .try_for_each(|part| ring.write(part.clone(), old.address(part.start), lister))
    }

    pub(super) fn clear(&mut self) {
        self.retired.extend(self.replica.take().map(|replica| replica.memory));
    }

    /// Frees the retired memory once `last`, the end of all the work that may use it, has passed.
    pub(super) fn free_retired(&mut self, last: Option<&EventFence>) {
        for memory in self.retired.drain(..) {
            last.into_iter().for_each(|fence| Tracked::add_fence(&memory, fence.clone()));
        }
    }
}
