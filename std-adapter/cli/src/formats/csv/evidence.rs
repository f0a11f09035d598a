//! Decides a column's type from all of its cells, so that none is rounded or misread.

use anyhow::{Result, bail};
use batchwire::DType;
use batchwire::schema::{Epoch, Time, TimeUnit};

use super::cell::{Readings, Value};

/// The first cell that was evidence for something, with its line.
type Witness = Option<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    Time(Epoch),
}

#[derive(Default)]
pub struct Evidence {
    pub has_missing: bool,
    kind: Option<(Kind, String)>,
    /// For each convention, a cell that it cannot read.
    misfits: [Witness; 2],
    /// A cell that the two read differently.
    doubt: Witness,
    /// Whether some cell reads the same under both, as a whole number with no mark does.
    has_unmarked: bool,
    tallies: [Tally; 2],
}

/// A summary of the cells under one convention.
#[derive(Default)]
struct Tally {
    /// The range of the integers, or of the times in nanoseconds.
    least: i128,
    most: i128,
    has_floats: bool,
    inexact: Witness,
    unit: Option<TimeUnit>,
}

/// How a column is stored, and under which convention it is read.
#[derive(Clone, Copy)]
pub struct Plan {
    pub dtype: DType,
    pub time: Option<Time>,
    pub convention: usize,
}

impl Evidence {
    pub fn add(&mut self, readings: Readings, witness: impl Fn() -> String + Copy) -> Result<()> {
        let kind = match readings[0].or(readings[1]) {
            Some(Value::Bool(_)) => Kind::Bool,
            Some(Value::Time { epoch, .. }) => Kind::Time(epoch),
            _ => Kind::Number,
        };
        let (first_kind, first) = self.kind.get_or_insert_with(|| (kind, witness()));
        if *first_kind != kind {
            bail!("{} is {}, but {first} is {}", witness(), kind.in_words(), first_kind.in_words());
        }
        for (convention, reading) in readings.into_iter().enumerate() {
            match reading {
                Some(value) => self.tallies[convention].add(value, witness),
                None => drop(self.misfits[convention].get_or_insert_with(witness)),
            }
        }
        match readings {
            [a, b] if a == b => self.has_unmarked = true,
            [Some(_), Some(_)] => drop(self.doubt.get_or_insert_with(witness)),
            _ => {}
        }
        Ok(())
    }

    pub fn kind(&self) -> Option<Kind> {
        self.kind.as_ref().map(|(kind, _)| *kind)
    }

    /// The convention that this column's own cells call for.
    pub fn convention(&self) -> Option<usize> {
        self.misfits.iter().position(Option::is_some).map(|misfit| 1 - misfit)
    }

    /// A cell that stays ambiguous, given the rest of its column.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref().filter(|_| self.convention().is_none())
    }

    /// Whether every cell is like `12.345`, as a fixed number of decimals would leave them.
    pub fn has_fixed_decimals(&self) -> bool {
        self.tallies[0].has_floats && !self.tallies[1].has_floats && !self.has_unmarked
    }

    /// Whether the cells in doubt have a point, and none has a comma.
    pub fn has_only_points(&self) -> bool {
        !self.tallies[1].has_floats
    }

    pub fn plan(&self, convention: usize, may_round: bool) -> Result<Plan> {
        let is_time = matches!(self.kind(), Some(Kind::Time(_)));
        if let Some(misfit) = &self.misfits[convention] {
            let ways = match is_time {
                true => ["the day first", "the month first"],
                false => ["a decimal point", "a decimal comma"],
            };
            let (way, other) = (ways[convention], ways[1 - convention]);
            match &self.misfits[1 - convention] {
                Some(fit) => bail!("{fit} has {way}, but {misfit} has {other}"),
                None => bail!("{misfit} cannot be read with {way}"),
            }
        }
        let Tally { least, most, has_floats, ref inexact, unit } = self.tallies[convention];
        let plan = |dtype, time| Ok(Plan { dtype, time, convention });
        let is_whole = !has_floats && !self.has_missing;
        let fits = |min: i64, max: u64| is_whole && least >= min.into() && most <= max.into();
        match self.kind() {
            Some(Kind::Time(epoch)) => {
                let unit = unit.unwrap_or(TimeUnit::Days);
                let size = i128::from(unit.nanos());
                // The least `i64` stands for an empty cell.
                if least / size <= i64::MIN.into() || most / size > i64::MAX.into() {
                    bail!("its times are too far from 1970 to be counted in nanoseconds");
                }
                plan(DType::I64, Some(Time::new(unit, epoch)))
            }
            Some(Kind::Bool) if is_whole => plan(DType::Bool, None),
            Some(Kind::Number) if fits(i64::MIN, i64::MAX as u64) => plan(DType::I64, None),
            Some(Kind::Number) if fits(0, u64::MAX) => plan(DType::U64, None),
            _ => match inexact.as_ref().filter(|_| !may_round) {
                Some(cell) => {
                    bail!("it needs an f64, which would round {cell}; --round allows that")
                }
                None => plan(DType::F64, None),
            },
        }
    }
}

impl Tally {
    fn add(&mut self, value: Value, witness: impl Fn() -> String) {
        let (count, is_exact) = match value {
            Value::Bool(_) => (0, true),
            Value::Int(count) => {
                let size = count.unsigned_abs();
                let zeros = size.leading_zeros() + size.trailing_zeros();
                (count, 128u32.saturating_sub(zeros) <= f64::MANTISSA_DIGITS)
            }
            Value::Float { is_exact, .. } => {
                self.has_floats = true;
                (0, is_exact)
            }
            Value::Time { nanoseconds: count, unit, .. } => {
                if self.unit.is_none_or(|finest| unit.nanos() < finest.nanos()) {
                    self.unit = Some(unit);
                }
                (count, true)
            }
        };
        (self.least, self.most) = (self.least.min(count), self.most.max(count));
        if !is_exact {
            self.inexact.get_or_insert_with(witness);
        }
    }
}

impl Kind {
    fn in_words(self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Number => "a number",
            Self::Time(Epoch::Utc) => "a date with a time zone",
            Self::Time(Epoch::Local) => "a date with no time zone",
            Self::Time(_) => "a time with no date",
        }
    }
}
