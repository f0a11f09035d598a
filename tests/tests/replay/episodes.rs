//! Transitions and sequences, on examples that can be checked by eye. `model` has the random ones.

use batchwire::replay::{
    AddOptions, NO_ROW, ReplayBuffer, ReplayError, ReplayOptions, SequenceOptions,
    TransitionOptions,
};
use batchwire::{ArrayView, Batch, DType};

use crate::rows::{MIB, buffer, noise};

/// Stream 7 has the rows 0, 2 | 4, 5, and stream 3 has 1, 3, 6. A row's reward is ten to its id.
fn two_streams() -> ReplayBuffer {
    let (buffer, ids) = (buffer(MIB), [0u8, 1, 2, 3, 4, 5, 6]);
    let (rewards, ends) = (ids.map(|id| 10f64.powi(id.into())), ids.map(|id| id == 2));
    let rows = [
        ("obs", ArrayView::vector(&ids)),
        ("reward", ArrayView::vector(&rewards)),
        ("next_obs", ArrayView::vector(&ids)),
        ("done", ArrayView::vector(&ends)),
        ("pair", ArrayView::new(&[0f32; 14], &[7, 2]).unwrap()),
    ];
    let options = AddOptions::new().with_streams(&[7, 3, 7, 3, 7, 7, 3]).with_ends(&ends);
    buffer.extend_with(&rows, &options).unwrap();
    buffer
}

fn three_steps() -> TransitionOptions {
    TransitionOptions::new().with_n_step(3).with_gamma(0.5).with_from_last(["next_obs", "done"])
}

#[test]
fn a_transition_stops_at_the_end_of_its_episode_or_its_streams_newest_row() {
    let (buffer, mut batch) = (two_streams(), Batch::new());
    let found = buffer.get_transitions(&[0, 1, 2, 4, 6], &three_steps(), &mut batch).unwrap();
    assert_eq!(batch.slice::<u8>("obs").unwrap(), [0, 1, 2, 4, 6]);
    assert_eq!(batch.slice::<u8>("next_obs").unwrap(), [2, 6, 2, 5, 6]);
    assert_eq!(batch.slice::<bool>("done").unwrap(), [true, false, true, false, false]);
    assert_eq!(batch.slice::<f64>("reward").unwrap(), [51.0, 250_510.0, 100.0, 60_000.0, 1e6]);
    assert_eq!((found.steps, found.last_ids), (vec![2, 3, 1, 2, 1], vec![2, 6, 2, 5, 6]));
    assert_eq!(found.discount, [0.25, 0.125, 0.5, 0.25, 0.5]);
}

#[test]
fn transitions_are_drawn_as_rows_are_and_integer_rewards_are_summed_as_floats() {
    let mut batch = Batch::new();
    let drawn = two_streams().sample_transitions(20, &three_steps(), &mut batch).unwrap();
    assert_eq!(drawn.ids, two_streams().sample(20, &mut batch).unwrap());
    let weighted = [(); 2].map(|()| two_streams());
    weighted.iter().for_each(|buffer| buffer.update_priorities(&[1, 2], &[9.0, 0.0]).unwrap());
    let drawn = weighted[0]
        .sample_transitions(20, &three_steps().with_prioritized(0.7), &mut batch)
        .unwrap();
    assert_eq!(
        (drawn.ids, drawn.weights),
        weighted[1].sample_prioritized(20, 0.7, &mut batch).unwrap()
    );

    let options = three_steps().with_reward("obs").with_fields(["obs"]);
    two_streams().get_transitions(&[1], &options, &mut batch).unwrap();
    assert_eq!((batch.slice::<f32>("obs").unwrap(), batch.schema().field_count()), (&[4.0][..], 1));
}

#[test]
fn a_range_of_steps_is_drawn_uniformly_for_each_transition() {
    let options = three_steps().with_n_step_range(2..=3);
    let found = two_streams().get_transitions(&[1; 1000], &options, &mut Batch::new()).unwrap();
    let count = |steps| found.steps.iter().filter(|&&found| found == steps).count();
    assert!((440..560).contains(&count(2)) && count(2) + count(3) == 1000, "{}", count(2));
}

