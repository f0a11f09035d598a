//! Collecting rows, and draining packets.

use core::ffi::c_void;
use core::time::Duration;

use batchwire_core::Filter;
use batchwire_core::collector::{Collector, CollectorOptions, Producer, PushError, Sender};

use crate::raw::{self, Opaque};
use crate::schema::bw_schema;
use crate::status::*;

/// For `schema_interval`: only the first packet carries the schema.
pub const BW_SCHEMA_ONCE: u16 = 0xffff;

/// What a collector's fields go through before they are sent.
pub type bw_filter = u8;
/// The sensor filter, for each field that it makes smaller.
pub const BW_FILTER_AUTO: bw_filter = 0;
/// Nothing: the fields are sent as they are.
pub const BW_FILTER_NONE: bw_filter = 1;

/// How a collector sends. All but `packet_rows` may be left 0.
#[repr(C)]
pub struct bw_collector_options {
    /// The rows of a full packet.
    pub packet_rows: u16,
    /// Tells this collector from others on the same link.
    pub source: u16,
    /// Should differ at each start: a random number, or a counter that outlives a reset.
    pub boot: u32,
    /// A packet that is not full goes once its first row has waited this long. 0 for never.
    pub deadline_ms: u32,
    /// The schema goes with every so many packets. 0 for 16.
    pub schema_interval: u16,
    /// What the fields go through.
    pub filter: bw_filter,
    /// Room for later options. It must be zeros.
    pub reserved: [u32; 4],
}

/// A queue of rows, and the packet that is being sent.
#[repr(C)]
pub struct bw_collector {
    opaque: [u64; 48],
}

/// Each half borrows the parts before it, and is only ever reached on its own.
pub(crate) struct Parts {
    settings: CollectorOptions<'static>,
    collector: Collector<&'static mut [u8]>,
    producer: Producer<'static>,
    sender: Sender<'static>,
}

impl Opaque for bw_collector {
    type Value = Parts;
    const WORDS: usize = 48;
    const PINNED: bool = true;
}

/// Starts a collector in `memory`, for which `BW_COLLECTOR_BYTES` is enough. Whatever the packet
/// does not need is the queue. A packet must be under 64 KiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_init(
    collector: *mut bw_collector,
    schema: *const bw_schema,
    options: *const bw_collector_options,
    memory: *mut u8,
    memory_size: usize,
) -> bw_status {
    // SAFETY: by the header's rule for pointers. The borrows stay good, since the mark refuses a
    // collector that has moved.
    run(|| unsafe {
        let parts = raw::clear(collector)?;
        let options = raw::checked(options)?.as_ref();
        raw::check_reserved(&options.reserved)?;
        let mut settings = CollectorOptions::new(*raw::value(schema)?, options.packet_rows)
            .with_source(options.source);
        if options.deadline_ms != 0 {
            let (seconds, millis) = (options.deadline_ms / 1000, options.deadline_ms % 1000);
            settings = settings.with_deadline(Duration::new(seconds.into(), millis * 1_000_000));
        }
        settings = match options.schema_interval {
            0 => settings,
            BW_SCHEMA_ONCE => settings.with_schema_interval(0),
            packets => settings.with_schema_interval(packets),
        };
        settings = match options.filter {
            BW_FILTER_AUTO => settings,
            BW_FILTER_NONE => settings.with_filter(Filter::None),
            _ => return Err(BW_ERROR_ARGUMENT),
        };
        (&raw mut (*parts).settings).write(settings);
        (&raw mut (*parts).collector)
            .write(Collector::with_memory(raw::slice_mut(memory, memory_size)?));
        let (producer, sender) =
            (*parts).collector.start(&(*parts).settings, options.boot).map_err(code)?;
        (&raw mut (*parts).producer).write(producer);
        (&raw mut (*parts).sender).write(sender);
        raw::seal(collector);
        Ok(())
    })
}

/// Queues a row: each field's elements in order, with no padding. It never waits.
///
/// One interrupt, core or thread may call this while another calls the other functions.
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

/// # Safety
///
/// The header's rules.
unsafe fn sender<'a>(collector: *mut bw_collector) -> Result<&'a mut Sender<'static>, bw_status> {
    // SAFETY: as promised.
    unsafe { Ok(&mut (*raw::value(collector)?).sender) }
}

/// Gives the bytes that wait to be sent, which may be none. If there are none and a packet is due,
/// it is encoded first. They stay in place until they are consumed, so DMA can send them.
///
/// `now_us` is the time in microseconds. If it wraps, the packet that is waiting just goes early.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_poll(
    collector: *mut bw_collector,
    now_us: u64,
    bytes: *mut *const u8,
    size: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let waiting = sender(collector)?.poll(Duration::from_micros(now_us));
        raw::put(bytes, waiting.as_ptr()).and(raw::put(size, waiting.len()))
    })
}

/// Says that the first `size` bytes from `bw_collector_poll` have been sent. The rest wait.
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

/// Makes every row that is queued now due. Then poll and consume until no bytes are left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_flush(collector: *mut bw_collector) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { sender(collector) }.map(Sender::flush))
}

/// Has the next packet carry the schema, as when a reader is known to have joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_send_schema(collector: *mut bw_collector) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { sender(collector) }.map(Sender::send_schema))
}

/// Gives the rows dropped since the start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_collector_dropped(
    collector: *mut bw_collector,
    rows: *mut u32,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::put(rows, sender(collector)?.dropped()) })
}
