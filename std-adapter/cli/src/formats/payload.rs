//! Base64: RLlib's payloads, and our own packets.

use std::borrow::Cow;
use std::io::{BufReader, Read, Write};

use anyhow::{Context, Result, ensure};
use batchwire::{rllib, text};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Column, Table};
use crate::input::{NO_ROOM, Sequence};
use crate::selection::Selection;
use crate::terminal::Progress;

/// `text` as UTF-8, if an editor or a shell has given it a byte-order mark.
pub fn without_bom(text: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(text) {
        Some((encoding, _)) => encoding.decode(text).0.into_owned().into_bytes().into(),
        None => text.into(),
    }
}

/// The same, as it is read.
fn as_utf8(text: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(text)
}

/// Writes the bytes of packets that are in base64, each padded, one after another.
pub fn decode_packets(text: Sequence, out: &mut impl Write) -> Result<()> {
    /// A whole number of groups of four.
    const AT_ONCE: usize = 1 << 16;
    let (mut symbols, mut line) = (Vec::new(), 1u64);
    let mut decode = |symbols: &mut Vec<u8>, line| -> Result<()> {
        let bytes = text::decode(symbols.drain(..)).ok();
        let bytes = bytes.with_context(|| format!("line {line}: the base64 ends wrongly"))?;
        out.write_all(&bytes).context(NO_ROOM)
    };
    for byte in BufReader::new(as_utf8(text)).bytes() {
        let byte = byte?;
        line += u64::from(byte == b'\n');
        if byte.is_ascii_whitespace() {
            continue;
        }
        ensure!(
            byte.is_ascii_alphanumeric() || b"+/=".contains(&byte),
            "line {line} is not base64"
        );
        symbols.push(byte);
        if symbols.len() == AT_ONCE || byte == b'=' && symbols.len() % 4 == 0 {
            decode(&mut symbols, line)?;
        }
    }
    decode(&mut symbols, line)
}

pub fn read(text: Sequence) -> Result<Table> {
    let len = if let Sequence::Region(file) = &text { Some(file.len()) } else { None };
    let array = match len {
        Some(len) => rllib::Reader::new(as_utf8(Progress::new("reading", len).watch(text))),
        None => rllib::Reader::new(as_utf8(text)),
    }?;
    Ok(Table::plain(Column::new(Vec::new(), array.dtype(), array.shape().to_vec()), array))
}

/// `selection` has one field.
pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    let field = &selection.fields[0];
    let shape = field.shape().into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>()?;
    let mut payload = rllib::Writer::new(out, field.column.dtype, &shape)?;
    selection.write_by_field(&[0], &mut payload, |_, _| Ok(()))?;
    Ok(payload.finish().map(drop)?)
}
