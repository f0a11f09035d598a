//! The executor of plans on a device: one copy, and up to four launches.

#![allow(unsafe_code, reason = "a copy and its kernels outlast the call that queues them")]

mod job;
mod mirror;
mod staging;

use std::collections::VecDeque;
use std::sync::Arc;

use batchwire::adapter::{Join, Loan, Op, OpOrLink, Plan};
use batchwire::dealloc::Tracked;
use batchwire::schema::Schema;
use batchwire::{Batch, ErrorKind};

use self::job::{Job, LAUNCHES, Lister, Lists};
use self::mirror::{Mirror, Ring};
pub(crate) use self::staging::Flight;
use self::staging::{HEADER, Staging};
use crate::adapter::Given;
use crate::batch::DeviceLayout;
use crate::buffer::Buffer;
use crate::fence::EventFence;
use crate::memory::OnDevice;
use crate::{Decoding, DeviceBatch, Error, Gpu, Grid, Result, Stream};

pub(crate) const PTX: &str = include_str!("../../kernels/decode.ptx");

/// The pinned memory of the batches that may be queued before a call waits: hundreds of samples.
const MAX_IN_FLIGHT: usize = 64 << 20;

/// Executes plans, one after the other on the device, whichever streams it is given.
#[allow(missing_debug_implementations, reason = "users never hold one")]
pub struct Decoder {
    pub(crate) decoding: Decoding,
    /// Whether it may queue a batch before the previous one is done.
    runs_ahead: bool,
    /// Oldest first.
    flights: VecDeque<Arc<Flight>>,
    /// The end of its work so far.
    last: Option<EventFence>,
    /// Pinned memory that no stream uses.
    idle: Option<staging::Memory>,
    /// Holds the upload, followed by the scratch memory.
    workspace: Option<Tracked<Loan<OnDevice>>>,
    /// The bytes that recent batches have needed, of pinned memory and of the workspace.
    usual: [usize; 2],
    lists: Lists,
    mirror: Mirror,
    last_schema: Option<Arc<Batch>>,
    /// Dropped last, so that its service can free what the other fields release.
    gpu: Gpu,
}

/// A plan that has been queued.
#[allow(missing_debug_implementations, reason = "users never hold one")]
pub struct Decoded {
    /// `None` if the memory was given.
    pub batch: Option<DeviceBatch>,
    flight: Arc<Flight>,
}

impl Decoded {
    /// Fails if a packet's block was malformed. It waits only if a kernel decodes one, since the host
    /// has checked the others.
    pub fn checked(self) -> Result<Self> {
        if !self.flight.blocks.is_empty() {
            self.flight.check()?;
        }
        Ok(self)
    }
}

impl Decoder {
    /// A decoder with no mirror. Unless `runs_ahead` is set, the host waits for each batch before
    /// it queues the next.
    pub fn new(gpu: &Gpu, decoding: Decoding, runs_ahead: bool) -> Self {
        Self {
            decoding,
            runs_ahead,
            flights: VecDeque::new(),
            last: None,
            idle: None,
            workspace: None,
            usual: [0; 2],
            lists: Lists::default(),
            mirror: Mirror::default(),
            last_schema: None,
            gpu: gpu.clone(),
        }
    }

    /// A decoder for a replay buffer, whose mirror may take a quarter of the device's memory.
    pub fn for_sampling(gpu: &Gpu) -> Result<Self> {
        let mut decoder = Self::new(gpu, Decoding::Device, true);
        decoder.set_max_mirror_bytes(gpu.context().memory()?.1 / 4);
        Ok(decoder)
    }

    /// Sets the budget of the mirror, from the next batch on.
    pub fn set_max_mirror_bytes(&mut self, bytes: usize) {
        self.mirror.max_bytes = bytes;
    }

    /// The memory that the mirror has.
    pub fn mirror_nbytes(&self) -> usize {
        self.mirror.bytes()
    }

    /// Queues the decoding of joined packets on `stream`, into `given` or a new batch.
    #[track_caller]
    pub fn join(
        &mut self,
        stream: &Stream,
        mut join: Join<'_>,
        given: Option<&Given>,
    ) -> Result<Decoded> {
        self.reclaim()?;
        let (schema, rows) = join.outline();
        // The sizes may come from a damaged packet, so damage is reported in preference to a lack
        // of room.
        let room = self.make_room((schema, rows), given).or_else(|error| {
            join.verify()?;
            Err(error)
        })?;
        self.execute(stream, room, join.plan())
    }

