//! Changing the fields of rows. `model` does so at random.

use allocation_counter::measure;
use batchwire::replay::NO_ROW;
use batchwire::{ArrayView, Batch, DType};

use crate::rows::{FRAME, MIB, Table, buffer, noise, random_bytes, reloaded, transitions};

#[test]
fn a_changed_frame_changes_in_no_other_row_that_shared_it_and_the_buffer_saves_whole() {
    for channels_last in [false, true] {
        let (mut table, buffer) = (transitions(900, 1, channels_last, 1), buffer(100_000));
        buffer.extend(&table.rows(0..800)).unwrap();
        let oldest = buffer.ids().start;
        for id in (700..800).step_by(3) {
            table.0[0].bytes[id * 4 * FRAME..][..4 * FRAME]
                .copy_from_slice(&random_bytes(4 * FRAME, 1));
            buffer.update(&[id as u64], &table.rows(id..id + 1)[..1]).unwrap();
        }
        table.0[2].bytes[799 * 4 * FRAME..][..4 * FRAME]
            .copy_from_slice(&random_bytes(4 * FRAME, 2));
        buffer.update(&[799], &table.rows(799..800)[2..]).unwrap();
        assert!((oldest + 1..700).contains(&buffer.ids().start), "{buffer:?}");
        for compact in [false, true] {
            let loaded = reloaded(&buffer, compact);
            assert!(loaded.ids() == buffer.ids() && loaded.nbytes() <= buffer.nbytes());
            table.assert_held_by(&loaded);
            loaded.extend(&table.rows(800..900)).unwrap();
            table.assert_held_by(&reloaded(&loaded, false));
        }
    }
}

#[test]
fn small_fields_and_frames_that_are_as_they_were_take_no_memory() {
    let (mut table, buffer) = (transitions(300, 1, false, 1), buffer(MIB));
    buffer.extend(&table.rows(0..300)).unwrap();
    let usage = buffer.usage().unwrap();
    // As an add does, it first makes room for a row that does not shrink.
    buffer.update(&[0], &table.rows(0..1)).unwrap();
    let before = (buffer.nbytes(), usage);
    table.0[1].bytes.reverse();
    buffer.update(&Vec::from_iter(0..300), &table.rows(0..300)).unwrap();
    assert_eq!((buffer.nbytes(), buffer.usage().unwrap()), before);
    table.assert_held_by(&buffer);
}

#[test]
fn updating_the_same_rows_for_ever_keeps_them_and_keeps_to_the_budget() {
    // The first buffer has room to spare, and the second is full.
    for (rows, kept) in [(300, 300), (1200, 350)] {
        let (mut table, buffer) = (noise(rows, DType::F32, &[250]), buffer(MIB));
        buffer.extend(&table.rows(0..rows)).unwrap();
        let ids = Vec::from_iter(0..rows as u64);
        for round in 0..12 {
            table.0[0].bytes = random_bytes(rows * 1000, round);
            let (before, views) = (buffer.nbytes(), table.rows(0..rows));
            let real = measure(|| buffer.update(&ids, &views).unwrap());
            assert!(before + real.bytes_max as usize <= MIB, "{real:?} after {before}");
            assert!(buffer.len() >= kept, "{buffer:?} in round {round}");
        }
        table.assert_held_by(&buffer);
    }
}

