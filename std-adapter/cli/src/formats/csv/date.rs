//! Dates, times of day, and both together.

use batchwire::schema::{Epoch, TimeUnit};
use chrono::{Datelike, Month, NaiveDate};

use super::cell::{Readings, Value};
use crate::args::DateOrder;

pub const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// The nanoseconds in one `unit`.
pub fn nanoseconds(unit: TimeUnit) -> Option<i128> {
    Some(match unit {
        TimeUnit::Nanoseconds => 1,
        TimeUnit::Microseconds => 1000,
        TimeUnit::Milliseconds => 1_000_000,
        TimeUnit::Seconds => SECOND,
        TimeUnit::Minutes => 60 * SECOND,
        TimeUnit::Hours => 3600 * SECOND,
        TimeUnit::Days => DAY,
        _ => return None,
    })
}

pub fn read(text: &str, order: Option<DateOrder>) -> Readings {
    let (day, clock) = match text.find(':') {
        Some(colon) => {
            let start = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
            let Some(clock) = Clock::read(&text[start..]) else { return [None; 2] };
            (text[..start].trim_end_matches(['T', 't', ' ', ',', '_']), Some(clock))
        }
        None => (text, None),
    };
    if let ("" | "-", Some(Clock { since_midnight, unit, offset: None })) = (day, clock) {
        let nanoseconds = if day == "-" { -since_midnight } else { since_midnight };
        return [Some(Value::Time { nanoseconds, unit, epoch: Epoch::Elapsed }); 2];
    }
    let clock = clock.unwrap_or(Clock { since_midnight: 0, unit: TimeUnit::Days, offset: None });
    days(day, order).map(|date| {
        let days = date.filter(|_| clock.since_midnight <= DAY)?.to_epoch_days();
        let nanoseconds = i128::from(days) * DAY + clock.since_midnight - clock.offset.unwrap_or(0);
        let epoch = if clock.offset.is_some() { Epoch::Utc } else { Epoch::Local };
        Some(Value::Time { nanoseconds, unit: clock.unit, epoch })
    })
}

/// The date with the day first, and with the month first.
fn days(text: &str, order: Option<DateOrder>) -> [Option<NaiveDate>; 2] {
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let (Some(a), Some(b), Some(c), None) =
        (parts.next(), parts.next(), parts.next(), parts.next())
    else {
        return [None; 2];
    };
    let name = |text: &str| Some(text.parse::<Month>().ok()?.number_from_month());
    if [a, b].into_iter().all(|part| name(part).is_none()) && !has_one_mark(text) {
        return [None; 2];
    }
    let date = |year: &str, month: &str, day: &str| {
        let year = match (digits(year, 4)? as i32, year.len()) {
            (year, 4) => year,
            // A short year could as well be the day, so the order must be stated.
            (year, 2) if order.is_some() => year + if year < 69 { 2000 } else { 1900 },
            _ => return None,
        };
        let date =
            NaiveDate::from_ymd_opt(year, digits(month, 2).or(name(month))?, digits(day, 2)?);
        date.filter(|date| date.year() > 0)
    };
    if a.len() == 4 && name(a).is_none() || order == Some(DateOrder::Ymd) {
        return [date(a, b, c); 2];
    }
    let (day_first, month_first) = (date(c, b, a), date(c, a, b));
    if name(a).or(name(b)).is_some() {
        return [day_first.or(month_first); 2];
    }
    [day_first, month_first]
}

/// Whether one kind of mark parts the digits, as in `14/3/2024` or `2024. 3. 14.`. With spaces or
/// commas, or with two kinds, as in `1000 1.5`, they are numbers side by side.
fn has_one_mark(text: &str) -> bool {
    let is_digits = |part: &str| digits(part, 4).is_some();
    let text = text.trim_end_matches(['-', '/', '.']);
    ['-', '/'].into_iter().any(|mark| text.split(mark).all(is_digits))
        || text.split('.').map(str::trim_start).all(is_digits)
}

/// Whether `text`, a date, is written with dots. Those who write them put the day first.
pub fn is_dotted(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('.')
}

fn digits(text: &str, most: usize) -> Option<u32> {
    let is_digits = text.len() <= most && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_digits)
}

#[derive(Clone, Copy)]
struct Clock {
    since_midnight: i128,
    unit: TimeUnit,
    /// How far the zone is ahead of UTC.
    offset: Option<i128>,
}

impl Clock {
    fn read(text: &str) -> Option<Self> {
        let end = text.find(|c: char| !(c.is_ascii_digit() || matches!(c, ':' | '.' | ',')));
        let (numbers, rest) = text.split_at(end.unwrap_or(text.len()));
        let (whole, fraction) =
            numbers.split_once(['.', ',']).map_or((numbers, None), |(a, b)| (a, Some(b)));
        let mut parts = whole.split(':');
        let mut hours = digits(parts.next()?, 9)?;
        let minutes = sixtieths(parts.next()?)?;
        // `12:30.5` is minutes and seconds, and is not taken for hours and minutes.
        let seconds = parts.next().map_or(fraction.is_none().then_some(0), sixtieths)?;
        let (nanoseconds, unit) = match fraction {
            None => (0, TimeUnit::Seconds),
            Some(fraction) => (
                digits(fraction, 9)? * 10u32.pow(9 - fraction.len() as u32),
                match fraction.len() {
                    ..=3 => TimeUnit::Milliseconds,
                    4..=6 => TimeUnit::Microseconds,
                    _ => TimeUnit::Nanoseconds,
                },
            ),
        };
        let rest = rest.trim_start().to_ascii_uppercase();
        let mut zone = &rest[..];
        if let Some((half @ ("AM" | "PM"), after)) = rest.split_at_checked(2) {
            hours = Some(hours).filter(|hours| (1..=12).contains(hours))? % 12;
            hours += if half == "PM" { 12 } else { 0 };
            zone = after.trim_start();
        }
        let offset = if zone.is_empty() { None } else { Some(offset(zone)?) };
        let seconds = i128::from(hours) * 3600 + i128::from(minutes * 60 + seconds);
        let since_midnight = seconds * SECOND + i128::from(nanoseconds);
        parts.next().is_none().then_some(Self { since_midnight, unit, offset })
    }
}

fn sixtieths(text: &str) -> Option<u32> {
    digits(text, 2).filter(|&count| count < 60 && text.len() == 2)
}

fn offset(zone: &str) -> Option<i128> {
    let zone = ["Z", "UTC", "GMT"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, amount) = match zone.split_at_checked(1) {
        Some(("+", amount)) => (1, amount),
        Some(("-", amount)) => (-1, amount),
        _ => return zone.is_empty().then_some(0),
    };
    let (hours, minutes) = match amount.split_once(':') {
        Some(parts) => parts,
        None if amount.len() == 4 => amount.split_at_checked(2)?,
        None => (amount, "00"),
    };
    let minutes = digits(hours, 2).filter(|&hours| hours < 24)? * 60 + sixtieths(minutes)?;
    Some(sign * i128::from(minutes) * 60 * SECOND)
}
