//! The buffer against a plain model, under random streams, evictions, samples, updates and reloads.

use batchwire::replay::{
    AddOptions, NO_ROW, ReplayBuffer, ReplayError, ReplayOptions, SequenceOptions,
    TransitionOptions,
};
use batchwire::{ArrayView, Batch, DType, pack, unpack};
use rand::seq::IndexedRandom;
use rand::{Rng, RngCore, SeedableRng, rngs::SmallRng};

use crate::rows::{Column, Table, reloaded};

const ROWS: usize = 400;

/// A field whose rows are, by turns, noise, flat, an earlier row, or that with changes or shifted.
fn column(name: &str, rng: &mut SmallRng) -> Column {
    let shapes: [&[usize]; 13] = [
        &[],
        &[0],
        &[5],
        &[64],
        &[700],
        &[3, 70],
        &[4, 9, 9],
        &[9, 9, 4],
        &[10, 11, 3],
        &[67, 2],
        &[2, 2, 8, 8],
        &[1, 8, 9, 7],
        &[512],
    ];
    let dtype = *[DType::U8, DType::U8, DType::I16, DType::F32, DType::F64].choose(rng).unwrap();
    let mut column = Column::new(name, dtype, shapes.choose(rng).unwrap(), Vec::new());
    let (len, mut habit) = (column.row_bytes(), 0);
    for number in 0..ROWS {
        if rng.random_ratio(1, 12) {
            habit = rng.random_range(0..6);
        }
        let mut row = vec![rng.random_range(0..2); len];
        if habit >= 2 && number > 0 && len > 0 {
            let earlier = number - rng.random_range(1..=number.min(3));
            row.copy_from_slice(&column.bytes[earlier * len..][..len]);
            let (step, at) = (*[1, len / 4].choose(rng).unwrap(), rng.random_range(0..len));
            match habit {
                2 => row.rotate_left(step),
                3 => {}
                _ => row[at..].iter_mut().take(20).for_each(|byte| *byte = rng.random()),
            }
        } else if habit == 0 {
            rng.fill_bytes(&mut row);
        }
        column.bytes.extend(row);
    }
    column
}

/// What is known of a row besides its fields.
#[derive(Clone, Copy)]
struct Step {
    stream: u64,
    ends: bool,
    /// Unknown if the row before it in its stream was evicted at about the time that it came.
    starts: Option<bool>,
}

struct Model {
    table: Table,
    /// Those of each row that has been added.
    priorities: Vec<f64>,
    steps: Vec<Step>,
    highest: f64,
    oldest: u64,
    /// The first row since the buffer was cleared.
    cleared: usize,
    /// How many streams are going at once, from the row `first_apart` on.
    streams: u64,
    first_apart: usize,
}

impl Model {
    fn add(&mut self, buffer: &ReplayBuffer, rng: &mut SmallRng) {
        let (start, way) = (self.priorities.len(), rng.random_range(0..3));
        let end = ROWS.min(start + if way == 0 { 1 } else { rng.random_range(1..20) });
        let (mut streams, mut ends) = (vec![0; end - start], vec![false; end - start]);
        let priorities: Vec<_> =
            (start..end).map(|_| rng.random_range(0..60) as f64 / 4.0).collect();
        let (mut options, has_priorities) = (AddOptions::new(), rng.random_ratio(1, 4));
        if start >= self.first_apart {
            // The low ones go faster, and as time goes on some vanish and others appear.
            let mut stream =
                || rng.random_range(0..self.streams).min(rng.random_range(0..self.streams));
            streams.fill_with(|| (stream() + (start - self.first_apart) as u64 / 70) << 40);
            ends.fill_with(|| rng.random_ratio(1, 9));
            options = options.with_streams(&streams).with_ends(&ends);
        }
        if has_priorities {
            options = options.with_priorities(&priorities);
        }
        let rows = self.table.rows(start..end);
        let ids = match way {
            0 => buffer.add_with(&self.table.row(start), &options).map(|id| id..id + 1),
            1 => buffer.extend_with(&unpack(&pack(&rows).unwrap()).unwrap(), &options),
            _ => buffer.extend_with(&rows, &options),
        };
        assert_eq!(ids.unwrap(), start as u64..end as u64);
        if has_priorities {
            self.highest = priorities.iter().copied().fold(self.highest, f64::max);
            self.priorities.extend(priorities);
        }
        self.priorities.resize(end, self.highest);
        assert!(buffer.ids().start >= self.oldest && !buffer.is_empty());
        self.oldest = buffer.ids().start;
        for (stream, ends) in streams.into_iter().zip(ends) {
            let last =
                (self.cleared..self.steps.len()).rfind(|&id| self.steps[id].stream == stream);
            let starts = match last.filter(|&last| !self.steps[last].ends) {
                Some(last) => (last as u64 >= self.oldest).then_some(false),
                None => Some(true),
            };
            self.steps.push(Step { stream, ends, starts });
        }
    }

