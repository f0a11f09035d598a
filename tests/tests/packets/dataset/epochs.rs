//! Shuffled epochs, over ranks and workers.

use std::collections::BTreeSet;

use batchwire::dataset::{EpochPosition, WindowOptions};

use super::*;

/// A rank's batches, taken from its workers in turns.
fn of_rank(data: &Dataset, size: usize, workers: usize, options: &EpochOptions) -> Vec<Vec<u32>> {
    let own = |worker| epoch(data, size, &options.clone().with_worker(worker, workers)).into_iter();
    let mut all = Vec::from_iter((0..workers).map(own));
    (0..).map_while(|turn| all[turn % workers].next()).collect()
}

/// Each way that an epoch is read: in rounds, all at once, in order, and from a store.
fn ways(folder: &Folder, stream: &[u8]) -> [(Dataset, EpochOptions); 4] {
    let (data, usual) = (folder.open(stream, &plain()), EpochOptions::new);
    [
        (data.clone(), usual().with_buffer_bytes(5000)),
        (data.clone(), usual()),
        (data, usual().with_shuffle(false).with_buffer_bytes(5000)),
        (folder.open(stream, &plain().with_in_memory(true)), usual()),
    ]
}

#[test]
fn every_row_comes_once_over_ranks_and_workers_and_each_rank_has_as_many_batches() {
    let folder = Folder::new();
    for (len, size, ranks, workers) in
        [(97, 8, 3, 2), (96, 8, 3, 5), (50, 7, 1, 3), (3, 4, 4, 2), (9, 1, 2, 1)]
    {
        for (data, options) in ways(&folder, &whole(0..len, 6)) {
            let share =
                |rank| of_rank(&data, size, workers, &options.clone().with_rank(rank, ranks));
            let shares = Vec::from_iter((0..ranks).map(share));
            assert_eq!(sorted(shares.concat().concat()), Vec::from_iter(0..len));
            for share in &shares {
                assert_eq!(share.len(), (len as usize).div_ceil(ranks).div_ceil(size));
                assert!(share.iter().filter(|batch| batch.len() != size).count() <= 2);
                assert!(len < 10 || share.iter().all(|batch| (1..=size).contains(&batch.len())));
            }
        }
    }
}

#[test]
fn drop_last_leaves_only_full_batches_with_no_row_twice() {
    let folder = Folder::new();
    for (data, options) in ways(&folder, &whole(0..101, 6)) {
        let options = options.with_drop_last(true);
        let shares = [0, 1].map(|rank| of_rank(&data, 8, 2, &options.clone().with_rank(rank, 2)));
        assert!(shares.iter().all(|share| share.iter().map(Vec::len).eq([8; 6])));
        assert_eq!(BTreeSet::from_iter(shares.concat().concat()).len(), 96);
    }
}

#[test]
fn the_order_follows_from_the_seed_and_the_epoch() {
    let folder = Folder::new();
    let [in_rounds, at_once, (data, in_order), stored] = ways(&folder, &whole(0..100, 6));
    assert_eq!(epoch(&data, 8, &in_order).concat(), Vec::from_iter(0..100));
    for (data, options) in [in_rounds, at_once, stored] {
        let order =
            |seed, number| epoch(&data, 8, &options.clone().with_seed(seed).with_epoch(number));
        assert_eq!(order(1, 0), order(1, 0));
        assert_eq!(BTreeSet::from([order(0, 0), order(1, 0), order(0, 1), order(1, 1)]).len(), 4);
    }
}

/// The position after `used` batches of these `workers`, as it is after being saved.
fn saved(data: &Dataset, workers: usize, options: &EpochOptions, used: usize) -> EpochPosition {
    let batches = data.batches(8, &options.clone().with_worker(0, workers)).unwrap();
    let text = serde_json::to_string(&batches.position_after(used as u64)).unwrap();
    serde_json::from_str(&text).unwrap()
}

#[test]
fn an_epoch_resumes_from_any_position_with_the_batches_that_it_would_have_had() {
    let folder = Folder::new();
    for (data, options) in ways(&folder, &whole(0..130, 6)) {
        let options = options.with_rank(1, 2);
        for workers in [1, 4] {
            let all = of_rank(&data, 8, workers, &options);
            for used in 0..=all.len() {
                let resumed = options.clone().with_start(saved(&data, workers, &options, used));
                assert_eq!(of_rank(&data, 8, workers, &resumed), all[used..]);
            }
        }
        let resumed = options.clone().with_start(saved(&data, 1, &options, 2));
        let mut batches = data.batches(8, &resumed).unwrap();
        assert!(batches.read(&mut Batch::new()).unwrap());
        assert_eq!(batches.position(), saved(&data, 1, &options, 3));
        assert_eq!((batches.position().batches(), batches.total_batches()), (3, 9));
    }
}

