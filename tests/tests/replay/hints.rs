//! The hints of a saved buffer: true ones make it fit, and no others change a row.

use std::fs;
use std::path::Path;

use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayError};
use batchwire::stream::{Reader, Writer};
use batchwire::{ArrayView, Batch, DType};
use batchwire_core::adapter::patch;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use crate::files::{load, place};
use crate::rows::{Column, MIB, Table, buffer, noise, random_bytes, saved, squeezable, unalike};

/// A saved buffer, taken apart.
#[derive(Clone)]
struct Saved {
    settings: Value,
    /// The rows of each packet after the first, and its scaled priorities and hints.
    packets: Vec<(std::ops::Range<usize>, Vec<u8>, Vec<u8>)>,
}

impl Saved {
    fn read(path: &Path) -> Self {
        let mut reader = Reader::open(path).unwrap();
        let first = reader.next_packet().unwrap().unwrap();
        let settings: Value = serde_json::from_slice(first.metadata().unwrap()).unwrap();
        let (mut start, mut packets) = (settings["first_id"].as_u64().unwrap() as usize, vec![]);
        while let Some(packet) = reader.next_packet().unwrap() {
            let (scaled, hints) = packet.metadata().unwrap().split_at(4 * packet.rows());
            packets.push((start..start + packet.rows(), scaled.to_vec(), hints.to_vec()));
            start += packet.rows();
        }
        Self { settings, packets }
    }

    fn write(&self, path: &Path, table: &Table) {
        let mut writer = Writer::whole(Vec::new()).unwrap();
        writer
            .write_with_metadata(&table.rows(0..0), self.settings.to_string().as_bytes())
            .unwrap();
        for (rows, scaled, hints) in &self.packets {
            let metadata = [&scaled[..], hints].concat();
            writer.write_with_metadata(&table.rows(rows.clone()), &metadata).unwrap();
        }
        fs::write(path, writer.finish().unwrap()).unwrap();
    }
}

#[test]
fn a_full_buffer_with_too_few_key_frames_to_go_round_loads_whole_and_no_larger() {
    let (_folder, path) = place();
    for (environments, max_bytes) in [(2, 100_000), (4, 200_000), (8, 400_000)] {
        let (table, mut buffer) =
            (unalike(2400, environments, environments == 4), buffer(max_bytes));
        for start in (0..2400).step_by(400) {
            buffer.extend(&table.rows(start..start + 400)).unwrap();
            buffer.save(&path).unwrap();
            let loaded = load(&path).unwrap();
            assert_eq!(loaded.ids(), buffer.ids());
            assert!(loaded.nbytes() <= buffer.nbytes(), "{loaded:?} from {buffer:?}");
            table.assert_held_by(&loaded);
            buffer = if start % 1200 == 0 { loaded } else { buffer };
        }
        assert!(buffer.ids().start > 1000, "{buffer:?}");
    }
}

#[test]
fn with_no_hints_or_those_of_a_later_release_the_rows_are_coded_anew() {
    let ((_folder, path), table, full) = (place(), unalike(1500, 2, false), buffer(100_000));
    // It is saved at a moment when it needs its hints.
    let saved = (0..1500).step_by(100).find_map(|start| {
        full.extend(&table.rows(start..start + 100)).unwrap();
        full.save(&path).unwrap();
        let saved = Saved::read(&path);
        let mut bare = saved.clone();
        bare.settings["hints"] = json!(null);
        bare.write(&path, &table);
        load(&path).is_err().then_some(saved)
    });
    let saved = saved.expect("the rows always fit with no hints");
    let mut later = saved.settings["hints"].clone();
    later["version"] = json!(3);
    for hints in [json!(null), later, json!(["of", "another", "shape"])] {
        let mut saved = saved.clone();
        saved.settings["hints"] = hints;
        saved.write(&path, &table);
        assert!(matches!(load(&path), Err(ReplayError::DoesNotFit { .. })));
        let loaded = ReplayBuffer::load(&path, LoadOptions::new().with_max_bytes(MIB)).unwrap();
        assert_eq!(loaded.ids(), full.ids());
        table.assert_held_by(&loaded);
    }
    // So is one that was filled to the brim by loading, and its own save has them.
    let brimful = ReplayBuffer::load(&path, LoadOptions::new().with_evict(true)).unwrap();
    brimful.save(&path).unwrap();
    assert_eq!(load(&path).unwrap().ids(), brimful.ids());
}