#[test]
fn a_sequence_is_cut_and_padded_with_zeros_or_runs_across_episodes_with_the_starts_marked() {
    let (buffer, mut batch, options) = (two_streams(), Batch::new(), SequenceOptions::new());
    let found = buffer.get_sequences(&[2, 1], 3, &options, &mut batch).unwrap();
    assert_eq!(batch.array("pair").unwrap().shape(), [2, 3, 2]);
    assert_eq!(batch.slice::<u8>("obs").unwrap(), [2, 0, 0, 1, 3, 6]);
    assert_eq!(found.ids, [2, NO_ROW, NO_ROW, 1, 3, 6]);
    assert_eq!(found.mask, [true, false, false, true, true, true]);
    buffer.update_priorities(&found.ids, &[1.0, f64::NAN, 0.0, 1.0, 1.0, 1.0]).unwrap();

    let found =
        buffer.get_sequences(&[0], 5, &options.with_across_episodes(true), &mut batch).unwrap();
    assert_eq!(found.ids, [0, 2, 4, 5, NO_ROW]);
    assert_eq!(found.starts, [true, false, true, false, false]);
}

#[test]
fn whole_sequences_are_drawn_by_their_odds_whether_many_rows_start_one_or_few() {
    for others in [0, 5000] {
        let buffer =
            ReplayBuffer::new(MIB, ReplayOptions::new().with_seed(1).with_alpha(1.0)).unwrap();
        // Only the first four rows start a sequence of three, and one of them is never drawn.
        let rows = [0u8; 5006];
        let ends = Vec::from_iter((0..6 + others).map(|row| row >= 5));
        buffer
            .extend_with(
                &ArrayView::vector(&rows[..ends.len()]),
                &AddOptions::new().with_ends(&ends),
            )
            .unwrap();
        buffer.update_priorities(&[0, 1, 2, 3], &[1.0, 0.0, 2.0, 5.0]).unwrap();
        let whole = SequenceOptions::new().with_whole(true);
        for (options, expected) in [
            (whole.clone(), [1000.0; 4]),
            (whole.with_prioritized(1.0), [500.0, 0.0, 1000.0, 2500.0]),
        ] {
            let mut counts = [0.0f64; 4];
            for _ in 0..40 {
                let found = buffer.sample_sequences(100, 3, &options, &mut Batch::new()).unwrap();
                found.ids.iter().step_by(3).for_each(|&id| counts[id as usize] += 1.0);
            }
            let terms = counts
                .iter()
                .zip(expected)
                .map(|(found, mean)| (found - mean).powi(2) / mean.max(1e-9));
            // The 99.9th percentile of chi-square with three degrees of freedom.
            assert!(terms.sum::<f64>() < 16.3, "{counts:?} among {others}");
        }
    }
}

