//! A worker's stats as bytes. `docs/stored.md` specifies the layout.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh32::xxh32;

use super::state::InReport;
use super::{Buffer, Item, Series, StatsError, Summary};

const MAGIC: [u8; 4] = *b"BWst";
const VERSION: u8 = 1;
const CHECKSUM_LEN: usize = size_of::<u32>();

/// Identifies a report, so that a parent counts it only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ReportId {
    /// Differs between senders.
    pub source: u64,
    /// Differs each time that the sender starts: a random number, or a count kept in flash.
    pub boot: u64,
    /// Goes up by one with each report.
    pub sequence: u64,
}

impl ReportId {
    /// The id of report number `sequence` from one start of one sender.
    pub const fn new(source: u64, boot: u64, sequence: u64) -> Self {
        Self { source, boot, sequence }
    }
}

/// One stat of a report, in whichever types its writer or reader keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry<S, P, I> {
    /// A kind that reduces to one number.
    Scalar(S),
    /// Percentiles, or a kept window of numbers.
    Percentiles(P),
    /// A latest item or an item series.
    Items(I),
}

/// Writes a report that the std adapter's logger can aggregate, with no heap.
///
/// An entry that does not fit is refused, and the report stays valid without it.
///
/// ```
/// use batchwire_core::stats::{Kind, ReportId, ReportWriter, Stat};
///
/// let mut peak: Stat = Stat::new(Kind::Max)?;
/// peak.push(41.5);
///
/// let id = ReportId::new(7, 1, 0);
/// let mut report = ReportWriter::<[u8; 64]>::new(id)?;
/// report.add(&["imu", "celsius"], &peak.ship())?;
/// let bytes: &[u8] = report.finish();
/// # assert_eq!(bytes.len(), 49);
/// # Ok::<(), batchwire_core::stats::StatsError>(())
/// ```
#[derive(Debug)]
pub struct ReportWriter<B> {
    /// Has room reserved for the checksum after `len` bytes.
    buffer: B,
    len: usize,
}

impl<B: Buffer<u8>> ReportWriter<B> {
    /// A report with no entries. `B` is `[u8; N]`, for a report of up to `N` bytes.
    pub fn new(id: ReportId) -> Result<Self, StatsError> {
        let mut writer = Self { buffer: B::empty(), len: 0 };
        writer.append(&(MAGIC, VERSION, id))?;
        Ok(writer)
    }

    /// Adds a summary under a nested key.
    pub fn add(&mut self, key: &[&str], summary: &Summary) -> Result<(), StatsError> {
        self.append(&(key, Entry::<_, (), ()>::Scalar(InReport(summary))))
    }

    /// Adds the values of percentiles or of a kept window. Clear it afterwards, or they are sent again.
    pub fn add_percentiles(
        &mut self,
        key: &[&str],
        series: &Series<f64, impl Buffer<f64>>,
    ) -> Result<(), StatsError> {
        self.append(&(key, Entry::<(), _, ()>::Percentiles(InReport(series))))
    }

    /// Adds a latest item or an item series. Clear it afterwards, or its items are sent again.
    pub fn add_items<S: AsRef<str> + Clone + Serialize>(
        &mut self,
        key: &[&str],
        series: &Series<Item<S>, impl Buffer<Item<S>>>,
    ) -> Result<(), StatsError> {
        self.append(&(key, Entry::<(), (), _>::Items(InReport(series))))
    }

    /// The report, with its checksum.
    pub fn finish(&mut self) -> &[u8] {
        let end = self.len + CHECKSUM_LEN;
        let report = &mut self.buffer.slots_mut(end)[..end];
        let (body, checksum) = report.split_at_mut(self.len);
        checksum.copy_from_slice(&xxh32(body, 0).to_le_bytes());
        report
    }