    /// Allocates memory for fields with these rows. Everything that can fail before planning fails
    /// here.
    #[track_caller]
    pub(crate) fn make_room<'g>(
        &mut self,
        (schema, rows): (Schema<'_>, impl Iterator<Item = usize>),
        given: Option<&'g Given>,
    ) -> Result<Room<'g>> {
        let layout = DeviceLayout::new(schema, rows, &mut self.last_schema)?;
        let memory = match given {
            Some(given) => Memory::Given(given.checked(&layout)?),
            None => Memory::New(Buffer::new(&self.gpu, layout.len())?),
        };
        Ok(Room { layout, memory })
    }

    /// Reclaims the pinned memory of completed batches, and reports any that failed.
    pub(crate) fn reclaim(&mut self) -> Result<()> {
        let mut in_flight: usize = self.flights.iter().map(|flight| flight.size).sum();
        while let Some(oldest) = self.flights.front() {
            let has_room =
                self.runs_ahead && (in_flight <= MAX_IN_FLIGHT || self.flights.len() == 1);
            if has_room && !oldest.has_landed()? {
                break;
            }
            oldest.check_once()?;
            in_flight -= oldest.size;
            let memory = self.flights.pop_front().and_then(|flight| flight.take_memory());
            self.idle = memory.filter(|it| !is_oversized(it.block().bytes().len(), self.usual[0]));
        }
        Ok(())
    }

    /// Waits for every batch, and reports one that failed.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.flights.iter().try_for_each(|flight| flight.check_once())
    }

    pub(crate) fn execute<'a>(
        &mut self,
        stream: &Stream,
        Room { layout, memory }: Room<'_>,
        plan: impl Plan<'a>,
    ) -> Result<Decoded> {
        let new_fields: Vec<_>;
        let (fields, buffers) = match &memory {
            Memory::Given(given) => (given.fields(), given.buffers()),
            Memory::New(buffer) => {
                new_fields = layout.fields_in(buffer).collect();
                (&new_fields[..], vec![buffer])
            }
        };
        let flight = self.send(stream, plan, (fields, &buffers), layout.blank());
        if flight.is_err() {
            self.mirror.clear();
        }
        self.mirror.free_retired(self.last.as_ref());
        let flight = flight?;
        let batch = match memory {
            Memory::New(mut buffer) => {
                buffer.flight = Some(Arc::clone(&flight));
                Some(DeviceBatch::new(buffer, layout))
            }
            Memory::Given(_) => None,
        };
        Ok(Decoded { batch, flight })
    }

    /// Fills `fields`, which are in `buffers` unless they are another library's.
    fn send<'a>(
        &mut self,
        stream: &Stream,
        plan: impl Plan<'a>,
        (fields, buffers): (&[(u64, usize)], &[&Buffer]),
        blank: &Arc<Batch>,
    ) -> Result<Arc<Flight>> {
        let mut staging = Staging::new(&self.gpu, self.idle.take(), self.usual[0])?;
        let listed = self.list(plan, fields, &mut staging).and_then(|listed| {
            let (upload, table) = self.append_jobs(&mut staging, listed.scratch_len)?;
            self.gpu.decode_kernels()?;
            self.last.iter().try_for_each(|last| last.hold_up(stream.raw()))?;
            buffers.iter().try_for_each(|buffer| buffer.before_write(stream))?;
            Ok((listed, upload, table))
        });
        let (listed, upload, table) = match listed {
            Ok(all) => all,
            Err(error) => {
                self.idle = Some(staging.into_memory());
                return Err(error);
            }
        };

        // SAFETY: the jobs read the upload, the mirror and the scratch, and write those two and the
        // fields, each within bounds that were checked as they were listed. The stream has waited for
        // all earlier users of those. Whatever the result, the fence below keeps each until it passes.
        let queued = unsafe { self.queue(stream, &mut staging, (upload, table), listed.ring) };
        let fence = self.last.insert(EventFence::after(stream.raw())).clone();
        let flight = Flight::new(fence.clone(), staging, Arc::clone(blank), listed.blocks);
        let flight = Arc::new(flight);
        self.flights.push_back(Arc::clone(&flight));
        let written =
            buffers.iter().map(|buffer| buffer.after_write(&fence)).fold(Ok(()), Result::and);
        queued.and(fence.event().map_err(Error::from)).and(written).map(|()| flight)
    }

    fn list<'a>(
        &mut self,
        plan: impl Plan<'a>,
        fields: &[(u64, usize)],
        staging: &mut Staging,
    ) -> Result<job::Listed> {
        let mut lister = Lister::new(
            plan.log(),
            plan.schema(),
            fields,
            (&mut self.lists, staging),
            self.decoding,
        );
        if let Some(log) = plan.mirrored() {
            lister.ring = self.mirror.update(&self.gpu, log, &mut lister)?;
        }
        // A plan can only return the library's errors, so a driver's error is kept in `refusal`.
        let (has_mirror, mut refusal) = (lister.ring.is_some(), None);
        let mut pass_on =
            |result: Result<()>| result.map_err(|error| error.set_aside(&mut refusal));
        let listed = match has_mirror {
            false => plan.for_each(
                #[inline(always)]
                |op: Op<'a>| pass_on(lister.op(op)),
            ),
            true => plan.for_each_with_links(
                #[inline(always)]
                |listed| {
                    pass_on(match listed {
                        OpOrLink::Op(op) => lister.op(op),
                        OpOrLink::Link { at, place } => lister.link(at, place),
                    })
                },
            ),
        };
        listed.map_err(|error| refusal.unwrap_or(error.into()))?;
        lister.finish()
    }

    /// Stages the jobs, once the workspace has room. Returns its address, and their offset in it.
    fn append_jobs(&mut self, staging: &mut Staging, scratch_len: usize) -> Result<(u64, usize)> {
        let count: usize = self.lists.jobs.iter().map(Vec::len).sum();
        if i32::try_from(count).is_err() {
            return Err(batchwire::Error::from(ErrorKind::Overflow).into());
        }
        let (table, bytes) = staging.take(count * size_of::<Job>(), 0)?;
        let scratch = (table + bytes.len()).next_multiple_of(256);
        let needed = [scratch, scratch + scratch_len];
        self.usual = [0, 1].map(|part| needed[part].max(self.usual[part] - self.usual[part] / 4));

        let fits = |len| len >= needed[1] && !is_oversized(len, self.usual[1]);
        if !self.workspace.as_ref().is_some_and(|memory| fits(memory.block().len())) {
            self.free_workspace();
            self.workspace = Some(self.gpu.device_memory(needed[1] + needed[1] / 8)?);
        }
        let upload = self.workspace.as_ref().map_or(0, |memory| memory.block().address());
        let places: &mut [Job] = bytemuck::cast_slice_mut(bytes);
        for (place, job) in places.iter_mut().zip(self.lists.jobs.iter().flatten()) {
            *place = job.placed(upload, upload + scratch as u64);
        }
        Ok((upload, table))
    }

    /// # Safety
    ///
    /// `staging`, and all memory that its jobs touch, stay valid and unused by others until
    /// `stream` has finished the jobs, even after an error.
    unsafe fn queue(
        &self,
        stream: &Stream,
        staging: &mut Staging,
        (upload, table): (u64, usize),
        ring: Option<Ring>,
    ) -> Result<()> {
        let (verdict, kernels) = (staging.verdict_address(), self.gpu.decode_kernels()?);
        let bytes = &staging.bytes()[HEADER..];
        // SAFETY: the caller's promise. The workspace is longer than the staged bytes.
        unsafe {
            stream.raw().copy_to_device(upload + HEADER as u64, bytes.as_ptr(), bytes.len())
        }?;
        let (mut jobs, ring) = (upload + table as u64, ring.unwrap_or_default());
        for ((name, threads), list) in LAUNCHES.into_iter().zip(&self.lists.jobs) {
            if !list.is_empty() {
                let grid = Grid::line(list.len() as u32, threads);
                // SAFETY: the caller's promise. These are the parameters of each of the kernels.
                unsafe {
                    kernels.launch_raw(
                        stream,
                        name,
                        grid,
                        &[jobs, ring.start, ring.capacity, verdict],
                    )
                }?;
                jobs += size_of_val(&list[..]) as u64;
            }
        }
        Ok(())
    }

    fn free_workspace(&mut self) {
        if let (Some(memory), Some(last)) = (self.workspace.take(), &self.last) {
            Tracked::add_fence(&memory, last.clone());
        }
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        self.free_workspace();
        self.mirror.clear();
        self.mirror.free_retired(self.last.as_ref());
    }
}

/// The fields that a plan is to fill.
pub(crate) struct Room<'g> {
    layout: DeviceLayout,
    memory: Memory<'g>,
}

enum Memory<'g> {
    New(Buffer),
    Given(&'g Given),
}

/// Whether memory is so much larger than batches need that it is better freed.
fn is_oversized(len: usize, usual: usize) -> bool {
    len > 4 * usual + (1 << 20)
}