#[test]
fn a_refusal_names_its_cause_and_changes_neither_the_rows_nor_the_draws() {
    let (buffer, batch) = (two_streams(), &mut Batch::new());
    let mut messages = Vec::new();
    for (options, cause) in [
        (TransitionOptions::new().with_n_step(2), "from_last must name"),
        (three_steps().with_n_step(0), "n_step must be"),
        (three_steps().with_gamma(1.5), "gamma must be"),
        (three_steps().with_prioritized(-1.0), "beta must be"),
        (
            three_steps().with_reward("rew"),
            r#"reward: the buffer has no field "rew", only ["obs", "#,
        ),
        (three_steps().with_reward("pair"), r#""pair" is not one integer or float"#),
        (three_steps().with_reward("done"), r#""done" is not one integer or float"#),
        (three_steps().with_from_last(["nxt"]), r#"from_last: the buffer has no field "nxt""#),
        (three_steps().with_from_last(["reward"]), "from_last names the reward"),
        (three_steps().with_fields(["ob"]), r#"fields: the buffer has no field "ob""#),
    ] {
        messages.push((buffer.sample_transitions(5, &options, batch).unwrap_err(), cause));
    }
    let whole = SequenceOptions::new().with_whole(true);
    messages.push((
        buffer.sample_sequences(5, 4, &whole, batch).unwrap_err(),
        "a whole sequence of 4 rows",
    ));
    messages.push((buffer.sample_sequences(5, 0, &whole, batch).unwrap_err(), "length must be"));
    messages.push((
        buffer.get_sequences(&[7], 1, &whole, batch).unwrap_err(),
        "row 7 has not been added",
    ));
    buffer.get(&[0, 1], batch).unwrap();
    for (options, cause) in [
        (AddOptions::new().with_streams(&[1]), "streams: there are 1 values for 2 rows"),
        (AddOptions::new().with_ends(&[true; 3]), "ends: there are 3 values for 2 rows"),
        (AddOptions::new().with_priorities(&[]), "priorities: there are 0 values for 2 rows"),
        (AddOptions::new().with_priorities(&[9.0, -1.0]), "row 8: the priority -1.0"),
        (AddOptions::new().with_priority(-1.0), "row 7: the priority -1.0"),
        (AddOptions::new().with_end(true), "ends: a stream has several"),
        (AddOptions::new().with_streams(&[4, 4]).with_end(true), "ends: a stream has several"),
    ] {
        messages.push((buffer.extend_with(batch, &options).unwrap_err(), cause));
    }
    for (error, cause) in messages {
        assert!(error.to_string().contains(cause), "{error}");
    }
    let [found, expected] = [buffer, two_streams()].map(|buffer| {
        buffer.extend(batch).unwrap();
        buffer.sample_prioritized(30, 1.0, &mut Batch::new()).unwrap()
    });
    assert_eq!(found, expected);
}

#[test]
fn a_budget_with_room_for_a_row_and_not_for_its_stream_says_what_would_do() {
    let (table, options) = (noise(2, DType::U8, &[10]), AddOptions::new().with_stream(1));
    let least =
        (1000..).step_by(16).find(|&bytes| buffer(bytes).add(&table.row(0)).is_ok()).unwrap();
    let small = buffer(least);
    let Err(ReplayError::RowTooLarge { needed, .. }) = small.add_with(&table.row(0), &options)
    else {
        panic!("{small:?}")
    };
    assert_eq!(small.schema(), None);
    assert_eq!(buffer(needed).extend_with(&table.rows(0..2), &options).unwrap(), 0..2);
}

#[test]
fn one_end_and_one_priority_stand_for_each_row_of_a_step() {
    let (buffer, batch) = (buffer(MIB), &mut Batch::new());
    let step = AddOptions::new().with_streams(&[0, 1]);
    for (end, priority) in [(false, 0.0), (true, 2.0), (false, 0.0)] {
        let options = step.with_end(end).with_priority(priority);
        buffer.extend_with(&ArrayView::vector(&[0u8; 2]), &options).unwrap();
    }
    let sequences = buffer.get_sequences(&[0, 1], 3, &SequenceOptions::new(), batch).unwrap();
    assert_eq!(sequences.ids, [0, 2, NO_ROW, 1, 3, NO_ROW]);
    let (ids, _) = buffer.sample_prioritized(50, 1.0, batch).unwrap();
    assert_eq!((ids.iter().min(), ids.iter().max()), (Some(&2), Some(&3)));
}

#[test]
fn a_refusal_can_be_matched_by_its_cause() {
    use ReplayError::{BadReward, NoSuchField, NoWholeSequence, WrongLength};
    let (buffer, batch) = (two_streams(), &mut Batch::new());
    let error = buffer.sample_transitions(1, &three_steps().with_reward("done"), batch);
    assert!(matches!(error, Err(BadReward { name, .. }) if name == "done"));
    let error = buffer.get_fields(&[0], ["ob"], batch);
    assert!(matches!(error, Err(NoSuchField { argument: "fields", name, .. }) if name == "ob"));
    let error = buffer.sample_sequences(1, 4, &SequenceOptions::new().with_whole(true), batch);
    assert!(matches!(error, Err(NoWholeSequence { length: 4, .. })));
    buffer.get(&[0, 1], batch).unwrap();
    let error = buffer.extend_with(batch, &AddOptions::new().with_ends(&[true]));
    assert!(matches!(error, Err(WrongLength { argument: "ends", found: 1, rows: 2, .. })));
}
