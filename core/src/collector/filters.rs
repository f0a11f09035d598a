//! The encoders that a collector can be given. None needs a table or scratch memory.

use core::num::NonZeroU8;
use core::ops::Range;

use crate::codec::sensor::{self, Rows};
use crate::codec::{image, numeric};
use crate::lz4::BlockSize;
use crate::schema::FieldSize;
use crate::{DType, Filter, Shape};

/// A block that a filter has written.
pub(super) struct Block {
    pub(super) filter_code: NonZeroU8,
    pub(super) len: usize,
}

impl Block {
    #[inline(always)]
    fn new(filter: Filter, len: usize) -> Option<Self> {
        Some(Self { filter_code: NonZeroU8::new(filter.code())?, len })
    }
}

/// Encodes the field that starts at the given column of each row. `None` if it does not fit the output.
pub(super) type FieldEncoder = fn(&Rows<'_>, usize, &FieldSize<'_>, &mut [u8]) -> Option<Block>;

/// `None` for a filter that a collector does not have.
#[inline(always)]
pub(super) const fn encoder(filter: Filter) -> Option<FieldEncoder> {
    match filter {
        Filter::Auto | Filter::Sensor => Some(sensor),
        Filter::None => Some(|_, _, _, _| None),
        Filter::Image => Some(frames),
        Filter::Numeric => Some(|rows, column, field, output| {
            smaller(numeric::encode, rows, column, field, output)
        }),
        Filter::Delta => None,
    }
}

/// The maximum body size for `filter`. Only images justify a packet large enough to need the wide
/// header.
pub(super) const fn max_body_bytes(filter: Filter) -> usize {
    if let Filter::Image = filter { BlockSize::MiB4.bytes() } else { u16::MAX as usize }
}

pub(super) fn sensor(
    rows: &Rows<'_>,
    column: usize,
    field: &FieldSize<'_>,
    output: &mut [u8],
) -> Option<Block> {
    let len = sensor::encode(*rows, column..column + field.row_bytes, field.element_size, output)?;
    Block::new(Filter::Sensor, len)
}

/// `inline` for the same reason as its encoder.
#[cfg_attr(not(target_os = "none"), inline)]
pub(super) fn clocks(
    rows: &Rows<'_>,
    column: usize,
    field: &FieldSize<'_>,
    output: &mut [u8],
) -> Option<Block> {
    smaller(numeric::encode_integers, rows, column, field, output)
}

/// The smaller of the numeric filter's block and the sensor filter's. The sensor filter is the one
/// that may run twice, since it is much faster.
#[inline(always)]
fn smaller(
    numeric: impl Fn(Rows<'_>, Range<usize>, DType, &mut [u8]) -> Option<usize>,
    rows: &Rows<'_>,
    column: usize,
    field: &FieldSize<'_>,
    output: &mut [u8],
) -> Option<Block> {
    let sensor_len = sensor(rows, column, field, output).map(|block| block.len);
    let room = sensor_len.map_or(output.len(), |len| len - 1);
    match numeric(*rows, column..column + field.row_bytes, field.dtype, output.get_mut(..room)?) {
        Some(len) => Block::new(Filter::Numeric, len),
        None => sensor_len.and_then(|_| sensor(rows, column, field, output)),
    }
}

/// The image filter for a field with a height and a width, and the sensor filter for any other.
fn frames(
    rows: &Rows<'_>,
    column: usize,
    field: &FieldSize<'_>,
    output: &mut [u8],
) -> Option<Block> {
    let (mut axes, mut rank) = ([0; Shape::MAX_RANK], 0);
    for dim in field.row_shape().filter(|&dim| dim > 1) {
        *axes.get_mut(rank)? = dim;
        rank += 1;
    }
    let layout = image::ImageLayout::of(field.element_size, axes.get(..rank)?);
    match layout.filter(|_| rank > 1 && !field.dtype.is_float()) {
        Some(layout) => {
            let len =
                image::encode_scalar(*rows, column..column + field.row_bytes, &layout, output)?;
            Block::new(Filter::Image, len)
        }
        None => sensor(rows, column, field, output),
    }
}
