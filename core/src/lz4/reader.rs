//! Reads frames, all at once or from pieces.

use super::parser::Parser;
use super::{BlockSize, MAX_OFFSET, descriptor::WORD};
use crate::storage::ensure;
use crate::{Error, ErrorKind, Result, Storage};

/// Decodes one frame or several to `output`, and returns the length of the content.
///
/// Skippable frames are skipped. The rest of `output` may be overwritten.
pub fn decompress(mut input: &[u8], output: &mut [u8]) -> Result<usize> {
    let (mut parser, mut len) = (Parser::new(), 0);
    while let Some((part, rest)) = input.split_at_checked(parser.wants(input.len())) {
        len = parser.step(part, output, len)?;
        input = rest;
    }
    parser.finish(input.len())?;
    Ok(len)
}

/// Decodes frames that arrive in pieces of any size, and returns their content a block at a time.
///
/// ```
/// # use batchwire_core::lz4::{self, FrameOptions, FrameReader};
/// # let mut frame = [0; 200];
/// # let len = lz4::compress(b"piece by piece", &FrameOptions::new(), &mut frame)?;
/// # let frame = &frame[..len];
/// let (mut staging, mut window) = ([0; 100], [0; 100]);
/// let mut reader = FrameReader::new(&mut staging[..], &mut window[..]);
/// for mut piece in frame.chunks(3) {
///     while let Some(content) = reader.read(&mut piece)? {
///         assert_eq!(content, b"piece by piece");
///     }
/// }
/// reader.finish()?;
/// # Ok::<(), batchwire_core::Error>(())
/// ```
#[derive(Debug)]
pub struct FrameReader<S> {
    parser: Parser,
    staging: S,
    staged: usize,
    window: S,
    /// Where the latest content ends in the window.
    end: usize,
    failure: Option<Error>,
}

impl BlockSize {
    /// The bytes of staging that a [`FrameReader`] needs for any frame of this block size.
    pub const fn staging_bytes(self) -> usize {
        self.bytes() + WORD
    }

    /// The bytes of window that a [`FrameReader`] needs for any frame of this block size.
    pub const fn window_bytes(self) -> usize {
        self.bytes() + MAX_OFFSET
    }
}

impl<S: Storage> FrameReader<S> {
    /// `staging` gathers a block that arrives in parts. `window` holds a decoded block, and before
    /// it the content that linked blocks refer to.
    ///
    /// Storage that can grow may start empty. Fixed storage need only fit the blocks that really
    /// come; [`BlockSize`] gives the worst case.
    pub const fn new(staging: S, window: S) -> Self {
        Self { parser: Parser::new(), staging, staged: 0, window, end: 0, failure: None }
    }

    /// Takes bytes off the front of `input` until it has a block's content, or `None` when `input`
    /// is used up. After an error, every call returns that error.
    ///
    /// A content checksum comes last, so it vouches for content only once the frame has ended.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Option<&[u8]>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        match self.next_block(input) {
            Ok(start) => Ok(start.map(|start| &self.window.bytes()[start..self.end])),
            Err(error) => Err(self.failure.insert(error).clone()),
        }
    }

    /// Checks that the input ended after a whole frame.
    pub fn finish(&self) -> Result<()> {
        self.failure.clone().map_or_else(|| self.parser.finish(self.staged), Err)
    }

    fn next_block(&mut self, input: &mut &[u8]) -> Result<Option<usize>> {
        while !input.is_empty() {
            let wanted = self.parser.wants(input.len());
            let (taken, rest) = input.split_at(input.len().min(wanted - self.staged));
            *input = rest;
            if taken.len() < wanted {
                ensure(&mut self.staging, wanted).map_err(|error| self.parser.error(error))?;
                self.staging.bytes_mut()[self.staged..][..taken.len()].copy_from_slice(taken);
                self.staged += taken.len();
                if self.staged < wanted {
                    break;
                }
            }
            self.make_room()?;
            let whole = if self.staged > 0 { &self.staging.bytes()[..wanted] } else { taken };
            let start = self.end;
            self.end = self.parser.step(whole, self.window.bytes_mut(), start)?;
            self.staged = 0;
            if self.end > start {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    /// Moves the history to the front of the window, if the next block may not fit after it.
    fn make_room(&mut self) -> Result<()> {
        let (history, most) = (self.parser.history(), self.parser.gives_at_most());
        if self.end + most <= self.window.bytes().len() {
            return Ok(());
        }
        self.window.bytes_mut().copy_within(self.end - history..self.end, 0);
        self.end = history;
        // Room for twice the history, so that a run of tiny blocks does not move it each time.
        match ensure(&mut self.window, 2 * history + most) {
            // The block may still fit a fixed window: few are as large as they might be.
            Err(error) if matches!(error.kind(), ErrorKind::OutputTooSmall { .. }) => Ok(()),
            other => other,
        }
    }
}
