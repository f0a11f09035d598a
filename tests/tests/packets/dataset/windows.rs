//! Windows, episodes and ranges of time.

use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions, Sampling};
use batchwire::dataset::WindowOptions;
use batchwire::replay::{AddOptions, ReplayBuffer, ReplayOptions, SaveOptions};
use batchwire::schema::{FieldSpec, Schema, Time, TimeUnit};
use batchwire::{DType, schema};

use super::*;

fn episodes(data: &Dataset, options: &WindowOptions) -> Vec<Vec<u32>> {
    let (episodes, mut batch) = (data.episodes(options).unwrap(), Batch::new());
    let read = |number| episodes.get(number, &mut batch).map(|()| numbers(&batch)).unwrap();
    let all = Vec::from_iter((0..episodes.len()).map(read));
    assert!(episodes.lengths().eq(all.iter().map(|rows| rows.len() as u64)));
    all
}

/// Holds the episodes and the windows of `data` to these runs of rows.
fn assert_runs<R: IntoIterator<Item = u32>>(
    data: &Dataset,
    options: &WindowOptions,
    runs: impl IntoIterator<Item = R>,
) {
    let runs = Vec::from_iter(runs.into_iter().map(Vec::from_iter));
    assert_eq!(episodes(data, options), runs);
    for (length, stride) in [(4, 1), (5, 3), (2, 7)] {
        let windows = data.windows(length, &options.clone().with_stride(stride)).unwrap();
        let expected =
            Vec::from_iter(runs.iter().flat_map(|run| run.windows(length).step_by(stride)));
        let batch = read_all(&windows);
        assert_eq!(batch.array("wide").unwrap().shape(), [expected.len(), length, WIDE]);
        assert_eq!(numbers(&batch), expected.concat());
        let shuffled = epoch(&windows, 5, &EpochOptions::new().with_buffer_bytes(8000)).concat();
        assert_eq!(sorted(shuffled.chunks(length)), sorted(expected));
    }
}

#[test]
fn no_window_spans_a_gap_dropped_rows_a_reboot_two_files_or_an_end() {
    let dropped = |sequence, numbers: Range<u32>| {
        let index = Some(numbers.start.into());
        Sent { boot: 1, sequence, dropped: 5, index, ..Sent::default() }.rows(numbers)
    };
    let first = [
        collected(1, 0, 0..10),
        collected(1, 2, 20..30),
        collected(1, 1, 10..20),
        collected(1, 4, 40..50),
        dropped(5, 55..60),
        dropped(6, 60..70),
        collected(2, 7, 70..90),
    ];
    let folder = Folder::new();
    let paths =
        [folder.file("first", first.concat()), folder.file("second", collected(2, 8, 90..120))];
    for options in [plain(), plain().with_in_memory(true), plain().with_fields(["number", "wide"])]
    {
        let data = Dataset::open(&paths, &options).unwrap();
        assert_runs(&data, &WindowOptions::new(), [0..30, 40..50, 55..70, 70..90, 90..120]);
        let ends = WindowOptions::new().with_ends(["done"]);
        assert_runs(&data, &ends, [0..30, 40..50, 55..70, 70..90, 90..100, 100..120]);
        assert_runs(&data.subset(25..45).unwrap(), &ends, [25..30, 40..50, 55..60]);
    }
}

#[test]
fn a_collector_whose_queue_overflows_gives_windows_on_each_side_of_the_hole_at_their_times() {
    const SCHEMA: Schema = schema![FieldSpec::new("tick", DType::U32, &[])];
    let options = CollectorOptions::new(SCHEMA, 10).with_sampling(Sampling::steady(1000));
    let mut collector = Collector::with_memory(vec![0; options.memory_bytes(35)]);
    let (mut producer, mut sender) = collector.start(&options, 1).unwrap();
    let (mut link, mut kept) = (Vec::new(), Vec::new());
    for tick in 0..200u32 {
        let now = Duration::from_millis(tick.into());
        kept.extend(producer.push_at(&tick, now).ok().map(|()| tick));
        (tick == 199).then(|| sender.flush());
        while !(10..80).contains(&tick) && !sender.poll(now).is_empty() {
            link.extend_from_slice(sender.unsent());
            sender.consume(sender.unsent().len());
        }
    }
    let folder = Folder::new();
    let windows = folder.open(link, &plain()).windows(8, &WindowOptions::new()).unwrap();
    let expected = Vec::from_iter(kept.windows(8).filter(|ticks| ticks[7] == ticks[0] + 7));
    assert_eq!(expected.len(), kept.len() - 2 * 7, "there is one hole");
    assert_eq!(read_all(&windows).slice::<u32>("tick").unwrap(), expected.concat());
    assert!(
        windows.times_ns().unwrap().into_iter().eq(expected.iter().map(|it| i64::from(it[0]) * MS))
    );
}

