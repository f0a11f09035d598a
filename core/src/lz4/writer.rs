//! Writes frames, all at once or from pieces.

use core::fmt;

use xxhash_rust::xxh32::{Xxh32, xxh32};

use super::FrameOptions;
use super::descriptor::{STORED, WORD};
use crate::codec::{self, Geometry};
use crate::wire::Sink;
use crate::{ErrorKind, Result};

/// The bytes of output that are always enough for `len` bytes of content: in one call of
/// [`compress`], or in any one call of a [`FrameWriter`].
pub const fn frame_bound(len: usize, options: &FrameOptions) -> usize {
    let block = options.block_size.bytes();
    let per_block = WORD + WORD * options.block_checksums as usize;
    let framing = options.header_len() + len.div_ceil(block) * per_block + 2 * WORD;
    len.saturating_add(framing + codec::slack(if len < block { len } else { block }))
}

/// Writes `input` as one frame, and returns the frame's length. `output` must have
/// [`frame_bound`] bytes, any of which may be overwritten.
pub fn compress(input: &[u8], options: &FrameOptions, output: &mut [u8]) -> Result<usize> {
    let mut writer = FrameWriter::new(*options);
    let len = writer.write(input, output)?;
    Ok(len + writer.finish(&mut output[len..])?)
}

/// Writes one frame from pieces of content. Each piece ends a block, so large ones pack best.
pub struct FrameWriter {
    options: FrameOptions,
    started: bool,
    content: u64,
    checksum: Xxh32,
}

impl FrameWriter {
    /// A writer that has written nothing.
    pub const fn new(options: FrameOptions) -> Self {
        Self { options, started: false, content: 0, checksum: Xxh32::new(0) }
    }

    /// Writes `input` as blocks, after the header if they are the first, and returns the length
    /// written. `output` must have [`frame_bound`] bytes. An error changes nothing.
    pub fn write(&mut self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let content = self.content + input.len() as u64;
        if self.options.content_size.is_some_and(|size| content > size) {
            return Err(WRONG_SIZE.into());
        }
        let mut len = self.start(frame_bound(input.len(), &self.options), output)?;
        for block in input.chunks(self.options.block_size.bytes()) {
            let (word, data) = output[len..].split_at_mut(WORD);
            let (size, flag) = match codec::compress(block, &Geometry::BYTES, data) {
                Some(size) => (size, 0),
                None => {
                    data[..block.len()].copy_from_slice(block);
                    (block.len(), STORED)
                }
            };
            word.copy_from_slice(&(size as u32 | flag).to_le_bytes());
            len += WORD + size;
            if self.options.block_checksums {
                let checksum = xxh32(&data[..size], 0);
                data[size..][..WORD].copy_from_slice(&checksum.to_le_bytes());
                len += WORD;
            }
        }
        if self.options.content_checksum {
            self.checksum.update(input);
        }
        self.content = content;
        Ok(len)
    }

    /// Ends the frame and returns the length written, which is at most 23. The writer then starts
    /// another frame. An error changes nothing.
    pub fn finish(&mut self, output: &mut [u8]) -> Result<usize> {
        if self.options.content_size.is_some_and(|size| size != self.content) {
            return Err(WRONG_SIZE.into());
        }
        let header = if self.started { 0 } else { self.options.header_len() };
        let len = header + WORD + WORD * usize::from(self.options.content_checksum);
        self.start(len, output)?;
        let (mark, checksum) = output[header..len].split_at_mut(WORD);
        mark.fill(0);
        checksum.copy_from_slice(&self.checksum.digest().to_le_bytes()[..checksum.len()]);
        *self = Self::new(self.options);
        Ok(len)
    }

    /// Checks the room, and writes the header if it is still to be written.
    fn start(&mut self, needed: usize, output: &mut [u8]) -> Result<usize> {
        if output.len() < needed {
            return Err(ErrorKind::OutputTooSmall { needed, available: output.len() }.into());
        }
        let mut sink = Sink::new(output);
        if !core::mem::replace(&mut self.started, true) {
            self.options.write_header(&mut sink);
        }
        Ok(sink.len())
    }
}

const WRONG_SIZE: ErrorKind =
    ErrorKind::InvalidArgument("the content is not the size that the frame's options state");

impl fmt::Debug for FrameWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FrameWriter").field("options", &self.options).finish_non_exhaustive()
    }
}
