//! `.safetensors`: a length, a JSON header, and each tensor's bytes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{BufReader, Write};

use anyhow::{Result, anyhow, ensure};
use batchwire::adapter::safetensors::{Header, Outline};

use super::{Column, Exclusions, Table, check_distinct};
use crate::input::Region;
use crate::selection::Selection;
use crate::terminal;

/// The header's key that is no tensor.
const RESERVED: &str = "__metadata__";

pub fn read(file: Region, exclusions: &Exclusions<'_>) -> Result<Vec<Table>> {
    let mut bytes = BufReader::new(file.rest());
    let header = Header::read(&mut bytes, file.len())?;
    header.verify(bytes)?;
    if !header.text.is_empty() {
        terminal::say(format_args!("note: the text in {RESERVED} is not packed"));
    }
    let table = |Outline { name, dtype, shape, bytes }| {
        let dtype = dtype.map_err(|dtype| {
            anyhow!(
                "{name:?} has the dtype {dtype}, which cannot be packed; --exclude leaves it out"
            )
        })?;
        let bytes = file.part(bytes.start, bytes.end - bytes.start);
        Ok(Table::plain(Column::new(vec![name], dtype, shape), bytes))
    };
    header.tensors.into_iter().filter(|tensor| !exclusions.has(&tensor.name)).map(table).collect()
}

pub fn write(selection: &Selection<'_>, out: &mut impl Write) -> Result<()> {
    let fields = &selection.fields;
    check_distinct(fields.iter().map(|field| field.column.name()))?;
    // The widest elements go first, which leaves every tensor aligned.
    let mut order: Vec<usize> = (0..fields.len()).collect();
    order.sort_by_key(|&place| Reverse(fields[place].column.dtype.size()));

    let (mut tensors, mut units) = (Vec::new(), HashMap::new());
    for field in order.iter().map(|&place| &fields[place]) {
        let name = field.column.name();
        ensure!(name != RESERVED, "a .safetensors file cannot have a tensor named {RESERVED}");
        let shape = field.shape().into_iter().map(usize::try_from).collect::<Result<_, _>>()?;
        units.extend(field.column.time_in_words().map(|unit| (name.clone(), unit)));
        tensors.push((name, field.column.dtype, shape));
    }
    out.write_all(&Header::encode(tensors, units)?)?;
    selection.write_by_field(&order, out, |_, _| Ok(()))
}
