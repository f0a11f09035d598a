//! What the firmware needs of its board, and the sensors that it pretends to have.

#![no_std]

pub mod board;
pub mod robot;
pub mod sensor;

use defmt_semihosting as _;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("panic at line {}", info.location().map(|place| place.line()));
    semihosting::process::exit(1)
}
