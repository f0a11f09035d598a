//! Saved buffers: what they hold, and what loading refuses.

use std::fs;
use std::path::{Path, PathBuf};

use batchwire::replay::{AddOptions, LoadOptions, ReplayBuffer, ReplayError};
use batchwire::stream::{Reader, Writer};
use batchwire::{ArrayView, Batch, DType};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rows::{MIB, buffer, counting, noise, reloaded, saved, transitions};

pub fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("buffer.bwire");
    (folder, path)
}

pub fn load(path: &Path) -> Result<ReplayBuffer, ReplayError> {
    ReplayBuffer::load(path, LoadOptions::new())
}

fn settings() -> Value {
    json!({
        "replay_buffer": 1, "max_bytes": MIB, "max_rows": 3, "alpha": 1.0,
        "first_id": 2, "rows": 3, "top_mass": 4.0, "random_state": 1,
    })
}

/// Writes the rows 2, 3 and 4 as `docs/stored.md` says that a saved buffer has them.
fn write_by_the_manual(path: &Path, settings: &Value, scaled: &[f32]) {
    let mut writer = Writer::create(path).unwrap();
    let scaled: Vec<u8> = scaled.iter().flat_map(|value| value.to_le_bytes()).collect();
    let text = settings.to_string();
    writer.write_with_metadata(&ArrayView::vector::<u64>(&[]), text.as_bytes()).unwrap();
    writer.write_with_metadata(&ArrayView::vector(&[2u64, 3, 4]), &scaled).unwrap();
    writer.commit().unwrap();
}

#[test]
fn a_saved_buffer_is_an_ordinary_stream_of_its_rows_with_the_rest_as_metadata() {
    let ((_folder, path), buffer) = (place(), counting(5, 3, 1.0));
    buffer.update_priorities(&[2, 3], &[0.5, 4.0]).unwrap();
    buffer.save(&path).unwrap();
    let mut reader = Reader::open(&path).unwrap();
    let first = reader.next_packet().unwrap().unwrap();
    let mut expected = settings();
    expected["max_bytes"] = json!(64 * MIB);
    expected["hints"] = json!({"version": 1, "page_bytes": 65_536, "offset": 0, "log_bytes": 0});
    assert_eq!(serde_json::from_slice::<Value>(first.metadata().unwrap()).unwrap(), expected);
    assert_eq!((first.rows(), Some(first.schema())), (0, buffer.schema()));
    let rows = reader.next_packet().unwrap().unwrap();
    assert_eq!(rows.metadata().unwrap(), [0.5f32, 4.0, 1.0].map(f32::to_le_bytes).concat());
    assert_eq!(batchwire::unpack(rows).unwrap().slice::<u64>(0).unwrap(), [2, 3, 4]);
    assert!(reader.next_packet().unwrap().is_none());
}

#[test]
fn a_file_that_is_written_by_the_manual_loads_and_draws_by_splitmix64() {
    let ((_folder, path), mut settings, mut batch) = (place(), settings(), Batch::new());
    (settings["random_state"], settings["from a later release"]) = (json!(0), json!(true));
    write_by_the_manual(&path, &settings, &[0.0, 2.0, 0.0]);
    let buffer = load(&path).unwrap();
    // From a state of 0, SplitMix64 gives 0xe220…, 0x6e78… and 0x06c4….
    assert_eq!(buffer.sample(3, &mut batch).unwrap(), [4, 3, 2]);
    assert_eq!(batch.slice::<u64>(0).unwrap(), [4, 3, 2]);
    assert_eq!((buffer.add(&ArrayView::number(&5u64)).unwrap(), buffer.ids()), (5, 3..6));
    let (ids, weights) = buffer.sample_prioritized(50, 1.0, &mut batch).unwrap();
    assert!(ids.into_iter().zip(weights).all(|drawn| [(3, 1.0), (5, 0.5)].contains(&drawn)));
}

#[test]
fn a_buffer_with_no_rows_is_saved_with_no_schema() {
    let (_folder, path) = place();
    buffer(MIB).save(&path).unwrap();
    let loaded = load(&path).unwrap();
    assert_eq!((loaded.ids(), loaded.schema(), loaded.max_bytes()), (0..0, None, MIB));
}

#[test]
fn a_file_with_a_schema_and_no_rows_keeps_the_schema() {
    let ((_folder, path), mut settings, table) = (place(), settings(), noise(5, DType::U8, &[100]));
    settings["rows"] = json!(0);
    let mut writer = Writer::create(&path).unwrap();
    writer.write_with_metadata(&table.rows(0..0), settings.to_string().as_bytes()).unwrap();
    writer.commit().unwrap();
    load(&path).unwrap().save(&path).unwrap();
    let (loaded, mut batch) = (load(&path).unwrap(), Batch::new());
    assert_eq!((loaded.ids(), loaded.schema().unwrap().field_count()), (2..2, 1));
    assert!(matches!(loaded.sample(1, &mut batch), Err(ReplayError::TooFewRows { .. })));
    loaded.update_priorities(&[1], &[1.0]).unwrap();
    assert!(loaded.add(&ArrayView::number(&5u64)).is_err());
    assert_eq!(loaded.extend(&table.rows(2..5)).unwrap(), 2..5);
    table.assert_held_by(&loaded);
}

