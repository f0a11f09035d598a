//! Where a field lies in nested dicts and tuples.

use core::fmt;

use crate::wire::{Cursor, Sink, check};
use crate::{Error, ErrorKind};

// A segment starts with a varint: one of these in its low two bits, and a number above them.
const KEY: usize = 0;
const INDEX: usize = 1;

/// One step into a nested value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Segment<'a> {
    /// A key of a dict: any text.
    Key(&'a str),
    /// A position in a tuple.
    Index(usize),
}

impl<'a> Segment<'a> {
    pub(super) const fn read(cursor: &mut Cursor<'a>) -> Result<Self, ErrorKind> {
        let head = check!(cursor.varint());
        match head & 3 {
            KEY => match str::from_utf8(check!(cursor.take(head >> 2))) {
                Ok(key) => Ok(Self::Key(key)),
                Err(_) => Err(ErrorKind::InvalidSchema("a key is not UTF-8")),
            },
            INDEX => Ok(Self::Index(head >> 2)),
            code => Err(ErrorKind::Unknown { what: "kind of path segment", code: code as u64 }),
        }
    }

    pub(super) const fn write(self, sink: &mut Sink<'_>) {
        match self {
            Self::Key(key) => {
                sink.varint(key.len() << 2 | KEY);
                sink.bytes(key.as_bytes());
            }
            // An index too large to shift stays large, and is refused as out of order.
            Self::Index(index) => sink.varint(index.saturating_mul(4) & !3 | INDEX),
        }
    }
}

impl fmt::Display for Segment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => f.write_str(key),
            Self::Index(index) => write!(f, "{index}"),
        }
    }
}

/// The steps from the root of a nested value to one leaf. A lone array has none.
///
/// It displays with `/` between the steps. That text is for people: a key may hold `/` too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Path<'a>(pub(super) &'a [u8]);

impl<'a> Path<'a> {
    /// The steps, outermost first.
    pub fn segments(&self) -> impl Iterator<Item = Segment<'a>> + Clone + use<'a> {
        let mut cursor = Cursor(self.0);
        core::iter::from_fn(move || {
            (!cursor.is_empty()).then(|| Segment::read(&mut cursor).ok())?
        })
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Joined(self.segments()).fmt(f)
    }
}

impl fmt::Debug for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.segments()).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Path<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.segments().for_each(|segment| defmt::write!(f, "/{}", segment));
    }
}

struct Joined<I>(I);

impl<'a, I: Iterator<Item = Segment<'a>> + Clone> fmt::Display for Joined<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.clone().enumerate().try_for_each(|(step, segment)| {
            f.write_str(if step == 0 { "" } else { "/" })?;
            write!(f, "{segment}")
        })
    }
}

/// Something that picks out one field.
///
/// - A `&str` is a key of the outermost dict, taken as it is: `/` is an ordinary character.
/// - An array or slice of [`Segment`]s, or a [`Path`], reaches into nested values.
/// - A `usize` is a position among the fields. A lone array is field 0.
pub trait FieldKey: sealed::Key {}

impl<K: sealed::Key> FieldKey for K {}

mod sealed {
    use super::*;

    pub trait Key {
        fn selects(&self, position: usize, path: Path<'_>) -> bool;
        fn name(&self, error: Error) -> Error;
    }

    impl Key for usize {
        fn selects(&self, position: usize, _: Path<'_>) -> bool {
            *self == position
        }

        fn name(&self, error: Error) -> Error {
            error.in_field(format_args!("#{self}"))
        }
    }

    impl Key for &str {
        fn selects(&self, position: usize, path: Path<'_>) -> bool {
            [Segment::Key(self)].selects(position, path)
        }

        fn name(&self, error: Error) -> Error {
            error.in_field(self)
        }
    }

    impl Key for Path<'_> {
        fn selects(&self, _: usize, path: Path<'_>) -> bool {
            *self == path
        }

        fn name(&self, error: Error) -> Error {
            error.in_field(self)
        }
    }

    impl Key for &[Segment<'_>] {
        fn selects(&self, _: usize, path: Path<'_>) -> bool {
            path.segments().eq(self.iter().copied())
        }

        fn name(&self, error: Error) -> Error {
            error.in_field(Joined(self.iter().copied()))
        }
    }

    impl<const N: usize> Key for [Segment<'_>; N] {
        fn selects(&self, position: usize, path: Path<'_>) -> bool {
            self.as_slice().selects(position, path)
        }

        fn name(&self, error: Error) -> Error {
            self.as_slice().name(error)
        }
    }
}
