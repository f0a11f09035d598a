//! Rows that name their own values, as those for Arduino's plotter do: `ax:0.11,ay:-0.42`.

use super::cell::{Cell, holds_a_value};
use super::lines::Record;
use super::sample::{Row, Sample};
use crate::args::Delimiter;

const GAPS: [char; 5] = [' ', '\t', ',', ';', '|'];

/// A row's labels and its bare values. Only the first value may lack a label, as a time often does.
pub fn split(record: &Record, delimiter: Delimiter) -> Option<(Vec<String>, Record)> {
    let line = Vec::from_iter(record.cells()).join(&char::from(delimiter as u8).to_string());
    let (mut labels, mut values, mut rest) = (Vec::new(), Vec::new(), line.trim_start_matches('>'));
    let mut numbered = 0;
    while !rest.is_empty() {
        let is_bare = labels.is_empty() && !rest.starts_with(char::is_alphabetic);
        let (label, after) = if is_bare { ("", rest) } else { rest.split_once([':', '='])? };
        let has_number = label.rsplit(' ').next()?.parse::<u32>().is_ok();
        numbered += u32::from(has_number && !after.starts_with(' '));
        if label.starts_with(char::is_numeric) || label.contains(&GAPS[1..]) {
            return None;
        }
        let (value, after) = after.trim_start().split_once(GAPS).unwrap_or((after, ""));
        labels.push(label.trim_end().to_owned());
        values.push(value);
        rest = after.trim_start_matches(GAPS);
    }
    let is_value = |(label, value): (&String, &&str)| {
        !label.is_empty() && (holds_a_value(value) || Cell::of(value.trim(), None) != Cell::Text)
    };
    // The colon in `Mar 14 10:30` belongs to a time, but not those in `Sensor 1:5,Sensor 2:6`.
    let is_labelled = numbered != 1 && labels.iter().zip(&values).any(is_value);
    is_labelled.then(|| (labels, record.with_cells(values)))
}

/// The labels that most rows have, and the place of the first such row.
pub fn find(sample: &Sample) -> Option<(Vec<String>, usize)> {
    let rows = &sample.rows;
    let labels = |row: &Row| {
        let is_other = row.record.is_marked || row.is_all_values();
        Some(split(&row.record, sample.delimiter).filter(|_| !is_other)?.0)
    };
    let all = Vec::from_iter(rows.iter().map(labels));
    // A setting such as `Rate: 50` is not repeated.
    let is_repeated = |at: usize| all.len() == 1 || all.get(at + 1) == Some(&all[at]);
    let first = (0..all.len()).find(|&at| all[at].is_some() && is_repeated(at))?;
    let count = all.iter().filter(|labels| **labels == all[first]).count();
    let labels = all[first].clone()?;
    // Under a header, `5,id:7` is a number and a text.
    let has_header = labels[0].is_empty() && first > 0 && sample.is_names(&rows[first - 1]);
    let is_preamble = rows.last().is_some_and(|row| row.is_all_values() && row.filled() > 1);
    (count * 2 > all.len() - first && !has_header && !is_preamble).then_some((labels, first))
}
