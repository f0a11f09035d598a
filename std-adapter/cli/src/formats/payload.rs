//! Base64: RLlib's payloads, and our own packets.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use batchwire::{rllib, text};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Column, Table};
use crate::input::{self, NO_ROOM, Region, Sequence};
use crate::selection::Selection;
use crate::terminal::Progress;

/// A line may be of any length, and is read in pieces of this size.
const PIECE_BYTES: u64 = 1 << 16;

/// `text` as UTF-8, if an editor or a shell has given it a byte-order mark.
pub fn without_bom(text: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(text) {
        Some((encoding, _)) => encoding.decode(text).0.into_owned().into_bytes().into(),
        None => text.into(),
    }
}

/// The same, as it is read.
fn as_utf8(text: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(text))
}

/// Writes the bytes of packets that are in base64, each padded, one after another.
pub fn decode_packets(text: Sequence, out: &mut impl Write) -> Result<()> {
    let (mut text, mut symbols, mut line) = (as_utf8(text), Vec::new(), 1u64);
    loop {
        let is_last = text.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut symbols)? == 0;
        let ends_line = symbols.ends_with(b"\n");
        symbols.retain(|byte| !byte.is_ascii_whitespace());
        let len = if is_last { symbols.len() } else { symbols.len() / 4 * 4 };
        // The decoder takes padding only at the end.
        for run in symbols[..len].chunk_by(|&one, &next| one != b'=' || next == b'=') {
            let bytes =
                text::decode(run).map_err(|error| anyhow!("line {line}: {}", error.kind()))?;
            out.write_all(&bytes).context(NO_ROOM)?;
        }
        if is_last {
            return Ok(());
        }
        symbols.drain(..len);
        line += u64::from(ends_line);
    }
}

/// Reads a payload, or several with one per line. Their arrays are concatenated along the first
/// axis.
pub fn read(text: Sequence) -> Result<Table> {
    let text: Box<dyn Read> = match text {
        Sequence::Region(file) => Box::new(Progress::new("reading", file.len()).watch(file)),
        pipe => Box::new(pipe),
    };
    let mut payloads = Payloads::new(as_utf8(text));
    let mut array = rllib::Reader::new(&mut payloads)?;
    let (dtype, first_shape) = (array.dtype(), array.shape().to_vec());
    if payloads.place != Place::BeforeNext {
        return Ok(Table::plain(Column::new(Vec::new(), dtype, first_shape), array));
    }
    let (mut joined, mut rows) = (BufWriter::new(input::scratch_file()?), 0usize);
    loop {
        // 0-d values are stacked.
        let more = array.shape().first().copied().unwrap_or(1);
        rows = rows.checked_add(more).context("its arrays have too many rows")?;
        io::copy(&mut array, &mut joined).context(NO_ROOM)?;
        let Some(line) = payloads.start_next() else { break };
        array = rllib::Reader::new(&mut payloads).with_context(|| format!("line {line}"))?;
        let (other, shape) = (array.dtype(), array.shape());
        ensure!(
            other == dtype && shape.get(1..) == first_shape.get(1..),
            "line {line} has {other} {shape:?}, which cannot follow the first array, {dtype} {first_shape:?}"
        );
    }
    let shape = [&[rows], first_shape.get(1..).unwrap_or_default()].concat();
    let joined = Region::whole(joined.into_inner().context(NO_ROOM)?)?;
    Ok(Table::plain(Column::new(Vec::new(), dtype, shape), joined))
}

/// A reader of one payload's text at a time.
struct Payloads<R> {
    text: R,
    /// The latest piece of a line, and that line's number.
    piece: Cursor<Vec<u8>>,
    line: u64,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    BeforeFirst,
    InFirstLine,
    /// The second line starts no payload, so all the text is one that has been wrapped.
    Wrapped,
    /// `piece` starts the next payload.
    BeforeNext,
    InLaterLine,
}

impl<R: BufRead> Payloads<R> {
    fn new(text: R) -> Self {
        Self { text, piece: Cursor::default(), line: 1, place: Place::BeforeFirst }
    }

    /// Moves on to the next payload, if there is one, and returns its line.
    fn start_next(&mut self) -> Option<u64> {
        (self.place == Place::BeforeNext).then(|| {
            self.place = Place::InLaterLine;
            self.line
        })
    }

    fn read_piece(&mut self) -> io::Result<()> {
        self.piece.set_position(0);
        let piece = self.piece.get_mut();
        let starts_line = piece.ends_with(b"\n");
        self.line += u64::from(starts_line);
        piece.clear();
        self.text.by_ref().take(PIECE_BYTES).read_until(b'\n', piece)?;
        self.place = match self.place {
            place if piece.trim_ascii().is_empty() => place,
            Place::BeforeFirst => Place::InFirstLine,
            Place::InFirstLine if starts_line && !rllib::is_compressed(piece) => Place::Wrapped,
            Place::InFirstLine | Place::InLaterLine if starts_line => Place::BeforeNext,
            place => place,
        };
        Ok(())
    }
}

impl<R: BufRead> Read for Payloads<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() {
            self.read_piece()?;
        }
        if self.place == Place::BeforeNext { Ok(0) } else { self.piece.read(buffer) }
    }
}

/// `selection` has one field.
pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    let field = &selection.fields[0];
    let shape = field.shape().into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>()?;
    let mut payload = rllib::Writer::new(out, field.column.dtype, &shape)?;
    selection.write_by_field(&[0], &mut payload, |_, _| Ok(()))?;
    Ok(payload.finish().map(drop)?)
}
