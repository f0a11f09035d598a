//! Markdown tables, so that results can go into the docs as they are.

use std::fmt;

/// Rows of text under a heading row.
#[derive(Debug)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// A table with these column headings.
    pub fn new(headings: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self(Vec::new());
        table.row(headings);
        table
    }

    /// A table for [`target`](Self::target) rows.
    pub fn of_targets() -> Self {
        Self::new(["measure", "target", "measured", "met"])
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.0.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }

    /// Adds a row that sets a measured figure beside its target.
    pub fn target(&mut self, measure: &str, target: Target, measured: f64) {
        let (target, met) = match target {
            Target::AtMost(bound) if 0.0 < bound && bound < 1e-6 => {
                (format!("at most {bound:e}"), measured <= bound)
            }
            Target::AtLeast(bound) => (format!("at least {bound}"), measured >= bound),
            Target::AtMost(bound) => (format!("at most {bound}"), measured <= bound),
        };
        self.row([measure, &target, &figure(measured), if met { "yes" } else { "NO" }]);
    }
}

/// The bound that a figure should keep.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This or more.
    AtLeast(f64),
    /// This or less.
    AtMost(f64),
}

/// A number with three significant digits, or all of its whole digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        ..0.001 => format!("{value:.2e}"),
        size => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<usize> = (0..self.0[0].len()).filter_map(width).collect();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.0[0], &rule].into_iter().chain(&self.0[1..]) {
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "| {cell:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
