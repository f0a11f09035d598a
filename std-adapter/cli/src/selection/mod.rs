//! The packets and fields of a stream that the user has chosen, and their rows.

mod by_field;
mod choice;
mod decode;

use anyhow::{Result, ensure};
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
    ("packet_time_us", |stamp| stamp.time),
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
    origin: Origin,
}

enum Origin {
    Field(Place),
    Stamp(StampPart),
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
        let mut fields = Vec::new();
        if stamps {
            fields.extend(STAMP_COLUMNS.map(|(name, part)| Chosen {
                column: Column::new(vec![name.into()], DType::U64, Vec::new()),
                has_rows: true,
                rows: total(&|group| group.rows),
                origin: Origin::Stamp(part),
            }));
        }
        fields.extend(choose_fields(first, &choice.fields)?.into_iter().map(|place| Chosen {
            column: first.fields[place].column.clone(),
            has_rows: first.fields[place].has_rows,
            rows: total(&|group| group.fields[place].rows),
            origin: Origin::Field(first.fields[place].place),
        }));
        // Rows with no elements cost a packet nothing, so it may have any number.
        let (rows, packets) = (total(&|group| group.rows), total(&|group| group.packets));
        let most = packets.saturating_mul(survey.limit.bytes() as u64);
        ensure!(
            !stamps || rows <= most,
            "{rows} rows are over the limit of {most} for their stamps"
        );
        Ok(Self { survey, groups, fields })
    }
}
