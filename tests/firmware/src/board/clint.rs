//! The machine timer of QEMU's RISC-V `virt` board.

use core::cell::Cell;

use critical_section::Mutex;
use riscv::interrupt::Interrupt;

const COMPARE: *mut [u32; 2] = 0x0200_4000 as _;
const TIME_LOW: *const u32 = 0x0200_bff8 as _;
const TICKS_PER_MICRO: u32 = 10;

/// The period in ticks, and the handler.
type Timer = (u32, fn());
static TIMER: Mutex<Cell<Option<Timer>>> = Mutex::new(Cell::new(None));

/// Calls `handler` from an interrupt, every `micros`, for the first seven minutes.
pub fn start_timer(micros: u32, handler: fn()) {
    let period = micros * TICKS_PER_MICRO;
    critical_section::with(|section| TIMER.borrow(section).set(Some((period, handler))));
    // SAFETY: these are the board's registers, and nothing relies on interrupts being off.
    unsafe {
        COMPARE.write_volatile([TIME_LOW.read_volatile() + period, 0]);
        riscv::interrupt::enable_interrupt(Interrupt::MachineTimer);
        riscv::interrupt::enable();
    }
}

/// Waits for an interrupt.
pub fn sleep() {
    riscv::asm::wfi();
}

#[riscv_rt::core_interrupt(Interrupt::MachineTimer)]
fn machine_timer() {
    if let Some((period, handler)) = critical_section::with(|section| TIMER.borrow(section).get()) {
        let low = COMPARE.cast::<u32>();
        // SAFETY: this is the board's register.
        unsafe { low.write_volatile(low.read_volatile() + period) };
        handler();
    }
}
