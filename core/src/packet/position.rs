//! The item that says where a packet's rows lie among its source's, and when they were sampled.

use crate::ErrorKind;
use crate::wire::Cursor;

const MALFORMED: ErrorKind = ErrorKind::Corrupt("a packet's row index or times are malformed");

/// The index of a packet's first row, and the sampling times of its rows if the source gave them.
///
/// A packet's rows are consecutive: row `i` has the index `first_index + i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Position<'a> {
    first_index: u64,
    rows: u64,
    /// The times of the first row and the last.
    ends_us: Option<(u64, u64)>,
    spans: &'a [u8],
}

impl<'a> Position<'a> {
    /// Checks the item of a packet of `rows` rows.
    pub(crate) fn read(item: &'a [u8], rows: u64) -> Result<Self, ErrorKind> {
        let mut cursor = Cursor(item);
        let first_index = varint(&mut cursor)?;
        first_index.checked_add(rows).ok_or(MALFORMED)?;
        if cursor.is_empty() {
            return Ok(Self { first_index, rows, ends_us: None, spans: &[] });
        }
        let first = varint(&mut cursor)?;
        let (spans, mut last) = (cursor.0, first);
        let mut left = rows.checked_sub(1).ok_or(MALFORMED)?;
        while left > 0 {
            let (micros, rows) = span(&mut cursor, left)?;
            (last, left) = (last.checked_add(micros).ok_or(MALFORMED)?, left - rows);
        }
        let position = Self { first_index, rows, ends_us: Some((first, last)), spans };
        cursor.is_empty().then_some(position).ok_or(MALFORMED)
    }

    /// The number of rows that the source sampled in this boot before this packet's first,
    /// including dropped ones. It does not wrap.
    pub const fn first_index(&self) -> u64 {
        self.first_index
    }

    /// When the first row was sampled, in microseconds on the source's clock. It does not wrap.
    pub fn first_time_us(&self) -> Option<u64> {
        self.ends_us.map(|(first, _)| first)
    }

    /// When the last row was sampled.
    pub fn last_time_us(&self) -> Option<u64> {
        self.ends_us.map(|(_, last)| last)
    }

    /// When each row was sampled, in order. The times never decrease.
    pub fn times_us(&self) -> Option<impl Iterator<Item = u64> + Clone + use<'a>> {
        let (spans, left) = (Cursor(self.spans), self.rows);
        let line = Line { whole: 0, part: 0, rows: 1, error: 0 };
        Some(RowTimes { spans, left, in_span: 1, time: self.first_time_us()?, line })
    }
}

/// The iterator of [`Position::times_us`].
#[derive(Clone)]
struct RowTimes<'a> {
    spans: Cursor<'a>,
    left: u64,
    in_span: u64,
    time: u64,
    line: Line,
}

/// Steps of `whole + part / rows` microseconds, rounded down without accumulating error.
#[derive(Clone, Copy)]
struct Line {
    whole: u64,
    part: u64,
    rows: u64,
    error: u64,
}

impl Iterator for RowTimes<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        if self.in_span == 0 {
            let (micros, rows) = span(&mut self.spans, self.left).ok()?;
            self.line = Line { whole: micros / rows, part: micros % rows, rows, error: 0 };
            self.in_span = rows;
        }
        let Line { whole, part, rows, error } = self.line;
        let carries = error >= rows - part;
        self.line.error = if carries { error - (rows - part) } else { error + part };
        self.time += whole + u64::from(carries);
        (self.in_span, self.left) = (self.in_span - 1, self.left - 1);
        Some(self.time)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = usize::try_from(self.left).ok();
        (left.unwrap_or(usize::MAX), left)
    }
}

/// The microseconds and the rows of the next span, when `left` rows are yet to be covered.
fn span(cursor: &mut Cursor<'_>, left: u64) -> Result<(u64, u64), ErrorKind> {
    let micros = varint(cursor)?;
    if cursor.is_empty() {
        return Ok((micros, left));
    }
    let rows = varint(cursor)?;
    (1..left).contains(&rows).then_some((micros, rows)).ok_or(MALFORMED)
}

/// As [`Cursor::varint`], but 64 bits wide on every machine.
fn varint(cursor: &mut Cursor<'_>) -> Result<u64, ErrorKind> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = cursor.byte()?;
        let bits = u64::from(byte & 0x7f);
        if (bits << shift) >> shift != bits || (byte == 0 && shift > 0) {
            break;
        }
        value |= bits << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(MALFORMED)
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn times(item: &[u8], rows: u64) -> Vec<u64> {
        Position::read(item, rows).unwrap().times_us().unwrap().collect()
    }

    #[test]
    fn rows_lie_evenly_within_each_span_rounded_down() {
        assert_eq!(times(&[7, 100], 1), [100]);
        assert_eq!(times(&[7, 100, 10], 5), [100, 102, 105, 107, 110]);
        assert_eq!(times(&[7, 100, 10, 3, 0, 1, 50], 7), [100, 103, 106, 110, 110, 135, 160]);
    }

    #[test]
    fn an_index_may_stand_alone_and_have_64_bits() {
        let position = Position::read(&[0x80, 0x80, 0x80, 0x80, 0x80, 1], 3).unwrap();
        assert_eq!((position.first_index(), position.first_time_us()), (1 << 35, None));
    }

    #[test]
    fn spans_that_do_not_cover_the_rows_exactly_are_refused() {
        const MAX: [u8; 10] = [255, 255, 255, 255, 255, 255, 255, 255, 255, 1];
        let overflowing = [&[0][..], &MAX, &[1]].concat();
        let cases: [(&[u8], u64); 10] = [
            (&[], 1),
            (&[0x80, 0], 1),
            (&MAX, 1),
            (&[0, 5], 0),
            (&[0, 5], 2),
            (&[0, 5, 1], 1),
            (&[0, 5, 1, 0, 1], 3),
            (&[0, 5, 1, 2], 3),
            (&[0, 5, 1, 1], 3),
            (&overflowing, 2),
        ];
        for (item, rows) in cases {
            assert!(Position::read(item, rows).is_err(), "{item:?} for {rows} rows");
        }
    }
}
