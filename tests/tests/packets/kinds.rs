//! Many kinds of data, each made from a seed in any size.

use batchwire::DType;
use rand::{Rng, SeedableRng, rngs::SmallRng};

/// An array in this machine's byte order.
pub struct Case {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

type Make = fn(&mut SmallRng, usize) -> Case;

/// Each makes about as many bytes as it is asked for.
pub const KINDS: &[(&str, Make)] = &[
    ("noise", |rng, len| rows(DType::U8, &[pick(rng, &[1, 24, 2000])], noise(rng, len))),
    ("text", |rng, len| rows(DType::U8, &[], text(rng, len))),
    ("padded text", padded_text),
    ("records", records),
    ("tokens", tokens),
    ("sparse", sparse),
    ("one-hot", one_hot),
    ("few floats", few_floats),
    ("smooth floats", smooth_floats),
    ("states", states),
    ("walk", walk),
    ("clock", clock),
    ("distant repeats", |rng, len| repeats(rng, len, 0.0)),
    ("inexact repeats", |rng, len| repeats(rng, len, 0.04)),
    ("looped signal", looped_signal),
    ("camera", camera),
    ("tiles", tiles),
    ("text in frames", text_in_frames),
    ("changes midway", changes_midway),
];

pub fn make(kind: Make, seed: u64, len: usize) -> Case {
    kind(&mut SmallRng::seed_from_u64(seed), len)
}

fn pick<T: Clone>(rng: &mut SmallRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())].clone()
}

/// As many whole rows as `bytes` make, and at least one.
fn rows(dtype: DType, row_shape: &[usize], mut bytes: Vec<u8>) -> Case {
    let row = dtype.size() * row_shape.iter().product::<usize>();
    let count = (bytes.len() / row).max(1);
    bytes.resize(count * row, 0);
    Case { dtype, shape: [&[count], row_shape].concat(), bytes }
}

/// `len` bytes of elements of `dtype`, from their numbers.
fn numbers(dtype: DType, width: usize, len: usize, mut value: impl FnMut(usize) -> f64) -> Case {
    let mut bytes = Vec::new();
    for value in (0..len / dtype.size()).map(&mut value) {
        match dtype {
            DType::U8 => bytes.push(value as i64 as u8),
            DType::I16 => bytes.extend((value as i64 as i16).to_ne_bytes()),
            DType::I32 => bytes.extend((value as i64 as i32).to_ne_bytes()),
            DType::I64 => bytes.extend((value as i64).to_ne_bytes()),
            DType::F32 => bytes.extend((value as f32).to_ne_bytes()),
            _ => bytes.extend(value.to_ne_bytes()),
        }
    }
    rows(dtype, &[width], bytes)
}

fn noise(rng: &mut SmallRng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes[..]);
    bytes
}

/// A rank below `count`, as likely as a word of that rank is.
fn zipf(rng: &mut SmallRng, count: usize) -> usize {
    (count as f64).powf(rng.random()) as usize - 1
}

fn text(rng: &mut SmallRng, len: usize) -> Vec<u8> {
    let (vocabulary, letters) = (pick(rng, &[30, 1000, 20_000]), noise(rng, 20_016));
    let mut bytes = Vec::new();
    while bytes.len() < len {
        let word = &letters[zipf(rng, vocabulary) * 7919 % 20_000..];
        bytes.extend(word[..2 + usize::from(word[15] % 9)].iter().map(|letter| b'a' + letter % 26));
        bytes.push(b' ');
    }
    bytes.truncate(len);
    bytes
}

fn padded_text(rng: &mut SmallRng, len: usize) -> Case {
    let (width, mut bytes) = (pick(rng, &[64, 300, 2048]), text(rng, len));
    for row in bytes.chunks_exact_mut(width) {
        row[zipf(rng, width)..].fill(0);
    }
    rows(DType::U8, &[width], bytes)
}

fn records(rng: &mut SmallRng, len: usize) -> Case {
    let mut lines = String::new();
    while lines.len() < len {
        let (step, reward, state) = (lines.len() / 60, zipf(rng, 500), pick(rng, &["ok", "reset"]));
        lines += &format!("{{\"step\": {step}, \"reward\": 0.{reward}, \"state\": \"{state}\"}}\n");
    }
    rows(DType::U8, &[], lines.into_bytes())
}