#[test]
fn a_larger_budget_loses_no_rows_and_nor_does_the_save_that_follows() {
    let ((_folder, path), (_other, again)) = (place(), place());
    // Just over each budget, fields come to be cut into planes, or pages to be twice the size.
    for (shape, max_bytes) in [
        (&[200_000][..], 1_250_000),
        (&[84, 84], 49_000),
        (&[84, 84, 4], 100_000),
        (&[1000], MIB / 2 - 1),
        (&[8], MIB / 2 - 1),
    ] {
        let rows = max_bytes / shape.iter().product::<usize>() + 3;
        let (table, full) = (noise(rows, DType::U8, shape), buffer(max_bytes));
        full.extend(&table.rows(0..rows)).unwrap();
        full.save(&path).unwrap();
        for percent in [0, 1, 3, 10, 25, 50, 300] {
            let larger = max_bytes + 1 + max_bytes * percent / 100;
            let loaded = ReplayBuffer::load(&path, LoadOptions::new().with_max_bytes(larger));
            let loaded = loaded.unwrap();
            loaded.save(&again).unwrap();
            let twice = load(&again).unwrap();
            assert_eq!((loaded.ids(), twice.ids()), (full.ids(), full.ids()));
            assert!(twice.nbytes() <= loaded.nbytes() && loaded.nbytes() <= larger, "{twice:?}");
            table.assert_held_by(&twice);
            twice.extend(&table.rows(0..3)).unwrap();
        }
    }
}

#[test]
fn a_full_buffer_of_frames_loads_whole_wherever_it_was_saved() {
    let (_folder, path) = place();
    for (seed, max_bytes) in [(1, 150_000), (2, 300_000)] {
        let (table, buffer) = (transitions(3000, seed, false, seed as u64), buffer(max_bytes));
        for start in (0..3000).step_by(250) {
            buffer.extend(&table.rows(start..start + 250)).unwrap();
            buffer.save(&path).unwrap();
            assert_eq!(load(&path).unwrap().ids(), buffer.ids());
        }
        assert!(buffer.ids().start > 1000);
        table.assert_held_by(&load(&path).unwrap());
    }
}

#[test]
fn rows_that_no_longer_fit_are_an_error_unless_they_may_be_evicted() {
    let ((_folder, path), table, saved) = (place(), noise(500, DType::U8, &[1000]), buffer(MIB));
    saved.extend(&table.rows(0..500)).unwrap();
    saved.save(&path).unwrap();
    let smaller = LoadOptions::new().with_max_bytes(MIB / 4);
    let Err(ReplayError::DoesNotFit { saved: 500, fitted, .. }) =
        ReplayBuffer::load(&path, smaller.clone())
    else {
        panic!("rows were lost in silence")
    };
    let newest = ReplayBuffer::load(&path, smaller.with_evict(true)).unwrap();
    assert!(newest.ids() == (500 - fitted..500) && newest.nbytes() <= MIB / 4);
    table.assert_held_by(&newest);
}

#[test]
fn a_compact_file_is_no_larger_than_the_memory_and_loads_under_any_budget() {
    let (table, full) = (transitions(3000, 24, false, 1), buffer(300_000));
    let streams = Vec::from_iter((0..24).cycle().take(3000));
    full.extend_with(&table.rows(0..3000), &AddOptions::new().with_streams(&streams)).unwrap();
    let file = saved(&full, true);
    assert!(
        full.ids().start > 0 && file.len() < full.nbytes() * 21 / 20,
        "{} {full:?}",
        file.len()
    );
    let load = |max_bytes, evict| {
        ReplayBuffer::load_from(
            &file[..],
            LoadOptions::new().with_max_bytes(max_bytes).with_evict(evict),
        )
    };
    for max_bytes in [300_000, 300_001, 8 * MIB] {
        let loaded = load(max_bytes, false).unwrap();
        assert_eq!((loaded.ids(), reloaded(&loaded, false).ids()), (full.ids(), full.ids()));
        table.assert_held_by(&loaded);
    }
    assert!(matches!(load(100_000, false), Err(ReplayError::DoesNotFit { .. })));
    assert!(matches!(load(1000, true), Err(ReplayError::RowTooLarge { .. })));
    for max_bytes in [100_000, 30_000] {
        let newest = load(max_bytes, true).unwrap();
        assert!(newest.ids().end == 3000 && !newest.is_empty() && newest.nbytes() <= max_bytes);
        table.assert_held_by(&newest);
    }
}

#[test]
fn a_buffer_that_came_from_a_compact_file_saves_a_plain_one_that_loads_in_full() {
    let table = noise(400, DType::U8, &[2, 20, 20]);
    for max_bytes in [60_000, 100_000, 190_000] {
        let full = buffer(max_bytes);
        full.extend(&table.rows(0..400)).unwrap();
        assert_eq!(reloaded(&reloaded(&full, true), false).ids(), full.ids());
    }
}

