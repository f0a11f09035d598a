//! The fixed start of a packet.

use crate::checksum::crc32;
use crate::lz4::descriptor::{self, WORD};
use crate::wire::Cursor;
use crate::{ErrorKind, Limit, Limits};

/// One of the magic numbers that LZ4 keeps for skippable frames.
pub(crate) const MAGIC: [u8; WORD] = 0x184d_2a5b_u32.to_le_bytes();
const VERSION: u8 = 1;

// The flags byte: the version in the high four bits, the kind in the low two, and these.
const FLAGS_AT: usize = 2 * WORD;
const WIDE: u8 = 0x04;
const HAS_ITEMS: u8 = 0x08;

/// The bytes of the source, boot id, sequence number, time, rows, dropped rows and body length.
const NARROW_WIDTHS: [u8; 7] = [2, 4, 3, 4, 2, 4, 2];
const WIDE_WIDTHS: [u8; 7] = [4, 8, 8, 8, 8, 8, 8];
const NUMBERS_AT: usize = FLAGS_AT + 1 + WORD;
/// The packet's checksum and then the header's own.
const CHECKS: usize = WORD + 2;

pub(crate) const NARROW_LEN: usize = 40;
pub(crate) const WIDE_LEN: usize = 71;

/// The part that a packet plays in a stream.
// The discriminants are the codes that a header stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PacketKind {
    /// It belongs to no sequence, and is never treated as a duplicate.
    #[default]
    Standalone,
    /// It is one of a source's sequence, in which a gap is a fact to report.
    Recording,
    /// It is part of a file that is written whole, in which a gap is an error.
    File,
    /// It marks the end of such a file, and has no rows.
    End,
}

/// Where a packet comes from, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Stamp {
    /// The part that the packet plays.
    pub kind: PacketKind,
    /// Distinguishes the collectors that share a link or a file.
    pub source: u32,
    /// Differs each time that the source starts.
    pub boot: u64,
    /// Counts the packets of this boot from 0. A collector's wraps at 2^24.
    pub sequence: u64,
    /// Microseconds on the source's clock. A collector's wraps at 2^32.
    pub time_us: u64,
    /// The rows that the source has dropped since it started.
    /// A collector counts only those that came before this packet's first row, and wraps at 2^32.
    pub dropped: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) stamp: Stamp,
    pub(crate) schema_hash: u32,
    pub(crate) rows: u64,
    /// The bytes after the header in the skippable frame: the items and the fields' entries.
    pub(crate) directory_len: u32,
    /// The bytes of the LZ4 frame after that.
    pub(crate) body_len: u64,
    pub(crate) has_items: bool,
    pub(crate) wide: bool,
}

impl Header {
    pub(crate) const fn len(&self) -> usize {
        if self.wide { WIDE_LEN } else { NARROW_LEN }
    }

    /// The bytes of the whole packet.
    #[inline]
    pub(crate) fn packet_len(&self) -> u64 {
        self.body_len.saturating_add(self.len() as u64 + u64::from(self.directory_len))
    }

    /// Whether the narrow form holds every number whole.
    pub(crate) fn fits_narrow(&self) -> bool {
        self.numbers().iter().zip(NARROW_WIDTHS).all(|(number, width)| number >> (8 * width) == 0)
    }

    fn numbers(&self) -> [u64; 7] {
        let Stamp { source, boot, sequence, time_us, dropped, .. } = self.stamp;
        [source.into(), boot, sequence, time_us, self.rows, dropped, self.body_len]
    }

    /// Fills `output`, which has [`len`](Self::len) bytes. `crc` is that of all that follows the
    /// header. The narrow form keeps the low bytes of each number.
    pub(crate) fn write(&self, crc: u32, output: &mut [u8]) {
        let flags = VERSION << 4
            | self.stamp.kind as u8
            | (u8::from(self.wide) * WIDE)
            | (u8::from(self.has_items) * HAS_ITEMS);
        let frame_len = (self.len() - FLAGS_AT) as u64 + u64::from(self.directory_len);
        let mut at = put(output, 0, u32::from_le_bytes(MAGIC).into(), 4);
        at = put(output, at, frame_len, 4);
        at = put(output, at, flags.into(), 1);
        at = put(output, at, self.schema_hash.into(), 4);
        let widths = if self.wide { &WIDE_WIDTHS } else { &NARROW_WIDTHS };
        for (&number, &width) in self.numbers().iter().zip(widths) {
            at = put(output, at, number, width);
        }
        let checksum = crc32(crc, output.get(..at).unwrap_or_default());
        at = put(output, at, checksum.into(), 4);
        let check = crc32(0, output.get(..at).unwrap_or_default());
        put(output, at, check.into(), 2);
    }

