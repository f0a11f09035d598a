//! Collecting rows, and draining packets.

use core::ffi::c_void;
use core::time::Duration;

use batchwire_core::Filter;
use batchwire_core::collector::{
    CollectorOptions, Counters, Producer, PushError, Sampling, Sender,
};

use crate::raw::{self, Opaque};
use crate::schema::bw_schema;
use crate::status::*;

/// For `schema_interval`: only the first packet carries the schema.
pub const BW_SCHEMA_ONCE: u16 = 0xffff;

/// The compression filter that a collector applies to its fields.
pub type bw_filter = u8;
/// The sensor filter, for each field that it makes smaller.
pub const BW_FILTER_AUTO: bw_filter = 0;
/// Nothing: the fields are sent as they are.
pub const BW_FILTER_NONE: bw_filter = 1;

/// A collector's options. All but `packet_rows` may be left 0.
#[repr(C)]
pub struct bw_collector_options {
    /// The rows of a full packet.
    pub packet_rows: u16,
    /// Distinguishes this collector from others on the same link.
    pub source: u16,
    /// Should differ at each start: a random number, or a counter that survives resets.
    pub boot: u32,
    /// A packet that is not full is sent once its first row has waited this long. 0 for never.
    pub deadline_ms: u32,
    /// The schema is repeated at this interval, in packets. 0 for 16.
    pub schema_interval: u16,
    /// What the fields go through.
    pub filter: bw_filter,
    /// Room for later options. It must be zeros.
    pub reserved: [u32; 4],
}

/// A queue of rows, and the packet that is being sent.
#[repr(C)]
pub struct bw_collector {
    opaque: [u64; 24],
    opaque_words: [usize; 64],
}

/// Each half borrows the parts before it, and is only ever reached on its own.
pub(crate) struct Parts {
    settings: CollectorOptions<'static>,
    boot: u32,
    memory: *mut [u8],
    counters: Counters,
    producer: Producer<'static>,
    sender: Sender<'static>,
}

impl Opaque for bw_collector {
    type Value = Parts;
    const WORDS: usize = size_of::<Self>() / 8;
    const PINNED: bool = true;
}

/// Starts a collector in `memory`. Size that with `BW_COLLECTOR_BYTES`. The memory that the packet
/// does not need becomes the queue. A packet must be under 64 KiB.
///
/// Call any `bw_collector_set_` functions after this, and before the first push. They are separate
/// functions so that firmware links only what it uses. If one fails, the collector is no longer set
/// up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_init(
    collector: *mut bw_collector,
    schema: *const bw_schema,
    options: *const bw_collector_options,
    memory: *mut u8,
    memory_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe { init(collector, schema, options, (memory, memory_size), Filter::Auto) }
}

/// As `bw_collector_init`, with the image filter for each field whose rows are frames: integers of one or
/// two bytes, with a height and a width. A packet may be up to 4 MiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_init_camera(
    collector: *mut bw_collector,
    schema: *const bw_schema,
    options: *const bw_collector_options,
    memory: *mut u8,
    memory_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe { init(collector, schema, options, (memory, memory_size), Filter::Image) }
}

/// `auto` is what `BW_FILTER_AUTO` stands for. It is inlined, so that only that filter is linked.
///
/// # Safety
///
/// The header's rules.
#[inline(always)]
unsafe fn init(
    collector: *mut bw_collector,
    schema: *const bw_schema,
    options: *const bw_collector_options,
    (memory, memory_size): (*mut u8, usize),
    auto: Filter,
) -> bw_status {
    // SAFETY: by the header's rule for pointers. The borrows stay good, since the mark refuses a
    // collector that has moved.
    run(
        #[inline(always)]
        || unsafe {
            let parts = raw::clear(collector)?;
            let options = raw::checked(options)?.as_ref();
            raw::check_reserved(&options.reserved)?;
            let mut settings = CollectorOptions::new(*raw::value(schema)?, options.packet_rows)
                .with_source(options.source);
            if options.deadline_ms != 0 {
                settings = settings.with_deadline(millis(options.deadline_ms));
            }
            settings = match options.schema_interval {
                0 => settings,
                BW_SCHEMA_ONCE => settings.with_schema_interval(0),
                packets => settings.with_schema_interval(packets),
            };
            settings = match options.filter {
                BW_FILTER_AUTO => settings.with_filter(auto),
                BW_FILTER_NONE => settings.with_filter(Filter::None),
                _ => return Err(BW_ERROR_ARGUMENT),
            };
            (&raw mut (*parts).settings).write(settings);
            (&raw mut (*parts).boot).write(options.boot);
            (&raw mut (*parts).memory).write(raw::slice_mut(memory, memory_size)?);
            start(collector, parts)
        },
    )
}

