//! Which rows are drawn, how often, and with what weights.

use batchwire::replay::{ReplayBuffer, ReplayError, ReplayOptions};
use batchwire::{ArrayView, Batch, DType, ErrorKind};

use crate::rows::{Column, MIB, buffer, counting, random_bytes, transitions};

/// Asserts that each row from `first` on was drawn within five deviations of its share.
fn assert_drawn_in_proportion(ids: &[u64], first: u64, shares: &[f64]) {
    let mut counts = vec![0.0; shares.len()];
    ids.iter().for_each(|id| counts[(id - first) as usize] += 1.0);
    let scale = ids.len() as f64 / shares.iter().sum::<f64>();
    for (row, (count, share)) in counts.iter().zip(shares).enumerate() {
        let expected = share * scale;
        assert!((count - expected).abs() <= 5.0 * expected.sqrt(), "{row}: {count} for {expected}");
    }
}

#[test]
fn every_row_that_is_held_is_as_likely_as_any_other() {
    let (buffer, mut batch) = (counting(250, 100, 0.6), Batch::new());
    let ids = buffer.sample(100_000, &mut batch).unwrap();
    assert_eq!(batch.slice::<u64>(0).unwrap(), ids);
    assert_drawn_in_proportion(&ids, 150, &[1.0; 100]);
}

#[test]
fn a_seed_fixes_the_draws_and_a_branch_changes_them() {
    let draws = |options, branch: Option<u64>| {
        let buffer = ReplayBuffer::new(MIB, options).unwrap();
        buffer.extend(&ArrayView::vector(&[0u8; 1000])).unwrap();
        branch.inspect(|&number| buffer.branch(number));
        [(); 2].map(|()| buffer.sample(20, &mut Batch::new()).unwrap())
    };
    let seeded = |seed, branch| draws(ReplayOptions::new().with_seed(seed), branch);
    assert_eq!(seeded(1, None), seeded(1, None));
    assert_eq!(seeded(1, Some(0)), seeded(1, Some(0)));
    let unseeded = [(); 2].map(|()| draws(ReplayOptions::new(), None));
    let all = [seeded(1, None), seeded(2, None), seeded(1, Some(0)), seeded(1, Some(1))];
    let distinct: std::collections::HashSet<_> = all.iter().chain(&unseeded).flatten().collect();
    assert_eq!(distinct.len(), 12);
}

#[test]
fn runs_are_consecutive_and_may_start_wherever_they_fit() {
    let (buffer, mut batch) = (counting(30, 20, 0.6), Batch::new());
    let ids = buffer.sample_runs(5000, 4, &mut batch).unwrap();
    assert_eq!(batch.slice::<u64>(0).unwrap(), ids);
    assert!(ids.chunks(4).all(|run| run.iter().copied().eq(run[0]..run[0] + 4)));
    assert_drawn_in_proportion(&Vec::from_iter(ids.into_iter().step_by(4)), 10, &[1.0; 17]);
    assert_eq!(buffer.sample_runs(1, 20, &mut batch).unwrap(), Vec::from_iter(10..30));
    let too_long = buffer.sample_runs(1, 21, &mut batch);
    assert!(matches!(too_long, Err(ReplayError::TooFewRows { needed: 21, held: 20, .. })));
    assert!(buffer.sample_runs(1, 0, &mut batch).is_err());
}

#[test]
fn rows_are_drawn_by_their_priority_to_the_power_alpha_and_weighted_to_undo_that() {
    let (buffer, mut batch) = (counting(1100, 100, 0.5), Batch::new());
    let scaled: Vec<f64> = (0..100).map(|row| f64::from(row % 5)).collect();
    let priorities: Vec<_> = scaled.iter().map(|value| value * value).collect();
    buffer.update_priorities(&Vec::from_iter(buffer.ids()), &priorities).unwrap();
    let (ids, weights) = buffer.sample_prioritized(100_000, 1.0, &mut batch).unwrap();
    assert_eq!(batch.slice::<u64>(0).unwrap(), ids);
    assert_drawn_in_proportion(&ids, 1000, &scaled);
    assert!(ids.iter().zip(weights).all(|(id, weight)| weight == 1.0 / (id % 5) as f32));
}

#[test]
fn a_new_row_has_the_highest_priority_so_far_and_one_that_left_has_none() {
    let buffer = counting(3, 3, 1.0);
    buffer.update_priorities(&[0, 1], &[8.0, 2.0]).unwrap();
    buffer.add(&ArrayView::number(&3u64)).unwrap();
    buffer.update_priorities(&[0], &[1000.0]).unwrap();
    buffer.add(&ArrayView::number(&4u64)).unwrap();
    let (ids, _) = buffer.sample_prioritized(20_000, 0.0, &mut Batch::new()).unwrap();
    assert_drawn_in_proportion(&ids, 2, &[1.0, 8.0, 8.0]);
}

