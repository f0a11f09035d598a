//! Several sources, joined on time.

use std::time::Duration;

use batchwire::dataset::{Join, WindowOptions};
use batchwire::schema::{Segment, Time, TimeUnit};
use batchwire::stream::arrival_note;

use super::*;

/// The packets of a source whose row `i` is sampled at `start + i * period` µs, and holds that time
/// plus its boot id. Each has `rows` rows.
fn sensor(
    (source, boot): (u16, u32),
    (start, period): (u32, u32),
    rows: u32,
    count: u32,
) -> Vec<Vec<u8>> {
    let packet = |sequence: u32| {
        let times = Vec::from_iter(
            (sequence * rows..(sequence + 1) * rows).map(|row| start + row * period),
        );
        let (time_us, index) = (times[times.len() - 1], Some((sequence * rows).into()));
        let sampled_us = Some((times[0].into(), time_us.into()));
        let values = Vec::from_iter(times.iter().map(|time| time + boot));
        Sent { source, boot, sequence, time_us, index, sampled_us, dropped: 0 }
            .of(&[("at", ArrayView::vector(&values))])
    };
    (0..count).map(packet).collect()
}

fn sources<const N: usize>(
    folder: &Folder,
    packets: &[Vec<u8>],
    options: DatasetOptions,
) -> [Dataset; N] {
    let path = folder.file("robot", packets.concat());
    std::array::from_fn(|at| {
        Dataset::open([&path], &options.clone().with_source(at as u32 + 1)).unwrap()
    })
}

fn joined(batch: &Batch, name: &str) -> (Vec<u32>, Vec<bool>) {
    let values = batch.slice::<u32>([Segment::Key(name), Segment::Key("at")]).unwrap();
    let valid = batch.array(&*format!("{name}_valid")).unwrap().bytes();
    (values.to_vec(), valid.iter().map(|&byte| byte == 1).collect())
}

#[test]
fn each_row_has_the_latest_of_another_source_and_is_marked_where_none_is_near() {
    let mut slow = sensor((2, 0), (2500, 4000), 2, 4);
    slow.remove(2);
    let folder = Folder::new();
    for options in [plain(), plain().with_in_memory(true)] {
        let [fast, slow] =
            sources(&folder, &[sensor((1, 0), (0, 1000), 10, 4), slow.clone()].concat(), options);
        let times = [2500, 6500, 10_500, 14_500, 26_500, 30_500];
        let latest = |time: u32| times.into_iter().rfind(|&other| other <= time);
        let model = |is_near: &dyn Fn(u32, u32) -> bool| -> (Vec<u32>, Vec<bool>) {
            let found =
                (0..40).map(|row| latest(row * 1000).filter(|&other| is_near(row * 1000, other)));
            found.map(|found| (found.unwrap_or(0), found.is_some())).unzip()
        };
        let data =
            fast.join("slow", &slow, Join::latest_within(Duration::from_micros(2500))).unwrap();
        assert_eq!(joined(&read_all(&data), "slow"), model(&|time, other| time - other <= 2500));
        // Nothing is known of what followed the last row before the hole.
        let data = fast.join("slow", &slow, Join::latest()).unwrap();
        let expected = model(&|_, other| other != 14_500);
        assert_eq!(joined(&read_all(&data), "slow"), expected);

        let windows = data.windows(8, &WindowOptions::new().with_stride(8)).unwrap();
        assert_eq!(read_all(&windows).array("slow_valid").unwrap().shape(), [5, 8]);
        assert_eq!(joined(&read_all(&windows), "slow"), expected);
    }
}

#[test]
fn each_window_has_all_the_samples_of_one_source_and_the_latest_of_another_in_any_order_of_reading()
{
    let mut sound = sensor((2, 0), (100, 300), 10, 12);
    sound.remove(5);
    let all = [sensor((1, 0), (0, 1000), 10, 4), sound, sensor((3, 0), (0, 9000), 1, 5)];
    let folder = Folder::new();
    let [imu, sound, label] = sources(&folder, &all.concat(), plain());
    let windows = imu.windows(5, &WindowOptions::new().with_stride(2)).unwrap();
    let data = windows
        .join("sound", &sound, Join::samples())
        .unwrap()
        .join("label", &label, Join::latest())
        .unwrap();
    let check = |batch: &Batch| {
        let ((sound, valid), labels) = (joined(batch, "sound"), joined(batch, "label").0);
        let mask = batch.array("sound_mask").unwrap();
        assert_eq!(mask.shape(), [batch.rows(), 17]);
        for (at, window) in batch.slice::<u32>("at").unwrap().chunks(5).enumerate() {
            let sampled = (0..).map(|row| (row, 100 + row * 300)).skip_while(|it| it.1 < window[0]);
            let sampled = Vec::from_iter(sampled.take_while(|it| it.1 < window[0] + 5000));
            let came = sampled.iter().filter(|(row, _)| *row < 120 && row / 10 != 5);
            let mut expected = Vec::from_iter(came.map(|it| it.1));
            assert_eq!(valid[at], expected.len() == sampled.len(), "{window:?}");
            assert!(
                mask.bytes()[at * 17..][..17]
                    .iter()
                    .copied()
                    .eq((0..17).map(|it| u8::from(it < expected.len())))
            );
            expected.resize(17, 0);
            assert_eq!(
                (&sound[at * 17..][..17], labels[at]),
                (&expected[..], window[4] / 9000 * 9000)
            );
        }
        batch.rows()
    };
    assert_eq!(check(&read_all(&data)), 18);
    let (mut batches, mut batch) =
        (data.batches(4, &EpochOptions::new().with_buffer_bytes(1000)).unwrap(), Batch::new());
    let rows = std::iter::from_fn(|| batches.read(&mut batch).unwrap().then(|| check(&batch)));
    assert_eq!(rows.sum::<usize>(), 18);
}

