//! From the robot's recording to what a trainer takes. What is expected comes from the sensors.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use batchwire::dataset::{DatasetOptions, Join, WindowOptions};
use batchwire::{DType, Dataset};

use super::*;

const LENGTH: u32 = 100;
const STRIDE: usize = 30;

/// Each field of one window, scaled by what the recording says of it.
type Window = HashMap<String, Vec<f64>>;

#[test]
#[ignore = "it needs the firmware, which `tests/run record` builds"]
fn a_robots_recording_becomes_scaled_windows_that_line_up_in_time() {
    let folder = Folder::with("robot.bwire", &*RECORDING);
    let sources = [Imu::SOURCE, Joints::SOURCE, Microphone::SOURCE, Camera::SOURCE, Label::SOURCE];
    let [imu, joints, sound, camera, labels] = sources.map(|source| {
        let options = DatasetOptions::new().with_source(source.into()).with_mode(Mode::Salvage);
        Dataset::open([folder.path("robot.bwire")], &options).unwrap()
    });
    let data = imu.windows(LENGTH as usize, &WindowOptions::new().with_stride(STRIDE)).unwrap();
    let data = data.join("sound", &sound, Join::samples()).unwrap();
    let data = [("joints", joints), ("camera", camera), ("labels", labels)]
        .iter()
        .fold(data, |data, (name, other)| data.join(name, other, Join::latest()).unwrap());

    let rows = Vec::from_iter(came::<Imu>());
    let runs = Vec::from_iter(rows.chunk_by(|row, next| row + 1 == *next));
    assert!(runs.len() > 1, "the outage leaves a hole");
    let windows = runs.iter().flat_map(|run| run.windows(LENGTH as usize).step_by(STRIDE));
    let firsts = Vec::from_iter(windows.map(|rows| rows[0]));
    assert_eq!(data.len(), firsts.len() as u64);

    let others = [came::<Microphone>, came::<Joints>, came::<Camera>, came::<Label>].map(|it| it());
    let mut valid = [0; 4];
    for ((id, &first), time) in firsts.iter().enumerate().zip(data.times_ns().unwrap()) {
        let (window, last) = (scaled(&data, id as u64), first + LENGTH - 1);
        assert!((time as u64 / 1000).abs_diff(Imu::time_us(first)) <= Imu::TOLERANCE_US);
        let rows = || (first..=last).map(Imu::read);
        let in_g = rows().flat_map(|row| row.accel).map(|count| f64::from(count) / 4096.0);
        let in_degrees = rows().flat_map(|row| row.gyro).map(|count| f64::from(count) / 16.0);
        assert_eq!(window["accel"], Vec::from_iter(in_g), "from row {first}");
        assert_eq!(window["gyro"], Vec::from_iter(in_degrees), "from row {first}");

        let end = Imu::time_us(last);
        let found = [
            has_sound(&window, Imu::time_us(first), Imu::time_us(last + 1), &others[0]),
            has_latest(&window, "joints", end, &others[1], |row: Joints| {
                window["joints/angle"] == row.angle.map(f64::from)
                    && window["joints/current"] == row.current.map(|it| f64::from(it) * 0.001)
            }),
            has_latest(&window, "camera", end, &others[2], |row: Camera| {
                let pixels = row.frame.into_iter().flatten().map(f64::from);
                window["camera/frame"] == Vec::from_iter(pixels)
            }),
            has_latest(&window, "labels", end, &others[3], |row: Label| {
                window["labels/activity"] == [f64::from(row.activity)]
            }),
        ];
        valid.iter_mut().zip(found).for_each(|(count, is_valid)| *count += usize::from(is_valid));
    }
    assert!(valid.iter().all(|&count| count > firsts.len() / 2), "{valid:?} of {}", firsts.len());
    assert!(valid[0] < firsts.len(), "the microphone's hole is wider than the IMU's");
    let names = data.meanings().into_iter().flat_map(|meaning| meaning.labels.into_values());
    assert_eq!(Vec::from_iter(names), ["standing", "walking", "turning"]);
}

