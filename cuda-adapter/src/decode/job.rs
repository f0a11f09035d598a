//! Converts a plan's operations into jobs for the kernels of `kernels/decode.cu`.

use batchwire::Filter;
use batchwire::adapter::{Byte, Coding, Log, Op, Place, Source, Spread, reserve};
use batchwire::schema::Schema;
use bytemuck::{Pod, Zeroable};

use super::mirror::Ring;
use super::staging::Staging;
use crate::{Decoding, Result};

/// The launches of one batch, in order: each one's kernel, and the threads of its blocks.
pub(super) const LAUNCHES: [(&str, u32); 5] = [
    ("decode_small", 128),
    ("decode_large", 1024),
    ("decode_small", 128),
    ("decode_numeric", 256),
    ("spread", 128),
];

/// A position in [`LAUNCHES`].
#[derive(Clone, Copy)]
pub(super) enum Launch {
    Mirror,
    Large,
    Small,
    Numeric,
    Spread,
}

/// A copy is cut into jobs of this many bytes, so that the whole device shares it.
const CHUNK: usize = 16 << 10;
/// A packet's block of fewer bytes is not worth a job.
const MIN_JOB: usize = 512;
/// A block of this many bytes gets the larger kernel.
const MIN_LARGE: usize = 32 << 10;
/// The kernels count in 32 bits.
const MAX_JOB: usize = (1 << 28) - 1;

/// Marks an offset in the upload, or in the scratch after it, until those have addresses.
const UPLOAD: u64 = 1 << 62;
const SCRATCH: u64 = 1 << 63;

#[derive(Clone, Copy)]
enum Kind {
    Copy,
    Lz4,
    Delta,
    Patch,
    Link,
    Strided,
    Channels,
    Image,
    Numeric,
}

/// The work of one thread block. `decode.cu` says what each field means to each kind.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Job {
    from: u64,
    to: u64,
    other: u64,
    len: u32,
    coded: u32,
    kind: u32,
    tag: u32,
}

impl Job {
    fn new(kind: Kind, from: u64, to: u64, len: usize) -> Self {
        Self { from, to, len: len as u32, kind: kind as u32, ..Self::zeroed() }
    }

    /// The same job, with its offsets converted to addresses.
    pub(super) fn placed(self, upload: u64, scratch: u64) -> Self {
        let place = |at: u64| match at & (UPLOAD | SCRATCH) {
            0 => at,
            UPLOAD => upload + (at - UPLOAD),
            _ => scratch + (at - SCRATCH),
        };
        Self { from: place(self.from), to: place(self.to), other: place(self.other), ..self }
    }
}

/// What listing needs from batch to batch, kept so that it seldom allocates.
#[derive(Default)]
pub(super) struct Lists {
    pub(super) jobs: [Vec<Job>; LAUNCHES.len()],
    /// For each field, small values that follow each other, and so share a job.
    runs: Vec<Run>,
}

#[derive(Default)]
struct Run {
    start: usize,
    bytes: Vec<u8>,
}

/// A packet's block that a kernel decodes. The tags of jobs count the fields, and then these.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) field: usize,
    pub(super) input: Option<usize>,
}

/// What the jobs of one batch need.
pub(super) struct Listed {
    pub(super) ring: Option<Ring>,
    pub(super) scratch_len: usize,
    pub(super) blocks: Vec<Block>,
}

/// Lists the jobs of one batch, and stages the bytes that they read.
pub(super) struct Lister<'l, 'a, L> {
    log: &'a L,
    schema: Schema<'a>,
    /// The address and the length of each field.
    fields: &'l [(u64, usize)],
    lists: &'l mut Lists,
    staging: &'l mut Staging,
    decoding: Decoding,
    /// A mirror that has all of the log.
    pub(super) ring: Option<Ring>,
    /// With no mirror: the ranges of the log that were staged recently, and where. Rows share key
    /// frames, so each is staged once.
    sent: [(u64, usize, u64); 64],
    /// The blocks that wait for the choice between host and device.
    undecided: Vec<Op<'a>>,
    blocks: Vec<Block>,
    scratch_len: usize,
    /// Where the channels of the current image are decoded to.
    image: u64,
}

