//! The safetensors format, one tensor at a time: a length, a JSON header, and the tensors' bytes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::{BoxError, number};
use crate::{Array, DType};

/// The format's own bound.
const MOST_HEADER: u64 = 100_000_000;

/// What a header says of one tensor.
pub(super) struct Outline {
    pub(super) name: String,
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
}

/// Writes the tensors, each of which `fetch` is asked for in its turn.
pub(super) fn write(
    out: &mut impl Write,
    mut outlines: Vec<Outline>,
    text: HashMap<String, String>,
    mut fetch: impl FnMut(&str) -> Result<Array, BoxError>,
) -> Result<(), BoxError> {
    // The widest elements go first, which leaves every tensor aligned.
    outlines.sort_by_key(|outline| std::cmp::Reverse(outline.dtype.size()));
    let (mut infos, mut end) = (Vec::new(), 0);
    for Outline { name, dtype, shape } in &outlines {
        let start = end;
        end += shape.iter().fold(dtype.size(), |len, &dim| len.saturating_mul(dim));
        // Its names for dtypes are ours, in capitals.
        let dtype = serde_json::from_value(dtype.name().to_uppercase().into())?;
        let info = TensorInfo { dtype, shape: shape.clone(), data_offsets: (start, end) };
        infos.push((name.clone(), info));
    }
    let mut header = serde_json::to_vec(&Metadata::new(Some(text), infos)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    check_header_len(header.len() as u64)?;
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for outline in outlines {
        let mut array = fetch(&outline.name)?;
        number::swap_unless_little_endian(array.bytes_mut(), outline.dtype);
        out.write_all(array.view().bytes())?;
    }
    Ok(())
}

/// A file whose header has been read and agrees with its length.
pub(super) struct Opened {
    header: Metadata,
    data: BufReader<File>,
}

impl Opened {
    pub(super) fn new(path: &Path) -> Result<Self, BoxError> {
        let file = File::open(path)?;
        let (size, mut data, mut len) = (file.metadata()?.len(), BufReader::new(file), [0; 8]);
        let cut = || format!("truncated: its {size} bytes end inside its header");
        let after_len = size.checked_sub(8).ok_or_else(cut)?;
        data.read_exact(&mut len)?;
        let len = u64::from_le_bytes(len);
        check_header_len(len)?;
        let found = after_len.checked_sub(len).ok_or_else(cut)?;
        let header: Metadata = serde_json::from_reader(data.by_ref().take(len))
            .map_err(|error| format!("it has no safetensors header: {error}"))?;
        let expected = header.data_len() as u64;
        if found != expected {
            Err(format!("it has {found} bytes of data where its header says {expected}"))?;
        }
        Ok(Self { header, data })
    }

    /// One entry of the header's free text.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// The tensors, in the order of their bytes.
    pub(super) fn outlines(&self) -> Result<Vec<Outline>, BoxError> {
        let mut infos: Vec<_> = self.header.tensors().into_iter().collect();
        infos.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let outline = |(name, info): (String, &TensorInfo)| {
            let theirs = info.dtype.to_string();
            match DType::ALL.iter().find(|ours| ours.name().eq_ignore_ascii_case(&theirs)) {
                Some(&dtype) => Ok(Outline { name, dtype, shape: info.shape.clone() }),
                None => Err(format!("variable {name:?}: no variable can be {theirs}").into()),
            }
        };
        infos.into_iter().map(outline).collect()
    }

    /// Reads the next tensor, which `outline` is of.
    pub(super) fn read(&mut self, outline: &Outline) -> Result<Array, BoxError> {
        let mut array = Array::zeros(outline.dtype, &outline.shape)?;
        self.data.read_exact(array.bytes_mut())?;
        number::swap_unless_little_endian(array.bytes_mut(), outline.dtype);
        Ok(array)
    }
}

fn check_header_len(len: u64) -> Result<(), String> {
    if len <= MOST_HEADER {
        return Ok(());
    }
    Err(format!("a header of {len} bytes is over safetensors' limit of {MOST_HEADER}"))
}
