//! The header of a safetensors file: its length, and JSON that says where each tensor's bytes are.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use batchwire_core::match_dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::DType;

/// The format's own bound.
const MAX_HEADER: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

/// What a header says of one tensor.
#[derive(Debug)]
pub struct Outline {
    /// Its name.
    pub name: String,
    /// Our dtype, or the format's name for one that we lack.
    pub dtype: Result<DType, String>,
    /// Its dimensions.
    pub shape: Vec<usize>,
    /// Where its elements are in the file.
    pub bytes: Range<u64>,
}

/// A header that agrees with the length of its file.
#[derive(Debug)]
pub struct Header {
    /// The free text.
    pub text: HashMap<String, String>,
    /// In the order of their bytes, which follow the header with no gap.
    pub tensors: Vec<Outline>,
}

impl Header {
    /// Reads a file of `size` bytes, as far as its first tensor.
    pub fn read(mut file: impl Read, size: u64) -> io::Result<Self> {
        let cut = || invalid(format!("truncated: its {size} bytes end inside its header"));
        let (after_len, mut len) = (size.checked_sub(LENGTH_BYTES).ok_or_else(cut)?, [0; 8]);
        file.read_exact(&mut len)?;
        let len = u64::from_le_bytes(len);
        check_len(len)?;
        let found = after_len.checked_sub(len).ok_or_else(cut)?;
        let header: Metadata = serde_json::from_reader(file.take(len)).map_err(|error| {
            if error.is_io() {
                error.into()
            } else {
                invalid(format!("it has no safetensors header: {error}"))
            }
        })?;
        let expected = header.data_len() as u64;
        if found != expected {
            let reason = format!("it has {found} bytes of data where its header says {expected}");
            return Err(invalid(reason));
        }
        let mut infos: Vec<_> = header.tensors().into_iter().collect();
        infos.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let outline = |(name, info): (String, &TensorInfo)| {
            let theirs = info.dtype.to_string();
            let dtype = DType::ALL.iter().copied().find(|&ours| their_name(ours) == theirs);
            let at = |offset: usize| LENGTH_BYTES + len + offset as u64;
            let bytes = at(info.data_offsets.0)..at(info.data_offsets.1);
            Outline { name, dtype: dtype.ok_or(theirs), shape: info.shape.clone(), bytes }
        };
        let text = header.metadata().clone().unwrap_or_default();
        Ok(Self { text, tensors: infos.into_iter().map(outline).collect() })
    }

    /// The start of a file whose tensors follow in this order. Each is a name, a dtype and a shape.
    /// If the widest elements go first, every tensor is aligned.
    pub fn encode(
        tensors: impl IntoIterator<Item = (String, DType, Vec<usize>)>,
        text: HashMap<String, String>,
    ) -> io::Result<Vec<u8>> {
        let (mut infos, mut end) = (Vec::new(), 0usize);
        for (name, dtype, shape) in tensors {
            let len = shape.iter().fold(dtype.size(), |len, &dim| len.saturating_mul(dim));
            let data_offsets = (end, end.saturating_add(len));
            end = data_offsets.1;
            let dtype = serde_json::from_value(their_name(dtype).into())?;
            infos.push((name, TensorInfo { dtype, shape, data_offsets }));
        }
        let text = (!text.is_empty()).then_some(text);
        let header = Metadata::new(text, infos).map_err(io::Error::other)?;
        let mut json = serde_json::to_vec(&header)?;
        json.resize(json.len().next_multiple_of(8), b' ');
        check_len(json.len() as u64)?;
        Ok([&(json.len() as u64).to_le_bytes()[..], &json].concat())
    }
}

fn their_name(dtype: DType) -> String {
    match_dtype!(dtype, {
        Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 | F16 | BF16 | F32 | F64 =>
            dtype.name().to_uppercase(),
    })
}

fn check_len(len: u64) -> io::Result<()> {
    if len <= MAX_HEADER {
        return Ok(());
    }
    Err(invalid(format!("a header of {len} bytes is over safetensors' limit of {MAX_HEADER}")))
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
