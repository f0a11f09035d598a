//! Threads that add, sample, update and save at once.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchwire::replay::{
    AddOptions, LoadOptions, ReplayBuffer, SequenceOptions, TransitionOptions,
};
use batchwire::{ArrayView, Batch, DType};

use crate::rows::{Column, buffer, reloaded, transitions};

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

#[test]
fn actors_learners_and_saves_on_threads_of_their_own_see_only_whole_episodes() {
    const STEPS: u64 = 1500;
    // A row says which step of which actor it is, and its state is one byte throughout.
    let buffer = &buffer(150_000);
    let add = |actor: u64, step: u64| {
        let (place, state) = (actor << 32 | step, [step as u8; 100]);
        let (place, state) = (ArrayView::number(&place), ArrayView::vector(&state));
        let row = [
            ("first", place),
            ("last", place),
            ("reward", ArrayView::number(&1f32)),
            ("state", state),
        ];
        buffer
            .add_with(&row, &AddOptions::new().with_stream(actor).with_ends(&[step % 10 == 9]))
            .unwrap();
    };
    let learn = |buffer: &ReplayBuffer, batch: &mut Batch| {
        let options =
            TransitionOptions::new().with_n_step(4).with_gamma(1.0).with_from_last(["last"]);
        let found = buffer.sample_transitions(8, &options, batch).unwrap();
        let [firsts, lasts] = ["first", "last"].map(|name| batch.slice::<u64>(name).unwrap());
        for (number, (first, last)) in firsts.iter().zip(lasts).enumerate() {
            let steps = last - first + 1;
            assert!(
                steps == found.steps[number]
                    && steps <= 4
                    && *first as u32 / 10 == *last as u32 / 10
            );
            assert_eq!(batch.slice::<f32>("reward").unwrap()[number], steps as f32);
        }
        let found = buffer.sample_sequences(4, 6, &SequenceOptions::new(), batch).unwrap();
        for (places, mask) in
            batch.slice::<u64>("first").unwrap().chunks(6).zip(found.mask.chunks(6))
        {
            let expected = (0..6).map(|step| if mask[step] { places[0] + step as u64 } else { 0 });
            assert!(expected.eq(places.iter().copied()), "{places:?}");
        }
        assert!(batch.slice::<u8>("state").unwrap().chunks(100).all(|it| it == [it[0]; 100]));
        found.ids
    };
    (0..3).for_each(|actor| (0..10).for_each(|step| add(actor, step)));
    std::thread::scope(|scope| {
        for actor in 0..3 {
            scope.spawn(move || (10..STEPS).for_each(|step| add(actor, step)));
        }
        scope.spawn(|| {
            let mut batch = Batch::new();
            for round in 0..200u8 {
                let (ids, states) = (learn(buffer, &mut batch), [round; 2400]);
                buffer
                    .update(&ids, &[("state", ArrayView::new(&states, &[24, 100]).unwrap())])
                    .unwrap();
            }
        });
        for compact in [false, true].repeat(3) {
            learn(&reloaded(buffer, compact), &mut Batch::new());
        }
    });
    assert!(buffer.ids().start > 0 && buffer.ids().end == 3 * STEPS);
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