impl<'l, 'a, L: Log> Lister<'l, 'a, L> {
    pub(super) fn new(
        log: &'a L,
        schema: Schema<'a>,
        fields: &'l [(u64, usize)],
        (lists, staging): (&'l mut Lists, &'l mut Staging),
        decoding: Decoding,
    ) -> Self {
        lists.jobs.iter_mut().for_each(Vec::clear);
        lists.runs.resize_with(fields.len(), Run::default);
        lists.runs.iter_mut().for_each(|run| run.bytes.clear());
        let (sent, undecided, blocks) = ([(0, 0, 0); 64], Vec::new(), Vec::new());
        let (ring, scratch_len, image) = (None, 0, 0);
        Self {
            log,
            schema,
            fields,
            lists,
            staging,
            decoding,
            ring,
            sent,
            undecided,
            blocks,
            scratch_len,
            image,
        }
    }

    /// Adds one operation. It fails at once only if the host decodes it.
    #[inline(always)]
    pub(super) fn op(&mut self, op: Op<'a>) -> Result<()> {
        match (op.source, op.coding, op.place.spread) {
            (Source::Bytes(bytes), Coding::Stored { .. }, Spread::Contiguous)
                if bytes.len() < MIN_JOB =>
            {
                self.run_at(op.place)?.extend_from_slice(bytes);
                Ok(())
            }
            _ => self.larger_op(op),
        }
    }

    fn larger_op(&mut self, op: Op<'a>) -> Result<()> {
        match (op.source, op.coding) {
            _ if op.place.len == 0 => self.on_host(op),
            (_, Coding::Stored { .. }) => {
                let from =
                    self.source(op.source, self.fields[op.place.field].0 + op.place.start as u64)?;
                self.deliver(from, op.place)
            }
            _ if kernel_for(&op).is_none() => self.on_host(op),
            (Source::Log { .. }, _) => self.on_device(op),
            _ if self.decoding == Decoding::Host || op.place.len < MIN_JOB => self.on_host(op),
            // An image's channels must be listed together.
            _ if self.decoding == Decoding::Device
                || matches!(op.place.spread, Spread::Channel { .. }) =>
            {
                self.on_device(op)
            }
            _ => Ok(reserve(&mut self.undecided, 1).map(|()| self.undecided.push(op))?),
        }
    }

    /// Adds the plane that the link `at` this position of the mirror leads to.
    #[inline]
    pub(super) fn link(&mut self, at: u64, place: Place) -> Result<()> {
        let ring = self.ring.expect("links are asked for only with a mirror");
        let job = Job::new(Kind::Link, ring.address(at), self.output(place)?, place.len);
        self.push(Launch::Small, Job { coded: ring.longest as u32, tag: place.field as u32, ..job })
    }

    /// Lists the operations that were deferred.
    pub(super) fn finish(mut self) -> Result<Listed> {
        let undecided = std::mem::take(&mut self.undecided);
        let is_faster = is_faster_on_device(undecided.iter().map(|op| op.place.len));
        for op in undecided {
            if is_faster { self.on_device(op) } else { self.on_host(op) }?;
        }
        (0..self.fields.len()).try_for_each(|field| self.flush(field))?;
        Ok(Listed { ring: self.ring, scratch_len: self.scratch_len, blocks: self.blocks })
    }

    fn on_device(&mut self, op: Op<'a>) -> Result<()> {
        let (kind, len) = (kernel_for(&op).expect("it has a kernel"), op.place.len);
        let other = match op.coding {
            Coding::Patch { key } => self.source(Source::Log { at: key, len }, 0)?,
            Coding::Filtered(how) if how.filter == Filter::Image => how.element_size.into(),
            Coding::Filtered(how) if how.filter == Filter::Numeric => {
                (how.row_bytes as u64) << 8 | u64::from(how.element_size)
            }
            Coding::Filtered(how) => how.distance.min(len) as u64,
            Coding::Stored { .. } | Coding::Lz4 { .. } | Coding::Small(_) => 0,
        };
        let mut tag = op.place.field;
        if let Source::Bytes(_) = op.source {
            reserve(&mut self.blocks, 1)?;
            tag = self.fields.len() + self.blocks.len();
            self.blocks.push(Block { field: op.place.field, input: op.input });
        }
        let job = Job::new(kind, self.source(op.source, 0)?, self.output(op.place)?, len);
        let launch = match kind {
            Kind::Numeric => Launch::Numeric,
            Kind::Patch => Launch::Small,
            _ if len >= MIN_LARGE => Launch::Large,
            _ => Launch::Small,
        };
        let job = Job { other, coded: coded_len(&op) as u32, tag: tag as u32, ..job };
        self.push(launch, job)
    }

