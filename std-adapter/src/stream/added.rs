//! The columns that the CLI and the Python package add to a stream's own, on request.

use super::Clocks;
use crate::packet::Packet;
use crate::schema::{Epoch, Time, TimeUnit};

/// Something that is known of each row, and is not one of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    /// Its index in its boot.
    RowIndex,
    /// When it was sampled, on its source's clock.
    RowTime,
    /// The same on the wall clock.
    RowWallTime,
    /// When its packet was made, on its source's clock, unwrapped.
    PacketClock,
    /// The same on the wall clock.
    PacketWallTime,
}

impl Added {
    /// Each of them.
    pub const ALL: [Self; 5] =
        [Self::RowIndex, Self::RowTime, Self::RowWallTime, Self::PacketClock, Self::PacketWallTime];

    /// The name of its column.
    pub fn name(self) -> &'static str {
        match self {
            Self::RowIndex => "row_index",
            Self::RowTime => "row_time_us",
            Self::RowWallTime => "row_wall_time_us",
            Self::PacketClock => "packet_clock_us",
            Self::PacketWallTime => "packet_wall_time_us",
        }
    }

    /// The one with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|added| added.name() == name)
    }

    /// The mark of a column of dates.
    pub fn time(self) -> Option<Time> {
        let is_date = matches!(self, Self::RowWallTime | Self::PacketWallTime);
        is_date.then_some(Time::new(TimeUnit::Microseconds, Epoch::Utc))
    }

    /// The placeholder for an unknown value: NumPy's NaT for dates, and otherwise -1.
    pub fn unknown(self) -> i64 {
        if self.time().is_some() { i64::MIN } else { -1 }
    }

    /// The warning that `rows` rows have no value, with the likely reason.
    pub fn lack(self, rows: u64) -> String {
        const NO_TIMES: &str = "their source did not give sampling times";
        const NO_NOTES: &str = "no arrival times were recorded for their boot";
        let (name, value) = (self.name(), if self.time().is_some() { "NaT" } else { "-1" });
        let why = match self {
            Self::RowIndex => {
                "their packets state no index, and they cannot be counted from the start".into()
            }
            Self::RowTime => format!("{NO_TIMES}; packet_clock_us says when they were sent"),
            Self::RowWallTime => format!("{NO_TIMES}, or {NO_NOTES}"),
            Self::PacketClock => "the time is over 63 bits".into(),
            Self::PacketWallTime => NO_NOTES.into(),
        };
        format!("{name} is {value} in {rows} rows: {why}")
    }

    /// Its value for each row of `packet`, and then [`unknown`](Self::unknown) without end.
    pub fn values<'a>(
        self,
        packet: &Packet<'a>,
        clocks: &'a Clocks,
    ) -> impl Iterator<Item = i64> + use<'a> {
        let placement = packet.placement();
        let mut times = packet.position().and_then(|position| position.times_us());
        let clock = clocks.get(packet.stamp().source, placement.boot_number);
        let rows = packet.rows() as u64;
        (0..).map(move |row| {
            let value = match self {
                _ if row >= rows => None,
                Self::RowIndex => placement.first_index.map(|first| first + row),
                Self::RowTime | Self::RowWallTime => times.as_mut().and_then(Iterator::next),
                Self::PacketClock | Self::PacketWallTime => Some(placement.clock_us),
            };
            let value = value.and_then(|value| match self.time() {
                Some(_) => Some(clock?.wall_time_us(value)),
                None => value.try_into().ok(),
            });
            value.unwrap_or(self.unknown())
        })
    }
}
