//! Reads files that have the same columns as one table.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail, ensure};
use batchwire::{DType, Limit, Limits};

use super::cell::{Cell, Value};
use super::date::{self, nanoseconds};
use super::evidence::{Evidence, Kind, Plan};
use super::layout::Layout;
use super::rows::Rows;
use crate::args::{Csv, DateOrder, Decimal, Delimiter, LastLine};
use crate::formats::{Column, Exclusions, RowSource, Table};
use crate::input::Region;
use crate::terminal::{self, Progress};

const CHANGED: &str = "it changed while it was being read";

/// A column of the file that is not left out.
struct Wanted {
    place: usize,
    name: String,
    is_named: bool,
    /// Whether it has a date that is not written with dots.
    has_undotted: bool,
    evidence: Evidence,
}

/// `files` are not empty, and each comes with its name for messages.
pub fn read(
    files: Vec<(String, Region)>,
    options: &Csv,
    exclusions: &Exclusions<'_>,
    limits: &Limits,
) -> Result<Table> {
    let (mut wanted, mut parts, mut count) = (Vec::new(), VecDeque::<(Region, Layout)>::new(), 0);
    let (is_alone, mut wants_last_column) = (files.len() == 1, true);
    for (name, file) in files {
        let place = if is_alone { String::new() } else { format!(" of {name}") };
        let say = |notes: &[String]| {
            notes.iter().for_each(|note| terminal::say(format_args!("note: {name}: {note}")))
        };
        let mut scan_file = || {
            let layout = Layout::find(&file, options)?;
            say(&layout.notes);
            match parts.front() {
                Some((_, first)) if first.names != layout.names => {
                    bail!(
                        "its columns are {:?}, and the first file's {:?}",
                        layout.names,
                        first.names
                    )
                }
                Some(_) => {}
                None => wanted = want(&layout.names, exclusions, limits)?,
            }
            wants_last_column =
                wanted.last().is_some_and(|last| last.place + 1 == layout.names.len());
            let mut rows = Rows::new(&file, &layout, options.last_line, wants_last_column)?;
            count += scan(&mut rows, file.len(), &mut wanted, options, &place)?;
            say(&rows.notes);
            Ok(layout)
        };
        let layout = if is_alone { scan_file()? } else { scan_file().context(name.clone())? };
        parts.push_back((file, layout));
    }
    // What a delimiter at the end of each line leaves.
    wanted.retain(|column| column.is_named || column.evidence.kind().is_some());

    let (mut columns, mut plans) = (Vec::new(), Vec::new());
    for column in &wanted {
        let plan = convention(column, &wanted, parts[0].1.delimiter, options)
            .and_then(|convention| column.evidence.plan(convention, options.round))
            .with_context(|| format!("column {:?}", column.name))?;
        let path = vec![column.name.clone()];
        columns.push(Column { time: plan.time, ..Column::new(path, plan.dtype, Vec::new()) });
        plans.push((column.place, plan));
    }
    let (order, last_line) = (options.date_order, options.last_line);
    let source = Box::new(Values { parts, rows: None, plans, order, last_line, wants_last_column });
    Ok(Table { columns, rows: Some(count), records_in_row: 1, record_bytes: 0, source })
}

fn want(names: &[String], exclusions: &Exclusions<'_>, limits: &Limits) -> Result<Vec<Wanted>> {
    // A row's last cell may be the empty one after a closing delimiter.
    if names.len().saturating_sub(1) > limits.get(Limit::Fields) {
        limits.check(Limit::Fields, names.len() as u64).map_err(batchwire::Error::from)?;
    }
    let mut wanted: Vec<Wanted> = Vec::new();
    let mut taken: Vec<String> = Vec::new();
    for (place, given) in names.iter().enumerate() {
        let is_named = !given.is_empty();
        let base = if is_named { given.clone() } else { format!("column_{}", place + 1) };
        let (mut name, mut copy) = (base.clone(), 1);
        while taken.contains(&name) || name != *given && names.contains(&name) {
            copy += 1;
            name = format!("{base}_{copy}");
        }
        if copy > 1 {
            terminal::say(format_args!("note: another column {base:?} is named {name:?}"));
        }
        taken.push(name.clone());
        if !exclusions.has(&name) {
            let evidence = Evidence::default();
            wanted.push(Wanted { place, name, is_named, has_undotted: false, evidence });
        }
    }
    Ok(wanted)
}

/// Gathers each column's evidence, and counts the rows.
fn scan(
    rows: &mut Rows,
    bytes: u64,
    wanted: &mut [Wanted],
    options: &Csv,
    file: &str,
) -> Result<usize> {
    let (mut progress, mut count) = (Progress::new("reading", bytes), 0);
    while rows.advance()? {
        let (record, mut texts) = (&rows.record, Vec::new());
        for column in wanted.iter_mut() {
            let text = record.cell(column.place);
            let witness = || format!("{:?} on line {}{file}", format!("{text:.60}"), record.line);
            match Cell::of(text, options.date_order) {
                Cell::Missing => column.evidence.has_missing = true,
                Cell::Value(readings) => {
                    (column.evidence.add(readings, witness))
                        .with_context(|| format!("column {:?}", column.name))?;
                    column.has_undotted = column.has_undotted || !date::is_dotted(text);
                }
                Cell::Text => texts.push(refusal(&column.name, text, &witness())),
            }
        }
        ensure!(texts.is_empty(), "{}", texts.join("; "));
        count += 1;
        if count % 1024 == 0 {
            progress.reach(rows.lines.bytes_read);
        }
    }
    Ok(count)
}

