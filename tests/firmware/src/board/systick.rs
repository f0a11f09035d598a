//! The timer of every Cortex-M.

use core::cell::Cell;

use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;

const TICKS_PER_MICRO: u32 = if cfg!(board = "microbit") { 16 } else { 25 };

type Handler = fn();
static HANDLER: Mutex<Cell<Option<Handler>>> = Mutex::new(Cell::new(None));

/// Calls `handler` from an interrupt, every `micros`.
pub fn start_timer(micros: u32, handler: Handler) {
    critical_section::with(|section| HANDLER.borrow(section).set(Some(handler)));
    let mut timer = defmt::unwrap!(cortex_m::Peripherals::take()).SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(micros * TICKS_PER_MICRO - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
}

/// Waits for an interrupt.
pub fn sleep() {
    cortex_m::asm::wfi();
}

#[cortex_m_rt::exception]
fn SysTick() {
    if let Some(handler) = critical_section::with(|section| HANDLER.borrow(section).get()) {
        handler();
    }
}