#[test]
#[ignore = "it needs the firmware, which `tests/run record` builds"]
fn one_command_writes_each_sensors_rows_of_a_span_of_time() {
    fn check<R: Sensor>(folder: &Folder, name: &str) {
        let table = String::from_utf8(folder.read(&format!("part.{name}.csv"))).unwrap();
        let indices = table.lines().skip(1).map(|line| line.split(',').next().unwrap().parse());
        let expected = (0..R::rows()).filter(|&row| (100_278..500_250).contains(&R::time_us(row)));
        assert_eq!(Vec::from_iter(indices), Vec::from_iter(expected.map(Ok::<u32, _>)), "{name}");
    }
    let folder = Folder::with("robot.bwire", &*RECORDING);
    // No row is within its sensor's tolerance of either bound.
    let flags = "--salvage --all-sources --add row_index --start 100.278ms --stop 500250";
    folder.run(&format!("unpack robot.bwire {flags} -o part.csv")).ok();
    check::<Imu>(&folder, "imu");
    check::<Joints>(&folder, "joints");
    check::<Microphone>(&folder, "microphone");
    check::<Camera>(&folder, "camera");
    check::<Label>(&folder, "labels");

    let flags = "--source 1 --json --wall-clock --start 2020-01-01T00:00Z";
    let stats = folder.run(&format!("stats robot.bwire {flags}")).json();
    assert_eq!(stats["fields"][0]["count"], 3 * came::<Imu>().len());
}

/// The indices of the rows that the outage spared.
fn came<R: Row + Sensor>() -> BTreeSet<u32> {
    rows::<R>(&RECORDING, 0).into_iter().map(|(_, index)| index as u32).collect()
}

fn scaled(data: &Dataset, id: u64) -> Window {
    let mut batch = Batch::new();
    data.get(&[id], &mut batch).unwrap();
    let fields = batch.view().arrays().zip(data.meanings()).map(|((field, array), meaning)| {
        let stored = array.bytes().chunks(array.dtype().size()).map(|bytes| match array.dtype() {
            DType::I16 => i16::from_le_bytes(bytes.try_into().unwrap()).into(),
            DType::F32 => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
            _ => f64::from(bytes[0]),
        });
        let name = Vec::from_iter(field.path().segments().map(|it| it.to_string())).join("/");
        (name, stored.map(|value| meaning.scaled(value)).collect())
    });
    fields.collect()
}

/// How many rows may have been sampled by `time_us`, which the IMU's packets give roughly.
fn sampled_by<R: Sensor>(time_us: u64, slack_us: u64) -> RangeInclusive<u32> {
    let count = |time| (0..).take_while(|&row| R::time_us(row) <= time).count() as u32;
    let slack_us = slack_us + R::TOLERANCE_US;
    count(time_us.saturating_sub(slack_us + 1))..=count(time_us + slack_us)
}

/// A valid row is the last to be sampled by `time_us`. It must be valid unless rows were lost there.
fn has_latest<R: Sensor>(
    window: &Window,
    name: &str,
    time_us: u64,
    came: &BTreeSet<u32>,
    is_in_window: impl Fn(R) -> bool,
) -> bool {
    let mut counts = sampled_by::<R>(time_us, Imu::TOLERANCE_US);
    let is_valid = window[&format!("{name}_valid")] == [1.0];
    let is_right = match is_valid {
        true => counts.any(|count| count > 0 && is_in_window(R::read(count - 1))),
        false => counts.any(|count| {
            count == 0
                || !came.contains(&(count - 1))
                || count < R::rows() && !came.contains(&count)
        }),
    };
    assert!(is_right, "{name} at {time_us} µs, where valid is {is_valid}");
    is_valid
}

/// Valid sound is every sample from `start_us` to `end_us`. It must be valid unless some were lost.
fn has_sound(window: &Window, start_us: u64, end_us: u64, came: &BTreeSet<u32>) -> bool {
    let mut starts = sampled_by::<Microphone>(start_us, Imu::TOLERANCE_US);
    // Before a hole, the end is worked out from the last two rows.
    let ends = sampled_by::<Microphone>(end_us, 3 * Imu::TOLERANCE_US);
    let is_valid = window["sound_valid"] == [1.0];
    let count = window["sound_mask"].iter().sum::<f64>() as u32;
    let is_right = match is_valid {
        true => starts.any(|first| {
            let sound = (first..first + count).map(|row| f64::from(Microphone::read(row).audio));
            ends.contains(&(first + count))
                && window["sound/audio"][..count as usize] == Vec::from_iter(sound)
        }),
        false => {
            *starts.start() == 0 || (starts.start() - 1..=*ends.end()).any(|it| !came.contains(&it))
        }
    };
    assert!(is_right, "sound from {start_us} µs, where valid is {is_valid}");
    is_valid
}
