//! The options that take some of a stream's rows.

use std::ops::Range;
use std::str::FromStr;

use clap::{ArgGroup, Args};

#[derive(Args)]
#[command(group(ArgGroup::new("times").args(["start", "stop"]).multiple(true)))]
pub struct Bounds {
    /// Only these rows, as a Python slice; omit A or B, or make it negative to count from the end
    #[arg(long, value_name = "A:B", allow_hyphen_values = true, conflicts_with = "times")]
    pub rows: Option<Slice>,
    /// Only the rows from this time: a number in the times' own unit, 1.5s, 00:01:30 or 2024-03-14T15:04:05Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub start: Option<String>,
    /// Only the rows before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub stop: Option<String>,
    /// The field that has the times [default: the first that is marked as time, or else the
    /// packets' times]
    #[arg(long, value_name = "FIELD", requires = "times", conflicts_with = "rows")]
    pub time: Option<String>,
    /// Take the times from the wall clock of `record --arrivals`
    #[arg(long, requires = "times", conflicts_with_all = ["rows", "time"])]
    pub wall_clock: bool,
}

/// A slice as Python has it, with no step.
#[derive(Clone, Copy)]
pub struct Slice([Option<i64>; 2]);

impl FromStr for Slice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected whole numbers around a colon, as in 100:200, :200 or -50:";
        let bound = |text: &str| (!text.is_empty()).then(|| text.parse::<i64>()).transpose();
        let (start, stop) = text.split_once(':').ok_or(FORM)?;
        match (bound(start).or(Err(FORM))?, bound(stop).or(Err(FORM))?) {
            (Some(start), Some(stop)) if start >= stop && (start < 0) == (stop < 0) => {
                Err("it has no rows, since it ends just before its second number")
            }
            (start, stop) => Ok(Self([start, stop])),
        }
    }
}

impl Slice {
    /// What it takes of `len` rows.
    pub fn of(self, len: u64) -> Range<u64> {
        let place = |at: i64| match u64::try_from(at) {
            Ok(at) => at.min(len),
            Err(_) => len.saturating_add_signed(at),
        };
        self.0[0].map_or(0, place)..self.0[1].map_or(len, place)
    }
}
