//! Stand-ins for a robot's five sensors. Each row and its time follow from its index, so the host can
//! check them all.

use batchwire_core::row;

/// How long a run lasts, in microseconds.
pub const RUN_US: u64 = 2_000_000;
/// When the link is down, to show rows being dropped, counted and placed.
pub const OUTAGE_US: core::ops::Range<u64> = 800_000..1_200_000;
/// The bytes of a datagram: what Bluetooth LE carries in one notification.
pub const DATAGRAM_BYTES: usize = 244;

/// A sensor, and the type of its rows.
pub trait Sensor: Sized {
    /// Its id on the link.
    const SOURCE: u16;
    /// The rows that it delivers at once, when the last of them has been sampled.
    const BLOCK_ROWS: u32 = 1;
    /// How far a time in a packet may be from [`time_us`](Self::time_us).
    const TOLERANCE_US: u64;

    /// The row with this index.
    fn read(index: u32) -> Self;
    /// When that row is sampled.
    fn time_us(index: u32) -> u64;

    /// The rows of a whole run.
    fn rows() -> u32 {
        let blocks = (1..).take_while(|block| Self::time_us(block * Self::BLOCK_ROWS - 1) < RUN_US);
        blocks.count() as u32 * Self::BLOCK_ROWS
    }
}

row! {
    /// An accelerometer and a gyroscope, at 1 kHz.
    #[derive(Debug, PartialEq)]
    pub struct Imu {
        /// The acceleration.
        pub accel: [i16; 3] => with_source_name("imu").with_rate_hz(1000.0)
            .with_unit("g").with_scale(1.0 / 4096.0).with_channel_names(&["x", "y", "z"]),
        /// The rate of turn.
        pub gyro: [i16; 3] =>
            with_unit("deg/s").with_scale(1.0 / 16.0).with_channel_names(&["x", "y", "z"]),
    }
}

impl Sensor for Imu {
    const SOURCE: u16 = 1;
    const TOLERANCE_US: u64 = 125;

    fn read(index: u32) -> Self {
        let axis = |axis: usize| {
            wave(index * (axis as u32 + 1)) * 3 + noise(index + 977 * axis as u32, 3) as i16
        };
        Self { accel: [0, 1, 2].map(axis), gyro: [3, 4, 5].map(axis) }
    }

    /// The interrupt comes up to 31 µs late.
    fn time_us(index: u32) -> u64 {
        u64::from(index) * 1000 + u64::from(noise(index, 5))
    }
}

row! {
    /// Four joints, at 100 Hz.
    #[derive(Debug, PartialEq)]
    pub struct Joints {
        /// An encoder's counts times a constant.
        pub angle: [f32; 4] => with_source_name("joints").with_rate_hz(100.0).with_unit("rad"),
        /// Of each motor.
        pub current: [i16; 4] => with_unit("A").with_scale(0.001),
    }
}

impl Sensor for Joints {
    const SOURCE: u16 = 2;
    const TOLERANCE_US: u64 = 0;

    fn read(index: u32) -> Self {
        const RADIANS_PER_COUNT: f32 = core::f32::consts::TAU / 4096.0;
        let count = |joint: u32| wave(index * (joint + 2)) + noise(index + joint, 2) as i16;
        Self {
            angle: [0, 1, 2, 3].map(|joint| f32::from(count(joint)) * RADIANS_PER_COUNT),
            current: [0, 1, 2, 3].map(|joint| 400 + count(joint) / 4),
        }
    }

    fn time_us(index: u32) -> u64 {
        u64::from(index) * 10_000 + 500
    }
}

row! {
    /// A microphone at 16 kHz, whose samples come by DMA.
    #[derive(Debug, PartialEq)]
    pub struct Microphone {
        /// The pressure.
        pub audio: i16 => with_source_name("microphone").with_rate_hz(16_000.0),
    }
}

impl Sensor for Microphone {
    const SOURCE: u16 = 3;
    const BLOCK_ROWS: u32 = 256;
    const TOLERANCE_US: u64 = 12;

    fn read(index: u32) -> Self {
        Self { audio: wave(index * 7) * 4 + noise(index, 4) as i16 }
    }

    /// Its own clock is slow by 200 parts in a million.
    fn time_us(index: u32) -> u64 {
        (index * 5001 / 80 + 300).into()
    }
}

row! {
    /// A grey camera, at 10 frames a second.
    #[derive(Debug, PartialEq)]
    pub struct Camera {
        /// 32 lines of 48 pixels.
        pub frame: [[u8; 48]; 32] => with_source_name("camera").with_rate_hz(10.0),
    }
}

impl Sensor for Camera {
    const SOURCE: u16 = 4;
    const TOLERANCE_US: u64 = 0;

    /// A bright square that moves over a shaded wall.
    fn read(index: u32) -> Self {
        let pixel = |x: u32, y: u32| {
            let square = x.wrapping_sub(2 * index) < 8 && y.wrapping_sub(index) < 8;
            (2 * x + y + 90 * u32::from(square) + noise(index + 48 * y + x, 2)) as u8
        };
        Self {
            frame: core::array::from_fn(|y| core::array::from_fn(|x| pixel(x as u32, y as u32))),
        }
    }

    fn time_us(index: u32) -> u64 {
        u64::from(index) * 100_000 + 20_000
    }
}

row! {
    /// What an operator says that the robot has begun to do, whenever that changes.
    #[derive(Debug, PartialEq)]
    pub struct Label {
        /// The new activity.
        pub activity: u8 => with_source_name("labels")
            .with_labels(&[(0, "standing"), (1, "walking"), (2, "turning")]),
    }
}

impl Sensor for Label {
    const SOURCE: u16 = 5;
    const TOLERANCE_US: u64 = 0;

    fn read(index: u32) -> Self {
        Self { activity: (index % 3) as u8 }
    }

    fn time_us(index: u32) -> u64 {
        u64::from(index) * 170_000 + u64::from(noise(index, 17))
    }
}

/// A triangle from -256 to 256, with a period of 1,024.
fn wave(phase: u32) -> i16 {
    ((phase % 1024) as i16 - 512).abs() - 256
}

fn noise(seed: u32, bits: u32) -> u32 {
    seed.wrapping_mul(2_654_435_761) >> (32 - bits)
}