#[test]
fn a_buffer_that_loading_has_filled_leaves_a_margin_for_later_releases() {
    let ((_folder, path), table, large) = (place(), noise(5000, DType::U8, &[100]), buffer(MIB));
    large.extend(&table.rows(0..5000)).unwrap();
    large.save(&path).unwrap();
    let options = LoadOptions::new().with_max_bytes(400_000).with_evict(true);
    let brimful = ReplayBuffer::load(&path, options).unwrap();
    assert!(brimful.ids().start > 0);
    brimful.save(&path).unwrap();
    // This is as if the rows had come to need a hundredth more.
    let mut saved = Saved::read(&path);
    saved.settings["max_bytes"] = json!(396_000);
    saved.write(&path, &table);
    assert_eq!(load(&path).unwrap().ids(), brimful.ids());
}

#[test]
fn any_compressors_block_is_kept_as_it_is_if_it_decodes_to_its_plane() {
    let bytes = [[1; 200], [2; 200]].concat();
    let ((_folder, path), table) =
        (place(), Table(vec![Column::new("x", DType::U8, &[200], bytes)]));
    let two = buffer(MIB);
    two.extend(&table.rows(0..2)).unwrap();
    two.save(&path).unwrap();
    let mut saved = Saved::read(&path);
    // Three literals where one would do, a match of 192 bytes, and five literals.
    let hint = |x: u8| [1, 13, 0x3f, x, x, x, 1, 0, 173, 0x50, x, x, x, x, x];
    for (second, is_kept) in [(2, true), (3, false)] {
        saved.packets[0].2 = [hint(1), hint(second)].concat();
        saved.write(&path, &table);
        let loaded = load(&path).unwrap();
        table.assert_held_by(&loaded);
        loaded.save(&path).unwrap();
        let hints = &Saved::read(&path).packets[0].2;
        assert_eq!((&hints[..15], *hints == saved.packets[0].2), (&hint(1)[..], is_kept));
    }
}

#[test]
fn rows_that_are_all_lz4_blocks_are_saved_no_more_than_twice() {
    let ((_folder, path), table, all) = (place(), squeezable(100, 10_000), buffer(16 * MIB));
    all.extend(&table.rows(0..100)).unwrap();
    all.save(&path).unwrap();
    let blocks: usize = Saved::read(&path).packets.iter().map(|packet| packet.2.len()).sum();
    assert!((650_000..800_000).contains(&blocks), "{blocks}");
    assert!(fs::metadata(&path).unwrap().len() < 2 * 800_000);
}

#[test]
fn a_patch_has_exactly_the_runs_that_the_manual_gives_it() {
    let (key, mut plane, mut output) = (vec![0; 9000], vec![0; 9000], [0; 100]);
    for at in [1, 4, 8].into_iter().chain(60..80).chain([4175, 8272]) {
        plane[at] = 7;
    }
    let run = |skip: u16, bytes: &[u8]| {
        [&(16 * skip + bytes.len() as u16 - 1).to_le_bytes(), bytes].concat()
    };
    let expected = [
        run(1, &[7, 0, 0, 7]),
        run(3, &[7]),
        run(51, &[7; 16]),
        run(0, &[7; 4]),
        run(4095, &[7]),
        run(4095, &[0]),
        run(0, &[7]),
    ];
    let len = patch::encode(&key, &plane, &mut output).unwrap();
    assert_eq!(output[..len], expected.concat());
}

