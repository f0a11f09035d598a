//! Memory between two pages that fault on any access.

use core::{ptr, slice};

/// The largest page of any machine that the tests run on.
const PAGE: usize = 64 << 10;
const ROOM: usize = 4 * PAGE;
/// What lies between the bytes and a guard, where a stray write cannot fault.
const CANARY: u8 = 0xc5;

/// Which guard the bytes lie against, and how many bytes short of it they stop.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    AtStart(usize),
    AtEnd(usize),
}

pub(super) struct Guarded {
    /// The first byte after the first guard.
    start: *mut u8,
}

impl Guarded {
    pub(super) fn new() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the mapping is new, and only part of it is changed.
        unsafe {
            let all = libc::mmap(ptr::null_mut(), ROOM + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(all, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(all.add(PAGE), ROOM, libc::PROT_READ | libc::PROT_WRITE), 0);
            Self { start: all.add(PAGE).cast() }
        }
    }

    /// Lends `work` a copy of `bytes` at `place`.
    pub(super) fn with<R>(
        &mut self,
        place: Place,
        bytes: &[u8],
        work: impl FnOnce(&mut [u8]) -> R,
    ) -> R {
        // SAFETY: these bytes are mapped, start as zeros, and are borrowed with `self`.
        let room = unsafe { slice::from_raw_parts_mut(self.start, ROOM) };
        let (gap, copy) = match place {
            Place::AtStart(gap) => room[..gap + bytes.len()].split_at_mut(gap),
            Place::AtEnd(gap) => {
                let (copy, gap) = room[ROOM - gap - bytes.len()..].split_at_mut(bytes.len());
                (gap, copy)
            }
        };
        gap.fill(CANARY);
        copy.copy_from_slice(bytes);
        let result = work(copy);
        assert!(gap.iter().all(|&byte| byte == CANARY), "a stray write, {place:?}");
        result
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it.
        unsafe { libc::munmap(self.start.sub(PAGE).cast(), ROOM + 2 * PAGE) };
    }
}

#[test]
fn the_byte_beyond_each_end_cannot_be_read() {
    use std::os::fd::AsRawFd;

    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the system refuses an address that it cannot read, where the program would fault.
    let can_read =
        |byte: *const u8| unsafe { libc::write(writer.as_raw_fd(), byte.cast(), 1) } == 1;
    let mut memory = Guarded::new();
    for (place, step) in [(Place::AtStart(0), -1), (Place::AtEnd(0), 1)] {
        let byte = memory.with(place, &[7], |byte| byte.as_ptr());
        assert!(can_read(byte) && !can_read(byte.wrapping_offset(step)), "{place:?}");
    }
}