/// A packet for each second of `seconds`, whose one row has that second, and a `u16` of milliseconds.
fn wrapping(source: u16, seconds: Range<u32>) -> Vec<(u32, Vec<u8>)> {
    let packet = |(second, sequence): (u32, u32)| {
        let (millis, at) = ([(second * 1000) as u16], [second]);
        let time = ArrayView::vector(&millis).with_time(Time::elapsed(TimeUnit::Milliseconds));
        let sent = Sent { source, sequence, ..Sent::default() };
        (second, sent.of(&[("t", time.unwrap()), ("at", ArrayView::vector(&at))]))
    };
    seconds.zip(0..).map(packet).collect()
}

/// Each second of `own` must take the same second of `other`, as its latest row and as its samples.
#[track_caller]
fn assert_lined_up([data, other_data]: &[Dataset; 2], own: Range<u32>, other: Range<u32>) {
    let expected = own.map(|at| if other.contains(&at) { (at, true) } else { (0, false) }).unzip();
    for how in [Join::latest_within(Duration::ZERO), Join::samples()] {
        let batch = read_all(&data.join("other", other_data, how).unwrap());
        let (mut values, valid) = joined(&batch, "other");
        // With no samples at all, their axis is empty.
        values.resize(valid.len(), 0);
        assert_eq!((values, valid), expected);
    }
}

#[test]
fn clocks_that_start_on_either_side_of_a_wrap_are_lined_up() {
    let folder = Folder::new();
    let alone = |seconds| {
        let packets = Vec::from_iter(wrapping(1, seconds).into_iter().map(|it| it.1));
        folder.open(packets.concat(), &plain())
    };
    // The clock wraps after 65.536 s.
    for (early, late) in [(60..140, 66..150), (1..60, 45..55), (30..90, 70..80), (1..9, 40..45)] {
        let [one, other] = [&early, &late].map(|seconds| alone(seconds.clone()));
        assert_lined_up(&[one.clone(), other.clone()], early.clone(), late.clone());
        assert_lined_up(&[other, one], late, early);
    }
    let error = alone(0..70).join("other", &alone(35..105), Join::latest()).unwrap_err();
    assert!(error.to_string().contains("either may have started first"), "{error}");
}

#[test]
fn the_order_of_a_recordings_packets_shows_how_many_wraps_a_late_source_missed() {
    let (folder, early, late) = (Folder::new(), 0..190, 165..200);
    let packets = sorted([wrapping(1, early.clone()), wrapping(2, late.clone())].concat());
    let [one, other] =
        sources(&folder, &Vec::from_iter(packets.into_iter().map(|it| it.1)), plain());
    assert_lined_up(&[one.clone(), other.clone()], early.clone(), late.clone());
    assert_lined_up(&[other, one], late, early);
}

#[test]
fn the_times_in_packets_headers_are_lined_up_across_a_wrap() {
    let folder = Folder::new();
    // The clock wraps after 4,294.97 s.
    let alone = |seconds: Range<u32>| {
        let packet = |(at, sequence): (u32, u32)| {
            Sent { sequence, time_us: at.wrapping_mul(1_000_000), ..Sent::default() }
                .of(&[("at", ArrayView::vector(&[at]))])
        };
        folder.open(Vec::from_iter(seconds.zip(0..).map(packet)).concat(), &plain())
    };
    assert_lined_up(&[alone(4290..4300), alone(4296..4305)], 4290..4300, 4296..4305);
}

