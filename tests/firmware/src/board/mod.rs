//! A UART, a timer interrupt and a boot id for each board. On a real one, its HAL gives these.

#[cfg(target_arch = "arm")]
#[path = "systick.rs"]
mod timer;
#[cfg(target_arch = "riscv32")]
#[path = "clint.rs"]
mod timer;
mod uart;

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;
pub use timer::{sleep, start_timer};
pub use uart::Uart;

/// A number that differs from boot to boot. A real board has a random number generator for this,
/// or a counter in flash; an emulated one has the host's time of day.
pub fn boot_id() -> u32 {
    semihosting::sys::arm_compat::sys_time().map_or(0, |seconds| seconds as u32)
}

/// Ends the emulation.
pub fn exit() -> ! {
    semihosting::process::exit(0)
}
