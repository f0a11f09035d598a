//! Decodes a payload's base64 and LZ4 frame, a piece at a time.

use std::io::Read;

use super::PayloadError;
use crate::lz4::FrameReader;
use crate::{Error, ErrorKind, HeapBlock, heap, text};

const TEXT_AT_ONCE: u64 = 64 << 10;

/// The bytes of a payload's pickle.
pub(super) struct Content<R> {
    base64: Base64<R>,
    frame: FrameReader<HeapBlock>,
    /// The latest piece of the frame and the latest block, each with how much of it is used.
    piece: (Vec<u8>, usize),
    block: (Vec<u8>, usize),
}

/// The bytes of a pickle, a piece at a time.
pub(super) trait Pickle {
    /// The next bytes, up to `most` of them. There are none only at a valid end.
    fn next(&mut self, most: u64) -> Result<&[u8], PayloadError>;
}

impl Pickle for &[u8] {
    fn next(&mut self, most: u64) -> Result<&[u8], PayloadError> {
        Ok(self.split_off(..most.min(self.len() as u64) as usize).unwrap_or_default())
    }
}

impl<R: Read> Content<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            base64: Base64 { input, text: Vec::new(), offset: 0, is_padded: false, is_done: false },
            frame: FrameReader::new(HeapBlock::default(), HeapBlock::default()),
            piece: Default::default(),
            block: Default::default(),
        }
    }
}

impl<R: Read> Pickle for Content<R> {
    fn next(&mut self, most: u64) -> Result<&[u8], PayloadError> {
        while self.block.1 == self.block.0.len() {
            let mut rest = &self.piece.0[self.piece.1..];
            if let Some(block) = self.frame.read(&mut rest)? {
                self.block.0.clear();
                heap::reserve(&mut self.block.0, block.len())?;
                self.block.0.extend_from_slice(block);
                (self.block.1, self.piece.1) = (0, self.piece.0.len() - rest.len());
            } else if self.base64.is_done {
                self.piece = Default::default();
                self.frame.finish()?;
                break;
            } else {
                self.piece = (self.base64.next()?, 0);
            }
        }
        let rest = &self.block.0[self.block.1..];
        let len = most.min(rest.len() as u64) as usize;
        self.block.1 += len;
        Ok(&rest[..len])
    }
}

struct Base64<R> {
    input: R,
    /// Between pieces, the leftover symbols that do not make a group of four.
    text: Vec<u8>,
    /// How much of the input has been read.
    offset: u64,
    is_padded: bool,
    is_done: bool,
}

impl<R: Read> Base64<R> {
    fn next(&mut self) -> Result<Vec<u8>, PayloadError> {
        let is_symbol = |byte: &u8| !byte.is_ascii_whitespace();
        let start = self.offset - self.text.len() as u64;
        let len = (&mut self.input).take(TEXT_AT_ONCE).read_to_end(&mut self.text)? as u64;
        (self.offset, self.is_done) = (self.offset + len, len < TEXT_AT_ONCE);
        if self.is_padded && self.text.iter().any(is_symbol) {
            let more = ErrorKind::Corrupt("more text follows the end of the base64");
            return Err(Error::from(more).at(start).into());
        }
        let mut end = self.text.len();
        // Most payloads are a single line, and checking for white space is faster than counting it.
        let has_space = || self.text.iter().fold(u8::MAX, |least, &byte| least.min(byte)) <= b' ';
        if !self.is_done && (!end.is_multiple_of(4) || has_space()) {
            for _ in 0..self.text.iter().filter(|byte| is_symbol(byte)).count() % 4 {
                end = self.text[..end].iter().rposition(is_symbol).unwrap_or(0);
            }
        }
        let groups = &self.text[..end];
        let bytes = text::decode(groups).map_err(|error| error.at(start))?;
        self.is_padded |= groups.trim_ascii_end().ends_with(b"=");
        self.text.drain(..end);
        self.text.retain(is_symbol);
        Ok(bytes)
    }
}
