//! RLlib's payloads. Each is one string, and is handled whole.

use std::borrow::Cow;
use std::io::{Cursor, Read, Write};

use anyhow::{Result, ensure};
use batchwire::{Array, ArrayView, Limit, Limits, rllib};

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

pub fn text(input: Input) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    input.into_sequence().take(MOST_TEXT).read_to_end(&mut text)?;
    ensure!((text.len() as u64) < MOST_TEXT, "it is over the limit of {MOST_TEXT} bytes of base64");
    Ok(match without_bom(&text) {
        Cow::Owned(converted) => converted,
        Cow::Borrowed(_) => text,
    })
}

pub fn load(input: Input) -> Result<Array> {
    Ok(rllib::unpack(text(input)?)?)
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
