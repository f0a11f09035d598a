//! NumPy's descriptions of dtypes, plain and structured.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use batchwire::adapter::numpy;
use py_literal::Value;

use crate::formats::{Column, Exclusions};

const MAX_RECORD_BYTES: usize = 1 << 30;
const MAX_RUNS: usize = 1 << 20;
pub const NOT_A_SHAPE: &str = "its header's shape is not a tuple of sizes, such as (3,)";
const MALFORMED: &str = "its header's dtype is not valid";

/// The members of a record that become columns, and the record's size.
pub struct Record {
    pub members: Vec<Member>,
    pub size: usize,
}

pub struct Member {
    /// Its row is what one record holds.
    pub column: Column,
    pub is_big_endian: bool,
    /// Where it lies in the record: in several places, within an array of smaller records.
    pub runs: Vec<Range<usize>>,
}

impl Member {
    pub fn is_all_of(&self, size: usize) -> bool {
        self.column.row_bytes() == size
    }
}

impl Record {
    pub fn of(descr: &Value, path: Vec<String>, exclusions: &Exclusions<'_>) -> Result<Self> {
        Self::within(descr, path, exclusions, false)
    }

    fn within(
        descr: &Value,
        path: Vec<String>,
        exclusions: &Exclusions<'_>,
        is_left_out: bool,
    ) -> Result<Self> {
        let items = match descr {
            Value::String(text) if is_left_out => return Self::gap(text, &path),
            Value::String(text) => return Self::plain(text, path),
            other => other.as_list().context(MALFORMED)?,
        };
        let mut record = Self { members: Vec::new(), size: 0 };
        for item in items {
            let [name, descr, rest @ ..] = &item.as_tuple().context(MALFORMED)?[..] else {
                bail!(MALFORMED)
            };
            // A member with a title is named by a pair.
            let name = name.as_tuple().and_then(|pair| pair.last()).unwrap_or(name);
            let name = name.as_string().context(MALFORMED)?;
            let path = [&path[..], std::slice::from_ref(name)].concat();
            let is_padding = name.is_empty() && descr.as_string().is_some_and(|d| d.contains('V'));
            let is_left_out = is_left_out || is_padding || exclusions.has(&path.join("/"));
            let inner = Self::within(descr, path, exclusions, is_left_out)?;
            record.append(inner, &rest.first().map_or(Ok(Vec::new()), shape)?)?;
        }
        Ok(record)
    }

    /// Adds an array of `inner` to the end of the record.
    fn append(&mut self, inner: Self, shape: &[usize]) -> Result<()> {
        let count = shape.iter().fold(1usize, |count, &dim| count.saturating_mul(dim));
        let (start, len) = (self.size, count.saturating_mul(inner.size));
        self.size = start.saturating_add(len);
        ensure!(self.size <= MAX_RECORD_BYTES, "a record is over {MAX_RECORD_BYTES} bytes");
        for mut member in inner.members {
            member.runs = if member.is_all_of(inner.size) {
                std::iter::once(start..start + len).collect()
            } else {
                let held: usize = self.members.iter().map(|member| member.runs.len()).sum();
                let runs = count.saturating_mul(member.runs.len()).saturating_add(held);
                ensure!(runs <= MAX_RUNS, "a record has more than {MAX_RUNS} parts");
                let starts = (0..count).map(|index| start + index * inner.size);
                let moved = |by| member.runs.iter().map(move |run| by + run.start..by + run.end);
                starts.flat_map(moved).collect()
            };
            member.column.row_shape.splice(..0, shape.iter().copied());
            self.members.push(member);
        }
        Ok(())
    }

    fn plain(text: &str, path: Vec<String>) -> Result<Self> {
        let code = text.trim_start_matches(['<', '>', '|', '=']);
        let (dtype, time) = numpy::parse(code).with_context(|| refusal(text, code, &path))?;
        let member = Member {
            column: Column { time, ..Column::new(path, dtype, Vec::new()) },
            is_big_endian: text.starts_with('>'),
            runs: std::iter::once(0..dtype.size()).collect(),
        };
        Ok(Self { members: vec![member], size: dtype.size() })
    }

    /// Only the size of a member that is left out.
    fn gap(text: &str, path: &[String]) -> Result<Self> {
        let code = text.trim_start_matches(['<', '>', '|', '=']);
        // One object makes NumPy pickle the whole array.
        ensure!(
            !code.starts_with('O'),
            "{:?} has the object dtype, so all is pickled",
            path.join("/")
        );
        let digits = code.get(1..).and_then(|rest| rest.split('[').next());
        let count: usize = digits.and_then(|digits| digits.parse().ok()).context(MALFORMED)?;
        let size = count.saturating_mul(if code.starts_with('U') { 4 } else { 1 });
        Ok(Self { members: Vec::new(), size })
    }
}

fn refusal(text: &str, code: &str, path: &[String]) -> String {
    let kind = numpy::kind_of(code).map_or(String::new(), |kind| format!("{kind} "));
    let problem = format!("the {kind}dtype {text:?} cannot be packed");
    match path {
        [] => problem,
        _ => format!("{problem}; --exclude {:?} leaves it out", path.join("/")),
    }
}

pub fn shape(value: &Value) -> Result<Vec<usize>> {
    let dims = value.as_tuple().map_or(std::slice::from_ref(value), Vec::as_slice);
    let dims = dims.iter().map(|dim| dim.as_integer()?.try_into().ok());
    dims.collect::<Option<_>>().context(NOT_A_SHAPE)
}
