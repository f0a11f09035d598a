//! `.safetensors`: a length, a JSON header, and each tensor's bytes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{Read, Write};

use anyhow::{Context, Result, bail, ensure};
use batchwire::DType;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::{Column, Exclusions, Table, check_distinct};
use crate::input::Region;
use crate::selection::Selection;
use crate::terminal;

const DTYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// The format's own bound.
const MOST_HEADER: u64 = 100_000_000;
/// The header's key that is no tensor.
const RESERVED: &str = "__metadata__";

pub fn read(mut file: Region, exclusions: &Exclusions<'_>) -> Result<Vec<Table>> {
    let mut len = [0; 8];
    file.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    ensure!(len <= MOST_HEADER, "its header of {len} bytes is over the limit of {MOST_HEADER}");
    let header = std::io::BufReader::new(file.part(8, len));
    let header: Metadata = serde_json::from_reader(header).context("its header is not valid")?;
    let data = file.part(8 + len, u64::MAX);
    let (found, expected) = (data.len(), header.data_len() as u64);
    ensure!(found == expected, "it has {found} bytes of data where its header says {expected}");
    if header.metadata().as_ref().is_some_and(|text| !text.is_empty()) {
        terminal::say(format_args!("note: the text in {RESERVED} is not packed"));
    }

    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.retain(|(name, _)| !exclusions.has(name));
    tensors.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let table = |(name, info): (String, &TensorInfo)| {
        let Some(&(dtype, _)) = DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype) else {
            let dtype = info.dtype;
            bail!("{name:?} has the dtype {dtype}, which cannot be packed; --exclude leaves it out")
        };
        let (start, end) = info.data_offsets;
        let bytes = data.part(start as u64, (end - start) as u64);
        Ok(Table::plain(Column::new(vec![name], dtype, info.shape.clone()), bytes))
    };
    tensors.into_iter().map(table).collect()
}

pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    let fields = &selection.fields;
    check_distinct(fields.iter().map(|field| field.column.name()))?;
    // The widest elements go first, which leaves every tensor aligned.
    let mut order: Vec<usize> = (0..fields.len()).collect();
    order.sort_by_key(|&place| Reverse(fields[place].column.dtype.size()));

    let (mut tensors, mut units, mut end) = (Vec::new(), HashMap::new(), 0usize);
    for field in order.iter().map(|&place| &fields[place]) {
        let (name, ours) = (field.column.name(), field.column.dtype);
        ensure!(name != RESERVED, "a .safetensors file cannot have a tensor named {RESERVED}");
        let known = DTYPES.iter().find(|(dtype, _)| *dtype == ours);
        let (_, dtype) = *known.with_context(|| format!("safetensors has no {ours}"))?;
        let shape = field.shape().into_iter().map(usize::try_from).collect::<Result<_, _>>()?;
        let start = end;
        end = end.saturating_add(field.byte_len().try_into()?);
        units.extend(field.column.time_in_words().map(|unit| (name.clone(), unit)));
        tensors.push((name, TensorInfo { dtype, shape, data_offsets: (start, end) }));
    }
    let units = (!units.is_empty()).then_some(units);
    let mut header = serde_json::to_vec(&Metadata::new(units, tensors)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    selection.write_by_field(&order, out, |_, _| Ok(()))
}
