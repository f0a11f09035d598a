//! The fixed parts of a frame: magic numbers, the descriptor, and the word before each block.

use core::ops::RangeInclusive;

use xxhash_rust::xxh32::xxh32;

use crate::ErrorKind;
use crate::wire::{Cursor, Sink};

pub(crate) const MAGIC: u32 = 0x184d_2204;
pub(crate) const LEGACY_MAGIC: u32 = 0x184c_2102;
pub(crate) const SKIPPABLE_MAGIC: RangeInclusive<u32> = 0x184d_2a50..=0x184d_2a5f;

/// The bytes of a magic number, a block's size, a checksum or the end mark.
pub(crate) const WORD: usize = 4;
/// Set in a block's size when its bytes are not compressed.
pub(crate) const STORED: u32 = 1 << 31;
/// The bytes before the first block of a frame with no content size.
pub(crate) const SHORT_HEADER: usize = WORD + 3;

const VERSION: u8 = 0x40;
const INDEPENDENT: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const RESERVED: u8 = 0x02;
const DICTIONARY: u8 = 0x01;

/// The most content that one block of a frame holds.
// The discriminants are the codes that a descriptor stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum BlockSize {
    /// 64 KiB.
    KiB64 = 4,
    /// 256 KiB.
    KiB256,
    /// 1 MiB.
    MiB1,
    /// 4 MiB.
    MiB4,
}

impl BlockSize {
    const ALL: [Self; 4] = [Self::KiB64, Self::KiB256, Self::MiB1, Self::MiB4];

    /// The size in bytes.
    pub const fn bytes(self) -> usize {
        1 << (8 + 2 * self as usize)
    }

    /// The smallest size that holds `len` bytes, or else the largest size.
    pub(crate) fn holding(len: usize) -> Self {
        Self::ALL.into_iter().find(|size| size.bytes() >= len).unwrap_or(Self::MiB4)
    }
}

/// How a frame is written. Its blocks are always independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct FrameOptions {
    pub(crate) block_size: BlockSize,
    pub(crate) block_checksums: bool,
    pub(crate) content_checksum: bool,
    pub(crate) content_size: Option<u64>,
}

impl FrameOptions {
    /// Blocks of 64 KiB and a content checksum.
    pub const fn new() -> Self {
        Self {
            block_size: BlockSize::KiB64,
            block_checksums: false,
            content_checksum: true,
            content_size: None,
        }
    }

    /// Sets the most content that a block holds.
    #[must_use]
    pub const fn with_block_size(self, block_size: BlockSize) -> Self {
        Self { block_size, ..self }
    }

    /// Sets whether a checksum follows each block.
    #[must_use]
    pub const fn with_block_checksums(self, block_checksums: bool) -> Self {
        Self { block_checksums, ..self }
    }

    /// Sets whether a checksum of the content ends the frame.
    #[must_use]
    pub const fn with_content_checksum(self, content_checksum: bool) -> Self {
        Self { content_checksum, ..self }
    }

    /// States the size of the content in the frame's header. The writer returns an error if the
    /// content has another size.
    #[must_use]
    pub const fn with_content_size(self, bytes: u64) -> Self {
        Self { content_size: Some(bytes), ..self }
    }

    /// The bytes before the first block.
    pub(crate) const fn header_len(&self) -> usize {
        SHORT_HEADER + if self.content_size.is_some() { 8 } else { 0 }
    }

    /// Writes the magic number and the descriptor.
    pub(crate) const fn write_header(&self, sink: &mut Sink<'_>) {
        let flags = VERSION
            | INDEPENDENT
            | (self.block_checksums as u8 * BLOCK_CHECKSUMS)
            | (self.content_size.is_some() as u8 * CONTENT_SIZE)
            | (self.content_checksum as u8 * CONTENT_CHECKSUM);
        let mut bytes = [0; 10];
        let mut descriptor = Sink::new(&mut bytes);
        descriptor.bytes(&[flags, (self.block_size as u8) << 4]);
        if let Some(size) = self.content_size {
            descriptor.bytes(&size.to_le_bytes());
        }
        let len = descriptor.len();
        let (descriptor, _) = bytes.split_at(len);
        sink.bytes(&MAGIC.to_le_bytes());
        sink.bytes(descriptor);
        sink.byte((xxhash_rust::const_xxh32::xxh32(descriptor, 0) >> 8) as u8);
    }
}

impl Default for FrameOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// A parsed frame descriptor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Descriptor {
    pub(super) options: FrameOptions,
    pub(super) linked: bool,
}

impl Descriptor {
    /// How many bytes of descriptor follow the first, which holds these flags.
    pub(super) fn len_after(flags: u8) -> usize {
        2 + 8 * usize::from(flags & CONTENT_SIZE != 0) + 4 * usize::from(flags & DICTIONARY != 0)
    }

    /// This must be checked first, since another version may lay out the rest differently.
    pub(super) fn check_version(flags: u8) -> Result<(), ErrorKind> {
        if flags & 0xc0 == VERSION { Ok(()) } else { Err(ErrorKind::UnknownVersion(flags >> 6)) }
    }

    /// `rest` has the length that [`len_after`](Self::len_after) gave.
    pub(super) fn parse(flags: u8, rest: &[u8]) -> Result<Self, ErrorKind> {
        let mut whole = [flags; 15];
        whole[1..=rest.len()].copy_from_slice(rest);
        if (xxh32(&whole[..rest.len()], 0) >> 8) as u8 != whole[rest.len()] {
            return Err(ErrorKind::Checksum("an LZ4 frame's header"));
        }
        let has = |flag: u8| flags & flag != 0;
        let mut cursor = Cursor(rest);
        let code = cursor.byte()?;
        let block_size = BlockSize::ALL.into_iter().find(|&size| (size as u8) << 4 == code);
        let (Some(block_size), false) = (block_size, has(RESERVED)) else {
            return Err(ErrorKind::Corrupt("an LZ4 frame's header uses a reserved value"));
        };
        let content_size = has(CONTENT_SIZE).then(|| cursor.array().map(u64::from_le_bytes));
        if has(DICTIONARY) {
            return Err(ErrorKind::DictionaryId(u32::from_le_bytes(cursor.array()?)));
        }
        let options = FrameOptions {
            block_size,
            block_checksums: has(BLOCK_CHECKSUMS),
            content_checksum: has(CONTENT_CHECKSUM),
            content_size: content_size.transpose()?,
        };
        Ok(Self { options, linked: !has(INDEPENDENT) })
    }
}
