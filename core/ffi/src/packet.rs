//! Looking into a packet, and decoding its fields.

use core::ffi::{c_char, c_void};
use core::fmt::Write;

use batchwire_core::Limits;
use batchwire_core::packet::{EncodedField, Packet};

use crate::raw::{self, Opaque};
use crate::schema::{bw_field, bw_schema};
use crate::status::*;

/// A packet whose checksums have passed. It refers to the bytes that it came from.
#[repr(C)]
pub struct bw_packet {
    opaque: [u64; 44],
    /// The rows of its batch.
    pub rows: usize,
    /// Its fields.
    pub field_count: usize,
    /// Differs each time that the source starts.
    pub boot: u64,
    /// Counts the packets of this boot from 0.
    pub sequence: u64,
    /// Microseconds on the source's clock.
    pub time_us: u64,
    /// The rows that the source has dropped since it started.
    /// A collector counts only those that came before this packet's first row.
    pub dropped: u64,
    /// Which collector it is from.
    pub source: u32,
    /// Room for later facts.
    pub reserved: [u32; 5],
}

/// Where a packet lies in its source's stream, as far as that can be known.
#[repr(C)]
pub struct bw_placement {
    /// Counts the source's boots in this stream from 0.
    pub boot_number: u64,
    /// The sequence number, unwrapped.
    pub sequence: u64,
    /// `time_us`, unwrapped: when the packet was made.
    pub clock_us: u64,
    /// The index of its first row in that boot, counting dropped and lost rows. The other rows are
    /// consecutive. It is `UINT64_MAX` if it is unknown.
    pub first_index: u64,
    /// 1 if its first row is known to come right after the last row of the source's previous
    /// packet.
    pub follows_on: u8,
    /// 1 if the source may have dropped rows between two of its rows.
    pub may_have_hole: u8,
    /// 1 if a later packet of its boot came before it.
    pub is_late: u8,
    /// 1 if it says when each row was sampled.
    pub has_row_times: u8,
    /// Room for later facts.
    pub reserved: [u32; 5],
}

impl Opaque for bw_packet {
    type Value = Packet<'static>;
    const WORDS: usize = 44;
    const PINNED: bool = false;
}

/// # Safety
///
/// The header's rules.
pub(crate) unsafe fn fill(
    output: *mut bw_packet,
    packet: Packet<'static>,
) -> Result<(), bw_status> {
    let stamp = packet.stamp();
    let described = bw_packet {
        opaque: [0; _],
        rows: packet.rows(),
        field_count: packet.schema().field_count(),
        boot: stamp.boot,
        sequence: stamp.sequence,
        time_us: stamp.time_us,
        dropped: stamp.dropped,
        source: stamp.source,
        reserved: [0; _],
    };
    // SAFETY: as promised.
    unsafe { raw::put(output, described).and_then(|()| raw::set_up(output, || Ok(packet))) }
}

/// # Safety
///
/// The header's rules.
unsafe fn field_at(
    packet: *const bw_packet,
    index: usize,
) -> Result<EncodedField<'static>, bw_status> {
    // SAFETY: as promised.
    unsafe { &*raw::value(packet)? }.fields().nth(index).ok_or(BW_ERROR_ARGUMENT)
}

/// Checks that `bytes` are exactly one packet. `schema` is optional, for one that lacks its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_parse(
    packet: *mut bw_packet,
    bytes: *const u8,
    size: usize,
    schema: *const bw_schema,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        raw::clear(packet)?;
        let bytes = raw::slice(bytes, size)?;
        let parsed = match schema.is_null() {
            true => Packet::parse(bytes, &Limits::DEFAULT),
            false => Packet::parse_with_schema(bytes, *raw::value(schema)?, &Limits::DEFAULT),
        };
        fill(packet, parsed.map_err(code)?)
    })
}

/// Gets a packet's position in its stream. For a packet from `bw_packet_parse`, that is limited to
/// what the packet itself states.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_placement(
    packet: *const bw_packet,
    placement: *mut bw_placement,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let packet = &*raw::value(packet)?;
        let (found, time) =
            (packet.placement(), packet.position().and_then(|it| it.first_time_us()));
        let described = bw_placement {
            boot_number: found.boot_number,
            sequence: found.sequence,
            clock_us: found.clock_us,
            first_index: found.first_index.unwrap_or(u64::MAX),
            follows_on: found.follows_on.into(),
            may_have_hole: found.may_have_hole.into(),
            is_late: found.is_late.into(),
            has_row_times: time.is_some().into(),
            reserved: [0; _],
        };
        raw::put(placement, described)
    })
}

/// Writes each row's sampling time, in microseconds on the source's clock, to the start of an array
/// of `count` numbers. A packet that has no row times is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_row_time_us(
    packet: *const bw_packet,
    times: *mut u64,
    count: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let (packet, output) = (&*raw::value(packet)?, raw::slice_mut(times, count)?);
        let times = packet.position().and_then(|it| it.times_us()).ok_or(BW_ERROR_ARGUMENT)?;
        let output = output.get_mut(..packet.rows()).ok_or(BW_ERROR_TOO_SMALL)?;
        output.iter_mut().zip(times).for_each(|(place, time)| *place = time);
        Ok(())
    })
}

/// Gets the index of the field with this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_find(
    packet: *const bw_packet,
    name: *const c_char,
    index: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let (schema, name) =
            ((*raw::value(packet)?).schema(), raw::text(name)?.ok_or(BW_ERROR_NO_FIELD)?);
        raw::put(index, schema.find(name).map_err(code)?.0)
    })
}

/// Describes a field, and gets its number of rows, which may differ from the packet's, and its
/// decoded size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_field(
    packet: *const bw_packet,
    index: usize,
    field: *mut bw_field,
    rows: *mut usize,
    size: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let encoded = field_at(packet, index)?;
        raw::put(field, bw_field::describing(&encoded.field()))?;
        raw::put(rows, encoded.rows()).and(raw::put(size, encoded.decoded_len()))
    })
}

/// Writes a field's name, null-terminated, to `name`. The steps of a nested path are joined with
/// `/`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_field_name(
    packet: *const bw_packet,
    index: usize,
    name: *mut c_char,
    name_size: usize,
) -> bw_status {
    struct Room<'a>(&'a mut [u8]);

    impl Write for Room<'_> {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            self.0
                .split_off_mut(..text.len())
                .ok_or(core::fmt::Error)?
                .copy_from_slice(text.as_bytes());
            Ok(())
        }
    }
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let (path, name) =
            (field_at(packet, index)?.field().path(), raw::slice_mut(name.cast(), name_size)?);
        write!(Room(name), "{path}\0").map_err(|_| {
            name.first_mut().into_iter().for_each(|first| *first = 0);
            BW_ERROR_TOO_SMALL
        })
    })
}

/// Decodes all rows of a field to the start of `output`, in this machine's byte order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_packet_decode(
    packet: *const bw_packet,
    index: usize,
    output: *mut c_void,
    output_size: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let (field, output) =
            (field_at(packet, index)?, raw::slice_mut(output.cast(), output_size)?);
        field
            .decode_into(output.get_mut(..field.decoded_len()).ok_or(BW_ERROR_TOO_SMALL)?)
            .map_err(code)
    })
}
