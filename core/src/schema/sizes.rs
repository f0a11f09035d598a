//! A walk over a schema for firmware: only the sizes, and none of the flash that checking takes.

use super::{FieldKind, Schema};
use crate::DType;

/// The dtype and the size of a field that has rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FieldSize<'a> {
    pub(crate) dtype: DType,
    pub(crate) element_size: usize,
    pub(crate) row_bytes: usize,
    dims: &'a [u8],
}

impl FieldSize<'_> {
    pub(crate) fn row_shape(&self) -> impl Iterator<Item = usize> {
        let mut dims = self.dims;
        core::iter::from_fn(move || (!dims.is_empty()).then(|| varint(&mut dims)))
    }
}

/// The iterator of [`Schema::sizes`].
pub(crate) struct Sizes<'a>(&'a [u8]);

impl<'a> Schema<'a> {
    /// Each field that has rows.
    pub(crate) const fn sizes(&self) -> Sizes<'a> {
        Sizes(self.bytes)
    }
}

impl<'a> Sizes<'a> {
    #[inline(never)]
    pub(crate) const fn const_next(&mut self) -> Option<FieldSize<'a>> {
        while !self.0.is_empty() {
            let mut entry = sized(&mut self.0);
            let _path = sized(&mut entry);
            if let [kind, dtype, rest @ ..] = entry
                && *kind == FieldKind::Rows as u8
                && let Some(dtype) = DType::from_code(*dtype)
            {
                let (dims, element_size) = (sized(&mut { rest }), dtype.size());
                let (mut left, mut row_bytes) = (dims, element_size);
                while !left.is_empty() {
                    // A checked schema overflows only on the way to a dimension of 0.
                    row_bytes = row_bytes.wrapping_mul(varint(&mut left));
                }
                return Some(FieldSize { dtype, element_size, row_bytes, dims });
            }
        }
        None
    }
}

impl<'a> Iterator for Sizes<'a> {
    type Item = FieldSize<'a>;

    fn next(&mut self) -> Option<FieldSize<'a>> {
        self.const_next()
    }
}

#[inline(never)]
const fn varint(bytes: &mut &[u8]) -> usize {
    let (mut value, mut shift) = (0, 0);
    while let [byte, rest @ ..] = *bytes {
        value |= ((*byte & 0x7f) as usize).wrapping_shl(shift);
        (*bytes, shift) = (rest, shift + 7);
        if *byte < 0x80 {
            break;
        }
    }
    value
}

#[inline(never)]
const fn sized<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = varint(bytes);
    let Some((taken, rest)) = bytes.split_at_checked(len) else { return &[] };
    *bytes = rest;
    taken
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
        let sizes = schema.sizes().map(|field| (field.dtype, field.row_bytes));
        assert!(sizes.eq([(DType::U64, 8), (DType::I16, 1800)]));
        assert!(
            schema
                .sizes()
                .flat_map(|field| field.row_shape().collect::<std::vec::Vec<_>>())
                .eq([300, 3])
        );
    }
}
