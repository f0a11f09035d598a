//! Joining into memory that a binding owns.

use batchwire::adapter::{Gathered, Join, Purpose, Threads};
use batchwire::schema::FieldKind;
use batchwire::stream::{Mode, Reader, Writer};
use batchwire::{ArrayView, Axis, ErrorKind, Input, Limits, pack};

fn plan<'a>(inputs: &'a [Input<'a>], purpose: Purpose) -> Join<'a> {
    Join::new(inputs, purpose, Axis::Rows, Limits::DEFAULT).unwrap()
}

/// Loads a stream whose packet `n` holds `n` as a row and as a number, and says whether it repeats.
/// Gives the number's kind, and the bytes of both fields.
fn load(repeats: &[bool]) -> (FieldKind, Vec<u8>, Vec<u8>) {
    let mut writer = Writer::recording(Vec::new()).unwrap();
    for (n, &repeats) in (0u8..).zip(repeats) {
        let row = [n];
        let value = [("row", ArrayView::vector(&row)), ("number", ArrayView::number(&n))];
        let metadata: &[u8] = if repeats { b"0-d values repeat 1" } else { b"other" };
        writer.write_with_metadata(&value, metadata).unwrap();
    }
    let stream = writer.finish().unwrap();
    let (mut reader, mut gathered) = (Reader::new(stream.as_slice()), Gathered::default());
    while let Some(packet) = reader.next_packet().unwrap() {
        gathered.push(&packet).unwrap();
    }
    let (inputs, _) = gathered.inputs(Mode::Strict, &Limits::DEFAULT).unwrap();
    let plan = plan(&inputs, Purpose::Load);
    let (schema, rows) = plan.outline();
    let (kind, rows) = (schema.find("number").unwrap().1.kind(), rows.collect::<Vec<_>>());
    let (mut row, mut number) = (vec![9; rows[0]], vec![9; rows[1]]);
    plan.decode(&mut [&mut row, &mut number], Threads(1)).unwrap();
    (kind, row, number)
}

#[test]
fn loading_counts_0_d_values_that_repeat_once_and_stacks_the_others() {
    assert_eq!(load(&[false]), (FieldKind::Number, vec![0], vec![0]));
    assert_eq!(load(&[false, true, true]), (FieldKind::Number, vec![0, 1, 2], vec![0]));
    assert_eq!(load(&[true, true]), (FieldKind::Number, vec![0, 1], vec![0]));
    assert_eq!(load(&[false, true, false]), (FieldKind::Rows, vec![0, 1, 2], vec![0, 2]));
}

#[test]
fn memory_of_the_wrong_size_is_refused_and_left_alone() {
    let packet = pack(&[("x", ArrayView::vector(&[1u8, 2]))]).unwrap();
    let (inputs, mut short) = ([Input::from(&packet); 2], [0; 3]);
    let error = plan(&inputs, Purpose::Concat).decode(&mut [&mut short], Threads(1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LengthMismatch { expected: 4, found: 3 });
    assert_eq!((error.field(), short), (Some("x"), [0; 3]));
    assert!(
        plan(&inputs, Purpose::Concat).decode(&mut [] as &mut [&mut [u8]], Threads(1)).is_err()
    );
}