fn tokens(rng: &mut SmallRng, len: usize) -> Case {
    let (dtype, width) = (pick(rng, &[DType::I16, DType::I32, DType::I64]), pick(rng, &[1, 128]));
    let (copying, mut from, mut ids) = (pick(rng, &[0.0, 0.5, 0.9]), 0, vec![0]);
    numbers(dtype, width, len, |_| {
        let is_copy = rng.random_bool(copying);
        from = if is_copy { from + 1 } else { rng.random_range(0..ids.len()) };
        ids.push(if is_copy { ids[from % ids.len()] } else { zipf(rng, 30_000) * 7919 % 30_011 });
        ids[ids.len() - 1] as f64
    })
}

fn sparse(rng: &mut SmallRng, len: usize) -> Case {
    let (dtype, width) =
        (pick(rng, &[DType::U8, DType::I16, DType::F32]), pick(rng, &[1, 40, 3000]));
    let density = pick(rng, &[0.01, 0.1, 0.5]);
    numbers(dtype, width, len, |_| {
        if rng.random_bool(density) { rng.random_range(0.0..900.0) } else { 0.0 }
    })
}

fn one_hot(rng: &mut SmallRng, len: usize) -> Case {
    let (dtype, width) = (pick(rng, &[DType::U8, DType::F32]), pick(rng, &[4, 18, 100]));
    let mut hot = 0;
    numbers(dtype, width, len, |at| {
        hot = if at % width == 0 { rng.random_range(0..width) } else { hot };
        f64::from(at % width == hot)
    })
}

fn few_floats(rng: &mut SmallRng, len: usize) -> Case {
    let (dtype, width) = (pick(rng, &[DType::F32, DType::F64]), pick(rng, &[1, 6, 300]));
    let values: Vec<f64> = (0..pick(rng, &[3, 40, 1000])).map(|_| rng.random()).collect();
    numbers(dtype, width, len, |_| pick(rng, &values))
}

fn smooth_floats(rng: &mut SmallRng, len: usize) -> Case {
    let (dtype, width) = (pick(rng, &[DType::F32, DType::F64]), pick(rng, &[1, 6, 2000]));
    let (grain, jitter) = (pick(rng, &[1e-2, 1.0 / 4096.0, 1e-15]), pick(rng, &[1e-4, 1e-2]));
    numbers(dtype, width, len, |at| {
        let wave = ((at / width) as f64 / 50.0 + (at % width) as f64).sin();
        ((wave + rng.random_range(0.0..jitter)) / grain).round() * grain
    })
}

/// As a simulator's: some channels constant, some zero for a while, and the rest noisy.
fn states(rng: &mut SmallRng, len: usize) -> Case {
    let (dtype, width) = (pick(rng, &[DType::F32, DType::F64]), pick(rng, &[17, 348]));
    let still = pick(rng, &[0.15, 0.3, 0.7]);
    numbers(dtype, width, len, |at| match (at % width) as f64 / width as f64 {
        place if place < still / 2.0 => place,
        place if place < still && at / width % 20 < 15 => 0.0,
        _ => rng.random_range(-9.0..9.0),
    })
}

fn walk(rng: &mut SmallRng, len: usize) -> Case {
    let dtype = pick(rng, &[DType::U8, DType::I16, DType::I32]);
    let (width, step, moves) =
        (pick(rng, &[1, 6, 5000]), pick(rng, &[1, 20]), pick(rng, &[0.1, 1.0]));
    let mut values: Vec<i32> = (0..width).map(|_| rng.random_range(0..20_000)).collect();
    numbers(dtype, width, len, |at| {
        values[at % width] += i32::from(rng.random_bool(moves)) * rng.random_range(-step..=step);
        values[at % width].into()
    })
}

fn clock(rng: &mut SmallRng, len: usize) -> Case {
    let jitter = pick(rng, &[1.0, 30.0, 5000.0]);
    numbers(DType::I64, 1, len, |at| 1e15 + 1e4 * at as f64 + rng.random_range(0.0..jitter))
}

