//! The first UART of each board, for sending.

use core::convert::Infallible;

/// The bytes that one write takes at most, as a hardware FIFO would.
const FIFO: usize = 16;

/// The board's first UART.
pub struct Uart(());

impl Uart {
    /// Switches it on.
    pub fn start() -> Self {
        registers::start();
        Self(())
    }
}

impl embedded_io::ErrorType for Uart {
    type Error = Infallible;
}

impl embedded_io::Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        bytes.iter().take(FIFO).for_each(|&byte| registers::send(byte));
        Ok(bytes.len().min(FIFO))
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

fn get<T>(address: usize) -> T {
    // SAFETY: every address in this file is one of the board's registers, of the size of `T`.
    unsafe { (address as *const T).read_volatile() }
}

fn set<T>(address: usize, value: T) {
    // SAFETY: as for `get`.
    unsafe { (address as *mut T).write_volatile(value) }
}

/// Arm's CMSDK UART.
#[cfg(board = "mps2")]
mod registers {
    const DATA: usize = 0x4000_4000;
    const STATE: usize = DATA + 0x04;
    const CONTROL: usize = DATA + 0x08;
    const DIVIDER: usize = DATA + 0x10;

    pub fn start() {
        super::set(DIVIDER, 25_000_000u32 / 115_200);
        super::set(CONTROL, 1u32);
    }

    pub fn send(byte: u8) {
        while super::get::<u32>(STATE) & 1 != 0 {}
        super::set(DATA, u32::from(byte));
    }
}

/// The nRF51's UART.
#[cfg(board = "microbit")]
mod registers {
    const BASE: usize = 0x4000_2000;
    const START_SENDING: usize = BASE + 0x008;
    const SENT: usize = BASE + 0x11c;
    const ENABLE: usize = BASE + 0x500;
    const DATA: usize = BASE + 0x51c;

    pub fn start() {
        super::set(ENABLE, 4u32);
        super::set(START_SENDING, 1u32);
    }

    pub fn send(byte: u8) {
        super::set(SENT, 0u32);
        super::set(DATA, u32::from(byte));
        while super::get::<u32>(SENT) == 0 {}
    }
}

/// A 16550.
#[cfg(board = "virt")]
mod registers {
    const DATA: usize = 0x1000_0000;
    const LINE_CONTROL: usize = DATA + 3;
    const LINE_STATUS: usize = DATA + 5;

    pub fn start() {
        super::set(LINE_CONTROL, 3u8);
    }

    pub fn send(byte: u8) {
        while super::get::<u8>(LINE_STATUS) & 0x20 == 0 {}
        super::set(DATA, byte);
    }
}
