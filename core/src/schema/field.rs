//! One entry of a schema, as it is read.

use core::fmt;

use super::{Path, Time};
use crate::wire::{Cursor, check};
use crate::{ArrayView, DType, Error, ErrorKind, Shape};

// The codes of the leaves that hold no data follow on from those of `FieldKind`.
pub(super) const NONE: u8 = 3;
pub(super) const EMPTY_DICT: u8 = 4;
pub(super) const EMPTY_TUPLE: u8 = 5;

/// The tag of the attribute that holds a [`Time`]. An even tag may be skipped.
pub(super) const TIME: usize = 2;

/// A leaf of a nested value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Leaf<'a> {
    /// An array or a number.
    Field(Field<'a>),
    /// `None`.
    None,
    /// A dict with no keys.
    EmptyDict,
    /// A tuple with no items.
    EmptyTuple,
}

/// Whether a field has rows.
// The discriminants are the codes that a schema stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum FieldKind {
    /// An array of one dimension or more, the first of which counts rows.
    Rows,
    /// A 0-d array.
    Scalar,
    /// A plain number.
    Number,
}

/// A leaf that holds data: its path, its dtype and the shape of one row.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Field<'a> {
    path: Path<'a>,
    kind: FieldKind,
    dtype: DType,
    time: Option<Time>,
    /// The rest of its entry: a varint for each dimension of a row, and then the attributes.
    tail: &'a [u8],
    rank: usize,
    row_bytes: usize,
}

impl<'a> Field<'a> {
    /// Where it lies in the nested value.
    pub const fn path(&self) -> Path<'a> {
        self.path
    }

    /// Whether it has rows.
    pub const fn kind(&self) -> FieldKind {
        self.kind
    }

    /// The type of its elements.
    pub const fn dtype(&self) -> DType {
        self.dtype
    }

    /// What its integers count, if they are times.
    pub const fn time(&self) -> Option<Time> {
        self.time
    }

    /// The bytes of one row, or of a 0-d value.
    pub const fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    /// The shape of one row.
    pub fn row_shape(&self) -> Shape {
        self.after(Shape::SCALAR)
    }

    /// The shape of an array of `rows` rows; empty for a 0-d value.
    pub fn shape(&self, rows: usize) -> Shape {
        let mut shape = Shape::SCALAR;
        if self.kind == FieldKind::Rows {
            shape.push(rows);
        }
        self.after(shape)
    }

    fn after(&self, mut shape: Shape) -> Shape {
        let mut dims = Cursor(self.tail);
        for _ in 1..self.rank {
            shape.push(dims.varint().unwrap_or(0));
        }
        shape
    }

    /// Its attributes, as they are stored.
    pub(super) const fn attributes(&self) -> &'a [u8] {
        let (mut tail, mut rank) = (Cursor(self.tail), self.rank);
        while rank > 1 && tail.varint().is_ok() {
            rank -= 1;
        }
        tail.0
    }

    /// The dimensions of its arrays, the rows counted.
    pub(crate) const fn rank(&self) -> usize {
        self.rank
    }

    /// Views `bytes`, which hold `rows` rows of this field.
    pub(crate) fn view<'b>(&self, rows: usize, bytes: &'b [u8]) -> ArrayView<'b> {
        let is_number = self.kind == FieldKind::Number;
        ArrayView { dtype: self.dtype, is_number, time: self.time, shape: self.shape(rows), bytes }
    }

    /// An error that names this field.
    pub(crate) fn error(&self, error: impl Into<Error>) -> Error {
        error.into().in_field(self.path)
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}{:?}", self.kind, self.dtype, self.row_shape())?;
        self.time.map_or(Ok(()), |time| write!(f, " as {time:?}"))
    }
}

// Every walk over a packet or a batch runs these four, so they are inlined: as calls, they spend
// most of their time moving results. Firmware cannot spare the flash for that.

/// Takes the next entry apart into its path and the bytes after that.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) const fn split_entry<'a>(
    cursor: &mut Cursor<'a>,
) -> Result<(Path<'a>, Cursor<'a>), ErrorKind> {
    let mut entry = Cursor(check!(cursor.sized()));
    Ok((Path(check!(entry.sized())), entry))
}

#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) const fn read_leaf<'a>(
    cursor: &mut Cursor<'a>,
) -> Result<(Path<'a>, Leaf<'a>), ErrorKind> {
    let (path, entry) = check!(split_entry(cursor));
    Ok((path, check!(parse_leaf(path, entry))))
}

#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) const fn parse_leaf<'a>(
    path: Path<'a>,
    mut entry: Cursor<'a>,
) -> Result<Leaf<'a>, ErrorKind> {
    let mut leaf = match check!(entry.byte()) {
        0 => Leaf::Field(check!(parse_field(path, FieldKind::Rows, &mut entry))),
        1 => Leaf::Field(check!(parse_field(path, FieldKind::Scalar, &mut entry))),
        2 => Leaf::Field(check!(parse_field(path, FieldKind::Number, &mut entry))),
        NONE => Leaf::None,
        EMPTY_DICT => Leaf::EmptyDict,
        EMPTY_TUPLE => Leaf::EmptyTuple,
        code => return Err(ErrorKind::Unknown { what: "kind of leaf", code: code as u64 }),
    };
    while !entry.is_empty() {
        let (tag, value) = (check!(entry.varint()), check!(entry.sized()));
        if tag % 2 == 1 {
            return Err(ErrorKind::Unknown { what: "field attribute", code: tag as u64 });
        }
        if let (TIME, Leaf::Field(field)) = (tag, &mut leaf) {
            check!(Time::check(field.dtype));
            field.time = Time::from_bytes(value);
        }
    }
    Ok(leaf)
}

#[cfg_attr(not(target_os = "none"), inline(always))]
const fn parse_field<'a>(
    path: Path<'a>,
    kind: FieldKind,
    entry: &mut Cursor<'a>,
) -> Result<Field<'a>, ErrorKind> {
    let code = check!(entry.byte());
    let Some(dtype) = DType::from_code(code) else {
        return Err(ErrorKind::Unknown { what: "dtype", code: code as u64 });
    };
    let (mut rank, mut tail, mut row_bytes) = (0, entry.0, dtype.size());
    if let FieldKind::Rows = kind {
        let len = check!(entry.varint());
        tail = entry.0;
        let mut cursor = Cursor(check!(entry.take(len)));
        rank = 1;
        while !cursor.is_empty() {
            // Saturating, because a later dimension of 0 makes any product fit.
            row_bytes = row_bytes.saturating_mul(check!(cursor.varint()));
            rank += 1;
        }
    }
    if row_bytes > isize::MAX as usize {
        return Err(ErrorKind::Overflow);
    }
    Ok(Field { path, kind, dtype, time: None, tail, rank, row_bytes })
}