fn refusal(name: &str, text: &str, witness: &str) -> String {
    let is_date = |order| Cell::of(text, Some(order)) != Cell::Text;
    match [DateOrder::Dmy, DateOrder::Ymd].into_iter().any(is_date) {
        true => format!("column {name:?}: {witness} needs --date-order dmy, mdy or ymd"),
        false => {
            format!("column {name:?} has text, {witness}: --exclude {name:?} leaves the column out")
        }
    }
}

/// The user's word decides, then the column's own cells, and then the other columns'.
fn convention(
    column: &Wanted,
    all: &[Wanted],
    delimiter: Delimiter,
    options: &Csv,
) -> Result<usize> {
    let evidence = &column.evidence;
    let is_time = |evidence: &Evidence| matches!(evidence.kind(), Some(Kind::Time(_)));
    let stated = match is_time(evidence) {
        true => options.date_order.map(|order| usize::from(order == DateOrder::Mdy)),
        false => options.decimal.map(|mark| usize::from(mark == Decimal::Comma)),
    };
    let (None, Some(doubt)) = (stated, evidence.doubt()) else {
        return Ok(stated.or(evidence.convention()).unwrap_or(0));
    };
    let is_dotted = |column: &Wanted| is_time(&column.evidence) && !column.has_undotted;
    if is_dotted(column) {
        return Ok(0);
    }
    let others = all.iter().filter(|other| !is_dotted(other)).map(|other| &other.evidence);
    let others = others.filter(|other| is_time(other) == is_time(evidence));
    let shown: Vec<usize> = others.filter_map(Evidence::convention).collect();
    if let Some(&first) = shown.first().filter(|first| shown.iter().all(|other| other == *first)) {
        // Reading `1.234` as it stands surprises nobody.
        if !is_time(evidence) && (first == 1 || !evidence.has_only_points()) {
            let mark = ["point", "comma"][first];
            terminal::say(format_args!(
                "note: {doubt} is read as in other columns, which have a decimal {mark}; see --decimal"
            ));
        }
        return Ok(first);
    }
    if is_time(evidence) {
        bail!(
            "{doubt} may have the day or the month first; give --date-order dmy or --date-order mdy"
        );
    }
    // Semicolons are the delimiter of those who group thousands with points.
    if delimiter == Delimiter::Comma && evidence.has_only_points() {
        return Ok(0);
    }
    if evidence.has_fixed_decimals() {
        terminal::say(format_args!(
            "note: {doubt} is read with a decimal point; if that groups thousands, give --decimal comma"
        ));
        return Ok(0);
    }
    bail!(
        "{doubt} may have a fraction or grouped thousands; give --decimal point or --decimal comma"
    )
}

/// The last pass.
struct Values {
    parts: VecDeque<(Region, Layout)>,
    rows: Option<Rows>,
    /// With each column's place in a record.
    plans: Vec<(usize, Plan)>,
    order: Option<DateOrder>,
    last_line: Option<LastLine>,
    wants_last_column: bool,
}

impl Values {
    fn advance(&mut self) -> Result<bool> {
        while !self.rows.as_mut().map_or(Ok(false), Rows::advance)? {
            let Some((file, layout)) = self.parts.pop_front() else { return Ok(false) };
            self.rows = Some(Rows::new(&file, &layout, self.last_line, self.wants_last_column)?);
        }
        Ok(true)
    }
}

impl RowSource for Values {
    fn read(&mut self, count: usize, buffers: &mut [Vec<u8>]) -> Result<()> {
        for row in 0..count {
            ensure!(self.advance()?, CHANGED);
            let record = &self.rows.as_ref().context(CHANGED)?.record;
            for (&(place, plan), buffer) in self.plans.iter().zip(&mut *buffers) {
                let bits = bits(record.cell(place), self.order, plan).context(CHANGED)?;
                let size = plan.dtype.size();
                buffer[row * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        ensure!(!self.advance()?, CHANGED);
        Ok(())
    }
}

fn bits(text: &str, order: Option<DateOrder>, plan: Plan) -> Option<u64> {
    let value = match Cell::of(text, order) {
        Cell::Value(readings) => readings[plan.convention]?,
        Cell::Missing if plan.time.is_some() => return Some(i64::MIN as u64),
        Cell::Missing if plan.dtype == DType::F64 => return Some(f64::NAN.to_bits()),
        _ => return None,
    };
    Some(match (value, plan.dtype) {
        (Value::Time { nanoseconds: count, .. }, _) => {
            (count / nanoseconds(plan.time?.unit())?) as u64
        }
        (Value::Float { value, .. }, DType::F64) => value.to_bits(),
        (Value::Int(0), DType::F64) if text.starts_with('-') => (-0f64).to_bits(),
        (Value::Int(value), DType::F64) => (value as f64).to_bits(),
        (Value::Bool(value), DType::F64) => f64::from(value).to_bits(),
        (Value::Int(value), _) => value as u64,
        (Value::Bool(value), _) => value.into(),
        (Value::Float { .. }, _) => return None,
    })
}
