//! Reads files that have the same columns as one table.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow, bail, ensure};
use batchwire::{DType, Limit, Limits};

use super::STRAY_LINE;
use super::categories::{Categories, Codes, MAX_LABEL_BYTES, MAX_LABELS};
use super::cell::{Cell, OVERFLOW, Value, holds_a_value, is_numbered_name, looks_like_a_value};
use super::date;
use super::evidence::{Evidence, Kind, Plan};
use super::layout::CsvLayout;
use super::lines::Record;
use super::rows::{Ending, Rows};
use crate::args::{Csv, DateOrder, Decimal, Delimiter};
use crate::formats::{Column, Exclusions, RowSource, Table};
use crate::input::Region;
use crate::terminal::{self, Progress};

const CHANGED: &str = "it changed while it was being read";
/// What a spreadsheet calls a row that sums up the others.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "average", "mean"];

/// A file, and how its rows are read.
type Part = (Region, CsvLayout, Ending);

/// A column of the file that is not left out.
#[derive(Default)]
struct Wanted {
    place: usize,
    name: String,
    is_named: bool,
    /// Whether `--labels` names it, so that every cell is text.
    is_forced: bool,
    /// Whether it has a date that is not written with dots.
    has_undotted: bool,
    /// Its first `ovf`, for a note.
    overflow: Option<String>,
    /// The first of the cells at its end that may each name a row of totals.
    summary: Option<String>,
    /// A message about its first text.
    text: Option<String>,
    /// How many of its cells are values, values with more such as a unit, and other text.
    counts: [u64; 3],
    /// How many of the text cells look like values that could not be parsed, such as `23:59:60`.
    near_values: u64,
    evidence: Evidence,
    categories: Categories,
}

/// How a column's cells are turned into elements.
enum Coding {
    Values(Plan),
    Labels(Codes),
}

/// `files` are not empty, and each comes with its name for messages.
pub fn read(
    files: Vec<(String, Region)>,
    options: &Csv,
    exclusions: &Exclusions<'_>,
    limits: &Limits,
) -> Result<Table> {
    let (mut wanted, mut parts, mut count) = (Vec::new(), VecDeque::<Part>::new(), 0);
    let (is_alone, order) = (files.len() == 1, options.date_order);
    for (name, file) in files {
        let place = if is_alone { String::new() } else { format!(" of {name}") };
        let note = |note: &str| terminal::say(format_args!("note: {name}: {note}"));
        let mut scan_file = || -> Result<_> {
            let layout = CsvLayout::find(&file, options, note)?;
            let names = &layout.names;
            match parts.front().map(|(_, first, _)| &first.names) {
                Some(first) if first == names => {}
                Some(first) => bail!("its columns are {names:?}, and the first file's {first:?}"),
                None => wanted = want(names, &options.labels, exclusions, limits)?,
            }
            let wants_last_column = wanted.last().is_some_and(|last| last.place + 1 == names.len());
            let ending = Ending { action: options.last_line, order, wants_last_column };
            let watched = Progress::new("reading", file.len()).watch(file.clone());
            let mut rows = Rows::new(watched, layout.clone(), ending)?;
            while rows.advance()? {
                wanted.iter_mut().try_for_each(|column| column.add(&rows.record, order, &place))?;
            }
            count += rows.count;
            rows.notes.values().for_each(|text| note(text));
            Ok((file.clone(), layout, ending))
        };
        let part = if is_alone { scan_file()? } else { scan_file().context(name.clone())? };
        parts.push_back(part);
    }
    // Drop the empty column that a trailing delimiter leaves.
    wanted.retain(|it| it.is_named || it.text.is_some() || it.evidence.kind().is_some());
    check_text(&wanted, options)?;

    let (mut columns, mut plans) = (Vec::new(), Vec::new());
    for column in &wanted {
        let path = vec![column.name.clone()];
        if column.text.is_some() {
            column.note_doubtful_labels();
            let mut labelled = Column::new(path, DType::U8, Vec::new());
            labelled.meaning.labels = column.categories.labels();
            columns.push(labelled);
            plans.push((column.place, Coding::Labels(column.categories.codes())));
            continue;
        }
        if let Some(cell) = &column.overflow {
            terminal::say(format_args!("note: {cell}, and any below it, is NaN"));
        }
        let plan = convention(column, &wanted, parts[0].1.delimiter, options)
            .and_then(|convention| column.evidence.plan(convention, options.round))
            .with_context(|| format!("column {:?}", column.name))?;
        columns.push(Column { time: plan.time, ..Column::new(path, plan.dtype, Vec::new()) });
        plans.push((column.place, Coding::Values(plan)));
    }
    let source = Box::new(Values { parts, rows: None, plans, order });
    Ok(Table { columns, rows: Some(count), records_in_row: 1, record_bytes: 0, source })
}