#[test]
fn a_ring_is_one_run_from_its_oldest_packet_wherever_its_end_cuts_one() {
    let sent = Vec::from_iter((3..7).flat_map(|at| collected(1, at, at * 10..at * 10 + 10)));
    let (folder, options) = (Folder::new(), plain().with_ring(true));
    for turn in [0, 1, 45, sent.len() / 2, sent.len() - 1, sent.len() + 20] {
        let mut dump = [&sent[..], &[0xff; 40]].concat();
        dump.rotate_left(turn);
        assert_runs(&folder.open(dump, &options), &WindowOptions::new(), Some(30..70));
    }
}

#[test]
fn zeros_between_packets_are_padding_only_on_request() {
    let folder = Folder::new();
    let path = folder
        .file("card", [collected(1, 0, 0..10), vec![0; 99], collected(1, 1, 10..20)].concat());
    assert!(Dataset::open([&path], &plain()).is_err());
    let data = Dataset::open([&path], &plain().with_zero_padding(true)).unwrap();
    assert_runs(&data, &WindowOptions::new(), Some(0..20));
}

#[test]
fn no_window_spans_a_salvaged_packet_or_two_standalone_ones() {
    let (folder, mut all) = (Folder::new(), packets(&whole(0..40, 10)));
    all[2][100] ^= 1;
    assert_runs(&folder.open(all.concat(), &salvage()), &WindowOptions::new(), [0..20, 30..40]);
    let alone = [0..10, 10..20].map(|rows| with_rows(rows, |rows| pack(rows)).unwrap());
    assert_runs(&folder.open(alone.concat(), &plain()), &WindowOptions::new(), [0..10, 10..20]);
}

#[test]
fn every_window_that_might_hold_a_hole_of_the_last_release_is_left_out() {
    // A queue of 25 rows overflows after row 34. The packet of row 10 is the first to say so.
    let rows = [0..10, 10..20, 20..30, 30..40, 40..50, 50..54, 54..64];
    let packet = |(sequence, rows)| {
        Sent { sequence, dropped: u32::from(sequence > 0) * 7, ..Sent::default() }.rows(rows)
    };
    let (folder, all) = (Folder::new(), Vec::from_iter((0..).zip(rows).map(packet)));
    let data = folder.open(all.concat(), &plain());
    assert_eq!((data.len(), data.report().rows_dropped), (64, 7));
    assert_runs(&data, &WindowOptions::new(), [0..10, 54..64]);
    assert_runs(&data, &WindowOptions::new().with_queue_rows(25), [0..10, 35..64]);
    assert_eq!(data.subset(5..60).unwrap().rows_in_doubt(&WindowOptions::new()), 44);
    assert_eq!(data.rows_in_doubt(&WindowOptions::new().with_queue_rows(25)), 25);
    assert_runs(&folder.open(all[..5].concat(), &plain()), &WindowOptions::new(), Some(0..10));
}

#[test]
fn windows_of_a_saved_replay_buffer_follow_its_streams_and_stop_at_its_ends() {
    let buffer = ReplayBuffer::new(8 << 20, ReplayOptions::new()).unwrap();
    let streams = Vec::from_iter((0..40).map(|number| number % 2));
    let ends = Vec::from_iter((0..40).map(|number| number == 12));
    let tags = AddOptions::new().with_streams(&streams).with_ends(&ends);
    with_rows(0..40, |rows| buffer.extend_with(rows, &tags)).unwrap();
    let folder = Folder::new();
    let [before, after] =
        [100..110, 200..210].map(|rows| folder.file(&rows.start.to_string(), whole(rows, 4)));
    for compact in [false, cfg!(target_endian = "little")] {
        let mut saved = Vec::new();
        buffer.save_to(&mut saved, SaveOptions::new().with_compact(compact)).unwrap();
        let saved = folder.file("saved", saved);
        let own = [(0..13).step_by(2), (14..40).step_by(2), (1..40).step_by(2)];
        assert_runs(
            &Dataset::open([&saved], &plain()).unwrap(),
            &WindowOptions::new(),
            own.clone(),
        );
        let all = [(100..110).step_by(1)].into_iter().chain(own).chain([(200..210).step_by(1)]);
        assert_runs(
            &Dataset::open([&before, &saved, &after], &plain()).unwrap(),
            &WindowOptions::new(),
            all,
        );
    }
}

/// A packet for each episode, with these many observations and actions. Both count up from 10 times
/// its number.
fn ragged(lengths: &[(u8, u8)]) -> Vec<u8> {
    let mut writer = Writer::whole(Vec::new()).unwrap();
    for (first, &(obs, actions)) in (0u8..).step_by(10).zip(lengths) {
        let [obs, actions] = [obs, actions].map(|len| Vec::from_iter(first..first + len));
        writer
            .write(&[("obs", ArrayView::vector(&obs)), ("action", ArrayView::vector(&actions))])
            .unwrap();
    }
    writer.finish().unwrap()
}

