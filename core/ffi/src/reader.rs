//! Finding packets in a stream.

use batchwire_core::stream::{Buffers, Mode, Reader, Report, Ring, reorder_window_bytes};
use batchwire_core::{Error, Limits};

use crate::packet::{self, bw_packet};
use crate::raw::{self, Opaque};
use crate::status::*;

/// A reader's capacities, and what it does about damage.
#[repr(C)]
pub struct bw_reader_options {
    /// The largest packet.
    pub packet_bytes: usize,
    /// The largest schema.
    pub schema_bytes: usize,
    /// How many sources share the stream.
    pub sources: usize,
    /// 0 stops at the first damage. 1 counts it, and goes on from the next good packet.
    pub salvage: u8,
    /// Room for later options. It must be zeros.
    pub reserved: [u32; 4],
}

/// Finds the packets in a stream that arrives in pieces of any size.
#[repr(C)]
pub struct bw_reader {
    opaque: [u64; 224],
}

impl Opaque for bw_reader {
    type Value = Reader<&'static mut [u8]>;
    const WORDS: usize = 224;
    const PINNED: bool = true;
}

/// The totals of a stream, or of one source in it.
#[repr(C)]
pub struct bw_report {
    /// Packets handed over.
    pub packets: u64,
    /// Their rows.
    pub rows: u64,
    /// Bytes that were in no good packet.
    pub bytes_skipped: u64,
    /// Packets whose header arrived intact, but whose remainder did not.
    pub damaged: u64,
    /// Packets that are absent between two good ones of the same boot.
    pub missing: u64,
    /// Packets sent before the first that was seen of each boot.
    pub before_joining: u64,
    /// Duplicate packets, which were discarded.
    pub repeated: u64,
    /// Rows that the source dropped.
    pub rows_dropped: u64,
    /// Times that the source started again.
    pub reboots: u64,
    /// Times that its schema changed.
    pub schema_changes: u64,
    /// Packets that came before their schema.
    pub before_schema: u64,
    /// Whole packets that could not be used.
    pub unreadable: u64,
    /// Files, written whole, that lack their end.
    pub unfinished: u64,
    /// Packets that were returned out of order. They are not counted as missing.
    pub late: u64,
    /// Rows that were sent but not returned, as far as the packets' indices show.
    pub rows_lost: u64,
    /// Bytes of erased flash, or of zeros where those are allowed. They do not count as damage.
    pub padding_bytes: u64,
    /// Room for later counts.
    pub reserved: [u64; 4],
}

impl From<Report> for bw_report {
    fn from(report: Report) -> Self {
        macro_rules! copy {
            ($($count:ident)*) => { Self { $($count: report.$count,)* reserved: [0; _] } };
        }
        copy! {
            packets rows bytes_skipped damaged missing before_joining repeated rows_dropped reboots
            schema_changes before_schema unreadable unfinished late rows_lost padding_bytes
        }
    }
}

/// Starts a reader in `memory`. Size that with `BW_READER_BYTES`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_init(
    reader: *mut bw_reader,
    options: *const bw_reader_options,
    memory: *mut u8,
    memory_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        raw::set_up(reader, || {
            let bw_reader_options { packet_bytes, schema_bytes, sources, salvage, reserved } =
                raw::checked(options)?.read();
            raw::check_reserved(&reserved)?;
            let mode = match (salvage, sources, packet_bytes) {
                (0, 1.., 1..) => Mode::Strict,
                (1, 1.., 1..) => Mode::Salvage,
                _ => return Err(BW_ERROR_ARGUMENT),
            };
            let buffers = Buffers::split(
                raw::slice_mut(memory, memory_size)?,
                packet_bytes,
                sources,
                schema_bytes,
            );
            Ok(Reader::new(buffers.map_err(code)?).with_mode(mode))
        })
    })
}