    /// Reads the header at the front of `input`. `Truncated` means that it may yet be one.
    pub(crate) fn parse(input: &[u8], limits: &Limits) -> Result<Self, ErrorKind> {
        const CUT: ErrorKind = ErrorKind::Truncated("a packet's header");
        if !MAGIC.starts_with(&input[..input.len().min(WORD)]) {
            let is_lz4 = input.starts_with(&descriptor::MAGIC.to_le_bytes());
            let what = if is_lz4 { "a packet but plain LZ4" } else { "a packet" };
            return Err(ErrorKind::BadMagic(what));
        }
        let flags = *input.get(FLAGS_AT).ok_or(CUT)?;
        if flags >> 4 != VERSION {
            return Err(ErrorKind::UnknownVersion(flags >> 4));
        }
        let wide = flags & WIDE != 0;
        let (len, widths) =
            if wide { (WIDE_LEN, WIDE_WIDTHS) } else { (NARROW_LEN, NARROW_WIDTHS) };
        let (checked, check) = input.get(..len).ok_or(CUT)?.split_at(len - 2);
        if crc32(0, checked).to_le_bytes()[..2] != *check {
            return Err(ErrorKind::Checksum("a packet's header"));
        }

        let word = |at: usize| Cursor(&input[at..]).array().map(u32::from_le_bytes);
        let (mut at, mut numbers) = (NUMBERS_AT, [0; 7]);
        for (number, width) in numbers.iter_mut().zip(widths) {
            at += usize::from(width);
            // Load the eight bytes that end with the number, and shift out the rest.
            *number = u64::from_le_bytes(Cursor(&input[at - 8..]).array()?) >> (64 - 8 * width);
        }
        let [source, boot, sequence, time_us, rows, dropped, body_len] = numbers;
        use PacketKind::*;
        let kind = [Standalone, Recording, File, End][usize::from(flags & 3)];
        let header = Self {
            stamp: Stamp { kind, source: source as u32, boot, sequence, time_us, dropped },
            schema_hash: word(FLAGS_AT + 1)?,
            rows,
            directory_len: (word(WORD)?.checked_sub((len - FLAGS_AT) as u32))
                .ok_or(ErrorKind::Corrupt("a packet's first frame is shorter than its header"))?,
            body_len,
            has_items: flags & HAS_ITEMS != 0,
            wide,
        };
        limits.check(Limit::PacketBytes, header.packet_len())?;
        Ok(header)
    }

    /// The checksum that `packet`, which starts with this header, states.
    #[inline]
    pub(crate) fn stated_checksum(&self, packet: &[u8]) -> u32 {
        u32::from_le_bytes(core::array::from_fn(|byte| packet[self.len() - CHECKS + byte]))
    }

    /// Checks every byte of `packet`, which starts with this header and is whole.
    pub(crate) fn verify(&self, packet: &[u8]) -> Result<(), ErrorKind> {
        let found = crc32(crc32(0, &packet[self.len()..]), &packet[..self.len() - CHECKS]);
        match found == self.stated_checksum(packet) {
            true => Ok(()),
            false => Err(ErrorKind::Checksum("a packet")),
        }
    }
}

/// Writes the low `width` bytes of `number` at `at`, and returns the place after them.
#[cfg_attr(target_os = "none", inline(never))]
fn put(output: &mut [u8], at: usize, mut number: u64, width: u8) -> usize {
    let end = at + usize::from(width);
    for byte in output.get_mut(at..end).unwrap_or_default() {
        *byte = number as u8;
        number >>= 8;
    }
    end
}
