//! Tables of text, as people and spreadsheets save them.
//!
//! A file is read three times: its start, to find the [`layout`]; all of it, to gather the
//! [`evidence`] that decides each column's type; and all of it again, for the values.

mod categories;
mod cell;
mod date;
mod evidence;
mod labels;
mod layout;
mod lines;
mod number;
mod read;
mod rows;
mod sample;
mod write;

pub use date::{SECOND, read_time};
pub use read::read;
pub use write::{TableStyle, TableWriter, time_text};

const HEADER_LINE: &str = "--header-line names the header, or 0 for none";
/// The advice for a line that is not a row.
const STRAY_LINE: &str = "\"# \" at the start of a line leaves it out, and if the table starts there \
    or below, --header-line names its header";

/// Whether this character is trimmed from the ends of a value or an unquoted label.
fn is_padding(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}' | '\x1a')
}

/// Characters that a spreadsheet treats as the start of a formula. A leading apostrophe makes the
/// cell text.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Whether `name`, written as it is, would be a formula or lose an apostrophe on being read.
fn needs_apostrophe(name: &str) -> bool {
    name.trim_start_matches(['\'', ' ']).starts_with(FORMULA_STARTS)
}

/// `cell` without an apostrophe that was put there for that reason.
fn without_apostrophe(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_apostrophe(rest)).unwrap_or(cell)
}