/// Makes a reader put packets back in order. After a gap, up to `packets` packets of each source
/// wait in `memory` for it to be filled. Size that with `BW_REORDER_WINDOW_BYTES`. With less, the
/// reader gives up on gaps sooner. A reader that already has a window keeps its original memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_set_reorder_window(
    reader: *mut bw_reader,
    packets: usize,
    memory: *mut u8,
    memory_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules. The value that is read is written back.
    run(|| unsafe {
        let (reader, memory) = (raw::value(reader)?, raw::slice_mut(memory, memory_size)?);
        if packets > 0 && memory_size < reorder_window_bytes(0, 1, 1) {
            return Err(BW_ERROR_TOO_SMALL);
        }
        reader.write(reader.read().with_reorder_window(packets, memory));
        Ok(())
    })
}

/// With 1, runs of zeros around packets are padding, as runs of 0xFF around a recording's always are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_set_zero_padding(
    reader: *mut bw_reader,
    allowed: u8,
) -> bw_status {
    // SAFETY: by the header's rules. The value that is read is written back.
    run(|| unsafe {
        raw::value(reader).map(|reader| reader.write(reader.read().with_zero_padding(allowed != 0)))
    })
}

/// Gives up on every gap that the reorder window is waiting for. Use it when the link has gone
/// quiet. The next reads return the packets that were waiting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_stop_waiting(reader: *mut bw_reader) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::value(reader).map(|reader| (*reader).stop_waiting()) })
}

/// Consumes input from `*bytes` and `*size` until it has a packet, which stays valid until the
/// reader's next read. Call it until it returns `BW_NO_PACKET`. An error in the data is permanent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_read(
    reader: *mut bw_reader,
    bytes: *mut *const u8,
    size: *mut usize,
    packet: *mut bw_packet,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        raw::clear(packet)?;
        let (bytes, size) = (raw::checked(bytes)?, raw::checked(size)?);
        let mut input = raw::slice(bytes.read(), size.read())?;
        let found = (*raw::value(reader)?).read(&mut input);
        bytes.write(bytes.read().wrapping_add(size.read() - input.len()));
        size.write(input.len());
        packet::fill(packet, found.map_err(code)?.ok_or(BW_NO_PACKET)?)
    })
}

/// Says that no more input will come. Packets may still follow: read until `BW_NO_PACKET`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_end_input(reader: *mut bw_reader) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::value(reader).map(|reader| (*reader).end_input()) })
}

/// Gets the offset in the stream of the latest packet, or of the damage that stopped the reader.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_offset(reader: *const bw_reader, offset: *mut u64) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe { raw::put(offset, (*raw::value(reader)?).offset()) })
}

/// Gets the totals of the source that `source` points to, or of the stream if that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_reader_report(
    reader: *const bw_reader,
    source: *const u32,
    report: *mut bw_report,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let reader = &*raw::value(reader)?;
        let found = match source.as_ref() {
            Some(&id) => reader.sources().find(|source| source.0 == id).unwrap_or_default().1,
            None => reader.report(),
        };
        raw::put(report, found.into())
    })
}

/// The packets in a ring buffer. Pass the two parts to a reader, in order.
#[repr(C)]
pub struct bw_ring {
    /// Where each part starts. The first starts with the oldest packet.
    pub bytes: [*const u8; 2],
    /// The size of each. The second is 0 unless the packets wrap around the end.
    pub size: [usize; 2],
    /// Room for later facts.
    pub reserved: [u32; 4],
}

/// Finds the packets in `bytes`, from the oldest to the newest, and leaves out what lies between
/// those two. `scratch` must hold the largest packet and 71 bytes more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_ring_find(
    ring: *mut bw_ring,
    bytes: *const u8,
    size: usize,
    scratch: *mut u8,
    scratch_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let (dump, scratch) = (raw::slice(bytes, size)?, raw::slice_mut(scratch, scratch_size)?);
        let found = Ring::find(size as u64, scratch, &Limits::DEFAULT, |offset, output| {
            output.copy_from_slice(&dump[offset as usize..][..output.len()]);
            Ok::<(), Error>(())
        });
        let parts =
            found.map_err(code)?.parts().map(|it| &dump[it.start as usize..it.end as usize]);
        let (bytes, size) = (parts.map(<[u8]>::as_ptr), parts.map(<[u8]>::len));
        raw::put(ring, bw_ring { bytes, size, reserved: [0; _] })
    })
}
