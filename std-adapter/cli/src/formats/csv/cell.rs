//! What one cell may mean.

use batchwire::schema::{Epoch, TimeUnit};

use super::{date, number};
use crate::args::DateOrder;

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Bool(bool),
    Int(i128),
    /// `is_exact` unless it has digits that the float does not hold.
    Float {
        value: f64,
        is_exact: bool,
    },
    /// `unit` is the finest that its spelling has.
    Time {
        nanoseconds: i128,
        unit: TimeUnit,
        epoch: Epoch,
    },
}

/// A cell's value under each of two conventions, of which at least one fits: for a number, a
/// decimal point or a decimal comma; for a date, the day or the month first.
pub type Readings = [Option<Value>; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Missing,
    Value(Readings),
    Text,
}

/// What Arduino prints for a float that is too large for it.
pub const OVERFLOW: &str = "ovf";
const MISSING: [&str; 10] = ["", "nan", "-nan", "+nan", "na", "n/a", "#n/a", "<na>", "null", "nat"];

impl Cell {
    pub fn of(text: &str, order: Option<DateOrder>) -> Self {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        let readings = match number::read(text) {
            [None, None] if MISSING.into_iter().any(is) || text == "None" => return Self::Missing,
            [None, None] if is(OVERFLOW) => return Self::Missing,
            [None, None] if is("true") || is("false") => [Some(Value::Bool(is("true"))); 2],
            [None, None] => date::read(text, order),
            numbers => numbers,
        };
        if readings == [None, None] { Self::Text } else { Self::Value(readings) }
    }
}

/// Whether `text` is a value with a little more, as in `20.5 °C`, `$5`, `ax:0.11` or `10:00:00 31`.
pub fn holds_a_value(text: &str) -> bool {
    let labelled = text.split_once([':', '=']).filter(|_| text.starts_with(char::is_alphabetic));
    let text = labelled.map_or(text, |(_, value)| value.trim_start());
    let value = text.split([' ', ';']).next().unwrap_or(text);
    let value = value.trim_end_matches(|c: char| !c.is_ascii_digit());
    let value = value.trim_start_matches(|c: char| !c.is_alphanumeric());
    text.matches(char::is_alphabetic).count() <= 5
        && matches!(Cell::of(value, None), Cell::Value(_))
}

/// Whether `text` starts with a digit, and has no more letters than a time's `T` and `Z`, or `PM`.
pub fn looks_like_a_value(text: &str) -> bool {
    text.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit())
        && text.matches(char::is_alphabetic).count() <= 2
}

/// What follows the sign and the digits at the start of `text`, if it starts so.
pub fn after_number(text: &str) -> Option<&str> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    Some(unsigned.trim_start_matches(|c: char| c.is_ascii_digit()))
        .filter(|it| it.len() < unsigned.len())
}

/// Whether `text` is a name that starts with a whole number, as `2F`, `+1g`, `1_walk` and `3. run`
/// are. After a space, one or two letters are more likely a unit.
pub fn is_numbered_name(text: &str) -> bool {
    after_number(text).is_some_and(|rest| {
        let letters = rest.matches(char::is_alphabetic).count();
        letters >= if rest.starts_with(' ') { 3 } else { 1 }
            && !rest.contains(|c: char| c.is_ascii_digit() || matches!(c, '°' | '/'))
    })
}