#[test]
fn hints_that_ask_for_more_memory_than_there_is_are_ignored() {
    let ((_folder, path), table) = (place(), noise(3, DType::U8, &[100]));
    let boundless = buffer(usize::MAX / 2 + 1);
    boundless.extend(&table.rows(0..3)).unwrap();
    boundless.save(&path).unwrap();
    let mut saved = Saved::read(&path);
    saved.settings["hints"]["log_bytes"] = json!(1u64 << 62);
    saved.write(&path, &table);
    let loaded = load(&path).unwrap();
    assert_eq!((loaded.ids(), loaded.nbytes()), (0..3, boundless.nbytes()));
    table.assert_held_by(&loaded);
}

#[test]
fn false_hints_change_no_row_and_break_no_budget() {
    let ((_folder, path), table, full) = (place(), unalike(230, 2, false), buffer(100_000));
    full.extend(&table.rows(0..200)).unwrap();
    full.save(&path).unwrap();
    let (saved, rng) = (Saved::read(&path), &mut SmallRng::seed_from_u64(1));
    assert!(saved.packets[0].0.is_empty(), "no planes of evicted rows are needed");
    for round in 0..128 {
        let mut saved = saved.clone();
        // The first packets have the planes of evicted rows, and the links to them.
        let among = if rng.random() { 30 } else { saved.packets.len() };
        let hints = &mut saved.packets[rng.random_range(0..among)].2;
        let (at, number) = (rng.random_range(0..hints.len()), rng.random::<u64>() >> (round % 64));
        match round % 8 {
            0 => saved.settings["hints"]["offset"] = json!(number),
            1 => saved.settings["hints"]["log_bytes"] = json!(number),
            5 => saved.settings["hints"]["page_bytes"] = json!(1 << (number % 20)),
            2 => hints.truncate(at),
            3 => hints[at..].fill_with(|| rng.random()),
            4 => hints[at..].fill_with(|| rng.random_range(0..3)),
            _ => hints[at] ^= 1 << rng.random_range(0..8),
        }
        saved.write(&path, &table);
        let loaded = ReplayBuffer::load(&path, LoadOptions::new().with_evict(true)).unwrap();
        assert!(loaded.ids().end == 200 && loaded.nbytes() <= 100_000, "{loaded:?}");
        table.assert_held_by(&loaded);
        loaded.extend(&table.rows(200..230)).unwrap();
        table.assert_held_by(&loaded);
    }
}