fn want(
    names: &[String],
    labelled: &[String],
    exclusions: &Exclusions<'_>,
    limits: &Limits,
) -> Result<Vec<Wanted>> {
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
            let is_forced = labelled.contains(&name);
            let text = is_forced.then(|| format!("column {name:?} is named by --labels"));
            wanted.push(Wanted { place, name, is_named, is_forced, text, ..Wanted::default() });
        }
    }
    if let Some(name) = labelled.iter().find(|name| !taken.contains(name)) {
        bail!("--labels names {name:?}, but the columns are {taken:?}");
    }
    Ok(wanted)
}

impl Wanted {
    /// Warns about suspicious labels. They are kept, since any text is a valid label, but they are
    /// seldom intended.
    fn note_doubtful_labels(&self) {
        let name = &self.name;
        if let Some(cell) = &self.summary {
            terminal::say(format_args!(
                "note: column {name:?}: {cell} is kept as a label; if that row sums up the others, \
                 \"# \" at the start of its line leaves it out"
            ));
        }
        if let Some(suffix) = self.categories.shared_suffix().filter(|_| !self.is_forced) {
            terminal::say(format_args!(
                "note: column {name:?} is kept as labels; if it holds numbers, take {suffix:?} out \
                 of its cells"
            ));
        }
        if let Some([one, other]) = self.categories.lookalikes() {
            terminal::say(format_args!(
                "note: column {name:?}: {one:?} and {other:?} are two labels"
            ));
        }
    }

    /// Gathers the evidence of this column's cell in `record`.
    fn add(&mut self, record: &Record, order: Option<DateOrder>, file: &str) -> Result<()> {
        let (name, text) = (&self.name, record.cell(self.place));
        let witness = || format!("{:?} on line {}{file}", format!("{text:.60}"), record.line);
        let is_summary = |word: &&str| text.trim_end_matches(':').eq_ignore_ascii_case(word);
        if SUMMARIES.iter().any(is_summary) && !self.categories.has(record.label(self.place)) {
            self.summary.get_or_insert_with(witness);
        } else {
            self.summary = None;
        }
        self.categories.add(record.label(self.place));
        match Cell::of(text, order) {
            _ if self.is_forced => {}
            Cell::Missing => {
                self.evidence.has_missing = true;
                if text.eq_ignore_ascii_case(OVERFLOW) {
                    self.overflow.get_or_insert_with(witness);
                }
            }
            Cell::Value(readings) => {
                self.counts[0] += 1;
                self.has_undotted = self.has_undotted || !date::is_dotted(text);
                if self.text.is_none() {
                    let advice = if record.is_ended { "" } else { "; see --last-line" };
                    let added = self.evidence.add(readings, witness);
                    added.map_err(|error| anyhow!("column {name:?}: {error}{advice}"))?;
                }
            }
            Cell::Text => {
                let is_name = is_numbered_name(text);
                let has_value = !is_name && holds_a_value(text);
                self.counts[if has_value { 1 } else { 2 }] += 1;
                self.near_values += u64::from(!is_name && !has_value && looks_like_a_value(text));
                let None = self.text else { return Ok(()) };
                let is_date = |order| Cell::of(text, Some(order)) != Cell::Text;
                let is_date = [DateOrder::Dmy, DateOrder::Ymd].into_iter().any(is_date);
                let cell = witness();
                ensure!(!is_date, "column {name:?}: {cell} needs --date-order dmy, mdy or ymd");
                self.text = Some(format!("column {name:?} has text, {cell}"));
            }
        }
        Ok(())
    }
}