/// Makes the two halves, and marks the collector as set up.
///
/// # Safety
///
/// `parts` are those of `collector`, which is not marked, and have their settings, boot id and memory.
#[inline(never)]
unsafe fn start(collector: *mut bw_collector, parts: *mut Parts) -> Result<(), bw_status> {
    // SAFETY: as promised. Any earlier halves are overwritten, and never used again.
    unsafe {
        // Volatile, so that firmware links no `memclr`. The counters are words, and may be zeros.
        for word in 0..size_of::<Counters>() / 4 {
            (&raw mut (*parts).counters).cast::<u32>().add(word).write_volatile(0);
        }
        let started =
            (*parts).counters.start(&mut *(*parts).memory, &(*parts).settings, (*parts).boot);
        let (producer, sender) = started.map_err(code)?;
        (&raw mut (*parts).producer).write(producer);
        (&raw mut (*parts).sender).write(sender);
        raw::seal(collector);
    }
    Ok(())
}

/// Restarts a collector with new settings. Nothing may have been pushed yet.
///
/// # Safety
///
/// The header's rules.
#[inline(always)]
unsafe fn change(
    collector: *mut bw_collector,
    changed: impl FnOnce(CollectorOptions<'static>) -> CollectorOptions<'static>,
) -> bw_status {
    // SAFETY: as promised.
    run(|| unsafe {
        let parts = raw::value(collector)?;
        if (*parts).sender.has_begun() {
            return Err(BW_ERROR_ARGUMENT);
        }
        raw::clear(collector)?;
        (*parts).settings = changed((*parts).settings);
        start(collector, parts)
    })
}

/// Keeps each packet within `bytes`, so that it fits one datagram. It holds as many of the queued rows
/// as fit, up to `packet_rows`. `BW_ERROR_ARGUMENT` if one row might not fit, or the schema does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_set_max_packet_bytes(
    collector: *mut bw_collector,
    bytes: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe { change(collector, |settings| settings.with_max_packet_bytes(bytes)) }
}

/// Also sends the schema once `period_ms` has passed since it was last sent. If packets have been
/// sent without it since then, it does not wait for the next packet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_set_schema_period(
    collector: *mut bw_collector,
    period_ms: u32,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe { change(collector, |settings| settings.with_schema_period(millis(period_ms))) }
}

/// Uses the numeric filter, for floats and timestamps, on each field where it beats the sensor
/// filter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_set_numeric_filter(
    collector: *mut bw_collector,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe { change(collector, |settings| settings.with_filter(Filter::Numeric)) }
}

/// The same, but floats are treated as raw bits. That is as good for timestamps and counters, and
/// links no floating-point arithmetic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_set_clock_filter(collector: *mut bw_collector) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe { change(collector, CollectorOptions::with_clock_filter) }
}

/// For `bw_collector_set_sampling`: rows are not sampled at a steady rate.
pub const BW_IRREGULAR: u32 = 0;
/// For `bw_collector_set_sampling`: an eighth of the time between two rows, or 0 if they are irregular.
pub const BW_DEFAULT_TOLERANCE: u32 = 0xffffffff;

/// Makes packets carry each row's sampling time. You must then push with
/// `bw_collector_push_rows_at`, and the collector needs `BW_SAMPLING_BYTES` more memory.
///
/// `rate_hz` is the approximate sampling rate, or `BW_IRREGULAR`. A push has at least `block_rows`
/// rows. A row's time in a packet is within `tolerance_us` of the one that it was pushed with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_set_sampling(
    collector: *mut bw_collector,
    rate_hz: u32,
    block_rows: u16,
    tolerance_us: u32,
) -> bw_status {
    let pace =
        if rate_hz == BW_IRREGULAR { Sampling::irregular() } else { Sampling::steady(rate_hz) };
    let mut sampling = pace.with_block_rows(block_rows);
    if tolerance_us != BW_DEFAULT_TOLERANCE {
        sampling = sampling.with_tolerance(Duration::new(
            (tolerance_us / 1_000_000).into(),
            tolerance_us % 1_000_000 * 1000,
        ));
    }
    // SAFETY: by the header's rules.
    unsafe { change(collector, |settings| settings.with_sampling(sampling)) }
}

