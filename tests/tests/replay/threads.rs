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
