//! A stand-in for a sensor. Each sample follows from its time, so the host can check every row.

use batchwire_core::schema::{Time, TimeUnit};

/// The time between samples.
pub const PERIOD_MICROS: u32 = 1000;
/// How many samples a run takes.
pub const SAMPLES: u32 = 3000;

batchwire_core::row! {
    /// One row: its struct, and its schema.
    #[derive(Debug, PartialEq)]
    pub struct Sample {
        /// Microseconds since boot.
        pub time: u32 => with_time(Time::elapsed(TimeUnit::Microseconds)),
        /// Three axes of an accelerometer and three of a gyroscope.
        pub imu: [i16; 6],
        /// Degrees Celsius.
        pub temperature: f32,
    }
}

/// The sample at `time`: triangle waves with a little noise.
pub fn read(time: u32) -> Sample {
    let number = time / PERIOD_MICROS;
    let axis = |axis: usize| {
        let phase = (number * (axis as u32 + 1) % 1024) as i16;
        let noise = (number + 977 * axis as u32).wrapping_mul(2_654_435_761) >> 29;
        (phase - 512).abs() * 3 - 700 + noise as i16
    };
    Sample {
        time,
        imu: core::array::from_fn(axis),
        temperature: 20.0 + (number / 64) as f32 * 0.125,
    }
}