/// Noise that comes round again at a distance that is no multiple of the row, with some bytes changed.
fn repeats(rng: &mut SmallRng, len: usize, changed: f64) -> Case {
    let period = rng.random_range(len / 40 + 1..=len / 2).min(rng.random_range(20_000..65_000));
    let mut bytes = noise(rng, len);
    for at in (period..len).filter(|_| !rng.random_bool(changed)) {
        bytes[at] = bytes[at - period];
    }
    let (dtype, row_shape) =
        pick(rng, &[(DType::U8, &[][..]), (DType::F32, &[6]), (DType::U8, &[40, 50])]);
    rows(dtype, row_shape, bytes)
}

/// A signal that the filters suit, but which LZ4 finds again.
fn looped_signal(rng: &mut SmallRng, len: usize) -> Case {
    let Case { dtype, shape, bytes } = walk(rng, (len / 8).min(40_000));
    rows(dtype, &shape[1..], bytes.iter().copied().cycle().take(len).collect())
}

/// A smooth scene that drifts, with a sensor's noise. It may be flat, and may hold each frame twice.
fn camera(rng: &mut SmallRng, len: usize) -> Case {
    let (height, width, colours) = (pick(rng, &[30, 64]), pick(rng, &[44, 96]), pick(rng, &[1, 3]));
    let (frame, grain, held) =
        (height * width * colours, pick(rng, &[1, 3, 12]), pick(rng, &[1, 1, 2]));
    let wave: Vec<u8> =
        (0..400).map(|at| (50.0 + 50.0 * (f64::from(at) / 9.0).sin()) as u8).collect();
    let mut bytes = Vec::new();
    for time in 0..len.div_ceil(frame * held) {
        let shot = (0..frame).map(|at| {
            let (y, x, colour) = (at / colours / width, at / colours % width, at % colours);
            wave[(3 * x + time) % 400]
                + wave[y + x / 2]
                + 20 * colour as u8
                + rng.random_range(0..grain)
        });
        bytes.extend(shot.collect::<Vec<_>>().repeat(held));
    }
    let shape = [height, width, colours];
    rows(DType::U8, pick(rng, &[&shape[..], &[frame]]), bytes)
}

/// A map of square tiles, of which some change from frame to frame.
fn tiles(rng: &mut SmallRng, len: usize) -> Case {
    let (side, colours, kinds) = (pick(rng, &[4, 8]), pick(rng, &[1, 3]), pick(rng, &[3, 12]));
    let (line, changing) = (side * colours, pick(rng, &[0.02, 0.2, 1.0]));
    let (art, mut map, mut bytes) = (noise(rng, kinds * side * line), [0; 81], Vec::new());
    while bytes.len() < len {
        for tile in &mut map {
            *tile = if rng.random_bool(changing) { zipf(rng, kinds + 1) } else { *tile };
        }
        for (tiles, y) in map.chunks(9).flat_map(|tiles| (0..side).map(move |y| (tiles, y))) {
            bytes.extend(tiles.iter().flat_map(|tile| &art[(tile * side + y) * line..][..line]));
        }
    }
    rows(DType::U8, &[9 * side, 9 * side, colours], bytes)
}

/// Frames that are nearly empty, and whose few bytes have repeats that the shape does not point to.
fn text_in_frames(rng: &mut SmallRng, len: usize) -> Case {
    let (words, line, mut bytes) = (text(rng, len), pick(rng, &[20, 80, 200]), vec![0; len]);
    for (frame, words) in bytes.chunks_exact_mut(3200).zip(words.chunks(line)) {
        frame[rng.random_range(0..3000)..][..line].copy_from_slice(words);
    }
    rows(DType::U8, &[40, 80], bytes)
}

/// One kind's shape, and after some share of it, another kind's bytes.
fn changes_midway(rng: &mut SmallRng, len: usize) -> Case {
    let mut kind = || pick(rng, &KINDS[..KINDS.len() - 1]).1(rng, len);
    let (mut case, other) = (kind(), kind());
    let len = case.bytes.len().min(other.bytes.len());
    let place = pick(rng, &[0..len / 5, len / 2..len, len / 5..len, len / 5 * 4..len]);
    case.bytes[place.clone()].copy_from_slice(&other.bytes[place]);
    case
}
