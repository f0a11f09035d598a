//! Dates, times of day, and both together.

use std::{mem::take, sync::LazyLock};

use batchwire::schema::{Epoch, TimeUnit};
use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Datelike, Month, NaiveDate, Timelike};

use super::cell::{Readings, Value};
use crate::args::DateOrder;

pub const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// Format strings, parsed once because that takes longer than parsing a cell.
type Formats<const N: usize> = LazyLock<[Vec<Item<'static>>; N]>;
static DATES: Formats<2> = LazyLock::new(|| ["%F", "%Y-%B-%d"].map(items));
/// What follows the hours. `12:30.5` is minutes and seconds, and is not taken for hours and minutes.
static CLOCKS: Formats<4> =
    LazyLock::new(|| ["%M:%S%.f", "%M", "%M:%S:%3f", "%M:%S:%6f"].map(items));

fn items(format: &'static str) -> Vec<Item<'static>> {
    StrftimeItems::new(format).collect()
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

/// The nanoseconds of a time that can be read in only one way, and what they count from.
pub fn read_time(text: &str) -> Option<(i128, Epoch)> {
    match read(text, None) {
        [Some(one), Some(other)] if one != other => None,
        [one, other] => match one.or(other)? {
            Value::Time { nanoseconds, epoch, .. } => Some((nanoseconds, epoch)),
            _ => None,
        },
    }
}

/// The date with the day first, and with the month first.
fn days(text: &str, order: Option<DateOrder>) -> [Option<NaiveDate>; 2] {
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let (Some(a), Some(b), Some(c), None) =
        (parts.next(), parts.next(), parts.next(), parts.next())
    else {
        return [None; 2];
    };
    let has_name = [a, b].into_iter().any(|part| part.parse::<Month>().is_ok());
    if !has_name && !has_one_mark(text) {
        return [None; 2];
    }
    let date = |year: &str, month: &str, day: &str| {
        let century = match year.len() {
            4 => "",
            // A short year could as well be the day, so the order must be stated.
            2 if order.is_some() => ["20", "19"][usize::from(year >= "69")],
            _ => return None,
        };
        let text = [century, year, "-", month, "-", day].concat();
        let date = parse(&text, &DATES[usize::from(has_name)])?.to_naive_date();
        date.ok().filter(|date| date.year() > 0)
    };
    if a.len() == 4 && a.starts_with(char::is_numeric) || order == Some(DateOrder::Ymd) {
        return [date(a, b, c); 2];
    }
    let (day_first, month_first) = (date(c, b, a), date(c, a, b));
    if has_name { [day_first.or(month_first); 2] } else { [day_first, month_first] }
}

/// Whether one kind of mark separates the digits, as in `14/3/2024` or `2024. 3. 14.`. With spaces
/// or commas, or with two kinds, as in `1000 1.5`, they are numbers side by side.
fn has_one_mark(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.trim_end_matches(['-', '/', '.']);
    ['-', '/'].into_iter().any(|mark| text.split(mark).all(is_digits))
        || text.split('.').map(str::trim_start).all(is_digits)
}

/// Whether `text`, a date, is written with dots. Locales that use dots put the day first.
pub fn is_dotted(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('.')
}

fn parse(text: &str, format: &[Item<'_>]) -> Option<Parsed> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, format.iter()).ok().map(|()| parsed)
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
        // An elapsed time may have more hours than chrono reads.
        let (hours, numbers) = numbers.split_once(':')?;
        let (mut hours, numbers) = (hours.parse::<u32>().ok()?, numbers.replace(',', "."));
        let mut parsed = CLOCKS.iter().find_map(|format| parse(&numbers, format))?;
        let unit = match numbers.split([':', '.']).nth(2).map(str::len) {
            None => TimeUnit::Seconds,
            Some(..=3) => TimeUnit::Milliseconds,
            Some(4..=6) => TimeUnit::Microseconds,
            Some(7..=9) => TimeUnit::Nanoseconds,
            _ => return None,
        };
        let rest = rest.trim_start().to_ascii_uppercase();
        let mut zone = &rest[..];
        if let Some((half @ ("AM" | "PM"), after)) = rest.split_at_checked(2) {
            parsed.set_hour12(take(&mut hours).into()).and(parsed.set_ampm(half == "PM")).ok()?;
            zone = after.trim_start();
        } else {
            parsed.set_hour(0).ok()?;
        }
        let offset = if zone.is_empty() { None } else { Some(offset(zone)?) };
        // A count since 1970 has no place for a leap second.
        let time = parsed.to_naive_time().ok().filter(|_| parsed.second() != Some(60))?;
        let seconds = i128::from(hours) * 3600 + i128::from(time.num_seconds_from_midnight());
        let since_midnight = seconds * SECOND + i128::from(time.nanosecond());
        // An Arduino sketch prints `9:5:3`, but `16:9` is a ratio or has been cut short.
        (numbers.len() > 1).then_some(Self { since_midnight, unit, offset })
    }
}

fn offset(zone: &str) -> Option<i128> {
    let zone = ["Z", "UTC", "GMT"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let Some((sign, amount)) = zone.split_at_checked(1) else {
        return zone.is_empty().then_some(0);
    };
    // chrono wants two digits of hours, which `GMT+1` lacks.
    let zero = if amount.split(':').next()?.len() == 1 { "0" } else { "" };
    let offset = parse(&[sign, zero, amount].concat(), &items("%#z"))?.to_fixed_offset().ok()?;
    Some(i128::from(offset.local_minus_utc()) * SECOND)
}
