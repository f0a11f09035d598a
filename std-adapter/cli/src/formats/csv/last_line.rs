//! Judges a last line that has no line end. A log that stopped short ends so, but so do many whole
//! files; what tells them apart is how the cells above the last one are spelled.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::cell::Cell;
use super::lines::Record;
use crate::args::DateOrder;

/// A column of numbers or dates has far fewer.
const MOST_OUTLINES: usize = 4096;
/// With so many significant digits, a number shows a precision that its writer keeps to.
const PRECISE_DIGITS: usize = 6;

pub enum Verdict {
    Whole,
    /// Nothing above suggests that the last cell went on.
    LooksWhole,
    Cut,
}

/// What the cells of the last column have looked like.
#[derive(Default)]
pub struct LastColumn {
    /// The first cell with each outline, and its line.
    outlines: BTreeMap<String, (String, u64)>,
    /// The latest cells, without their signs, where they are whole numbers.
    recent: [Option<u128>; 3],
    outline: String,
}

impl LastColumn {
    pub fn add(&mut self, cell: &str, line: u64) {
        self.recent.rotate_left(1);
        self.recent[2] = unsigned(cell).parse().ok();
        draw_outline(cell, &mut self.outline);
        if !self.outlines.contains_key(&self.outline) && self.outlines.len() < MOST_OUTLINES {
            self.outlines.insert(self.outline.clone(), (cell.into(), line));
        }
    }

    /// `record` has `width` cells or more. It is an error if it could as well be cut as whole.
    pub fn judge(&self, record: &Record, width: usize) -> Result<Verdict> {
        let (cell, line) = (record.cell(width - 1), record.line);
        if record.len() > width || record.is_closed {
            return Ok(Verdict::Whole);
        }
        let mut outline = String::new();
        draw_outline(cell, &mut outline);
        // `Dmy` gives the reading with the month first too.
        let is_text = |order| Cell::of(cell, Some(order)) == Cell::Text;
        if is_text(DateOrder::Dmy) && is_text(DateOrder::Ymd) {
            // Any other text is refused, as it is on any other line.
            let starts = |above: &String| outline.contains('9') && above.starts_with(&outline);
            let is_cut = self.outlines.keys().any(|above| is_stub(cell) || starts(above));
            return Ok(if is_cut { Verdict::Cut } else { Verdict::Whole });
        }
        if outline.ends_with('a') && !cell.contains(|c: char| c.is_ascii_digit()) {
            return Ok(Verdict::Whole);
        }
        let is_new = !self.outlines.contains_key(&outline);
        let reason = if let Some((longer, above)) = self.longer_than(&outline, is_new) {
            format!("is shorter than {longer:?} on line {above}")
        } else if is_new && cell.ends_with('.') {
            "ends with a point".into()
        } else if self.fell_by_a_digit(cell) {
            "is a digit short of following those above it".into()
        } else {
            return Ok(Verdict::LooksWhole);
        };
        bail!(
            "line {line} has no line end, and may be cut short: its last cell, {cell:?}, {reason}; \
             give --last-line keep or --last-line drop"
        )
    }

    /// A cell above that starts as one of this outline does, and goes on.
    fn longer_than(&self, outline: &str, is_new: bool) -> Option<&(String, u64)> {
        let extends = |long: &str, short: &str| long.len() > short.len() && long.starts_with(short);
        // `0.812345` is as whole as `0.0812345`, but `12.5` may be cut where there is `0.25`.
        let is_precise = !is_new && outline.matches('9').count() >= PRECISE_DIGITS;
        let blind = outline.replace('0', "9");
        // No digit grows into a word such as `NaN`, and `0` is not the start of a number like `25`.
        let is_unlike = |other: &str| {
            !outline.is_empty() && !other.contains(['0', '9'])
                || outline == "0" && other.bytes().all(|byte| byte == b'9')
        };
        let found =
            self.outlines.iter().filter(|(other, _)| !is_unlike(other)).find(|(other, _)| {
                let other_blind = other.replace('0', "9");
                let tails = [&other_blind, &blind].map(|outline| outline.trim_start_matches('9'));
                extends(other, outline)
                    || !is_precise && (extends(&other_blind, &blind) || extends(tails[0], tails[1]))
            });
        found.map(|(_, witness)| witness)
    }

    /// As `1` does after `7`, `8` and `9`, where no cell above is longer.
    fn fell_by_a_digit(&self, cell: &str) -> bool {
        let Ok(value @ 1..) = unsigned(cell).parse::<u128>() else { return false };
        self.recent.iter().all(|above| above.is_some_and(|above| above / 5 >= value))
    }
}

fn unsigned(cell: &str) -> &str {
    cell.trim_start_matches(['-', '+', '−'])
}

/// `cell` with no sign, a 9 for each digit after its leading zeros, and an `a` for each word.
fn draw_outline(cell: &str, outline: &mut String) {
    outline.clear();
    let mut is_leading = true;
    for letter in unsigned(cell).chars() {
        is_leading &= matches!(letter, '0' | '.' | ',');
        match letter {
            '0' if is_leading => outline.push('0'),
            '-' | '+' => outline.push('-'),
            _ if letter.is_numeric() => outline.push('9'),
            _ if letter.is_alphabetic() => outline.extend((!outline.ends_with('a')).then_some('a')),
            _ => outline.push(letter),
        }
    }
}

/// Whether `cell` could be the start of a number, a date or a word that is a value, or the zeros
/// that a power cut leaves.
fn is_stub(cell: &str) -> bool {
    let word = unsigned(cell).to_ascii_lowercase();
    ["true", "false", "nan", "null", "infinity"].iter().any(|whole| whole.starts_with(&word))
        || cell.chars().all(|c| c.is_ascii_digit() || "+-.,:/ eET\0".contains(c))
}
