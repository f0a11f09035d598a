//! Schemas: the fields of a batch, and how they nest.
//!
//! A [`Schema`] is a view of checked bytes, the same that a packet carries. Firmware builds one at
//! compile time:
//!
//! ```
//! use batchwire_core::schema::{FieldSpec, Schema, Time, TimeUnit};
//! use batchwire_core::{DType, schema};
//!
//! const IMU: Schema = schema![
//!     FieldSpec::new("time", DType::U32, &[]).with_time(Time::elapsed(TimeUnit::Microseconds)),
//!     FieldSpec::new("accel", DType::I16, &[3]),
//! ];
//! let (position, accel) = IMU.find("accel")?;
//! assert_eq!((position, accel.row_bytes()), (1, 6));
//! # Ok::<(), batchwire_core::Error>(())
//! ```

pub(crate) mod build;
mod field;
pub(crate) mod finder;
mod meaning;
mod path;
mod sizes;
mod time;
mod validate;

use core::fmt;

pub use build::{FieldSpec, SchemaBuilder};
pub use field::{Field, FieldKind, Leaf};
#[doc(hidden)]
pub use meaning::{Attribute, describe};
pub use path::{FieldKey, Path, Segment};
pub(crate) use sizes::FieldSize;
pub use time::{Epoch, Time, TimeUnit};

use crate::wire::Cursor;
use crate::{Error, ErrorKind, Limits, Result, checksum};

/// The fields of a batch, and how they nest. No row count is part of it.
#[derive(Clone, Copy)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Schema<'a> {
    bytes: &'a [u8],
    hash: u32,
    fields: usize,
}

impl<'a> Schema<'a> {
    /// The schema of an empty dict.
    pub const EMPTY: Schema<'static> = crate::schema![FieldSpec::empty_dict(&[])];

    /// Checks the bytes of a schema.
    pub fn parse(bytes: &'a [u8], limits: &Limits) -> Result<Self> {
        Self::const_parse(bytes, limits).map_err(|(kind, path)| match path {
            Some(path) => Error::from(kind).in_field(path),
            None => kind.into(),
        })
    }

    const fn const_parse(bytes: &'a [u8], limits: &Limits) -> Result<Self, validate::Refusal<'a>> {
        match validate::count_fields(bytes, limits) {
            Ok(fields) => Ok(Self { bytes, hash: checksum::const_crc32(bytes), fields }),
            Err(refusal) => Err(refusal),
        }
    }

    /// Reassembles a validated schema from what its accessors returned.
    #[doc(hidden)]
    pub const fn from_parts(bytes: &'a [u8], hash: u32, fields: usize) -> Self {
        Self { bytes, hash, fields }
    }

    /// The schema as a packet stores it.
    pub const fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The number by which packets name it.
    pub const fn hash(&self) -> u32 {
        self.hash
    }

    /// How many fields hold data.
    pub const fn field_count(&self) -> usize {
        self.fields
    }

    /// The fields that hold data, in order.
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + Clone + use<'a> {
        Fields::of(self)
    }

    /// Every leaf of the nested value, depth first: the fields, and the leaves with no data.
    pub fn leaves(&self) -> impl Iterator<Item = (Path<'a>, Leaf<'a>)> + Clone + use<'a> {
        let mut cursor = Cursor(self.bytes);
        core::iter::from_fn(move || {
            (!cursor.is_empty()).then(|| field::read_leaf(&mut cursor).ok())?
        })
    }

    /// A field and its position among [`fields`](Self::fields).
    pub fn find(&self, key: impl FieldKey) -> Result<(usize, Field<'a>)> {
        let found = self.fields().enumerate().find(|(at, field)| key.selects(*at, field.path()));
        found.ok_or_else(|| key.name(ErrorKind::NoSuchField.into()))
    }
}

/// The iterator of [`Schema::fields`].
#[derive(Clone, Debug)]
pub(crate) struct Fields<'a>(Cursor<'a>);

impl<'a> Fields<'a> {
    pub(crate) const fn of(schema: &Schema<'a>) -> Self {
        Self(Cursor(schema.bytes))
    }

    pub(crate) const fn const_next(&mut self) -> Option<Field<'a>> {
        // Reading on would find the end too, but by way of an error, which is slow.
        while !self.0.is_empty()
            && let Ok((_, leaf)) = field::read_leaf(&mut self.0)
        {
            if let Leaf::Field(field) = leaf {
                return Some(field);
            }
        }
        None
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    fn next(&mut self) -> Option<Field<'a>> {
        self.const_next()
    }
}

impl PartialEq for Schema<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Schema<'_> {}

impl fmt::Debug for Schema<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.leaves()).finish()
    }
}