#[test]
fn rows_are_joined_only_within_one_boot() {
    let (fast, slow) =
        (|boot| sensor((1, boot), (0, 1000), 2, 1), |boot| sensor((2, boot), (0, 5000), 1, 1));
    let folder = Folder::new();
    let join = |all: &[Vec<Vec<u8>>]| {
        let [fast, slow] = sources(&folder, &all.concat(), plain());
        fast.join("slow", &slow, Join::latest()).map(|data| joined(&read_all(&data), "slow").0)
    };
    assert_eq!(join(&[fast(1), slow(1), fast(2), fast(3), slow(3)]).unwrap(), [1, 1, 0, 0, 3, 3]);
    assert_eq!(join(&[fast(1), slow(7), fast(2), slow(8)]).unwrap(), [7, 7, 8, 8]);
    let error = join(&[fast(1), slow(7), fast(2)]).unwrap_err().to_string();
    assert!(error.contains("one source has 2 boots and the other 1"), "{error}");
}

#[test]
fn boards_with_their_own_clocks_are_joined_on_the_wall_clock() {
    const WALL: i64 = 1_700_000_000_000_000;
    let noted = |packets: Vec<Vec<u8>>, booted: i64| {
        let with_note = |packet: Vec<u8>| {
            let made = u32::from_le_bytes(packet[22..26].try_into().unwrap());
            [&packet[..], &arrival_note(&packet, booted + i64::from(made)).unwrap()].concat()
        };
        Vec::from_iter(packets.into_iter().map(with_note))
    };
    let all = [
        noted(sensor((1, 0), (0, 1000), 2, 3), WALL),
        noted(sensor((2, 0), (50_000, 2000), 1, 3), WALL - 50_500),
    ];
    let folder = Folder::new();
    for options in [plain(), salvage()] {
        let [one, other] = sources(&folder, &all.concat(), options.with_wall_clock(true));
        assert_eq!(one.times_ns().unwrap()[3], (WALL + 3000) * 1000);
        let batch = read_all(&one.join("other", &other, Join::latest()).unwrap());
        assert_eq!(joined(&batch, "other").0, [50_000, 50_000, 52_000, 52_000, 54_000, 54_000]);
    }
    let unnoted = folder.open(collected(1, 0, 0..5), &plain().with_wall_clock(true));
    assert!(
        unnoted
            .times_ns()
            .unwrap_err()
            .to_string()
            .contains("no notes of when its packets arrived")
    );
}

#[test]
fn a_join_refuses_a_name_that_is_taken_and_times_that_go_back() {
    let folder = Folder::new();
    let data = folder.open(collected(1, 0, 0..5), &plain());
    let refusal =
        |name, other: &Dataset| data.join(name, other, Join::latest()).unwrap_err().to_string();
    assert_eq!(refusal("wide", &data), "the dataset has a field \"wide\" already");
    assert!(refusal("other", &data.subset(1..5).unwrap()).contains("as it was opened"));
    let unsorted = folder
        .open(pack(&[("t", ArrayView::vector(&[2i64, 1]))]).unwrap(), &plain().with_time("t"));
    let error = unsorted.join("other", &unsorted, Join::latest()).unwrap_err().to_string();
    assert!(error.contains("must be in order"), "{error}");
}

#[test]
fn a_row_with_no_time_is_in_no_range_and_takes_nothing_in_a_join() {
    let folder = Folder::new();
    let timed = |at: &[f64]| {
        folder.open(pack(&[("at", ArrayView::vector(at))]).unwrap(), &plain().with_time("at"))
    };
    let (data, other) = (timed(&[f64::NAN, 1.0, 2.0]), timed(&[0.0, 1.0, 2.0]));
    assert_eq!(data.times_ns().unwrap(), [i64::MIN, 1_000_000_000, 2_000_000_000]);
    assert_eq!(data.between_ns(i64::MIN..i64::MAX).unwrap().len(), 2);
    for how in [Join::latest(), Join::samples()] {
        let batch = read_all(&data.join("other", &other, how).unwrap());
        assert_eq!(batch.array("other_valid").unwrap().bytes(), [0, 1, 1]);
        assert!(other.join("other", &data, how).unwrap_err().to_string().contains("missing"));
    }
}

#[test]
fn times_with_no_unit_are_joined_only_to_their_like() {
    let folder = Folder::new();
    let millis = pack(&[("ms", ArrayView::vector(&[0i64, 3]))]).unwrap();
    let (bare, timed) = (
        folder.open(millis, &plain().with_time("ms")),
        folder.open(collected(1, 0, 0..5), &plain()),
    );
    for (data, other) in [(&bare, &timed), (&timed, &bare)] {
        let error = data.join("other", other, Join::latest()).unwrap_err().to_string();
        assert!(error.contains("no unit"), "{error}");
    }
    assert_eq!(bare.join("other", &bare, Join::latest()).unwrap().len(), 2);
}
