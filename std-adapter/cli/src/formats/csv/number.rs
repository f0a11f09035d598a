//! Numbers, with either decimal mark and with grouped thousands.

use std::borrow::Cow;

use super::cell::{Readings, Value};

/// The most digits that any `f64` preserves.
const SAFE_DIGITS: usize = 15;

pub fn read(text: &str) -> Readings {
    let text: Cow<'_, str> =
        if text.is_ascii() { text.into() } else { text.chars().map(narrow).collect() };
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-')) {
        return [plain(&text); 2];
    }
    [('.', ','), (',', '.')].map(|(decimal, group)| plain(&respell(&text, decimal, group)?))
}

/// ASCII for a typeset minus, and for the full-width forms of East Asian keyboards.
fn narrow(letter: char) -> char {
    match letter {
        '−' => '-',
        '＋'..='９' => char::from((u32::from(letter) - 0xfee0) as u8),
        other => other,
    }
}

/// `text` with no grouping and with a decimal point, if it is well formed with these marks.
fn respell(text: &str, decimal: char, group: char) -> Option<Cow<'_, str>> {
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(a, b)| (a, Some(b)));
    // `1,` and `,5` come from splitting at the wrong delimiter.
    if decimal == ',' && (whole.is_empty() || fraction == Some("")) {
        return None;
    }
    let is_group = |c| c == group || matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’');
    if let Some(mark) = whole.chars().find(|&c| is_group(c)) {
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        // With two kinds of mark, as in `1.234 567`, one is not grouping thousands.
        let mut parts = whole.trim_start_matches(['+', '-']).split(mark);
        let first = parts.next()?;
        let starts_well =
            matches!(first.len(), 1..=3) && is_digits(first) && !first.starts_with('0');
        if !(starts_well && parts.all(|part| part.len() == 3 && is_digits(part))) {
            return None;
        }
    } else if decimal == '.' || fraction.is_none() {
        return Some(text.into());
    }
    let whole = whole.replace(is_group, "");
    Some(fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")).into())
}

fn plain(text: &str) -> Option<Value> {
    if let Ok(value) = text.parse() {
        return Some(Value::Int(value));
    }
    let value = text.parse::<f64>().ok().filter(|value| !value.is_nan())?;
    Some(Value::Float { value, is_exact: is_exact(text, value) })
}

/// Whether `value`, printed to as many digits as `text` has, reproduces those digits.
fn is_exact(text: &str, value: f64) -> bool {
    if text.len() <= SAFE_DIGITS && value.is_normal() {
        return true;
    }
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
    };
    let written = digits(text);
    // No float has more digits than this that are not 0.
    let precision = written.len().saturating_sub(1).min(800);
    written == digits(&format!("{value:e}")) || written == digits(&format!("{value:.precision$e}"))
}
