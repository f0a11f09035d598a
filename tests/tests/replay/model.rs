//! The buffer against a plain model, under random adds, evictions, samples, updates and reloads.

use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayError, ReplayOptions};
use batchwire::{Batch, DType, pack, unpack};
use rand::seq::IndexedRandom;
use rand::{Rng, RngCore, SeedableRng, rngs::SmallRng};

use crate::rows::{Column, Table};

const ROWS: usize = 400;

/// A field whose rows are, by turns, noise, flat, an earlier row, or that with changes or shifted.
fn column(name: &str, rng: &mut SmallRng) -> Column {
    let shapes: [&[usize]; 12] = [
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

struct Model {
    table: Table,
    /// That of each row that has been added.
    priorities: Vec<f64>,
    highest: f64,
    oldest: u64,
}

impl Model {
    fn add(&mut self, buffer: &ReplayBuffer, rng: &mut SmallRng) {
        let start = self.priorities.len();
        let mut end = ROWS.min(start + rng.random_range(1..20));
        let ids = match rng.random_range(0..3) {
            0 => {
                end = start + 1;
                buffer.add(&self.table.row(start)).map(|id| id..id + 1)
            }
            1 => buffer.extend(&unpack(&pack(&self.table.rows(start..end)).unwrap()).unwrap()),
            _ => buffer.extend(&self.table.rows(start..end)),
        };
        assert_eq!(ids.unwrap(), start as u64..end as u64);
        self.priorities.resize(end, self.highest);
        assert!(buffer.ids().start >= self.oldest && !buffer.is_empty());
        self.oldest = buffer.ids().start;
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
        all
    }
}

#[test]
fn random_calls_give_what_a_plain_list_of_rows_does() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.bwire");
    let (mut evicting, mut reloads) = (0, 0);
    for seed in 0..120 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut table = Table(["a", "b", "c"].map(|name| column(name, rng)).into());
        table.0.push(Column::new("n", DType::U8, &[], (0..ROWS).map(|row| row as u8).collect()));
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
        let mut model = Model { table, priorities: Vec::new(), highest: 1.0, oldest: 0 };
        while model.priorities.len() < ROWS {
            model.add(&buffer, rng);
            let most = model.priorities.len().min(max_rows);
            assert!(buffer.len() == most || buffer.len() < most && seed % 5 < 4, "seed {seed}");
            assert!(buffer.nbytes() <= max_bytes, "seed {seed}");
            model.update(&buffer, rng);
            model.sample(&buffer);
            if rng.random_ratio(1, 20) {
                buffer.save(&path).unwrap();
                reloads += 1;
                let loaded = ReplayBuffer::load(&path, LoadOptions::new())
                    .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
                assert_eq!(loaded.ids(), buffer.ids());
                assert!(loaded.nbytes() <= buffer.nbytes(), "seed {seed}");
                assert_eq!(model.sample(&loaded), model.sample(&buffer), "seed {seed}");
                buffer = loaded;
                model.table.assert_held_by(&buffer);
            }
        }
        evicting += usize::from(buffer.len() < max_rows.min(ROWS));
    }
    assert!(evicting > 40 && reloads > 200, "{evicting} ran out of bytes; {reloads} reloads");
}
