//! Base64: RLlib's payloads, each of which is handled whole, and our own packets, which stream.

use std::borrow::Cow;
use std::io::{BufReader, Cursor, Read, Write};

use anyhow::{Context, Result, ensure};
use batchwire::{Array, ArrayView, Limit, Limits, rllib, text};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Column, Table};
use crate::input::Input;
use crate::selection::Selection;

/// More text than any payload within the limit on decoded bytes has.
const MOST_TEXT: u64 = 3 << 30;

/// `text` as UTF-8, if an editor or a shell has given it a byte-order mark.
pub fn without_bom(text: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(text) {
        Some((encoding, _)) => encoding.decode(text).0.into_owned().into_bytes().into(),
        None => text.into(),
    }
}

fn whole_text(input: Input) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    input.into_sequence().take(MOST_TEXT).read_to_end(&mut text)?;
    ensure!((text.len() as u64) < MOST_TEXT, "it is over the limit of {MOST_TEXT} bytes of base64");
    Ok(match without_bom(&text) {
        Cow::Owned(converted) => converted,
        Cow::Borrowed(_) => text,
    })
}

/// Writes the bytes of packets that are in base64, each padded, one after another.
pub fn decode_packets(input: Input, out: &mut impl Write) -> Result<()> {
    /// A whole number of groups of four.
    const AT_ONCE: usize = 1 << 16;
    let input = DecodeReaderBytesBuilder::new().strip_bom(true).build(input.into_sequence());
    let (mut symbols, mut line) = (Vec::new(), 1u64);
    let mut decode = |symbols: &mut Vec<u8>, line| -> Result<()> {
        let bytes = text::decode(symbols.drain(..)).ok();
        let bytes = bytes.with_context(|| format!("line {line}: the base64 ends wrongly"))?;
        out.write_all(&bytes).context("cannot write a scratch file")
    };
    for byte in BufReader::new(input).bytes() {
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

pub fn load(input: Input) -> Result<Array> {
    Ok(rllib::unpack(whole_text(input)?)?)
}

pub fn read(input: Input) -> Result<Table> {
    struct Bytes(Array);
    impl AsRef<[u8]> for Bytes {
        fn as_ref(&self) -> &[u8] {
            self.0.view().bytes()
        }
    }
    let array = load(input)?;
    let column = Column::new(Vec::new(), array.view().dtype(), array.view().shape().to_vec());
    Ok(Table::plain(column, Cursor::new(Bytes(array))))
}

/// `selection` has one field.
pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    let field = &selection.fields[0];
    Limits::DEFAULT.check(Limit::DecodedBytes, field.byte_len()).map_err(batchwire::Error::from)?;
    let shape = field.shape().into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>()?;
    let mut bytes = Vec::new();
    super::resize(&mut bytes, field.byte_len() as usize)?;
    selection.write_by_field(&[0], &mut &mut bytes[..], |_, _| Ok(()))?;
    let payload = rllib::pack(ArrayView::from_bytes(field.column.dtype, &shape, &bytes)?)?;
    Ok(out.write_all(payload.as_bytes())?)
}
