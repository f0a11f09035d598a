//! How a field is stored when one row of it is too large for a packet.
//!
//! It becomes a dict of two fields. The first counts its rows, has no elements, and gives the row
//! shape in its key. The second is its elements as a vector, which may be cut anywhere. So a reader
//! that knows nothing of this gets every bit, in a value that it cannot take for the array.

use batchwire::schema::{Field, FieldKind};
use batchwire::{ArrayView, Shape};

use crate::formats::Column;

const ROWS: &str = "flattened rows of shape ";
const ELEMENTS: &str = "flattened elements";

/// The two fields, by their keys, of a packet in which `rows` rows of `column` start.
pub fn fields<'a>(
    column: &Column,
    rows: usize,
    bytes: &'a [u8],
) -> batchwire::Result<[(String, ArrayView<'a>); 2]> {
    let count = ArrayView::from_bytes(column.dtype, &[rows, 0], &[])?;
    let elements = column.view(&[bytes.len() / column.dtype.size()], bytes)?;
    Ok([(format!("{ROWS}{:?}", column.row_shape), count), (ELEMENTS.into(), elements)])
}

/// The field that these two stand for, if they are such a pair.
pub fn column(count: &Field<'_>, elements: &Field<'_>) -> Option<Column> {
    let has_rows = count.kind() == FieldKind::Rows && elements.kind() == FieldKind::Rows;
    let (mut count, mut column) = (Column::of(count), Column::of(elements));
    let shape = count.path.pop()?;
    let shape: Vec<usize> = serde_json::from_str(shape.strip_prefix(ROWS)?).ok()?;
    let is_pair = column.path.pop()? == ELEMENTS && column.path == count.path;
    let fits =
        count.row_shape == [0] && column.row_shape.is_empty() && shape.len() < Shape::MAX_RANK;
    (has_rows && is_pair && fits).then_some(Column { row_shape: shape, ..column })
}