    fn on_host(&mut self, op: Op<'a>) -> Result<()> {
        let (log, Place { len, spread, .. }, mut joined) = (self.log, op.place, Vec::new());
        let (schema, mut whole): (_, Op<'_>) = (self.schema, op);
        if let (None, Source::Log { at, len }) = (op.bytes(log), op.source) {
            reserve(&mut joined, len)?;
            log.pieces(at, len).for_each(|piece| joined.extend_from_slice(piece));
            whole.source = Source::Bytes(&joined);
        }
        let decode = |output: &mut [u8]| {
            whole.decode(log, u8::write_only(output)).map_err(|kind| op.error(schema, kind).into())
        };
        if len < MIN_JOB && spread == Spread::Contiguous {
            let run = self.run_at(op.place)?;
            let end = run.len();
            run.resize(end + len, 0);
            return decode(&mut run[end..]);
        }
        let (at, output) =
            self.staging.take(len, self.fields[op.place.field].0 + op.place.start as u64)?;
        decode(output)?;
        self.deliver(UPLOAD + at as u64, op.place)
    }

    /// The run that ends where `place` starts.
    #[inline(always)]
    fn run_at(&mut self, place: Place) -> Result<&mut Vec<u8>> {
        let run = &self.lists.runs[place.field];
        if run.start + run.bytes.len() != place.start || run.bytes.len() >= CHUNK {
            self.flush(place.field)?;
            self.lists.runs[place.field].start = place.start;
        }
        Ok(&mut self.lists.runs[place.field].bytes)
    }

    fn flush(&mut self, field: usize) -> Result<()> {
        let Run { start, bytes } = &mut self.lists.runs[field];
        let place = Place { field, start: *start, len: bytes.len(), spread: Spread::Contiguous };
        if place.len == 0 {
            return Ok(());
        }
        let (at, output) =
            self.staging.take(place.len, self.fields[field].0 + place.start as u64)?;
        output.copy_from_slice(bytes);
        bytes.clear();
        self.deliver(UPLOAD + at as u64, place)
    }

    /// Where the device finds `source`. If it is staged now, it is aligned `like` that address.
    fn source(&mut self, source: Source<'a>, like: u64) -> Result<u64> {
        match (source, self.ring) {
            (Source::Bytes(bytes), _) => {
                let (at, output) = self.staging.take(bytes.len(), like)?;
                output.copy_from_slice(bytes);
                Ok(UPLOAD + at as u64)
            }
            (Source::Log { at, .. }, Some(ring)) => Ok(ring.address(at)),
            (Source::Log { at, len }, None) => {
                let slot =
                    (at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % self.sent.len();
                if len == 0 || (self.sent[slot].0, self.sent[slot].1) != (at, len) {
                    self.sent[slot] = (at, len, self.stage_log(at, len, like)?);
                }
                Ok(self.sent[slot].2)
            }
        }
    }

    /// Stages the `len` bytes of the log from `at`, aligned `like` that address, and returns where.
    pub(super) fn stage_log(&mut self, at: u64, len: usize, like: u64) -> Result<u64> {
        let (staged, output) = self.staging.take(len, like)?;
        u8::write_only(output).gather(self.log.pieces(at, len));
        Ok(UPLOAD + staged as u64)
    }

    /// Moves decoded bytes to their place.
    fn deliver(&mut self, from: u64, place: Place) -> Result<()> {
        if let Spread::Strided { run, stride } = place.spread {
            return self.scatter(from, place, run, stride);
        }
        let to = self.output(place)?;
        self.copy(Launch::Small, from, to, place.len)
    }

    /// Where to decode the bytes of `place`. If that is scratch, further jobs move them from there.
    #[inline]
    fn output(&mut self, place: Place) -> Result<u64> {
        match place.spread {
            Spread::Contiguous => Ok(self.address(place, place.len)),
            Spread::Strided { run, stride } => {
                let scratch = self.scratch(place.len);
                self.scatter(scratch, place, run, stride).map(|()| scratch)
            }
            Spread::Channel { index, count, element_size } => {
                let (count, stride) = (usize::from(count), place.len.next_multiple_of(16));
                if index == 0 {
                    self.image = self.scratch(count * stride);
                    self.interleave(place, count, element_size.into(), stride)?;
                }
                Ok(self.image + (usize::from(index) * stride) as u64)
            }
        }
    }

    fn scatter(&mut self, from: u64, place: Place, run: usize, stride: usize) -> Result<()> {
        let Some(last) = place.len.checked_sub(1) else { return Ok(()) };
        let to = self.address(place, last / run * stride + last % run + 1);
        for done in (0..place.len).step_by(run * (CHUNK / run).max(1)) {
            let (from, to) = (from + done as u64, to + (done / run * stride) as u64);
            if run > CHUNK {
                self.copy(Launch::Spread, from, to, run.min(place.len - done))?;
                continue;
            }
            let job = Job::new(Kind::Strided, from, to, (CHUNK / run * run).min(place.len - done));
            self.push(Launch::Spread, Job { other: stride as u64, coded: run as u32, ..job })?;
        }
        Ok(())
    }

    fn interleave(&mut self, place: Place, count: usize, size: usize, stride: usize) -> Result<()> {
        let to = self.address(place, place.len * count);
        // Whole pixels, and whole words.
        let step = (CHUNK / count).next_multiple_of(16);
        for done in (0..place.len).step_by(step) {
            let (from, to) = (self.image + done as u64, to + (done * count) as u64);
            let job = Job::new(Kind::Channels, from, to, step.min(place.len - done) * count);
            let (other, coded, tag) = (stride as u64, (count * size) as u32, size as u32);
            self.push(Launch::Spread, Job { other, coded, tag, ..job })?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn copy(&mut self, launch: Launch, from: u64, to: u64, len: usize) -> Result<()> {
        (0..len).step_by(CHUNK).try_for_each(|done| {
            let (from, to) = (from + done as u64, to + done as u64);
            self.push(launch, Job::new(Kind::Copy, from, to, CHUNK.min(len - done)))
        })
    }

    /// The start of `place`, which spans `extent` bytes. The kernels rely on those lying in its field.
    #[inline]
    fn address(&self, place: Place, extent: usize) -> u64 {
        let (address, len) = self.fields[place.field];
        assert!(place.start <= len && extent <= len - place.start);
        address + place.start as u64
    }

    fn scratch(&mut self, len: usize) -> u64 {
        let start = self.scratch_len;
        self.scratch_len += len.next_multiple_of(16);
        SCRATCH + start as u64
    }

    #[inline]
    fn push(&mut self, launch: Launch, job: Job) -> Result<()> {
        let jobs = &mut self.lists.jobs[launch as usize];
        Ok(reserve(jobs, 1).map(|()| jobs.push(job))?)
    }
}

fn coded_len(op: &Op<'_>) -> usize {
    match op.source {
        Source::Bytes(bytes) => bytes.len(),
        Source::Log { len, .. } => len,
    }
}

/// The kernel that decodes `op`, if one does. Hosts of CUDA are little-endian, as the format is.
fn kernel_for(op: &Op<'_>) -> Option<Kind> {
    let kind = match op.coding {
        Coding::Lz4 { .. } => Some(Kind::Lz4),
        Coding::Patch { .. } => Some(Kind::Patch),
        Coding::Filtered(how) if how.filter == Filter::Delta => Some(Kind::Delta),
        Coding::Filtered(how) if how.filter == Filter::Image => Some(Kind::Image),
        Coding::Filtered(how) if how.filter == Filter::Numeric => Some(Kind::Numeric),
        Coding::Filtered(_) | Coding::Small(_) | Coding::Stored { .. } => None,
    };
    kind.filter(|_| op.place.len.max(coded_len(op)) <= MAX_JOB)
}

/// The host decodes blocks of these lengths one after another. The device decodes them all at once,
/// each at about a third of the host's speed. Its launches cost about as much as decoding 256 KiB.
fn is_faster_on_device(lens: impl Iterator<Item = usize>) -> bool {
    let (sum, longest) = lens.fold((0, 0), |(sum, longest), len| (sum + len, len.max(longest)));
    sum >= 3 * longest + (256 << 10)
}
