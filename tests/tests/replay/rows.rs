//! Rows to add: a small game, noise, and plain storage for either.

use std::ops::Range;

use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayOptions, SaveOptions};
use batchwire::{ArrayView, Batch, DType};
use rand::{Rng, RngCore, SeedableRng, rngs::SmallRng};

pub const MIB: usize = 1 << 20;

pub fn buffer(max_bytes: usize) -> ReplayBuffer {
    ReplayBuffer::new(max_bytes, ReplayOptions::new().with_seed(1)).unwrap()
}

pub fn saved(buffer: &ReplayBuffer, compact: bool) -> Vec<u8> {
    let mut file = Vec::new();
    buffer.save_to(&mut file, SaveOptions::new().with_compact(compact)).unwrap();
    file
}

pub fn reloaded(buffer: &ReplayBuffer, compact: bool) -> ReplayBuffer {
    ReplayBuffer::load_from(&saved(buffer, compact)[..], LoadOptions::new()).unwrap()
}

/// A buffer of at most `max_rows` rows, whose one field is their id.
pub fn counting(rows: u64, max_rows: usize, alpha: f64) -> ReplayBuffer {
    let options = ReplayOptions::new().with_seed(1).with_max_rows(max_rows).with_alpha(alpha);
    let buffer = ReplayBuffer::new(64 * MIB, options).unwrap();
    buffer.extend(&ArrayView::vector(&Vec::from_iter(0..rows))).unwrap();
    buffer
}

/// Rows as they are, field by field.
#[derive(Clone)]
pub struct Table(pub Vec<Column>);

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub dtype: DType,
    pub row_shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Column {
    pub fn new(name: &str, dtype: DType, row_shape: &[usize], bytes: Vec<u8>) -> Self {
        Self { name: name.into(), dtype, row_shape: row_shape.into(), bytes }
    }

    pub fn row_bytes(&self) -> usize {
        self.dtype.size() * self.row_shape.iter().product::<usize>()
    }

    pub fn rows(&self, rows: Range<usize>) -> &[u8] {
        &self.bytes[rows.start * self.row_bytes()..rows.end * self.row_bytes()]
    }
}

impl Table {
    pub fn rows(&self, rows: Range<usize>) -> Vec<(&str, ArrayView<'_>)> {
        self.views(&[rows.len()], rows)
    }

    pub fn row(&self, row: usize) -> Vec<(&str, ArrayView<'_>)> {
        self.views(&[], row..row + 1)
    }

    fn views(&self, outer: &[usize], rows: Range<usize>) -> Vec<(&str, ArrayView<'_>)> {
        let views = self.0.iter().map(|column| {
            let (shape, bytes) = ([outer, &column.row_shape].concat(), column.rows(rows.clone()));
            (&column.name[..], ArrayView::from_bytes(column.dtype, &shape, bytes).unwrap())
        });
        views.collect()
    }

    pub fn row_bytes(&self) -> usize {
        self.0.iter().map(Column::row_bytes).sum()
    }

    /// Asserts that `batch` is the rows whose numbers are `ids`.
    pub fn assert_is(&self, ids: &[u64], batch: &Batch) {
        assert_eq!(batch.schema().field_count(), self.0.len());
        for column in &self.0 {
            let array = batch.array(&column.name[..]).unwrap();
            assert_eq!(array.dtype(), column.dtype);
            assert_eq!(array.shape(), [&[ids.len()][..], &column.row_shape].concat());
            for (&id, found) in ids.iter().zip(array.bytes().chunks(column.row_bytes().max(1))) {
                let expected = column.rows(id as usize..id as usize + 1);
                assert!(found == expected, "row {id} of {:?} differs", column.name);
            }
        }
    }

    /// Asserts that every row of `buffer` is the row here whose number is its id.
    pub fn assert_held_by(&self, buffer: &ReplayBuffer) {
        let mut batch = Batch::new();
        for ids in Vec::from_iter(buffer.ids()).chunks(64) {
            buffer.get(ids, &mut batch).unwrap();
            self.assert_is(ids, &batch);
        }
    }
}

pub fn random_bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

pub fn noise(rows: usize, dtype: DType, row_shape: &[usize]) -> Table {
    let mut column = Column::new("x", dtype, row_shape, Vec::new());
    column.bytes = random_bytes(rows * column.row_bytes(), 7);
    Table(vec![column])
}

/// Rows of `len` bytes that are nothing like each other, and that LZ4 shrinks by about a quarter.
pub fn squeezable(rows: usize, len: usize) -> Table {
    let mut table = noise(rows, DType::U8, &[len]);
    table.0[0].bytes.chunks_exact_mut(64).for_each(|part| part[..20].fill(0));
    table
}

pub const SIDE: usize = 40;
pub const FRAME: usize = SIDE * SIDE;

/// A sprite wanders over a backdrop, which each episode draws anew, and leaves marks.
struct Game {
    rng: SmallRng,
    backdrop: Vec<u8>,
    stack: Vec<Vec<u8>>,
}

impl Game {
    fn frame(&mut self) -> Vec<u8> {
        self.backdrop[self.rng.random_range(0..FRAME)] = 0;
        let (mut frame, at) = (self.backdrop.clone(), self.rng.random_range(0..FRAME - 4 * SIDE));
        (0..4).for_each(|line| self.rng.fill_bytes(&mut frame[at + line * SIDE..][..4]));
        frame
    }

    fn observe(&self, channels_last: bool, output: &mut Vec<u8>) {
        match channels_last {
            true => output.extend((0..4 * FRAME).map(|at| self.stack[at % 4][at / 4])),
            false => output.extend(self.stack.concat()),
        }
    }
}

/// Transitions with stacks of four frames, from `environments` games that take turns.
pub fn transitions(rows: usize, environments: usize, channels_last: bool, seed: u64) -> Table {
    play(rows, environments, channels_last, seed, |game, _| game.rng.fill_bytes(&mut game.backdrop))
}

/// The same, where each game has a backdrop of its own for good. It has runs, so a frame that finds
/// no key frame still shrinks, and does not become one.
pub fn unalike(rows: usize, environments: usize, channels_last: bool) -> Table {
    play(rows, environments, channels_last, 1, |game, number| {
        let shades = random_bytes(FRAME, number as u64);
        game.backdrop = (0..FRAME).map(|at| shades[at / 20]).collect();
    })
}

fn play(
    rows: usize,
    environments: usize,
    channels_last: bool,
    seed: u64,
    draw_backdrop: impl Fn(&mut Game, usize),
) -> Table {
    let new = |number| {
        let rng = SmallRng::seed_from_u64(seed << 16 | number as u64);
        Game { rng, backdrop: vec![0; FRAME], stack: Vec::new() }
    };
    let mut games: Vec<_> = (0..environments).map(new).collect();
    let (mut obs, mut next_obs) = (Vec::new(), Vec::new());
    for row in 0..rows {
        let game = &mut games[row % environments];
        if game.stack.is_empty() || game.rng.random_ratio(1, 100) {
            draw_backdrop(game, row % environments);
            game.stack = vec![game.frame(); 4];
        }
        game.observe(channels_last, &mut obs);
        let frame = game.frame();
        game.stack.remove(0);
        game.stack.push(frame);
        game.observe(channels_last, &mut next_obs);
    }
    let shape = if channels_last { [SIDE, SIDE, 4] } else { [4, SIDE, SIDE] };
    Table(vec![
        Column::new("obs", DType::U8, &shape, obs),
        Column::new("reward", DType::F32, &[], random_bytes(4 * rows, seed)),
        Column::new("next_obs", DType::U8, &shape, next_obs),
    ])
}
