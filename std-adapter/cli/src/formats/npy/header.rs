//! The header of versions 1 to 3.
//!
//! `npyz` refuses headers that NumPy has written: with Latin-1 names, with titles, or by Python 2.
//! Nor does it bound a header's length or nesting.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use batchwire::adapter::IndexedField;
use batchwire::adapter::numpy;
use py_literal::Value;

use super::descr;

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";
const MAX_BYTES: u32 = 1 << 20;
/// The literal's parser recurses, and its time doubles with each level of tuples.
const MAX_NESTING: usize = 14;
/// So a character's cost doubles with each level of nesting. This bounds the total cost.
const MAX_WORK: usize = 1 << 23;

pub struct Header {
    pub descr: Value,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

pub fn read(file: &mut impl Read) -> Result<Header> {
    let mut fill = |bytes: &mut [u8]| file.read_exact(bytes).context("cannot read its header");
    let (mut start, mut len) = ([0; 8], [0; 4]);
    fill(&mut start)?;
    ensure!(start.starts_with(MAGIC), "it is not an .npy file; --exclude leaves it out");
    let version = start[6];
    ensure!(matches!(version, 1..=3), "it has .npy version {version}; 1 to 3 are known");
    fill(&mut len[..if version == 1 { 2 } else { 4 }])?;
    let len = u32::from_le_bytes(len);
    ensure!(len <= MAX_BYTES, "its header of {len} bytes is over the limit of {MAX_BYTES}");
    let mut text = vec![0; len as usize];
    fill(&mut text)?;
    let text = match version {
        3 => String::from_utf8(text).context("its header is not UTF-8")?,
        _ => text.into_iter().map(char::from).collect(),
    };

    let text = tidy(text.trim())?;
    let literal = text.parse::<Value>().map_err(|_| anyhow!(why_unparsed(&text)))?;
    let items = literal.as_dict().context("its header is not a dict")?;
    let item = |key: &str| {
        let found = items.iter().find(|(name, _)| name.as_string().is_some_and(|name| name == key));
        found.map(|(_, value)| value).with_context(|| format!("its header has no {key:?}"))
    };
    Ok(Header {
        descr: item("descr")?.clone(),
        is_fortran: item("fortran_order")?.as_boolean().context("its order is not a bool")?,
        shape: descr::shape(item("shape")?)?,
    })
}

/// The parser refuses a whole header for one `(3)` that should be `(3,)`.
fn why_unparsed(text: &str) -> &'static str {
    let shape = text.rsplit_once("shape").and_then(|(_, rest)| rest.split_once(':'));
    match shape.and_then(|(_, rest)| rest.split_inclusive(')').next()) {
        Some(shape) if shape.ends_with(')') && shape.trim().parse::<Value>().is_err() => {
            descr::NOT_A_SHAPE
        }
        _ => "its header is not a Python literal",
    }
}

/// Drops Python 2's `L` after a number and `u` before a string, and checks the nesting.
fn tidy(text: &str) -> Result<String> {
    let (mut tidied, mut depth, mut quote, mut is_escaped) = (String::new(), 0usize, None, false);
    let mut work = 0;
    for letter in text.chars() {
        match (quote, letter) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| letter != open),
            (None, '\'' | '"') => quote = Some(letter),
            (None, '{') if depth > 0 => bail!("its header nests a dict or a set"),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            (None, 'L') => continue,
            (None, 'u') if !tidied.ends_with("Tr") => continue,
            _ => {}
        }
        ensure!(depth <= MAX_NESTING, "its header nests more than {MAX_NESTING} deep");
        work += 1 << depth;
        ensure!(work <= MAX_WORK, "its header is too long for how deep it nests");
        tidied.push(letter);
    }
    Ok(tidied)
}

/// A version 1 header, which pads the data out to a 64-byte boundary.
pub fn header_of(field: &IndexedField) -> Result<Vec<u8>> {
    let Some(descr) = numpy::descr(field.column.dtype, field.column.time) else {
        let (name, dtype) = (field.column.name(), field.column.dtype);
        bail!("{name:?} has the dtype {dtype}, which NumPy lacks; .safetensors can hold it")
    };
    let shape: String = field.shape().iter().map(|dim| format!("{dim}, ")).collect();
    let dict = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    let len = (MAGIC.len() + 4 + dict.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    let text = format!("{dict:width$}\n", width = len - 1);
    Ok([MAGIC, &[1, 0][..], &u16::try_from(len)?.to_le_bytes(), text.as_bytes()].concat())
}