#[test]
fn a_false_whole_log_changes_no_plain_row_and_a_compact_file_is_refused_or_can_be_read() {
    let ((_folder, path), mut table, full) = (place(), unalike(90, 2, false), buffer(100_000));
    full.extend(&table.rows(0..60)).unwrap();
    table.0[0].bytes[30 * 6400] ^= 1;
    full.update(&[30], &table.rows(30..31)).unwrap();
    let (rng, mut refused) = (&mut SmallRng::seed_from_u64(1), 0);
    for compact in [false, true] {
        fs::write(&path, saved(&full, compact)).unwrap();
        let true_one = Saved::read(&path);
        assert_eq!(true_one.settings["hints"]["whole_log"], true);
        for round in 0..120 {
            let mut saved = true_one.clone();
            let hints = &mut saved.packets[rng.random_range(0..true_one.packets.len())].2;
            let (at, number) =
                (rng.random_range(0..hints.len()), rng.random::<u64>() >> (round % 64));
            match round % 8 {
                0 => saved.settings["hints"]["log_bytes"] = json!(number),
                1 => saved.settings["hints"]["cuts"][0] = json!({"planes": number % 9}),
                2 => saved.settings["hints"]["cuts"][2] = json!({"channels": number % 90}),
                3 => hints.truncate(at),
                4 => hints[at..].fill_with(|| rng.random()),
                5 => hints[at..].fill_with(|| rng.random_range(0..3)),
                _ => hints[at] ^= 1 << rng.random_range(0..8),
            }
            let mut writer = Writer::whole(Vec::new()).unwrap();
            writer
                .write_with_metadata(&table.rows(0..0), saved.settings.to_string().as_bytes())
                .unwrap();
            for (ids, scaled, hints) in &saved.packets {
                let (mut rows, hollow) =
                    (table.rows(ids.clone()), ArrayView::new::<u8>(&[], &[ids.len(), 0]));
                if compact {
                    (rows[0].1, rows[2].1) = (hollow.clone().unwrap(), hollow.unwrap());
                }
                writer.write_with_metadata(&rows, &[&scaled[..], hints].concat()).unwrap();
            }
            let file = writer.finish().unwrap();
            match ReplayBuffer::load_from(&file[..], LoadOptions::new().with_evict(true)) {
                Ok(loaded) if compact => {
                    loaded.get(&Vec::from_iter(loaded.ids()), &mut Batch::new()).unwrap()
                }
                Ok(loaded) => {
                    loaded.extend(&table.rows(60..90)).unwrap();
                    table.assert_held_by(&loaded);
                }
                Err(ReplayError::BadFile(_)) if compact => refused += 1,
                Err(error) => panic!("round {round}: {error}"),
            }
        }
    }
    assert!((40..120).contains(&refused), "{refused}");
}

#[test]
fn version_1_keeps_its_own_cut_where_todays_is_another() {
    // Version 1 has one plane for such a row, where today there is one for each channel.
    let ((_folder, path), table) = (place(), noise(3, DType::U8, &[20, 20, 18]));
    let three = buffer(MIB);
    three.extend(&table.rows(0..3)).unwrap();
    three.save(&path).unwrap();
    let mut saved = Saved::read(&path);
    assert_eq!(saved.settings["hints"]["cuts"], json!([{"channels": 18}]));
    saved.settings["hints"] =
        json!({"version": 1, "page_bytes": 512, "offset": 0, "log_bytes": 22_016});
    saved.packets.iter_mut().for_each(|(rows, _, hints)| *hints = vec![0; rows.len()]);
    saved.write(&path, &table);
    for max_bytes in [MIB, 2 * MIB] {
        let loaded =
            ReplayBuffer::load(&path, LoadOptions::new().with_max_bytes(max_bytes)).unwrap();
        assert_eq!(loaded.usage().unwrap()[0].planes, 1);
        table.assert_held_by(&loaded);
    }
}

#[test]
fn a_link_to_anywhere_in_the_log_with_any_coding_changes_no_row() {
    // Small numbers make headers that could be. The short plane is the start of the long one.
    let mut long = random_bytes(100, 1);
    long.iter_mut()
        .enumerate()
        .for_each(|(at, byte)| *byte = if at % 4 == 0 { *byte / 2 } else { 0 });
    let table = Table(vec![
        Column::new("long", DType::U8, &[100], long.clone()),
        Column::new("short", DType::U8, &[64], long[..64].to_vec()),
        Column::new("again", DType::U8, &[100], long.clone()),
    ]);
    let ((_folder, path), one, mut batch) = (place(), buffer(MIB), Batch::new());
    one.extend(&table.rows(0..1)).unwrap();
    one.save(&path).unwrap();
    let mut saved = Saved::read(&path);
    let (rows, scaled, _) = saved.packets.pop().unwrap();
    for link in 128..4 * 210u16 {
        let link = [link as u8 | 0x80, (link >> 7) as u8];
        let row = (rows.clone(), scaled.clone(), [&[0][..], &link, &link].concat());
        saved.packets = vec![(0..0, Vec::new(), long.clone()), row];
        saved.write(&path, &table);
        load(&path).unwrap().get(&[0], &mut batch).unwrap();
        table.assert_is(&[0], &batch);
    }
}