    /// Gives one field of some rows the values that others have, or those with a byte changed.
    fn change(&mut self, buffer: &ReplayBuffer, rng: &mut SmallRng) {
        let column = &mut self.table.0[rng.random_range(0..4)];
        let (len, mut bytes) = (column.row_bytes(), Vec::new());
        let recent = self.oldest.saturating_sub(2)..buffer.ids().end;
        let ids: Vec<_> = (0..6).map(|_| rng.random_range(recent.clone())).collect();
        for &id in &ids {
            let from = if rng.random() { id as usize } else { rng.random_range(0..ROWS) };
            let mut row = column.rows(from..from + 1).to_vec();
            row.iter_mut().skip(rng.random_range(0..=2 * len)).take(1).for_each(|byte| *byte ^= 1);
            column.bytes[id as usize * len..][..len].copy_from_slice(&row);
            bytes.extend(row);
        }
        let shape = [&[ids.len()][..], &column.row_shape].concat();
        let array = ArrayView::from_bytes(column.dtype, &shape, &bytes).unwrap();
        buffer.update(&ids, &[(&column.name, array)]).unwrap();
        self.oldest = buffer.ids().start;
    }

    /// The rows of the stream of the row `id`, from that on.
    fn walk(&self, id: u64, most: usize, across_episodes: bool) -> Vec<u64> {
        let stream = self.steps[id as usize].stream;
        let later = (id as usize..self.steps.len()).filter(|&id| self.steps[id].stream == stream);
        let mut ids: Vec<_> = later.take(most).collect();
        let end = ids.iter().position(|&id| self.steps[id].ends && !across_episodes);
        ids.truncate(end.map_or(most, |end| end + 1));
        ids.into_iter().map(|id| id as u64).collect()
    }

    fn transitions(&self, buffer: &ReplayBuffer, n_step: usize) -> Vec<u64> {
        let options = TransitionOptions::new().with_n_step(n_step).with_gamma(0.5);
        let (options, mut batch) = (options.with_from_last(["b", "n"]), Batch::new());
        let found = buffer.sample_transitions(9, &options, &mut batch).unwrap();
        for (number, &id) in found.ids.iter().enumerate() {
            let walk = self.walk(id, n_step, false);
            let (last, steps) = (walk[walk.len() - 1], walk.len());
            assert_eq!((found.last_ids[number], found.steps[number]), (last, steps as u64));
            assert_eq!(
                (found.discount[number], found.weights[number]),
                (0.5f32.powi(steps as i32), 1.0)
            );
            let sum = walk.iter().rev().fold(0.0, |sum, &id| reward(id as usize) + 0.5 * sum);
            assert_eq!(batch.slice::<f32>("reward").unwrap()[number], sum);
            for (column, id) in self.table.0.iter().zip([id, last, id, last]) {
                let (bytes, len) =
                    (batch.array(&column.name[..]).unwrap().bytes(), column.row_bytes());
                assert!(bytes[number * len..][..len] == *column.rows(id as usize..id as usize + 1));
            }
        }
        found.ids
    }

    fn sequences(&self, buffer: &ReplayBuffer, length: usize, flags: u8) -> Vec<u64> {
        let [across, whole, by_priority] = [1, 2, 4].map(|flag| flags & flag != 0);
        let mut options = SequenceOptions::new().with_across_episodes(across).with_whole(whole);
        options = if by_priority { options.with_prioritized(1.0) } else { options };
        let can_start = |id: u64| {
            (!whole || self.walk(id, length, across).len() == length)
                && (!by_priority || self.priorities[id as usize] > 0.0)
        };
        let mut batch = Batch::new();
        let found = buffer.sample_sequences(3, length, &options, &mut batch);
        assert_eq!(found.is_ok(), buffer.ids().any(can_start));
        let Ok(found) = found else { return Vec::new() };
        for ids in found.ids.chunks(length) {
            let mut expected = self.walk(ids[0], length, across);
            expected.resize(length, NO_ROW);
            assert!(ids == expected && can_start(ids[0]), "{ids:?} for {expected:?}");
        }
        for (step, &id) in found.ids.iter().enumerate() {
            let starts = self.steps.get(id as usize).map_or(Some(false), |step| step.starts);
            assert_eq!(found.mask[step], id != NO_ROW);
            assert!(starts.is_none_or(|starts| starts == found.starts[step]), "row {id}");
            for column in &self.table.0 {
                let (array, len) = (batch.array(&column.name[..]).unwrap(), column.row_bytes());
                assert_eq!(array.shape(), [&[3, length][..], &column.row_shape].concat());
                let row = if id == NO_ROW {
                    &vec![0; len]
                } else {
                    column.rows(id as usize..id as usize + 1)
                };
                assert!(array.bytes()[step * len..][..len] == *row);
            }
        }
        // The starts too must be the same after a reload.
        found.ids.into_iter().chain(found.starts.into_iter().map(u64::from)).collect()
    }