#[test]
fn evicted_rows_are_ignored_the_later_update_counts_and_a_refusal_changes_nothing() {
    let (mut table, buffer): (Table, _) = (noise(500, DType::U8, &[100]), buffer(30_000));
    buffer.extend(&table.rows(0..500)).unwrap();
    let values = [[1u8; 100], [2; 100], [3; 100], [4; 100]];
    let four = ArrayView::new(values.as_flattened(), &[4, 100]).unwrap();
    buffer.update(&[499, 0, 499, NO_ROW], &[("x", four)]).unwrap();
    table.0[0].bytes[499 * 100..].fill(3);
    for (ids, fields, cause) in [
        (&[498, 498, 498, 500][..], vec![("x", four)], "row 500 has not been added"),
        (&[498; 3], vec![("x", four)], "axis 0 of the shape is 4, expected 3"),
        (
            &[498; 4],
            vec![("x", four), ("y", four)],
            r#"field "y": the schemas differ: the buffer has no such"#,
        ),
        (&[498], vec![("x", ArrayView::new(&[0i8; 100], &[1, 100]).unwrap())], "the dtype is i8"),
    ] {
        let error = buffer.update(ids, &fields).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    table.assert_held_by(&buffer);
}

#[test]
fn a_plane_that_no_link_could_reach_any_more_is_copied_forward_by_an_update() {
    // Half a gigabyte lies between the first row and its update.
    let (film, buffer, mut batch) = (random_bytes(2 * MIB, 1), buffer(700 * MIB), Batch::new());
    let frame = |row: usize| ArrayView::vector(&film[row * 1999..][..MIB]);
    for row in 0..520 {
        buffer.add(&[("frame", frame(row)), ("state", ArrayView::vector(&[0u8; 64]))]).unwrap();
    }
    let before = buffer.nbytes();
    let state = [("state", ArrayView::new(&[1u8; 64], &[1, 64]).unwrap())];
    [0, 519, 1].into_iter().for_each(|id| buffer.update(&[id], &state).unwrap());
    assert_eq!((buffer.nbytes() - before + MIB / 2) / MIB, 2);
    buffer.get(&[0], &mut batch).unwrap();
    assert!(batch.slice::<u8>("frame").unwrap() == frame(0).bytes());
    assert_eq!(batch.slice::<u8>("state").unwrap(), [1; 64]);
}

#[test]
fn a_full_buffer_keeps_its_rows_while_their_states_are_updated_again_and_again() {
    let state = |bytes| [("state", ArrayView::new::<u8>(bytes, &[256, 256]).unwrap())];
    let (buffer, states) =
        (buffer(MIB), Vec::from_iter((0..60).map(|seed| random_bytes(256 * 256, seed))));
    states[..20].iter().for_each(|bytes| _ = buffer.extend(&state(bytes)).unwrap());
    let (full, ids) = (buffer.len(), Vec::from_iter(buffer.ids().rev().step_by(5).take(256)));
    states[20..].iter().for_each(|bytes| buffer.update(&ids, &state(bytes)).unwrap());
    assert!(buffer.ids().start > 0 && buffer.len() > full * 9 / 10, "{full} {buffer:?}");
    for compact in [false, true] {
        let (loaded, mut batch) = (reloaded(&buffer, compact), Batch::new());
        loaded.get(&ids, &mut batch).unwrap();
        assert!(loaded.ids() == buffer.ids() && batch.bytes() == states[59]);
    }
}

#[test]
fn reloading_between_updates_of_frames_does_not_drain_a_buffer() {
    let stacks = |seed: u64| {
        let frames = random_bytes(67 * 200, seed);
        Vec::from_iter((0..64).map(|row| &frames[row * 200..][..800])).concat()
    };
    let add = |buffer: &batchwire::replay::ReplayBuffer, ids: Option<&[u64]>, seed| {
        let bytes = stacks(seed);
        let rows = [("obs", ArrayView::new(&bytes, &[64, 4, 200]).unwrap())];
        ids.map_or_else(|| buffer.extend(&rows).map(drop), |ids| buffer.update(ids, &rows))
            .unwrap();
    };
    let mut buffer = buffer(MIB / 2);
    (0..50).for_each(|seed| add(&buffer, None, seed));
    let (full, ids) = (buffer.len(), Vec::from_iter(buffer.ids().end - 64..buffer.ids().end));
    for seed in 50..110 {
        add(&buffer, Some(&ids), seed);
        if seed % 3 == 0 {
            buffer = reloaded(&buffer, true);
        }
    }
    assert!(buffer.len() > full / 2, "{full} {buffer:?}");
}
