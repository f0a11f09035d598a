//! Samples from a timer interrupt, and packets out of the UART. Copy this to start your own.

#![no_std]
#![no_main]

use core::cell::RefCell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use batchwire_core::collector::{Collector, CollectorOptions, Producer, Row};
use batchwire_firmware::board::{self, Uart};
use batchwire_firmware::sensor::{self, PERIOD_MICROS, SAMPLES, Sample};
use critical_section::Mutex;
use embedded_io::Write;
use static_cell::ConstStaticCell;

const OPTIONS: CollectorOptions = CollectorOptions::new(Sample::SCHEMA, 128)
    .with_source(1)
    .with_deadline(Duration::from_millis(250));

static COLLECTOR: ConstStaticCell<Collector<[u8; OPTIONS.memory_bytes(300)]>> =
    ConstStaticCell::new(Collector::new());
/// Only hands the producer to the interrupt. The main loop never takes this lock again.
static PRODUCER: Mutex<RefCell<Option<Producer>>> = Mutex::new(RefCell::new(None));
static TICKS: AtomicU32 = AtomicU32::new(0);

fn on_timer() {
    let ticks = TICKS.load(Relaxed);
    TICKS.store(ticks + 1, Relaxed);
    if ticks < SAMPLES {
        let sample = sensor::read(ticks * PERIOD_MICROS);
        // A row that does not fit is counted, and the desktop is told.
        critical_section::with(|section| {
            PRODUCER.borrow_ref_mut(section).as_mut().map(|producer| producer.push(&sample))
        });
    }
}

fn now() -> Duration {
    Duration::from_micros(u64::from(TICKS.load(Relaxed)) * u64::from(PERIOD_MICROS))
}

#[board::entry]
fn main() -> ! {
    let mut uart = Uart::start();
    let Ok(()) = uart.write_all(b"A boot message, which the reader skips.\r\n");
    let (producer, mut sender) = defmt::unwrap!(COLLECTOR.take().start(&OPTIONS, board::boot_id()));
    critical_section::with(|section| PRODUCER.replace(section, Some(producer)));
    defmt::info!("collecting {}", defmt::unwrap!(Sample::SCHEMA.find("imu")).1);
    board::start_timer(PERIOD_MICROS, on_timer);

    while TICKS.load(Relaxed) < SAMPLES {
        // Half a second in which the link is down, to show rows being dropped and counted.
        if !(1000..1500).contains(&TICKS.load(Relaxed)) {
            let Ok(_) = sender.write_to(now(), &mut uart);
        }
        board::sleep();
    }
    sender.flush();
    while !sender.is_idle() {
        let Ok(_) = sender.write_to(now(), &mut uart);
    }
    defmt::info!("done: {}", sender);
    board::exit()
}
