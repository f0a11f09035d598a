//! The packets and fields of a stream that the user has chosen, and their rows.

mod by_field;
mod choice;
mod decode;

use anyhow::{Context, Result, ensure};
use batchwire::DType;
use batchwire::packet::Stamp;

use crate::args::Choice;
use crate::formats::Column;
use crate::group::{Group, Place};
use crate::survey::Survey;
use choice::{choose_fields, choose_groups};
pub use decode::{Block, Step};

type StampPart = fn(&Stamp) -> u64;

const STAMP_COLUMNS: [(&str, StampPart); 4] = [
    ("packet_source", |stamp| stamp.source.into()),
    ("packet_boot", |stamp| stamp.boot),
    ("packet_sequence", |stamp| stamp.sequence),
    ("packet_time_us", |stamp| stamp.time_us),
];

pub struct Selection<'a> {
    survey: &'a Survey,
    /// They have one schema.
    groups: Vec<&'a Group>,
    pub fields: Vec<Chosen>,
}

pub struct Chosen {
    pub column: Column,
    pub has_rows: bool,
    /// In the whole stream.
    pub rows: u64,
    /// For a part of the stamp, that of the field whose rows it follows.
    place: Place,
    stamp: Option<StampPart>,
}

impl Chosen {
    /// 0-d values are stacked, unless there is only one.
    pub fn shape(&self) -> Vec<u64> {
        let rows = (self.has_rows || self.rows != 1).then_some(self.rows);
        rows.into_iter().chain(self.column.row_shape.iter().map(|&dim| dim as u64)).collect()
    }

    pub fn byte_len(&self) -> u64 {
        self.rows.saturating_mul(self.column.row_bytes() as u64)
    }
}

impl<'a> Selection<'a> {
    pub fn new(survey: &'a Survey, choice: &Choice, stamps: bool) -> Result<Self> {
        let groups = choose_groups(survey, choice)?;
        let total = |rows: &dyn Fn(&Group) -> u64| {
            groups.iter().fold(0, |total: u64, group| total.saturating_add(rows(group)))
        };
        let first = groups[0];
        let chosen = choose_fields(first, &choice.fields)?.into_iter().map(|place| Chosen {
            column: first.fields[place].column.clone(),
            has_rows: first.fields[place].has_rows,
            rows: total(&|group| group.fields[place].rows),
            place: first.fields[place].place,
            stamp: None,
        });
        let (fields, packets) = (chosen.collect(), total(&|group| group.packets));
        let mut selection = Self { survey, groups, fields };
        if stamps {
            selection.add_stamps(packets)?;
        }
        Ok(selection)
    }

    /// Gives each row its stamp, or each 0-d value if no field has rows.
    fn add_stamps(&mut self, packets: u64) -> Result<()> {
        self.check_same_rows(|_, field| Ok(field.rows))
            .context("--stamps needs one count of rows")?;
        let leader = self.fields.iter().find(|field| field.has_rows).or(self.fields.first());
        let &Chosen { rows, place, has_rows, .. } = leader.context("the stream has no field")?;
        // Rows with no elements cost a packet nothing, so it may have any number.
        let most = packets.saturating_mul(self.survey.limits.packet_bytes() as u64);
        ensure!(rows <= most, "{rows} rows are over the limit of {most} for their stamps");
        let columns = STAMP_COLUMNS.map(|(name, part)| {
            let column = Column::new(vec![name.into()], DType::U64, Vec::new());
            Chosen { column, has_rows, rows, place, stamp: Some(part) }
        });
        self.fields.splice(..0, columns);
        Ok(())
    }

    fn is_stamped(&self) -> bool {
        self.fields.first().is_some_and(|field| field.stamp.is_some())
    }

    /// Refuses fields that cannot stand side by side. `rows` gets each with its position.
    pub fn check_same_rows(&self, rows: impl Fn(usize, &Chosen) -> Result<u64>) -> Result<()> {
        let fields = self.fields.iter().enumerate();
        let with_rows = fields.filter(|(_, field)| field.has_rows && field.stamp.is_none());
        for ((a, first), (b, second)) in with_rows.clone().zip(with_rows.skip(1)) {
            ensure!(
                rows(a, first)? == rows(b, second)?,
                "{:?} differ in rows; choose with --fields",
                (first.column.name(), second.column.name())
            );
        }
        Ok(())
    }
}
