//! Executors on plans that are made by hand, and the replay buffer's plan over other memory.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use batchwire::adapter::{Join, Purpose, Threads};
use batchwire::schema::{FieldSpec, Schema};
use batchwire::{ArrayView, Axis, DType, ErrorKind, Filter, Input, Limits, Packer, Result};
use batchwire_core::adapter::{
    Coding, Cut, Executor, Heap, Log, OneThread, Op, Place, Plan, Planes, RowLayout, Rows, Scratch,
    Source, Spread, Take, patch,
};
use batchwire_core::schema;

use crate::samples::{noise, video, walk};

const SCHEMA: Schema = schema![
    FieldSpec::new("stack", DType::U8, &[2, 100]),
    FieldSpec::new("step", DType::U8, &[]),
    FieldSpec::new("image", DType::U8, &[100, 3]),
];

/// Bytes that are lent a page at a time.
struct Pages(Vec<u8>, usize);

impl Log for Pages {
    fn tail(&self, at: u64) -> &[u8] {
        &self.0[at as usize..(at as usize + 1).next_multiple_of(self.1).min(self.0.len())]
    }

    fn tail_mut(&mut self, at: u64) -> &mut [u8] {
        let len = self.tail(at).len();
        &mut self.0[at as usize..][..len]
    }
}

struct Listed<'a>(&'a Pages, &'a [Op<'a>]);

impl<'a> Plan<'a> for Listed<'a> {
    type Log = Pages;

    fn log(&self) -> &'a Pages {
        self.0
    }

    fn schema(&self) -> Schema<'a> {
        SCHEMA
    }

    fn for_each(self, each: impl FnMut(Op<'a>) -> Result<()>) -> Result<()> {
        self.1.iter().copied().try_for_each(each)
    }
}

/// Fields of these lengths, which were all `0xaa` before the plan ran.
fn run<'a>(executor: impl Executor, plan: impl Plan<'a>, lens: [usize; 3]) -> Result<[Vec<u8>; 3]> {
    let (mut staging, mut spill) = (vec![0; 1 << 20], vec![0; 1 << 20]);
    let scratch =
        Scratch { staging: RefCell::new(&mut staging[..]), spill: RefCell::new(&mut spill[..]) };
    let mut fields = lens.map(|len| vec![0xaa; len]);
    executor.execute(plan, &mut fields.each_mut().map(Vec::as_mut_slice)[..], &scratch)?;
    Ok(fields)
}

