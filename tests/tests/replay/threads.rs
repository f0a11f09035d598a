//! Threads that add, sample, update and save at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchwire::replay::{LoadOptions, ReplayBuffer};
use batchwire::{Batch, DType};

use crate::rows::{Column, buffer, transitions};

#[test]
fn threads_that_sample_while_others_add_and_evict_get_whole_rows() {
    const ROWS: usize = 2000;
    let mut table = transitions(ROWS, 2, true, 1);
    let numbers = (0..ROWS as u64).flat_map(u64::to_ne_bytes).collect();
    table.0.push(Column::new("number", DType::U64, &[], numbers));
    let (table, buffer, next) = (&table, &buffer(200_000), &AtomicUsize::new(1));
    let check = |batch: &Batch| table.assert_is(batch.slice("number").unwrap(), batch);
    buffer.add(&table.row(0)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(move || {
                while let row @ ..ROWS = next.fetch_add(1, Relaxed) {
                    buffer.add(&table.row(row)).unwrap();
                }
            });
            scope.spawn(move || {
                let mut batch = Batch::new();
                for round in 1..200 {
                    let (ids, _) = buffer.sample_prioritized(4, 1.0, &mut batch).unwrap();
                    check(&batch);
                    buffer.update_priorities(&ids, &[round.into(); 4]).unwrap();
                }
            });
        }
        let (folder, mut batch) = (tempfile::tempdir().unwrap(), Batch::new());
        let path = folder.path().join("busy.bwire");
        buffer.save(&path).unwrap();
        let loaded = ReplayBuffer::load(&path, LoadOptions::new().with_max_bytes(1 << 20)).unwrap();
        loaded.get(&Vec::from_iter(loaded.ids()), &mut batch).unwrap();
        check(&batch);
    });
    assert!(buffer.ids().start > 0 && buffer.ids().end == ROWS as u64);
}

/// Resident memory is the process's, so the test runs again alone in one of its own.
#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn resident_memory_stays_within_the_budget_when_threads_take_turns_to_add() {
    use batchwire::replay::{ReplayBuffer, ReplayOptions};
    use batchwire::{ArrayView, DType};

    const ALONE: &str = "BATCHWIRE_TEST_IS_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("resident_memory_stays").env(ALONE, "1").output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        return assert!(text.contains("1 passed"), "{text}");
    }
    let status = |key: &str| -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let value = status.split_once(key).unwrap().1.split_whitespace().next().unwrap();
        value.parse::<usize>().unwrap() << 10
    };
    let (max_bytes, rows) = (40 << 20, 9500);
    let (noise, flat) = (crate::rows::random_bytes(rows * 4000, 1), vec![3; rows * 4000]);
    let buffer = ReplayBuffer::new(max_bytes, ReplayOptions::new().with_max_rows(rows)).unwrap();
    let (before, all_done) = (status("RssAnon:"), std::sync::Barrier::new(4));
    let turn = std::sync::Mutex::new(());
    // The threads stay alive, so that each has an arena of its own.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let turn = turn.lock().unwrap();
                let grown = [&noise, &flat].map(|bytes| {
                    let array = ArrayView::from_bytes(DType::U8, &[rows, 4000], bytes);
                    buffer.extend(&array.unwrap()).unwrap();
                    status("RssAnon:").saturating_sub(before)
                });
                drop(turn);
                all_done.wait();
                assert!((max_bytes * 3 / 4..max_bytes * 11 / 10).contains(&grown[0]), "{grown:?}");
            });
        }
    });
}