#[test]
fn episodes_whose_fields_differ_in_length_keep_their_bounds() {
    let (folder, stream, mut batch) =
        (Folder::new(), ragged(&[(4, 3), (1, 0), (3, 2)]), Batch::new());
    let both =
        |batch: &Batch| ["obs", "action"].map(|name| batch.slice::<u8>(name).unwrap().to_vec());
    let data = folder.open(&stream, &plain());
    assert_eq!(both(&read_all(&data)), [[0, 1, 2, 20, 21]; 2]);
    let all = data.episodes(&WindowOptions::new()).unwrap();
    let found = [0, 1, 2].map(|number| all.get(number, &mut batch).map(|()| both(&batch)).unwrap());
    assert_eq!(
        found,
        [[vec![0, 1, 2, 3], vec![0, 1, 2]], [vec![10], vec![]], [vec![20, 21, 22], vec![20, 21]]]
    );
    assert!(all.len() == 3 && all.get(3, &mut batch).is_err());
    let windows =
        folder.open(&stream, &plain().with_fields(["action"])).windows(2, &WindowOptions::new());
    assert_eq!(read_all(&windows.unwrap()).slice::<u8>("action").unwrap(), [0, 1, 1, 2, 20, 21]);

    // The marks are a row shorter than the only field that is chosen.
    let data = folder.open(ragged(&[(4, 3), (3, 2)]), &plain().with_fields(["obs"]));
    let marked = data.episodes(&WindowOptions::new().with_ends(["action"])).unwrap();
    assert!(marked.lengths().eq([2, 1, 1, 1, 1, 1]));

    let data = folder.open(ragged(&[(2, 5)]), &plain());
    assert!(
        data.get(&[0], &mut batch).unwrap_err().to_string().contains("\"action\" has 3 more rows")
    );
    data.episodes(&WindowOptions::new()).unwrap().get(0, &mut batch).unwrap();
    assert_eq!(both(&batch), [vec![0, 1], vec![0, 1, 2, 3, 4]]);
}

#[test]
fn an_episode_of_no_steps_stays_apart_but_a_field_that_has_run_out_ends_nothing() {
    let lengths = |packets: &[(u8, u8)]| {
        let data = Folder::new().open(ragged(packets), &plain().with_fields(["obs"]));
        Vec::from_iter(data.episodes(&WindowOptions::new()).unwrap().lengths())
    };
    assert_eq!(lengths(&[(1, 0), (4, 3), (1, 0), (1, 0), (3, 2), (1, 0)]), [1, 4, 1, 1, 3, 1]);
    assert_eq!(lengths(&[(1, 1), (1, 0), (1, 0), (1, 0)]), [4]);
}

const MS: i64 = 1_000_000;

#[test]
fn between_takes_rows_by_their_sampling_times_in_each_boot_and_windows_that_lie_within() {
    let stream = [
        collected(1, 0, 0..10),
        collected(1, 1, 10..20),
        collected(1, 3, 30..40),
        collected(2, 0, 0..12),
    ];
    let folder = Folder::new();
    let data = folder.open(stream.concat(), &plain());
    let part = data.between_ns(8 * MS..32 * MS).unwrap();
    let expected = Vec::from_iter((8..20).chain(30..32).chain(8..12));
    assert_eq!(numbers(&read_all(&part)), expected);
    assert!(
        part.times_ns().unwrap().into_iter().eq(expected.into_iter().map(|it| i64::from(it) * MS))
    );
    assert_runs(&part, &WindowOptions::new(), [8..20, 30..32, 8..12]);
    let windows = data.windows(5, &WindowOptions::new().with_stride(3)).unwrap();
    assert_eq!(
        windows.between_ns(4 * MS..14 * MS).unwrap().times_ns().unwrap(),
        [6 * MS, 9 * MS, 6 * MS]
    );
    assert!(data.between_ns(20 * MS..30 * MS).unwrap().is_empty());
    assert!(
        folder
            .open(whole(0..5, 5), &plain())
            .between_ns(0..1)
            .unwrap_err()
            .to_string()
            .contains("name one with `time`")
    );
}

#[test]
fn between_takes_rows_by_a_field_that_wraps_or_is_out_of_order() {
    let ticks = Vec::from_iter((0..3000u32).map(|row| (row * 1000).wrapping_sub(1_500_000)));
    let seconds = Vec::from_iter((0..3000).map(|row| f64::from(row % 1000) / 10.0));
    let numbers = Vec::from_iter(0..3000u32);
    let clock = ArrayView::vector(&ticks).with_time(Time::elapsed(TimeUnit::Microseconds)).unwrap();
    let rows = [
        ("t", clock),
        ("seconds", ArrayView::vector(&seconds)),
        ("n", ArrayView::vector(&numbers)),
    ];
    let (folder, stream) = (Folder::new(), pack(&rows).unwrap());
    let between = |options: DatasetOptions, nanos| {
        let part = folder.open(&stream, &options.with_fields(["n"])).between_ns(nanos).unwrap();
        read_all(&part).slice::<u32>("n").unwrap().to_vec()
    };
    let wrap = 1000 << 32;
    assert_eq!(between(plain(), wrap - 2 * MS..wrap + 1200 * MS), Vec::from_iter(1498..2700));
    assert_eq!(
        between(plain().with_time("seconds"), 300 * MS..500 * MS),
        [3, 4, 1003, 1004, 2003, 2004]
    );
}
