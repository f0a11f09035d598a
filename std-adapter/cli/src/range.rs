//! Narrows selections to the rows or the times that the command line asks for.

use std::iter::zip;

use anyhow::{Context, Result, anyhow, bail, ensure};
use batchwire::adapter::{FileError, RangeFinder, RowClock, Step, Wanted};
use batchwire::schema::{Epoch, Time};

use crate::args::Bounds;
use crate::exit::Failure::Misuse;
use crate::formats::csv::{SECOND, read_time, time_text};
use crate::selection::Selection;
use crate::terminal;

const FORMS: &str = "a time is a number, a number with ns, us, ms, s, min or h, a time with its \
    hours and seconds such as 00:01:30.5, or a date such as 2024-03-14 or \
    2024-03-14T15:04:05Z";
const UNITS: [(&str, i128); 7] = [
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("min", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// A range as it was typed. The meaning of its times depends on the stream.
pub struct Range<'a> {
    bounds: &'a Bounds,
    start: Option<Moment>,
    stop: Option<Moment>,
}

#[derive(Clone, Copy)]
enum Moment {
    /// In the unit of the stream's times.
    Bare(Number),
    Nanoseconds(i128, Epoch),
}

/// An integer keeps all its digits, which nanoseconds since 1970 need.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    fn read(text: &str) -> Option<Self> {
        let float = || text.parse().ok().filter(|it: &f64| it.is_finite()).map(Self::Float);
        text.parse().ok().map(Self::Whole).or_else(float)
    }

    fn times(self, unit: i128) -> i128 {
        match self {
            Self::Whole(count) => count.saturating_mul(unit),
            Self::Float(count) => (count * unit as f64).round() as i128,
        }
    }
}

impl Moment {
    fn read(text: &str) -> Option<Self> {
        let with_unit = |(name, unit): (&str, i128)| {
            Some((Number::read(text.strip_suffix(name)?.trim_end())?.times(unit), Epoch::Elapsed))
        };
        Number::read(text).map(Self::Bare).or_else(|| {
            // `1:30` may be hours and minutes, or minutes and seconds.
            let is_clear =
                |&(_, epoch): &_| epoch != Epoch::Elapsed || text.matches(':').count() > 1;
            let time =
                UNITS.into_iter().find_map(with_unit).or_else(|| read_time(text).filter(is_clear));
            time.map(|(nanos, epoch)| Self::Nanoseconds(nanos, epoch))
        })
    }

