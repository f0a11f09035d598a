//! A state machine that parses frames. It says how many bytes it needs next, and consumes exactly
//! those.

use core::fmt;

use xxhash_rust::xxh32::{Xxh32, xxh32};

use super::descriptor::{Descriptor, LEGACY_MAGIC, MAGIC, SKIPPABLE_MAGIC, STORED, WORD};
use super::{FrameOptions, MAX_OFFSET, block};
use crate::simd::Level;
use crate::wire::Cursor;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Magic,
    SkipLength,
    Skip(u32),
    Flags,
    Descriptor { flags: u8 },
    BlockLength,
    Block { len: usize, stored: bool },
    ContentChecksum,
}

pub(super) struct Parser {
    next: Next,
    frame: Descriptor,
    /// The content of this frame so far: its length, and its checksum if the frame has one.
    content: u64,
    checksum: Xxh32,
    /// The offset in the input of what comes next.
    offset: u64,
}

impl Parser {
    pub(super) const fn new() -> Self {
        let frame = Descriptor { options: FrameOptions::new(), linked: false };
        Self { next: Next::Magic, frame, content: 0, checksum: Xxh32::new(0), offset: 0 }
    }

    /// How many bytes [`step`](Self::step) must be given, when `available` are at hand.
    pub(super) fn wants(&self, available: usize) -> usize {
        match self.next {
            Next::Magic | Next::SkipLength | Next::BlockLength | Next::ContentChecksum => WORD,
            Next::Skip(left) => available.clamp(1, left as usize),
            Next::Flags => 1,
            Next::Descriptor { flags } => Descriptor::len_after(flags),
            Next::Block { len, .. } => len + WORD * usize::from(self.frame.options.block_checksums),
        }
    }

    /// The maximum content that the next step produces.
    pub(super) fn gives_at_most(&self) -> usize {
        match self.next {
            Next::Block { len, stored: true } => len,
            Next::Block { len, .. } => self.frame.options.block_size.bytes().min(255 * len),
            _ => 0,
        }
    }

    /// How much of the content so far the next block may refer to.
    pub(super) fn history(&self) -> usize {
        if self.frame.linked { self.content.min(MAX_OFFSET as u64) as usize } else { 0 }
    }

    /// Takes the bytes that were wanted. Content goes to `output[at..]`, just after the history.
    /// Returns the position of its end.
    pub(super) fn step(&mut self, input: &[u8], output: &mut [u8], at: usize) -> Result<usize> {
        let end = self.advance(input, output, at).map_err(|kind| self.error(kind))?;
        self.offset += input.len() as u64;
        Ok(end)
    }

    /// Checks that the input may end here, with `unread` bytes that no step has taken.
    pub(super) fn finish(&self, unread: usize) -> Result<()> {
        let inside = match self.next {
            Next::Magic if unread == 0 && self.offset > 0 => return Ok(()),
            Next::Magic | Next::Flags | Next::Descriptor { .. } => "an LZ4 frame's header",
            Next::SkipLength | Next::Skip(_) => "a skippable frame",
            Next::Block { .. } => "an LZ4 block",
            Next::BlockLength | Next::ContentChecksum => "an LZ4 frame",
        };
        Err(self.error(ErrorKind::Truncated(inside)))
    }

    pub(super) fn error(&self, error: impl Into<Error>) -> Error {
        error.into().at(self.offset)
    }

    fn advance(&mut self, input: &[u8], output: &mut [u8], at: usize) -> Result<usize, ErrorKind> {
        let word = || Cursor(input).array().map(u32::from_le_bytes);
        let skip = |left: u32| if left == 0 { Next::Magic } else { Next::Skip(left) };
        let mut end = at;
        self.next = match self.next {
            Next::Magic => match word()? {
                MAGIC => Next::Flags,
                LEGACY_MAGIC => return Err(ErrorKind::LegacyFrame),
                magic if SKIPPABLE_MAGIC.contains(&magic) => Next::SkipLength,
                _ => return Err(ErrorKind::BadMagic("an LZ4 frame")),
            },
            Next::SkipLength => skip(word()?),
            Next::Skip(left) => skip(left - input.len() as u32),
            Next::Flags => {
                Descriptor::check_version(input[0])?;
                Next::Descriptor { flags: input[0] }
            }
            Next::Descriptor { flags } => {
                self.frame = Descriptor::parse(flags, input)?;
                self.content = 0;
                self.checksum.reset(0);
                Next::BlockLength
            }
            Next::BlockLength => self.after_block_length(word()?)?,
            Next::Block { len, stored } => {
                end = self.block(input.split_at(len), stored, output, at)?;
                Next::BlockLength
            }
            Next::ContentChecksum if word()? == self.checksum.digest() => Next::Magic,
            Next::ContentChecksum => return Err(ErrorKind::Checksum("an LZ4 frame's content")),
        };
        Ok(end)
    }

    fn after_block_length(&self, word: u32) -> Result<Next, ErrorKind> {
        let options = self.frame.options;
        let len = (word & !STORED) as usize;
        match word {
            0 if options.content_size.is_some_and(|size| size != self.content) => Err(WRONG_SIZE),
            0 if options.content_checksum => Ok(Next::ContentChecksum),
            0 => Ok(Next::Magic),
            _ if len > options.block_size.bytes() => Err(OVERSIZED),
            STORED if !options.block_checksums => Ok(Next::BlockLength),
            _ => Ok(Next::Block { len, stored: word & STORED != 0 }),
        }
    }

    fn block(
        &mut self,
        (data, checksum): (&[u8], &[u8]),
        stored: bool,
        output: &mut [u8],
        at: usize,
    ) -> Result<usize, ErrorKind> {
        let options = self.frame.options;
        if options.block_checksums && checksum != xxh32(data, 0).to_le_bytes() {
            return Err(ErrorKind::Checksum("an LZ4 block"));
        }
        let (history, available) = (self.history(), output.len());
        let (first, most) = (at - history, at.saturating_add(options.block_size.bytes()));
        let end = if stored {
            let needed = at + data.len();
            let too_small = ErrorKind::OutputTooSmall { needed, available };
            output.get_mut(at..needed).ok_or(too_small)?.copy_from_slice(data);
            needed
        } else {
            let window = &mut output[first..most.min(available)];
            first
                + block::decode(Level::best(), data, window, history).map_err(
                    |kind| match kind {
                        ErrorKind::OutputTooSmall { needed, .. } => {
                            match needed.saturating_add(first) {
                                needed if needed > most => OVERSIZED,
                                needed => ErrorKind::OutputTooSmall { needed, available },
                            }
                        }
                        other => other,
                    },
                )?
        };
        self.content += (end - at) as u64;
        if options.content_size.is_some_and(|size| size < self.content) {
            return Err(WRONG_SIZE);
        }
        if options.content_checksum {
            self.checksum.update(&output[at..end]);
        }
        Ok(end)
    }
}

const OVERSIZED: ErrorKind = ErrorKind::Corrupt("an LZ4 block is larger than its frame allows");
const WRONG_SIZE: ErrorKind =
    ErrorKind::Corrupt("an LZ4 frame's content is not the size that its header gives");

impl fmt::Debug for Parser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at byte {}", self.next, self.offset)
    }
}
