//! The distinct cells of a column, which become its labels if it is text.

use std::collections::{BTreeMap, BTreeSet};

use super::cell::after_number;
use super::without_apostrophe;

/// As many as a `u8` has values.
pub const MAX_LABELS: usize = 256;
/// The maximum total size of a column's labels, since every packet carries them.
pub const MAX_LABEL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Categories {
    texts: BTreeSet<String>,
    bytes: usize,
    is_over: bool,
}

impl Categories {
    pub fn add(&mut self, cell: &str) {
        let text = without_apostrophe(cell);
        if self.is_over || self.texts.contains(text) {
            return;
        }
        self.bytes += text.len();
        self.is_over = self.texts.len() == MAX_LABELS || self.bytes > MAX_LABEL_BYTES;
        if self.is_over { self.texts.clear() } else { _ = self.texts.insert(text.into()) }
    }

    /// Whether they are too many, or too long.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// Two labels that differ only in case, or in padding, a full stop or control characters at
    /// their ends.
    pub fn lookalikes(&self) -> Option<[&str; 2]> {
        let mut seen = BTreeMap::new();
        self.texts.iter().find_map(|text| {
            let plain = text
                .trim_matches(|c: char| c == '.' || c.is_whitespace() || c.is_control())
                .to_lowercase();
            Some([seen.insert(plain, &text[..])?, text])
        })
    }

    /// The suffix that follows the number in every label, if there are several and they differ only
    /// in that number.
    pub fn shared_suffix(&self) -> Option<&str> {
        let is_fraction = |c: char| c.is_ascii_digit() || matches!(c, '.' | ',');
        let mut suffixes =
            self.texts.iter().map(|text| Some(after_number(text)?.trim_start_matches(is_fraction)));
        let first = suffixes.next().flatten().filter(|_| self.texts.len() > 1)?;
        suffixes.all(|suffix| suffix == Some(first)).then_some(first)
    }

    pub fn has(&self, cell: &str) -> bool {
        self.texts.contains(without_apostrophe(cell))
    }

    /// The labels, numbered in sorted order so that two files with the same labels agree.
    pub fn labels(&self) -> BTreeMap<i64, String> {
        (0..).zip(self.texts.iter().cloned()).collect()
    }

    pub fn codes(&self) -> Codes {
        Codes(self.texts.iter().cloned().collect())
    }
}

pub struct Codes(Vec<String>);

impl Codes {
    pub fn of(&self, cell: &str) -> Option<u64> {
        let text = without_apostrophe(cell);
        self.0.binary_search_by(|label| label.as_str().cmp(text)).ok().map(|code| code as u64)
    }
}
