//! Plain numbers, which take a field's dtype, and the casting of arrays in a buffer that is `like` a row.

use batchwire::replay::{ReplayBuffer, ReplayError, ReplayOptions};
use batchwire::{ArrayView, Batch};

use crate::rows::{MIB, buffer, reloaded};

#[test]
fn a_plain_number_takes_the_fields_dtype_if_it_fits_and_an_array_never_does() {
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    let add = |reward, action| buffer.add(&[("reward", reward), ("action", action)]);
    add(ArrayView::number(&0.5f32), ArrayView::number(&1u8)).unwrap();
    add(ArrayView::number(&-100i64), ArrayView::number(&255i64)).unwrap();
    add(ArrayView::number(&0.1f64), ArrayView::number(&3u64)).unwrap();
    for (reward, action, cause) in [
        (
            ArrayView::number(&1e39f64),
            ArrayView::number(&1u8),
            r#"field "reward": 1e39 does not fit f32"#,
        ),
        (
            ArrayView::number(&1f32),
            ArrayView::number(&-1i64),
            r#"field "action": -1 does not fit u8"#,
        ),
        (ArrayView::number(&1f32), ArrayView::number(&1f64), "the dtype is f64, expected u8"),
        (ArrayView::number(&true), ArrayView::number(&1u8), "the dtype is bool, expected f32"),
        (
            ArrayView::new(&[1i64], &[]).unwrap(),
            ArrayView::number(&1u8),
            "the dtype is i64, expected f32",
        ),
    ] {
        let error = add(reward, action).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    buffer.get(&Vec::from_iter(buffer.ids()), &mut batch).unwrap();
    assert_eq!(batch.slice::<f32>("reward").unwrap(), [0.5, -100.0, 0.1]);
    assert_eq!(batch.slice::<u8>("action").unwrap(), [1, 255, 3]);
}

#[test]
fn a_buffer_that_is_like_a_row_casts_arrays_and_still_does_after_a_reload() {
    let like = [("x", ArrayView::vector(&[0f32; 20])), ("n", ArrayView::number(&0i8))];
    let new = ReplayBuffer::like(&like, MIB, ReplayOptions::new()).unwrap();
    assert!(new.is_empty() && new.schema().is_some());
    let (buffer, mut batch) = (reloaded(&new, false), Batch::new());
    let x = ArrayView::new(&[0.1f64; 40], &[2, 20]).unwrap();
    let error = buffer.extend(&[("x", x), ("n", ArrayView::vector(&[1u64, 128]))]).unwrap_err();
    assert!(matches!(error, ReplayError::OutOfRange { .. }) && buffer.is_empty(), "{error}");
    assert!(buffer.extend(&[("x", x), ("n", ArrayView::vector(&[1f32, 2.0]))]).is_err());
    buffer.extend(&[("n", ArrayView::vector(&[true, false])), ("x", x)]).unwrap();
    buffer.update(&[1], &[("x", ArrayView::new(&[7u16; 20], &[1, 20]).unwrap())]).unwrap();
    buffer.get(&[0, 1], &mut batch).unwrap();
    assert_eq!(batch.slice::<f32>("x").unwrap(), [[0.1; 20], [7.0; 20]].concat());
    assert_eq!(batch.slice::<i8>("n").unwrap(), [1, 0]);
}
