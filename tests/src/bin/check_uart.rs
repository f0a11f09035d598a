//! Checks what a test firmware sent on its UART: `check_uart CAPTURE`.
//!
//! Every row must be the sample of its time, and every sample must have come or been counted.

#[path = "../../firmware/src/sensor.rs"]
mod sensor;

use batchwire::Batch;
use batchwire::schema::{Time, TimeUnit};
use batchwire::stream::{Mode, Reader};
use sensor::{PERIOD_MICROS, SAMPLES, Sample};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: check_uart CAPTURE")?;
    let (mut reader, mut batch) = (Reader::open(&path)?.with_mode(Mode::Salvage), Batch::new());
    let mut times = Vec::new();
    while let Some(stamp) = reader.read_batch(&mut batch)? {
        assert_eq!(batch.array("time")?.time(), Some(Time::elapsed(TimeUnit::Microseconds)));
        let (imu, temperatures) = (batch.slice("imu")?.as_chunks().0, batch.slice("temperature")?);
        for (row, &time) in batch.slice::<u32>("time")?.iter().enumerate() {
            assert_eq!(
                Sample { time, imu: imu[row], temperature: temperatures[row] },
                sensor::read(time)
            );
            assert!(stamp.source == 1 && stamp.time_us >= time.into(), "{stamp:?}");
            times.push(time);
        }
    }
    assert!(times.is_sorted_by(|a, b| a < b) && times.iter().all(|time| time % PERIOD_MICROS == 0));
    assert_eq!(times.last(), Some(&((SAMPLES - 1) * PERIOD_MICROS)));

    let (report, capture) = (reader.report(), std::fs::read(&path)?);
    let message = capture.iter().position(|&byte| byte == b'\n').ok_or("no boot message")? + 1;
    assert_eq!(report.rows_dropped, u64::from(SAMPLES) - times.len() as u64);
    assert!(
        (200..400).contains(&report.rows_dropped),
        "the link is down for 500 samples, and 300 fit"
    );
    assert_eq!(
        (report.bytes_skipped, report.missing, report.before_joining),
        (message as u64, 0, 0)
    );
    let ratio = (times.len() * size_of::<Sample>()) as f64 / capture.len() as f64;
    assert!(ratio > 2.0, "the sensor filter is at work");
    println!("every row is right; {report}; ratio {ratio:.2}");
    Ok(())
}
