//! What is taken, and what is refused.

use batchwire::replay::{ReplayBuffer, ReplayError, ReplayOptions};
use batchwire::schema::{Time, TimeUnit};
use batchwire::{ArrayView, Batch, DType, Nested};

use crate::rows::{MIB, buffer, noise};

#[test]
fn nested_values_come_back_nested_with_their_time_marks() {
    let time = |array: ArrayView<'static>| array.with_time(Time::elapsed(TimeUnit::Seconds));
    let value = |pair, step| {
        Nested::dict([
            ("obs", Nested::tuple([Nested::Leaf(pair), Nested::Tuple(Vec::new())])),
            ("info", Nested::None),
            ("step", Nested::Leaf(time(step).unwrap())),
        ])
    };
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    buffer.add(&value(ArrayView::vector(&[1u8, 2]), ArrayView::number(&7i64))).unwrap();
    let more = value(ArrayView::new(&[3u8, 4], &[1, 2]).unwrap(), ArrayView::vector(&[8i64]));
    buffer.extend(&more).unwrap();
    buffer.get(&[1, 0], &mut batch).unwrap();
    let pairs = ArrayView::new(&[3u8, 4, 1, 2], &[2, 2]).unwrap();
    assert_eq!(batch.nested(), value(pairs, ArrayView::vector(&[8i64, 7])));
}

#[test]
fn fields_are_matched_by_name_in_any_order() {
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    buffer.add(&[("a", ArrayView::number(&1u8)), ("b", ArrayView::number(&2u8))]).unwrap();
    buffer.add(&[("b", ArrayView::number(&4u8)), ("a", ArrayView::number(&3u8))]).unwrap();
    buffer.get(&[0, 1], &mut batch).unwrap();
    assert_eq!([batch.slice::<u8>("a").unwrap(), batch.slice("b").unwrap()], [[1, 3], [2, 4]]);
}

#[test]
fn rows_that_do_not_fit_the_schema_are_refused_by_name_and_change_nothing() {
    let buffer = buffer(MIB);
    let (a, b) = (ArrayView::new(&[0u8; 6], &[2, 3]).unwrap(), ArrayView::vector(&[0i32; 2]));
    buffer.extend(&[("a", a), ("b", b)]).unwrap();
    let before = (buffer.ids(), buffer.nbytes());
    let with_b = |b| Nested::dict([("a", Nested::Leaf(a)), ("b", b)]);
    let timed = b.with_time(Time::elapsed(TimeUnit::Seconds)).unwrap();
    let narrow = ArrayView::new(&[0u8; 4], &[2, 2]).unwrap();
    for (rows, field, cause) in [
        (Nested::dict([("a", a)]), "b", "the rows lack this field"),
        (Nested::dict([("a", a), ("b", b), ("c", b)]), "c", "the buffer has no such field"),
        (Nested::dict([("a", narrow), ("b", b)]), "a", "axis 1 of the shape is 2, expected 3"),
        (with_b(ArrayView::vector(&[0u32; 2]).into()), "b", "the dtype is u32, expected i32"),
        (with_b(ArrayView::vector(&[0i32; 3]).into()), "b", "axis 0 of the shape is 3, expected 2"),
        (with_b(ArrayView::new(&[0i32; 2], &[2, 1]).unwrap().into()), "b", "has 2 dimensions"),
        (with_b(ArrayView::number(&0i32).into()), "b", "a 0-d value has no rows"),
        (with_b(timed.into()), "b", "the time unit or epoch differs"),
        (with_b(Nested::None), "b", "None or empty"),
    ] {
        let Err(ReplayError::Data(error)) = buffer.extend(&rows) else { panic!("took {rows:?}") };
        assert!(error.field() == Some(field) && error.to_string().contains(cause), "{error}");
    }
    assert!(buffer.add(&[("a", a), ("b", b)]).is_err());
    assert_eq!((buffer.ids(), buffer.nbytes()), before);
}

#[test]
fn neither_refused_rows_nor_no_rows_fix_the_schema() {
    let buffer = buffer(MIB);
    let ragged = [("a", ArrayView::vector(&[1u8])), ("b", ArrayView::vector(&[1u8, 2]))];
    assert!(buffer.extend(&ragged).is_err());
    let hollow = buffer.extend(&ArrayView::new::<u8>(&[], &[usize::MAX, 0]).unwrap());
    assert!(hollow.unwrap_err().to_string().contains("a row must hold some data"));
    assert_eq!(buffer.extend(&ArrayView::vector::<f32>(&[])).unwrap(), 0..0);
    assert_eq!((buffer.schema(), buffer.nbytes()), (None, 0));
    assert_eq!(buffer.add(&ArrayView::number(&1i16)).unwrap(), 0);
}

#[test]
fn a_row_larger_than_the_budget_is_an_error_that_says_what_would_do() {
    let table = noise(3, DType::U8, &[MIB + 1]);
    let small = buffer(MIB);
    let Err(ReplayError::RowTooLarge { row_bytes, needed, max_bytes, .. }) =
        small.add(&table.row(0))
    else {
        panic!("the row was not refused")
    };
    assert_eq!((row_bytes, max_bytes, small.schema()), (MIB + 1, MIB, None));
    assert!(needed < MIB * 5 / 4, "{needed}");
    let enough = buffer(needed);
    enough.extend(&table.rows(0..3)).unwrap();
    assert_eq!(enough.ids(), 2..3);
    table.assert_held_by(&enough);
}

#[test]
fn the_largest_budget_takes_memory_only_as_rows_come() {
    let (buffer, table) = (buffer(usize::MAX), noise(4, DType::U8, &[4, 20, 20]));
    buffer.extend(&table.rows(0..4)).unwrap();
    assert!(buffer.nbytes() < MIB, "{buffer:?}");
    table.assert_held_by(&buffer);
}

#[test]
fn settings_out_of_range_are_refused() {
    let new = |options| ReplayBuffer::new(MIB, options).unwrap_err().to_string();
    assert!(new(ReplayOptions::new().with_max_rows(0)).contains("max_rows"));
    for alpha in [-0.1, f64::NAN, f64::INFINITY] {
        assert!(new(ReplayOptions::new().with_alpha(alpha)).contains("alpha"));
    }
}
