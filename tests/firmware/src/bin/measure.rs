//! Counts the instructions and the RAM that the collector takes on the Cortex-M4, for `benches/run`.
//!
//! The host's `rows.bin` holds rows of six `i16`s, or of three `f32`s for the numeric filter, or grey frames
//! for the camera. `figures.txt` gets the results. The package's features choose what is measured.

#![no_std]
#![no_main]

use core::fmt::Write as _;
use core::hint::black_box;

use batchwire_firmware::board;
use cortex_m::peripheral::{SYST, syst::SystClkSource};
use semihosting::fs::File;
use semihosting::io::{Read, Write};

const ROWS: usize = 256;
type Rows = [[i16; 6]; ROWS];

#[cfg(not(feature = "baseline"))]
mod subject {
    use core::hint::black_box;
    use core::time::Duration;

    use batchwire_core::collector::{Collector, CollectorOptions, Producer, Sampling, Sender};
    use batchwire_core::{DType, Filter, schema, schema::FieldSpec};
    use static_cell::ConstStaticCell;

    use super::{ROWS, Rows};

    const IMU: CollectorOptions =
        CollectorOptions::new(schema![FieldSpec::new("imu", DType::I16, &[6])], ROWS as u16);
    const SAMPLING: Sampling = Sampling::steady(1000).with_block_rows(ROWS as u16);
    const OPTIONS: CollectorOptions = if cfg!(feature = "camera") {
        CollectorOptions::new(schema![FieldSpec::new("frame", DType::U8, &[48, 64])], 1)
            .with_filter(Filter::Image)
    } else if cfg!(feature = "numeric") {
        CollectorOptions::new(schema![FieldSpec::new("gyro", DType::F32, &[3])], ROWS as u16)
            .with_filter(Filter::Numeric)
    } else if cfg!(feature = "clocks") {
        IMU.with_clock_filter()
    } else if cfg!(feature = "datagrams") {
        IMU.with_sampling(SAMPLING).with_max_packet_bytes(244)
    } else if cfg!(feature = "times") {
        IMU.with_sampling(SAMPLING)
    } else {
        IMU
    };
    const MEMORY: usize = OPTIONS.memory_bytes(2 * size_of::<Rows>() / OPTIONS.row_bytes());
    static COLLECTOR: ConstStaticCell<Collector<[u8; MEMORY]>> =
        ConstStaticCell::new(Collector::new());

    pub struct Subject(Producer<'static>, Sender<'static>);

    pub const STATE_BYTES: usize =
        size_of::<Collector<[u8; MEMORY]>>() - MEMORY + size_of::<Subject>();

    impl Subject {
        pub fn start() -> Self {
            // Hidden from the optimiser, so that the code for every dtype and setting is linked.
            let Ok((producer, sender)) = COLLECTOR.take().start(black_box(&OPTIONS), 1) else {
                panic!()
            };
            Self(producer, sender)
        }

        /// Pushes the rows of the `number`th block, and returns the length of the packets that are then due.
        #[inline(never)]
        pub fn collect(&mut self, rows: &Rows, number: u32) -> usize {
            #[inline(never)]
            fn push(producer: &mut Producer<'_>, row: &[i16; 6]) {
                let _ = producer.push(row);
            }
            if cfg!(feature = "times") {
                let millis = ROWS as u32 * (number + 1);
                let _ = self.0.push_rows_at(
                    black_box(&rows[..]),
                    Duration::new((millis / 1000).into(), millis % 1000 * 1_000_000),
                );
            } else if cfg!(feature = "blocks") {
                let _ = self.0.push_rows(black_box(&rows[..]));
            } else {
                rows.iter().for_each(|row| push(&mut self.0, row));
            }
            let mut total = 0;
            while let len @ 1.. = black_box(self.1.poll(black_box(Duration::ZERO))).len() {
                self.1.consume(len);
                total += len;
            }
            total
        }
    }
}

#[cfg(feature = "baseline")]
mod subject {
    pub struct Subject;

    pub const STATE_BYTES: usize = 0;

    impl Subject {
        pub fn start() -> Self {
            Self
        }

        #[inline(never)]
        pub fn collect(&mut self, rows: &super::Rows, _: u32) -> usize {
            core::hint::black_box(rows).len()
        }
    }
}

/// The timer's ticks while `work` runs. Under `-icount`, they are in proportion to instructions.
fn ticks(work: impl FnOnce()) -> u32 {
    let start = SYST::get_current();
    work();
    start.wrapping_sub(SYST::get_current()) & 0xff_ffff
}

/// The most stack that `work` uses, from how much of a pattern below this frame it overwrites.
#[inline(always)]
fn stack_bytes(work: impl FnOnce()) -> usize {
    const WORDS: usize = 2048;
    const PATTERN: u32 = 0x5aa5_c33c;
    let top = cortex_m::register::msp::read() as usize;
    let word = |depth: usize| (top - 4 * depth) as *mut u32;
    let mut depth = 0;
    while depth < WORDS {
        depth += 1;
        // SAFETY: this is unused stack, and no interrupt is enabled.
        unsafe { word(depth).write_volatile(PATTERN) };
    }
    work();
    // SAFETY: as above.
    while unsafe { word(depth).read_volatile() } == PATTERN && depth > 0 {
        depth -= 1;
    }
    4 * depth
}

/// Passes text on to a file of the host's.
struct Text(File);

impl core::fmt::Write for Text {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.0.write_all(text.as_bytes()).or(Err(core::fmt::Error))
    }
}

#[board::entry]
fn main() -> ! {
    let (Ok(mut input), Ok(output)) = (File::open(c"rows.bin"), File::create(c"figures.txt"))
    else {
        panic!()
    };
    let mut timer = defmt::unwrap!(cortex_m::Peripherals::take()).SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(0xff_ffff);
    timer.enable_counter();
    // SAFETY: the loop touches only its own counter. It is two instructions, run 50,000 times.
    let per_100_000 =
        ticks(|| unsafe { core::arch::asm!("2: subs {0}, #1", "bne 2b", inout(reg) 50_000 => _) });

    let (mut subject, mut rows) = (subject::Subject::start(), [[0; 6]; ROWS]);
    let (mut plain, mut packed, mut total, mut stack) = (0, 0, 0, 0);
    while input.read_exact(bytemuck::bytes_of_mut(&mut rows)).is_ok() {
        let number = (plain / size_of::<Rows>()) as u32;
        stack = stack.max(stack_bytes(|| {
            total += ticks(|| packed += subject.collect(black_box(&rows), number))
        }));
        plain += size_of::<Rows>();
    }
    let state = subject::STATE_BYTES;
    let written = writeln!(Text(output), "{plain} {packed} {total} {per_100_000} {stack} {state}");
    defmt::assert!(written.is_ok());
    board::exit()
}