    fn append(&mut self, part: &impl Serialize) -> Result<(), StatsError> {
        let refused = |_| StatsError::BadReport("an item's text cannot be serialized");
        let counter = postcard::ser_flavors::Size::default();
        let size: usize = postcard::serialize_with_flavor(part, counter).map_err(refused)?;
        let end = self.len.saturating_add(size);
        self.buffer.reserve(end.saturating_add(CHECKSUM_LEN))?;
        postcard::to_slice(part, &mut self.buffer.slots_mut(end)[self.len..]).map_err(refused)?;
        self.len = end;
        Ok(())
    }
}

#[cfg(feature = "defmt")]
impl<B> defmt::Format for ReportWriter<B> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "ReportWriter(len={})", self.len);
    }
}

/// Reads the entries of a report whose checksum is right.
#[derive(Debug)]
pub struct ReportReader<'a>(&'a [u8]);

impl<'a> ReportReader<'a> {
    /// Checks the report, and reads its id.
    pub fn open(report: &'a [u8]) -> Result<(ReportId, Self), StatsError> {
        const SHORT: StatsError = StatsError::BadReport("it ends inside its header");
        let (body, checksum) = report.split_last_chunk::<CHECKSUM_LEN>().ok_or(SHORT)?;
        let (magic, rest) = body.split_first_chunk().ok_or(SHORT)?;
        if *magic != MAGIC {
            return Err(StatsError::BadReport("it does not start with a report's magic number"));
        }
        let (&version, rest) = rest.split_first().ok_or(SHORT)?;
        // A later version may use another checksum. None will be one bit away from this version, so
        // a single flipped bit is damage.
        if (version ^ VERSION).count_ones() > 1 {
            return Err(StatsError::UnknownVersion(version));
        }
        if version != VERSION || xxh32(body, 0).to_le_bytes() != *checksum {
            return Err(StatsError::BadReport("the checksum is wrong, so it is damaged or cut"));
        }
        let (id, entries) = postcard::take_from_bytes(rest).map_err(|_| SHORT)?;
        Ok((id, Self(entries)))
    }

    /// The next key and its [`Entry`], or `None` at the end.
    pub fn next_entry<K, E>(&mut self) -> Result<Option<(K, E)>, StatsError>
    where
        (K, E): Deserialize<'a>,
    {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (entry, rest) = postcard::take_from_bytes(self.0)
            .map_err(|_| StatsError::BadReport("an entry is malformed, or from a later release"))?;
        self.0 = rest;
        Ok(Some(entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::{Kind, Stat, StatsOptions};

    #[test]
    fn a_report_has_the_documented_bytes_on_every_machine() {
        let mut mean = Stat::<[f64; 4]>::new(StatsOptions::new(Kind::Mean).with_window(4)).unwrap();
        mean.push_slice(&[0.5, 1.5]);
        let mut item = Series::<Item, [Item; 1]>::new(Kind::Item).unwrap();
        item.push(Item::Text("ok")).unwrap();
        let id = ReportId::new(7, 300, 2);
        let mut writer = ReportWriter::<[u8; 80]>::new(id).unwrap();
        writer.add(&["a", "bc"], &mean.ship()).unwrap();
        writer.add_items(&["d"], &item).unwrap();

        let body = [
            &b"BWst\x01\x07\xac\x02\x02"[..], // magic, version, id
            b"\x02\x01a\x02bc",               // key
            b"\x00\x01\x01\x01\x04\0\0\0",    // scalar, version, mean with a window of 4
            b"\x02\0\0\0\0\0\0\0\x40",        // two values, whose sum is 2.0
            b"\0\0\0\0\0\0\0\0",              // and no rounding error
            b"\x01\x01d",                     // key
            b"\x02\x01\x07\0\0\0\0",          // items, version, item with no options
            b"\x01\x03\x02ok",                // one value, text
        ]
        .concat();
        assert_eq!(writer.finish(), [&body[..], &xxh32(&body, 0).to_le_bytes()].concat());
    }
}