/// Refuses text that cannot be labels. It advises `--exclude` only for columns that are mostly text,
/// in a table that has others.
fn check_text(wanted: &[Wanted], options: &Csv) -> Result<()> {
    let texts = Vec::from_iter(wanted.iter().filter_map(|it| Some((it, it.text.as_ref()?))));
    let Some((_, first)) = texts.first() else { return Ok(()) };
    for &(&Wanted { counts: [values, with_more, words], near_values, ref name, .. }, text) in &texts
    {
        let or_labels = format!("--labels {name:?} keeps each cell as a label");
        ensure!(
            with_more <= values + words,
            "{text}; a cell must be its value alone, so take any unit or other text out of the \
             rows; {or_labels}"
        );
        let advice = "an empty cell is a missing value";
        // Labels such as `2.5 kg` may be half of them, but bare values may not.
        let is_text = words > values + with_more || values == 0;
        ensure!(is_text, "{text}, among its values; {advice}, {STRAY_LINE}; {or_labels}");
        ensure!(
            near_values <= words - near_values,
            "{text}, and its cells look like numbers or times that cannot be read: \
             --exclude {name:?} leaves it out, and {or_labels}"
        );
    }
    // Prose is all text too, as is a table that is split wrongly, and no header stands out in it.
    if texts.len() == wanted.len() && options.header_line.is_none() && options.labels.is_empty() {
        bail!("{first}, and no column holds values; see --header-line and --delimiter");
    }
    let over = texts.iter().filter(|(it, _)| it.categories.is_over());
    let each = Vec::from_iter(over.map(|(it, text)| {
        format!(
            "{text}, and too much for labels, which are at most {MAX_LABELS} distinct cells of \
             {MAX_LABEL_BYTES} bytes in all: --exclude {:?} leaves it out",
            it.name
        )
    }));
    ensure!(each.is_empty(), each.join("; "));
    Ok(())
}

/// The user's flag decides first, then the column's own cells, and then the other columns.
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
    let others = all
        .iter()
        .filter(|other| other.text.is_none() && !is_dotted(other))
        .map(|other| &other.evidence);
    let others = others.filter(|other| is_time(other) == is_time(evidence));
    let shown: Vec<usize> = others.filter_map(Evidence::convention).collect();
    if let Some(&first) = shown.first().filter(|first| shown.iter().all(|other| other == *first)) {
        // Reading `1.234` with a decimal point is what users expect.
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
    // Locales that group thousands with points use semicolons as the delimiter.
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
    parts: VecDeque<Part>,
    rows: Option<Rows>,
    /// With each column's place in a record.
    plans: Vec<(usize, Coding)>,
    order: Option<DateOrder>,
}

impl Values {
    fn advance(&mut self) -> Result<bool> {
        while !self.rows.as_mut().map_or(Ok(false), Rows::advance)? {
            let Some((file, layout, ending)) = self.parts.pop_front() else { return Ok(false) };
            self.rows = Some(Rows::new(file, layout, ending)?);
        }
        Ok(true)
    }
}

impl RowSource for Values {
    fn read(&mut self, count: usize, buffers: &mut [Vec<u8>]) -> Result<()> {
        for row in 0..count {
            ensure!(self.advance()?, CHANGED);
            let record = &self.rows.as_ref().context(CHANGED)?.record;
            for ((place, coding), buffer) in self.plans.iter().zip(&mut *buffers) {
                let (bits, size) = match coding {
                    Coding::Values(plan) => {
                        (bits(record.cell(*place), self.order, *plan), plan.dtype.size())
                    }
                    Coding::Labels(codes) => (codes.of(record.label(*place)), 1),
                };
                let bits = bits.context(CHANGED)?;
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
            (count / i128::from(plan.time?.unit().nanos())) as u64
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