fn op(source: Source<'_>, coding: Coding, field: usize, start: usize, len: usize) -> Op<'_> {
    Op {
        source,
        coding,
        place: Place { field, start, len, spread: Spread::Contiguous },
        input: None,
    }
}

/// A log that has three planes, and each one's bytes, source and coding: raw, LZ4 and a patch.
fn three_planes(len: usize, page: usize) -> (Pages, [(Vec<u8>, Source<'static>, Coding); 3]) {
    let (key, other) = (noise(len, 1), noise(len / 4, 2).repeat(4));
    let mut near = key.clone();
    near.iter_mut().step_by(9).for_each(|byte| *byte = 7);
    let (mut block, mut runs) = (vec![0; 2 * len], vec![0; len]);
    let written = lz4_flex::block::compress_into(&other, &mut block).unwrap();
    block.truncate(written);
    let written = patch::encode(&key, &near, &mut runs).unwrap();
    let log = [&key[..], &block, &runs[..written]].concat();
    let source = |at: usize, len| Source::Log { at: at as u64, len };
    let planes = [
        (key, source(0, len), Coding::RAW),
        (other, source(len, block.len()), Coding::Lz4 { element_size: 1 }),
        (near, source(len + block.len(), written), Coding::Patch { key: 0 }),
    ];
    (Pages(log, page), planes)
}

#[test]
fn every_executor_puts_each_coding_in_each_kind_of_place_wherever_the_pages_end() {
    // The larger case is shared among threads, and has sources both within pages and across them.
    for (len, page, rows) in [(64, 16, 40), (64, 1024, 40), (40_000, 65_536, 60)] {
        let (log, planes) = three_planes(len, page);
        let picks = noise(rows * 5, 3).into_iter().map(|pick| &planes[usize::from(pick) % 3]);
        let picks = Vec::from_iter(picks);
        let (mut ops, mut expected) = (Vec::new(), [1, 2, 3].map(|n| vec![0xaa; rows * n * len]));
        for (row, picks) in picks.chunks(5).enumerate() {
            let (bytes, source, coding) = picks[0];
            ops.push(op(*source, *coding, 0, row * len, len));
            expected[0][row * len..][..len].copy_from_slice(bytes);

            let (bytes, source, coding) = picks[1];
            let mut strided = op(*source, *coding, 1, row * 2 * len, len);
            strided.place.spread = Spread::Strided { run: 8, stride: 16 };
            ops.push(strided);
            (0..len).for_each(|at| expected[1][row * 2 * len + at / 8 * 16 + at % 8] = bytes[at]);

            for (index, (bytes, source, coding)) in picks[2..].iter().enumerate() {
                let mut channel = op(*source, *coding, 2, row * 3 * len, len);
                channel.place.spread =
                    Spread::Channel { index: index as u8, count: 3, element_size: 1 };
                ops.push(channel);
                (0..len).for_each(|at| expected[2][(row * len + at) * 3 + index] = bytes[at]);
            }
        }
        // In the order of their fields, neighbours share staged channels and decoded planes.
        let mut by_field = ops.clone();
        by_field.sort_by_key(|op| std::cmp::Reverse(op.place.field));
        let lens = expected.each_ref().map(Vec::len);
        for ops in [&ops, &by_field] {
            assert!(run(OneThread, Listed(&log, ops), lens).unwrap() == expected);
            assert!(run(Threads(3), Listed(&log, ops), lens).unwrap() == expected);
        }
    }
}

#[test]
fn every_executor_names_the_field_and_the_input_of_a_malformed_source() {
    let (log, len) = (Pages(Vec::new(), 1), 8 << 20);
    let bad = op(Source::Bytes(&[0x1f, 0, 9, 0]), Coding::Lz4 { element_size: 1 }, 2, 0, len);
    let ops = [Op { input: Some(4), ..bad }];
    for threads in [1, 2] {
        let error = run(Threads(threads), Listed(&log, &ops), [0, 0, len]).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Corrupt(_)), "{error}");
        assert_eq!((error.field(), error.input()), (Some("image"), Some(4)));
    }
}

#[test]
fn a_plan_of_rows_fills_only_the_fields_that_are_chosen() {
    struct Plain;
    impl Heap for Plain {
        type Log = Pages;
        type List<T> = Vec<T>;

        fn start(_: &Pages) -> u64 {
            0
        }
    }
    let log = || Pages(vec![0; 8192], 512);
    let (layout, planes) = (
        RowLayout::new(SCHEMA, SCHEMA.fields().map(|it| Cut::of(&it)), Vec::new()),
        Planes { log: log(), end: 0 },
    );
    let mut rows = Rows::<Plain> { layout, records: log(), planes, origin: 10, log_id: 0 };
    let (stacks, steps, channels) = (noise(4 * 200, 1), [5, 6, 7, 8], noise(300, 2));
    let image = Vec::from_iter((0..300).map(|at| channels[at % 3 * 100 + at / 3]));
    let mut shared = Vec::new();
    for row in 0..4 {
        // The first row is all new, and so has no links. The others link to its channels.
        let start = rows.planes.end;
        let mut push =
            |bytes: &[u8]| Vec::from_iter(bytes.chunks(100).map(|it| rows.planes.push_raw(it)));
        let own = push(&stacks[row * 200..][..200]);
        if row == 0 {
            shared = push(&channels);
        }
        rows.link(10 + row as u64, &[own, shared.clone()].concat(), start);
        rows.write(10 + row as u64, |_, _| Some(&steps[row..=row]));
    }

    let all = [[&stacks[600..], &stacks[..200]].concat(), vec![8, 5], image.repeat(2)];
    for mask in 0..8 {
        let chosen = |field: usize| mask >> field & 1 == 1;
        let take = |field| if chosen(field) { Take::First } else { Take::Empty };
        let plan = rows.plan(SCHEMA, [[13; 2], [10; 2]].into_iter(), take, &[]);
        for (field, found) in run(OneThread, plan, [400, 2, 600]).unwrap().iter().enumerate() {
            let untouched = vec![0xaa; found.len()];
            assert_eq!(found, if chosen(field) { &all[field] } else { &untouched });
        }
    }
}

#[test]
#[allow(unsafe_code)]
fn packets_of_every_filter_fill_memory_that_was_not_initialised() {
    let (frames, signal) = (video(6, 3000), walk(600, 3));
    let fields = [
        ("frames", ArrayView::new(&frames, &[6, 3000]).unwrap()),
        ("signal", ArrayView::new(&signal, &[600, 3]).unwrap()),
    ];
    for filter in [Filter::None, Filter::Delta, Filter::Sensor] {
        let packet = Packer::new().with_filter(filter).pack(&fields).unwrap().to_vec();
        let inputs = [Input::from(&packet)];
        let join = Join::new(&inputs, Purpose::Concat, Axis::Rows, Limits::DEFAULT).unwrap();
        let mut memory =
            fields.map(|(_, array)| Box::<[u8]>::new_uninit_slice(array.bytes().len()));
        let mut lent: [&mut [MaybeUninit<u8>]; 2] = memory.each_mut().map(|bytes| &mut **bytes);
        join.decode(&mut lent, OneThread).unwrap();
        for (bytes, (_, array)) in memory.into_iter().zip(fields) {
            // SAFETY: a plan that succeeds has written every byte, which is what is tested.
            assert!(*unsafe { bytes.assume_init() } == *array.bytes(), "{filter}");
        }
    }
}