#[test]
fn an_epoch_has_the_same_batches_however_often_it_resumes_with_other_workers() {
    let folder = Folder::new();
    for (way, (data, options)) in ways(&folder, &whole(0..190, 6)).into_iter().enumerate() {
        let options = options.with_epoch(3).with_rank(0, 2);
        let alone = epoch(&data, 8, &options);
        for stints in [[(2, 3), (3, 4), (1, 12)], [(5, 7), (2, 1), (20, 12)]] {
            let (mut options, mut found) = (options.clone(), Vec::new());
            for (workers, used) in stints {
                found.extend(of_rank(&data, 8, workers, &options).into_iter().take(used));
                options = options.clone().with_start(saved(&data, workers, &options, used));
            }
            // Only workers that decode different rounds change the order.
            assert!(way == 0 || found == alone);
            assert_eq!(sorted(found), sorted(alone.clone()));
        }
    }
}

#[test]
fn a_position_is_refused_by_the_setting_that_would_repeat_or_miss_rows() {
    let folder = Folder::new();
    let (data, usual) =
        (folder.open(whole(0..130, 6), &plain()), EpochOptions::new().with_buffer_bytes(5000));
    let position = saved(&data, 2, &usual, 3);
    let resumed = || usual.clone().with_start(position.clone());
    let mut edited = serde_json::to_value(&position).unwrap();
    edited["remaining"][0][1] = 99.into();
    for (data, size, options, words) in [
        (
            &data,
            8,
            resumed().with_rank(0, 2),
            "world_size 1, so it cannot resume with world_size 2",
        ),
        (&data, 9, resumed(), "batch_size 8"),
        (&data, 8, resumed().with_seed(1), "seed 0"),
        (&data, 8, resumed().with_epoch(1), "epoch 0"),
        (&data, 8, resumed().with_shuffle(false), "shuffle true"),
        (&data, 8, resumed().with_drop_last(true), "drop_last false"),
        (&data, 8, resumed().with_buffer_bytes(9000), "buffer_bytes"),
        (&folder.open(whole(1..131, 6), &plain()), 8, resumed(), "other rows"),
        (&data.subset(1..130).unwrap(), 8, resumed(), "other rows"),
        (&data, 8, resumed().with_start(serde_json::from_value(edited).unwrap()), "changed"),
    ] {
        let error = data.batches(size, &options).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn an_epoch_of_windows_has_each_once_whatever_the_stride_and_the_threads() {
    let folder = Folder::new();
    let data = folder.open(whole(0..700, 300), &plain().with_threads(2));
    for (stride, buffer) in [(3, 30_000), (10, 30_000), (25, 10_000), (3, 1 << 20)] {
        let options = WindowOptions::new().with_stride(stride).with_ends(["done"]);
        let windows = data.windows(10, &options).unwrap();
        let found = epoch(&windows, 16, &EpochOptions::new().with_buffer_bytes(buffer)).concat();
        let starts =
            (0..7).flat_map(|episode| (episode * 100..=episode * 100 + 90).step_by(stride));
        let expected = Vec::from_iter(starts.map(|start| Vec::from_iter(start..start + 10)));
        assert_eq!(sorted(found.chunks(10)), expected);
    }
}

#[test]
fn stacks_come_back_exactly_whether_or_not_they_share_frames() {
    const FRAME: usize = 32 * 32;
    // Frames differ in one byte, and now and then not at all.
    let frame =
        |number: u32| (0..FRAME).map(move |at| if at == 700 { (number * 9 / 10) as u8 } else { 1 });
    let noise = |number: u32| (0..FRAME as u32).map(move |at| (number >> (at % 2 * 8)) as u8);
    let stack = |row: u32, step: u32, shares: bool| -> Vec<u8> {
        let numbers =
            (0..3).map(|at| if shares { row + (step + at) * 2 } else { row * 6 + step * 3 + at });
        if shares { numbers.flat_map(frame).collect() } else { numbers.flat_map(noise).collect() }
    };
    let (folder, mut batch) = (Folder::new(), Batch::new());
    for shares in [true, false] {
        let numbers = Vec::from_iter(0..300u32);
        let stacks =
            [0, 1].map(|step| Vec::from_iter(numbers.iter().map(|&row| stack(row, step, shares))));
        let [obs, next] = stacks.each_ref().map(|rows| rows.concat());
        let view = |bytes| ArrayView::new(bytes, &[300, 3, 16, 64]).unwrap();
        let rows = [
            ("obs", view(&obs[..])),
            ("n", ArrayView::vector(&numbers)),
            ("next", view(&next[..])),
        ];
        let data =
            folder.open(Packer::new().with_filter(Filter::None).pack(&rows).unwrap(), &plain());
        for (length, buffer) in [(1, 4 << 20), (2, 400_000)] {
            let windows = data.windows(length, &WindowOptions::new()).unwrap();
            let mut batches =
                windows.batches(50, &EpochOptions::new().with_buffer_bytes(buffer)).unwrap();
            let mut seen = 0;
            while batches.read(&mut batch).unwrap() {
                for (name, stacks) in ["obs", "next"].into_iter().zip(&stacks) {
                    let expected = batch
                        .slice::<u32>("n")
                        .unwrap()
                        .iter()
                        .map(|&row| &stacks[row as usize][..]);
                    assert!(batch.slice::<u8>(name).unwrap().chunks(3 * FRAME).eq(expected));
                }
                seen += batch.rows();
            }
            assert_eq!(seen, 301 - length);
        }
    }
}

/// `docs/dataset.md` states these.
#[test]
fn a_batch_draws_on_most_of_the_chunks_in_the_buffer_and_those_on_the_whole_dataset() {
    const CHUNK: u32 = 8;
    let (folder, mut writer) = (Folder::new(), Writer::whole(Vec::new()).unwrap());
    let len = 8 * 256 * CHUNK;
    for rows in Vec::from_iter(0..len).chunks(CHUNK as usize) {
        writer.write(&ArrayView::vector(rows)).unwrap();
    }
    let data = folder.open(writer.finish().unwrap(), &plain());
    // A row takes its own bytes, and 16 more.
    let options = EpochOptions::new().with_buffer_bytes(256 * CHUNK as usize * 20);
    let (mut batches, mut batch, mut order) =
        (data.batches(256, &options).unwrap(), Batch::new(), Vec::new());
    while batches.read(&mut batch).unwrap() {
        let rows = batch.slice::<u32>(0).unwrap();
        // 256 draws from 256 chunks hit 63% of them, or a few more without replacement.
        assert!(BTreeSet::from_iter(rows.iter().map(|row| row / CHUNK)).len() >= 150);
        assert_eq!(BTreeSet::from_iter(rows.iter().map(|row| row * 8 / len)).len(), 8);
        order.extend(rows.iter().map(|&row| f64::from(row) / f64::from(len) - 0.5));
    }
    let places = (0..len).map(|place| f64::from(place) / f64::from(len) - 0.5);
    let correlation = |others: &mut dyn Iterator<Item = f64>| {
        12.0 * order.iter().zip(others).map(|(row, other)| row * other).sum::<f64>()
            / f64::from(len)
    };
    assert!(correlation(&mut places.clone()).abs() < 0.07, "with a row's place in the epoch");
    assert!(correlation(&mut order[1..].iter().copied()).abs() < 0.03, "with the next row");
}

#[test]
fn rows_that_fit_the_buffer_come_in_any_order_as_often_as_in_any_other() {
    let folder = Folder::new();
    let (data, mut counts) = (folder.open(whole(0..3, 3), &plain()), [0; 9]);
    for seed in 0..600 {
        let order = epoch(&data, 3, &EpochOptions::new().with_seed(seed)).concat();
        counts[(order[0] * 3 + order[1]) as usize] += 1;
    }
    assert_eq!(counts.iter().filter(|count| (70..130).contains(*count)).count(), 6, "{counts:?}");
}

#[test]
fn an_epoch_over_ten_times_the_rows_takes_the_same_memory_but_for_its_list_of_chunks() {
    let folder = Folder::new();
    let path = folder.file("part", whole(0..2048, 64));
    let peak = |files: usize| {
        let data = Dataset::open(vec![&path; files], &plain()).unwrap();
        let (options, mut batch) = (EpochOptions::new().with_buffer_bytes(100_000), Batch::new());
        let measured = allocation_counter::measure(|| {
            let mut batches = data.batches(64, &options).unwrap();
            while batches.read(&mut batch).unwrap() {}
        });
        measured.bytes_max
    };
    let (small, large) = (peak(2), peak(20));
    assert!(small < 400_000 && large < small + small / 5, "{small} and {large}");
}

#[test]
fn a_dataset_of_no_rows_has_no_episodes_and_an_epoch_that_keeps_its_number() {
    let folder = Folder::new();
    let (data, options) = (folder.open(whole(0..9, 9), &plain()), Default::default());
    assert!(!data.episodes(&options).unwrap().is_empty());
    let empty = data.subset(0..0).unwrap();
    assert!(empty.episodes(&options).unwrap().is_empty());
    let position = empty.batches(4, &EpochOptions::new().with_epoch(3)).unwrap().position();
    assert_eq!((position.epoch(), position.batches()), (3, 0));
}