/// `Duration::from_millis` would link a 64-bit division.
#[inline(always)]
fn millis(millis: u32) -> Duration {
    Duration::new((millis / 1000).into(), millis % 1000 * 1_000_000)
}

/// Queues a row: each field's elements in order, with no padding. It never blocks.
///
/// One interrupt, core or thread may call the three push functions while another calls the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_push(
    collector: *mut bw_collector,
    row: *const c_void,
    row_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let pushed =
            (*raw::value(collector)?).producer.push_bytes(raw::slice(row.cast(), row_size)?);
        pushed.map_err(
            |error| if error == PushError::Full { BW_ERROR_FULL } else { BW_ERROR_ARGUMENT },
        )
    })
}

/// Queues a block of whole rows, such as a DMA buffer. With `BW_ERROR_FULL`, those that fitted are
/// queued and the rest are dropped and counted. `queued` is optional, and gets the number that fitted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_push_rows(
    collector: *mut bw_collector,
    rows: *const c_void,
    size: usize,
    queued: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe {
        push_block(collector, rows, size, queued, |producer, block| producer.push_rows(block))
    }
}

/// As `bw_collector_push_rows`, for one or more rows, of which the last was sampled at `time_us`.
/// Use the same clock as for polling. It needs `bw_collector_set_sampling`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_push_rows_at(
    collector: *mut bw_collector,
    rows: *const c_void,
    size: usize,
    time_us: u64,
    queued: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    unsafe {
        push_block(collector, rows, size, queued, |producer, block| {
            producer.push_at_us(block, time_us)
        })
    }
}

/// # Safety
///
/// The header's rules.
#[inline(always)]
unsafe fn push_block(
    collector: *mut bw_collector,
    rows: *const c_void,
    size: usize,
    queued: *mut usize,
    push: impl FnOnce(&mut Producer<'static>, &[u8]) -> Result<usize, PushError>,
) -> bw_status {
    // SAFETY: as promised.
    run(|| unsafe {
        let producer = &mut (*raw::value(collector)?).producer;
        let count = push(producer, raw::slice(rows.cast(), size)?).or(Err(BW_ERROR_ARGUMENT))?;
        if !queued.is_null() {
            raw::put(queued, count)?;
        }
        (count * producer.row_bytes() == size).then_some(()).ok_or(BW_ERROR_FULL)
    })
}

/// # Safety
///
/// The header's rules.
pub(crate) unsafe fn sender<'a>(
    collector: *mut bw_collector,
) -> Result<&'a mut Sender<'static>, bw_status> {
    // SAFETY: as promised.
    unsafe { Ok(&mut (*raw::value(collector)?).sender) }
}

/// Gets the bytes that are waiting to be sent, which may be none. If there are none and a packet is
/// due, it is encoded first. The bytes stay in place until they are consumed, so DMA can send them.
/// They are never more than one packet.
///
/// `now_us` is the time in microseconds. If it wraps, the packet that is waiting is just sent
/// early.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_poll(
    collector: *mut bw_collector,
    now_us: u64,
    bytes: *mut *const u8,
    size: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let waiting = sender(collector)?.poll_us(now_us);
        raw::put(bytes, waiting.as_ptr()).and(raw::put(size, waiting.len()))
    })
}

/// Marks the first `size` bytes from `bw_collector_poll` as sent. The rest stay for the next poll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_consume(
    collector: *mut bw_collector,
    size: usize,
) -> bw_status {
    run(|| {
        // SAFETY: by the header's rules.
        let sender = unsafe { sender(collector) }?;
        (size <= sender.unsent().len()).then(|| sender.consume(size)).ok_or(BW_ERROR_ARGUMENT)
    })
}

/// Makes all the queued rows due at once. Then poll and consume until no bytes are left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_flush(collector: *mut bw_collector) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { sender(collector) }.map(Sender::flush))
}

/// Makes the next packet carry the schema. Use it when you know that a reader has joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_send_schema(collector: *mut bw_collector) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { sender(collector) }.map(Sender::send_schema))
}

/// Gets the number of rows dropped since the start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_dropped(
    collector: *mut bw_collector,
    rows: *mut u32,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::put(rows, sender(collector)?.dropped()) })
}