#[test]
fn priorities_are_summed_across_every_level_of_the_tree_and_a_huge_one_leaves_no_trace() {
    let buffer = counting((1 << 20) + 40_000, 80_000, 1.0);
    let held = Vec::from_iter(buffer.ids());
    buffer.update_priorities(&held[..1], &[1e30]).unwrap();
    buffer.update_priorities(&held, &vec![0.0; held.len()]).unwrap();
    let error = buffer.sample_prioritized(1, 1.0, &mut Batch::new()).unwrap_err();
    assert_eq!(error.to_string(), "every row has a priority of 0");

    let chosen = [0, 39_999, 40_000, 79_999].map(|row| held[row]);
    buffer.update_priorities(&chosen, &[1e-9, 2e-9, 3e-9, 4e-9]).unwrap();
    let (ids, _) = buffer.sample_prioritized(10_000, 1.0, &mut Batch::new()).unwrap();
    let ranks: Vec<_> = ids.iter().map(|id| chosen.binary_search(id).unwrap() as u64).collect();
    assert_drawn_in_proportion(&ranks, 0, &[1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_bad_update_is_refused_whole() {
    let buffer = counting(4, 2, 1.0);
    for priority in [f64::NAN, -1.0, f64::INFINITY, 1e39] {
        // Even for an evicted row.
        for bad in [0, 3] {
            let refused = buffer.update_priorities(&[2, bad], &[9.0, priority]);
            assert!(matches!(refused, Err(ReplayError::BadPriority { id, .. }) if id == bad));
        }
    }
    let early = buffer.update_priorities(&[2, 4], &[9.0, 1.0]);
    assert!(matches!(early, Err(ReplayError::NoSuchRow { id: 4, .. })));
    assert!(buffer.update_priorities(&[2, 3], &[9.0]).is_err());
    assert_eq!(buffer.sample_prioritized(50, 1.0, &mut Batch::new()).unwrap().1, [1.0; 50]);
}

#[test]
fn rows_that_are_not_there_and_sizes_that_cannot_be_are_errors() {
    let (full, batch) = (counting(4, 2, 1.0), &mut Batch::new());
    let mut get = |id| full.get(&[2, id], batch).unwrap_err().to_string();
    assert_eq!(get(1), "row 1 has left: the buffer has the rows 2..4");
    assert_eq!(get(4), "row 4 has not been added: the buffer has the rows 2..4");
    assert!(matches!(buffer(MIB).sample(1, batch), Err(ReplayError::TooFewRows { held: 0, .. })));
    assert!(full.sample_prioritized(1, f64::NAN, batch).is_err());
    for (runs, length) in [(usize::MAX / 64, 1), (usize::MAX, 2)] {
        let Err(ReplayError::Data(error)) = full.sample_runs(runs, length, batch) else { panic!() };
        assert!(matches!(error.kind(), ErrorKind::OutOfMemory(_) | ErrorKind::Overflow));
    }
    assert_eq!((full.sample(0, batch).unwrap(), batch.rows()), (Vec::new(), 0));
}

#[test]
fn rows_go_to_an_aligned_batch_or_to_memory_of_the_right_size() {
    let (buffer, mut batch) = (buffer(MIB), Batch::new());
    buffer.add(&[("a", ArrayView::number(&1u8)), ("b", ArrayView::vector(&[2u8, 3]))]).unwrap();
    buffer.sample(3, &mut batch).unwrap();
    assert!(batch.view().arrays().all(|(_, array)| array.bytes().as_ptr().addr() % 64 == 0));

    let (mut a, mut b) = ([0; 2], [0; 4]);
    let fields = &mut [&mut a[..], &mut b[..]][..];
    assert!(buffer.sample(3, fields).unwrap_err().to_string().starts_with("field \"a\""));
    assert!(buffer.sample(2, &mut fields[..1]).is_err());
    buffer.sample(2, fields).unwrap();
    assert_eq!((a, b), ([1, 1], [2, 3, 2, 3]));
}

#[test]
fn a_batch_too_large_for_the_cache_has_the_same_rows_whatever_its_alignment() {
    // Such a batch is written with other instructions, unless its planes are small.
    let mut table = transitions(300, 2, false, 1);
    for (name, len) in [("odd", 1031), ("small", 100)] {
        table.0.push(Column::new(name, DType::U8, &[len], random_bytes(300 * len, 1)));
    }
    let (buffer, mut batch) = (buffer(4 << 20), Batch::new());
    buffer.extend(&table.rows(0..300)).unwrap();
    let ids = buffer.sample(700, &mut batch).unwrap();
    assert!(batch.bytes().len() > 8 << 20);
    table.assert_is(&ids, &batch);
}