    fn update(&mut self, buffer: &ReplayBuffer, rng: &mut SmallRng) {
        let ids: Vec<_> = (0..8).map(|_| rng.random_range(0..buffer.ids().end)).collect();
        let priorities: Vec<_> = ids.iter().map(|_| rng.random_range(0..40) as f64 / 4.0).collect();
        buffer.update_priorities(&ids, &priorities).unwrap();
        for (id, priority) in ids.into_iter().zip(priorities).filter(|(id, _)| *id >= self.oldest) {
            (self.priorities[id as usize], self.highest) = (priority, self.highest.max(priority));
        }
    }

    /// Samples in each way, checks the rows and the weights, and gives the ids.
    fn sample(&self, buffer: &ReplayBuffer) -> Vec<u64> {
        if buffer.is_empty() {
            return Vec::new();
        }
        let mut batch = Batch::new();
        let mut all = buffer.sample(7, &mut batch).unwrap();
        self.table.assert_is(&all, &batch);
        let runs = buffer.sample_runs(2, buffer.len().min(3), &mut batch).unwrap();
        self.table.assert_is(&runs, &batch);
        all.extend(runs);

        let held = self.priorities[self.oldest as usize..].iter().copied();
        let least = held.filter(|&priority| priority > 0.0).reduce(f64::min);
        let drawn = buffer.sample_prioritized(7, 0.5, &mut batch);
        assert_eq!(drawn.is_ok(), least.is_some());
        if let (Ok((ids, weights)), Some(least)) = (drawn, least) {
            self.table.assert_is(&ids, &batch);
            for (&id, weight) in ids.iter().zip(weights) {
                let expected = (least / self.priorities[id as usize]).powf(0.6 * 0.5);
                assert!((f64::from(weight) - expected).abs() < 1e-6, "{weight} for {expected}");
            }
            all.extend(ids);
        }
        assert!(all.iter().all(|id| buffer.ids().contains(id)));
        let turn = self.steps.len();
        all.extend(self.transitions(buffer, 1 + turn % 5));
        all.extend(self.sequences(buffer, 1 + turn % 7, turn as u8));
        all
    }
}

/// Sums of these by halves are exact.
fn reward(row: usize) -> f32 {
    (row * row % 17) as f32 - 8.0
}

#[test]
fn random_calls_give_what_a_plain_list_of_rows_does() {
    let (mut evicting, mut reloads) = (0, 0);
    for seed in 0..120 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut table = Table(["a", "b", "c"].map(|name| column(name, rng)).into());
        table.0.push(Column::new("n", DType::U8, &[], (0..ROWS).map(|row| row as u8).collect()));
        let rewards = (0..ROWS).flat_map(|row| reward(row).to_ne_bytes()).collect();
        table.0.push(Column::new("reward", DType::F32, &[], rewards));
        // Some buffers are as small as one can be for these rows.
        let Err(ReplayError::RowTooLarge { needed, .. }) =
            crate::rows::buffer(0).add(&table.row(0))
        else {
            panic!("a budget of nothing held a row")
        };
        let max_bytes = needed + needed * [0, 1, 3, 8, 300][seed as usize % 5];
        let max_rows = if rng.random() { rng.random_range(1..100) } else { usize::MAX };
        let options = ReplayOptions::new().with_seed(seed).with_max_rows(max_rows);
        let mut buffer = ReplayBuffer::new(max_bytes, options).unwrap();
        let mut model = Model {
            table,
            priorities: Vec::new(),
            steps: Vec::new(),
            highest: 1.0,
            oldest: 0,
            cleared: 0,
            streams: *[1, 3, 40].choose(rng).unwrap(),
            first_apart: *[0, 0, 1, 150, ROWS].choose(rng).unwrap(),
        };
        let changes = rng.random_range(0..3);
        while model.priorities.len() < ROWS {
            model.add(&buffer, rng);
            let most = (model.priorities.len() - model.cleared).min(max_rows);
            assert!(buffer.len() == most || buffer.len() < most && seed % 5 < 4, "seed {seed}");
            (0..changes).for_each(|_| model.change(&buffer, rng));
            assert!(buffer.nbytes() <= max_bytes, "seed {seed}");
            model.update(&buffer, rng);
            model.sample(&buffer);
            if rng.random_ratio(1, 20) {
                reloads += 1;
                let loaded = reloaded(&buffer, rng.random());
                assert_eq!(loaded.ids(), buffer.ids());
                assert!(loaded.nbytes() <= buffer.nbytes(), "seed {seed}");
                assert_eq!(model.sample(&loaded), model.sample(&buffer), "seed {seed}");
                buffer = loaded;
                model.table.assert_held_by(&buffer);
            } else if rng.random_ratio(1, 150) {
                buffer.clear();
                (model.cleared, model.highest) = (model.steps.len(), 1.0);
                assert_eq!(buffer.ids(), model.cleared as u64..model.cleared as u64);
            }
        }
        evicting += usize::from(buffer.len() < max_rows.min(ROWS));
    }
    assert!(evicting > 40 && reloads > 200, "{evicting} ran out of bytes; {reloads} reloads");
}