    /// In nanoseconds on `clock`.
    fn on(self, clock: &RowClock) -> Result<i64> {
        let time = clock.time();
        let nanos = match (self, time.epoch()) {
            (Self::Bare(count), _) => count.times(i128::from(time.unit().nanos())),
            _ if !has_unit(clock) => bail!("the field of times has no unit, so give a bare number"),
            (Self::Nanoseconds(nanos, given), own) if given == own => nanos,
            (Self::Nanoseconds(nanos, Epoch::Local), Epoch::Utc) => nanos,
            (Self::Nanoseconds(_, Epoch::Utc), Epoch::Local) => {
                bail!("the stream's dates have no time zone, so give none")
            }
            (_, Epoch::Elapsed) => bail!(
                "the stream's times are elapsed, so give one such as 1.5s, or see --wall-clock"
            ),
            _ => bail!("the stream's times are dates, so give one such as 2024-03-14T15:04:05"),
        };
        Ok(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

fn has_unit(clock: &RowClock) -> bool {
    !matches!(clock, RowClock::Field(it) if it.column.time.is_none() && !it.column.dtype.is_float())
}

impl<'a> Range<'a> {
    /// Refuses a range that would be invalid for any stream.
    pub fn new(bounds: &'a Bounds) -> Result<Self> {
        let read = |flag: &str, text: &Option<String>| {
            let read = |text: &String| {
                Moment::read(text).ok_or(Misuse(FORMS)).with_context(|| format!("{flag} {text:?}"))
            };
            text.as_ref().map(read).transpose()
        };
        let (start, stop) = (read("--start", &bounds.start)?, read("--stop", &bounds.stop)?);
        Ok(Self { bounds, start, stop })
    }

    /// Finds the rows of all `selections` in at most one pass. Some of them must have a row.
    pub fn apply(&self, selections: &mut [Selection<'_>]) -> Result<()> {
        if self.bounds.rows.is_none() && self.start.or(self.stop).is_none() {
            return Ok(());
        }
        let (mut finders, mut clocks) = (Vec::new(), Vec::new());
        for selection in &*selections {
            let (finder, clock) = self.finder(selection).with_context(|| selection.name())?;
            finders.push(finder);
            clocks.push(clock);
        }
        self.check_clocks(&Vec::from_iter(clocks.iter().flatten().map(RowClock::time)))?;
        if zip(&finders, &*selections).any(|(finder, it)| finder.needs_packets(&it.fields)) {
            Selection::search(&Vec::from_iter(&*selections), "searching", |at, step| {
                let Step::Packet(mut packet) = step else { return Ok(()) };
                finders[at].add(&mut packet).map_err(|error| match error {
                    FileError::NoTimes => anyhow!("{error}; name one with --time, or use --rows"),
                    FileError::NoArrivals(_) => anyhow!("{error}; `record --arrivals` notes them"),
                    _ => error.into(),
                })
            })?;
        }
        let mut empty = Vec::new();
        for ((selection, finder), clock) in zip(&mut *selections, finders).zip(clocks) {
            let has = match clock.zip(finder.span()) {
                Some((clock, (first, last))) => {
                    format!("times from {} to {}", in_words(first, &clock), in_words(last, &clock))
                }
                None => format!("{} rows", selection.rows()),
            };
            selection.narrow(finder.finish());
            empty
                .extend((selection.rows() == 0).then(|| format!("{} has {has}", selection.name())));
        }
        ensure!(empty.len() < selections.len(), "no row is in the range: {}", empty.join("; "));
        for has in empty {
            terminal::say(format_args!("note: {has}, and no row in the range"));
        }
        Ok(())
    }

    fn finder(&self, selection: &Selection<'_>) -> Result<(RangeFinder, Option<RowClock>)> {
        selection.check_same_rows(|field| field.rows).context("a range needs one count of rows")?;
        let leader = selection.leader().context("the stream has no field")?.clone();
        if let Some(slice) = self.bounds.rows {
            return Ok((RangeFinder::new(Wanted::Rows(slice.of(leader.rows)), leader), None));
        }
        selection.check_rows_are_bounded("their times")?;
        let clock = match &self.bounds.time {
            _ if self.bounds.wall_clock => RowClock::Wall,
            None => RowClock::usual(selection.stored_fields(&[])?),
            Some(name) => match &selection.stored_fields(&[name])?[..] {
                [field] if field.column.channels() == 1 => RowClock::Field(field.clone().into()),
                _ => bail!("--time {name:?} must be one field, with one number in each row"),
            },
        };
        let start = self.start.map_or(Ok(i64::MIN), |it| it.on(&clock)).context("--start")?;
        let stop = self.stop.map_or(Ok(i64::MAX), |it| it.on(&clock)).context("--stop")?;
        let has_both = self.start.and(self.stop).is_some();
        ensure!(start < stop || !has_both, Misuse("--stop must be later than --start"));
        Ok((RangeFinder::new(Wanted::Times(clock.clone(), start..stop), leader), Some(clock)))
    }

    fn check_clocks(&self, times: &[Time]) -> Result<()> {
        let moments = || self.start.into_iter().chain(self.stop);
        ensure!(
            times.iter().all(|time| *time == times[0])
                || !moments().any(|it| matches!(it, Moment::Bare(_))),
            "the sources count time in different units, so give each time its unit, as in 1.5s"
        );
        if times.iter().any(|time| time.epoch() == Epoch::Utc)
            && moments().any(|it| matches!(it, Moment::Nanoseconds(_, Epoch::Local)))
        {
            terminal::say("note: a date with no time zone is taken as UTC, as the stream's are");
        }
        Ok(())
    }
}

/// A time as it could be given to `--start`.
fn in_words(nanos: i64, clock: &RowClock) -> String {
    let time = match clock.time() {
        _ if !has_unit(clock) => return nanos.to_string(),
        time if time.epoch() == Epoch::Elapsed => return format!("{}s", nanos as f64 / 1e9),
        time => time,
    };
    let unit = i128::from(time.unit().nanos());
    time_text(i128::from(nanos) / unit, time).unwrap_or_else(|| nanos.to_string())
}
