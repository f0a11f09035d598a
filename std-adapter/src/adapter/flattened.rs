//! How the program stores a field when one row of it is too large for a packet.
//!
//! It becomes a dict of two fields. The first counts its rows, has no elements, and gives the row
//! shape in its key. The second is its elements as a vector, which may be cut anywhere. So a reader
//! that knows nothing of this gets every bit, in a value that it cannot take for the array.

use crate::packet::Packet;
use crate::schema::{Field, FieldKind, Schema, Segment};
use crate::{ErrorKind, Shape};

const ROWS: &str = "flattened rows of shape ";
const ELEMENTS: &str = "flattened elements";

/// Why a strict reader refuses packets that are in no whole run.
pub const NOT_WHOLE: ErrorKind =
    ErrorKind::Corrupt("a row that is spread over packets is not whole");

/// What a reader that salvages says of them.
pub fn left_out(packets: usize) -> String {
    format!("{packets} good packets are left out: the rest of their row is lost")
}

/// The keys of the two fields.
pub fn keys(row_shape: &[usize]) -> [String; 2] {
    [format!("{ROWS}{row_shape:?}"), ELEMENTS.into()]
}

/// Two fields that stand for one.
#[derive(Clone, Debug)]
pub struct Pair {
    /// The position of the field that counts the rows. The elements are the next.
    pub position: usize,
    /// The keys that lead to their dict.
    pub path: Vec<String>,
    /// That of the field that they stand for.
    pub row_shape: Vec<usize>,
    row_bytes: u64,
}

/// The pairs among the fields of `schema`, in order.
pub fn pairs(schema: Schema<'_>) -> impl Iterator<Item = Pair> {
    let neighbours = schema.fields().zip(schema.fields().skip(1)).enumerate();
    neighbours.filter_map(|(position, (count, elements))| pair(position, &count, &elements))
}

fn pair(position: usize, count: &Field<'_>, elements: &Field<'_>) -> Option<Pair> {
    let fits = *count.row_shape() == [0] && elements.row_shape().is_empty();
    if !fits || count.kind() != FieldKind::Rows || elements.kind() != FieldKind::Rows {
        return None;
    }
    let keys = |field: &Field<'_>| -> Option<Vec<String>> {
        let key = |segment| if let Segment::Key(key) = segment { Some(key.into()) } else { None };
        field.path().segments().map(key).collect()
    };
    let (mut path, mut other) = (keys(count)?, keys(elements)?);
    let row_shape: Vec<usize> = serde_json::from_str(path.pop()?.strip_prefix(ROWS)?).ok()?;
    let size = elements.dtype().size() as u64;
    let row_bytes = row_shape.iter().fold(size, |bytes, &dim| bytes.saturating_mul(dim as u64));
    let is_pair = other.pop()? == ELEMENTS && other == path && row_shape.len() < Shape::MAX_RANK;
    is_pair.then_some(Pair { position, path, row_shape, row_bytes })
}

/// Follows one source's packets of one schema. A flattened row is spread over a run of them, which
/// counts only if it is whole. Any other packet is a run of one.
#[derive(Debug)]
pub struct Runs {
    /// Each with the bytes that the open run has yet to give.
    pairs: Vec<(Pair, u64)>,
    /// The boot id and the sequence number that would continue that run, if there is one.
    next: Option<(u64, u64)>,
}

/// Where a packet stands in its run.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// It continues none, so a run that had not ended is broken.
    pub starts: bool,
    /// The run is whole with it.
    pub ends: bool,
}

impl Runs {
    /// For packets of `schema`.
    pub fn new(schema: Schema<'_>) -> Self {
        Self { pairs: pairs(schema).map(|pair| (pair, 0)).collect(), next: None }
    }

    /// Takes the next packet.
    pub fn follow(&mut self, packet: &Packet<'_>) -> Turn {
        let stamp = packet.stamp();
        let starts = self.next.take() != Some((stamp.boot, stamp.sequence));
        let (mut fields, mut ends) = (packet.fields().enumerate(), true);
        for (pair, due) in &mut self.pairs {
            let count = fields.find(|(position, _)| *position == pair.position);
            let owed = count.zip(fields.next()).and_then(|((_, count), (_, elements))| {
                let started = pair.row_bytes.saturating_mul(count.rows() as u64);
                let owed = started.saturating_add(if starts { 0 } else { *due });
                owed.checked_sub(elements.decoded_len() as u64)
            });
            // It has elements of a row whose start is lost.
            let Some(owed) = owed else { return Turn { starts, ends: false } };
            (*due, ends) = (owed, ends && owed == 0);
        }
        self.next = (!ends).then_some((stamp.boot, stamp.sequence.wrapping_add(1)));
        Turn { starts, ends }
    }
}
