//! A whole robot on one link: an IMU, joints, a microphone, a camera and labels, each with its times.

#![no_std]
#![no_main]

use core::cell::RefCell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use batchwire_core::Filter;
use batchwire_core::collector::{Collector, CollectorOptions, Link, Producer, Row, Sampling};
use batchwire_firmware::board::{self, Uart};
use batchwire_firmware::robot::{
    Camera, DATAGRAM_BYTES, Imu, Joints, Label, Microphone, OUTAGE_US, RUN_US, Sensor,
};
use critical_section::Mutex;
use embedded_io::Write;
use static_cell::ConstStaticCell;

const TICK_US: u32 = 1000;
const DMA_ROWS: usize = Microphone::BLOCK_ROWS as usize;

/// What the five have in common.
const fn options<R: Row + Sensor>(
    packet_rows: u16,
    sampling: Sampling,
) -> CollectorOptions<'static> {
    CollectorOptions::new(R::SCHEMA, packet_rows)
        .with_source(R::SOURCE)
        .with_sampling(sampling)
        .with_deadline(Duration::from_millis(200))
        .with_schema_period(Duration::from_millis(500))
}

const IMU: CollectorOptions =
    options::<Imu>(64, Sampling::steady(1000)).with_max_packet_bytes(DATAGRAM_BYTES);
const JOINTS: CollectorOptions = options::<Joints>(16, Sampling::steady(100))
    .with_max_packet_bytes(DATAGRAM_BYTES)
    .with_filter(Filter::Numeric);
const MICROPHONE: CollectorOptions =
    options::<Microphone>(256, Sampling::steady(16_000).with_block_rows(DMA_ROWS as u16))
        .with_max_packet_bytes(DATAGRAM_BYTES);
/// A frame is larger than a datagram, so this one has no cap.
const CAMERA: CollectorOptions =
    options::<Camera>(1, Sampling::steady(10)).with_filter(Filter::Image);
const LABELS: CollectorOptions =
    options::<Label>(8, Sampling::irregular()).with_max_packet_bytes(DATAGRAM_BYTES);

/// Starts a collector, with a queue of so many rows, in a `static` of its own.
macro_rules! start {
    ($options:expr, $queue_rows:expr, $boot:expr) => {{
        static COLLECTOR: ConstStaticCell<Collector<[u8; $options.memory_bytes($queue_rows)]>> =
            ConstStaticCell::new(Collector::new());
        defmt::unwrap!(COLLECTOR.take().start(&$options, $boot))
    }};
}

/// A sensor's producer, and the index of its next row.
struct Input(Producer<'static>, u32);

impl Input {
    /// Pushes each block of `N` rows that has been sampled before `now_us`. On a real board, each
    /// sensor's own interrupt does this. Rows that do not fit are counted, and the desktop is told.
    fn sample<R: Row + Sensor, const N: usize>(&mut self, now_us: u64) {
        let Self(producer, next) = self;
        while let time_us = R::time_us(*next + N as u32 - 1)
            && time_us < now_us
        {
            let block: [R; N] = core::array::from_fn(|row| R::read(*next + row as u32));
            defmt::unwrap!(producer.push_rows_at(&block, Duration::from_micros(time_us)));
            *next += N as u32;
        }
    }
}

/// Only hands the producers to the interrupt. The main loop never takes this lock again.
static INPUTS: Mutex<RefCell<Option<[Input; 5]>>> = Mutex::new(RefCell::new(None));
static TICKS: AtomicU32 = AtomicU32::new(0);

fn now_us() -> u64 {
    u64::from(TICKS.load(Relaxed)) * u64::from(TICK_US)
}

fn on_timer() {
    TICKS.store(TICKS.load(Relaxed) + 1, Relaxed);
    let now_us = now_us().min(RUN_US);
    critical_section::with(|section| {
        if let Some([imu, joints, microphone, camera, labels]) =
            INPUTS.borrow_ref_mut(section).as_mut()
        {
            imu.sample::<Imu, 1>(now_us);
            joints.sample::<Joints, 1>(now_us);
            microphone.sample::<Microphone, DMA_ROWS>(now_us);
            camera.sample::<Camera, 1>(now_us);
            labels.sample::<Label, 1>(now_us);
        }
    });
}

#[board::entry]
fn main() -> ! {
    let (mut uart, boot) = (Uart::start(), board::boot_id());
    let Ok(()) = uart.write_all(b"The robot is starting.\r\n");
    let (imu, imu_sender) = start!(IMU, 256, boot);
    let (joints, joints_sender) = start!(JOINTS, 80, boot);
    let (microphone, microphone_sender) = start!(MICROPHONE, 2000, boot);
    let (camera, camera_sender) = start!(CAMERA, 2, boot);
    let (labels, labels_sender) = start!(LABELS, 8, boot);
    let mut link = defmt::unwrap!(Link::new([
        imu_sender,
        joints_sender,
        microphone_sender,
        camera_sender,
        labels_sender
    ]));
    let inputs = [imu, joints, microphone, camera, labels].map(|producer| Input(producer, 0));
    critical_section::with(|section| INPUTS.replace(section, Some(inputs)));
    board::start_timer(TICK_US, on_timer);

    // On a datagram link, send what `link.poll(now)` returns as one datagram, and consume it all.
    let mut send =
        |link: &mut Link<'_, 5>| link.write_to(Duration::from_micros(now_us()), &mut uart) != Ok(0);
    while now_us() < RUN_US {
        if OUTAGE_US.contains(&now_us()) || !send(&mut link) {
            board::sleep();
        }
    }
    link.flush();
    while send(&mut link) {}
    defmt::info!("done: {}", link);
    board::exit()
}