#[test]
fn streams_that_are_written_by_the_manual_load_and_bad_ones_are_refused() {
    let load = |streams: Value, rows: &[(u64, u8)]| {
        let (mut writer, mut settings) = (Writer::whole(Vec::new()).unwrap(), settings());
        (settings["replay_buffer"], settings["streams"]) = (json!(2), streams);
        let mut metadata = 1f32.to_le_bytes().repeat(3);
        rows.iter().for_each(|(stream, flags)| {
            metadata.extend(stream.to_le_bytes().iter().chain([flags]))
        });
        writer
            .write_with_metadata(&ArrayView::vector::<u64>(&[]), settings.to_string().as_bytes())
            .unwrap();
        writer.write_with_metadata(&ArrayView::vector(&[2u64, 3, 4]), &metadata).unwrap();
        ReplayBuffer::load_from(&writer.finish().unwrap()[..], LoadOptions::new())
    };
    let (streams, rows) = (json!({"first_id": 2, "count": 2}), [(9, 1), (u64::MAX, 0), (9, 2)]);
    let (buffer, options) = (load(streams.clone(), &rows).unwrap(), Default::default());
    let found = buffer.get_sequences(&[2, 4], 2, &options, &mut Batch::new()).unwrap();
    assert_eq!(
        (found.mask, found.starts),
        (vec![true, false, true, false], vec![false, false, true, false])
    );
    let found =
        buffer.get_sequences(&[2], 2, &options.with_across_episodes(true), &mut Batch::new());
    assert_eq!(found.unwrap().ids, [2, 4]);
    for (streams, rows, cause) in [
        (streams.clone(), &rows[..2], "a valid stream"),
        (streams, &[(9, 4); 3], "a valid stream"),
        (json!({"first_id": 5, "count": 2}), &rows, "its streams are not"),
        (json!({"first_id": 2, "count": 4}), &rows, "its streams are not"),
    ] {
        assert!(load(streams, rows).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn every_cut_and_every_changed_byte_is_refused() {
    let (_folder, path) = place();
    counting(5, 3, 1.0).save(&path).unwrap();
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 4;
        for damaged in [&whole[..at], &changed] {
            fs::write(&path, damaged).unwrap();
            assert!(load(&path).is_err(), "at {at}");
        }
    }
    fs::write(&path, whole.repeat(2)).unwrap();
    assert!(load(&path).is_err());
}

#[test]
fn settings_and_priorities_that_cannot_be_are_refused_with_their_cause() {
    let (_folder, path) = place();
    let refusal = |settings: &Value, scaled: &[f32]| {
        write_by_the_manual(&path, settings, scaled);
        load(&path).unwrap_err().to_string()
    };
    for (key, value, cause) in [
        ("replay_buffer", json!(3), "version 3, which needs a later release"),
        ("replay_buffer", json!(null), "not saved by one"),
        ("rows", json!(2), "it has 3 rows, and says that it has 2"),
        ("rows", json!(-1), "its settings are not valid"),
        ("max_rows", json!(2), "more rows than its max_rows"),
        ("max_bytes", json!(9), "max_bytes is 9"),
        ("first_id", json!(u64::MAX), "its ids are over"),
        ("alpha", json!(-1), "alpha must be"),
        ("top_mass", json!(1e300), "its highest priority"),
    ] {
        let mut settings = settings();
        settings[key] = value;
        let message = refusal(&settings, &[1.0; 3]);
        assert!(message.contains(cause), "{key}: {message}");
    }
    for scaled in [&[1.0, 1.0][..], &[1.0, f32::NAN, 1.0], &[1.0, -1.0, 1.0], &[1.0, 5.0, 1.0]] {
        assert!(refusal(&settings(), scaled).contains("a valid priority"));
    }
}

#[test]
fn rows_of_another_schema_than_the_first_packets_are_refused() {
    let (_folder, path) = place();
    let (mut writer, text) = (Writer::create(&path).unwrap(), settings().to_string());
    writer.write_with_metadata(&ArrayView::vector::<f64>(&[]), text.as_bytes()).unwrap();
    writer.write_with_metadata(&ArrayView::vector(&[2u64, 3, 4]), &[0; 12]).unwrap();
    writer.commit().unwrap();
    assert!(load(&path).unwrap_err().to_string().contains("the schema of its first packet"));
}

#[test]
fn saving_replaces_the_old_file_in_one_step_or_leaves_nothing() {
    let (folder, path) = place();
    counting(5, 3, 1.0).save(&path).unwrap();
    let old = folder.path().join("old.bwire");
    fs::hard_link(&path, &old).unwrap();
    counting(9, 3, 1.0).save(&path).unwrap();
    assert_eq!([&old, &path].map(|path| load(path).unwrap().ids()), [2..5, 6..9]);
    let nowhere = buffer(MIB).save(folder.path().join("no/such.bwire"));
    assert!(matches!(nowhere, Err(ReplayError::Io(_))));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}
