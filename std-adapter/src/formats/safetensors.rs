//! The header of a safetensors file: its length, and JSON that says where each tensor's bytes are.
//! A checkpoint's has its step and a checksum too.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::ops::Range;

use batchwire_core::match_dtype;
use crc32fast::Hasher;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::DType;

/// The format's own bound.
const MAX_HEADER: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;
/// The key of the step, in decimal, among the header's free text.
pub(crate) const STEP: &str = "global_step";
/// The key of the [`Checksum`].
pub(crate) const CHECKSUM: &str = "batchwire_crc32";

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

    /// Checks `file`, which is at its first tensor, against any checksum, and keeps none of it.
    pub fn verify(&self, mut file: impl Read) -> io::Result<()> {
        let (mut checksum, mut buffer) = (Checksum::default(), [0; 1 << 16]);
        let covered = if self.text.contains_key(CHECKSUM) { &self.tensors[..] } else { &[] };
        for Outline { name, bytes, .. } in covered {
            for start in bytes.clone().step_by(buffer.len()) {
                let len = (bytes.end - start).min(buffer.len() as u64) as usize;
                file.read_exact(&mut buffer[..len])?;
                checksum.add(name, &buffer[..len]);
            }
        }
        checksum.verify(self)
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

/// The CRC-32 of the step's digits and then of each tensor's bytes, in the order of their names.
/// So it holds when another program writes the same tensors in another order.
#[derive(Default)]
pub(crate) struct Checksum<'a>(BTreeMap<&'a str, Hasher>);

impl<'a> Checksum<'a> {
    pub(crate) fn add(&mut self, name: &'a str, bytes: &[u8]) {
        self.0.entry(name).or_default().update(bytes);
    }

    /// Always eight hexadecimal digits.
    pub(crate) fn finish(&self, step: &str) -> String {
        let mut whole = Hasher::new();
        whole.update(step.as_bytes());
        self.0.values().for_each(|tensor| whole.combine(tensor));
        format!("{:08x}", whole.finalize())
    }

    /// Refuses a file whose header has another checksum. One that has none passes.
    pub(crate) fn verify(&self, header: &Header) -> io::Result<()> {
        let found = self.finish(header.text.get(STEP).map_or("", String::as_str));
        // Damage to the key must not look like another program's file, which has no checksum.
        let is_misspelt = |key: &&String| strsim::levenshtein(key, CHECKSUM) <= 2;
        match header.text.get(CHECKSUM) {
            Some(expected) if *expected != found => Err(invalid(format!(
                "it is damaged: its checksum is {found:?} where its header says {expected:?}; \
                 if you have edited it, take {CHECKSUM} out of its metadata"
            ))),
            Some(_) => Ok(()),
            None => header.text.keys().find(is_misspelt).map_or(Ok(()), |key| {
                let reason =
                    format!("it is damaged: its metadata has the key {key:?} for {CHECKSUM}");
                Err(invalid(reason))
            }),
        }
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
