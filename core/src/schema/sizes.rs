//! A walk over a schema for firmware: only the sizes, and none of the flash that checking takes.

use super::{FieldKind, Schema};
use crate::DType;

impl Schema<'_> {
    /// The bytes of an element and of a row, for each field that has rows.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut entries = self.bytes;
        core::iter::from_fn(move || {
            loop {
                let mut entry = sized(&mut entries)?;
                let _path = sized(&mut entry)?;
                if let [kind, dtype, rest @ ..] = entry
                    && *kind == FieldKind::Rows as u8
                {
                    let (size, mut dims) =
                        (DType::from_code(*dtype)?.size(), sized(&mut { rest })?);
                    let row_bytes =
                        core::iter::from_fn(|| varint(&mut dims)).fold(size, usize::wrapping_mul);
                    return Some((size, row_bytes));
                }
            }
        })
    }
}

#[inline(never)]
fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let len = 1 + bytes.iter().position(|&byte| byte < 0x80)?;
    Some(
        bytes
            .split_off(..len)?
            .iter()
            .rfold(0, |value, &byte| value << 7 | usize::from(byte & 0x7f)),
    )
}

#[inline(never)]
fn sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = varint(bytes)?;
    bytes.split_off(..len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{FieldSpec, Segment, Time, TimeUnit};

    #[test]
    fn the_sizes_are_those_of_the_fields() {
        let schema = crate::schema![
            FieldSpec::new("t", DType::U64, &[]).with_time(Time::elapsed(TimeUnit::Seconds)),
            FieldSpec::none(&[Segment::Key("nothing")]),
            FieldSpec::nested(&[Segment::Key("a"), Segment::Index(0)], DType::I16, &[300, 3]),
        ];
        assert!(schema.sizes().eq([(8, 8), (2, 1800)]));
    }
}
