//! Several collectors on one link.

use batchwire_core::adapter::Senders;
use batchwire_core::collector::Sender;

use crate::collector::{bw_collector, sender};
use crate::raw::{self, Opaque};
use crate::status::*;

/// Collectors that share a link. A packet goes out whole before the next starts. When the link cannot
/// carry everything, each collector that has packets due gets an equal share of its bytes.
#[repr(C)]
pub struct bw_link {
    opaque: [u64; 3],
}

pub(crate) struct Members(&'static [*mut bw_collector]);

impl Opaque for bw_link {
    type Value = Members;
    const WORDS: usize = 3;
    const PINNED: bool = false;
}

impl Senders<'static> for Members {
    #[inline(never)]
    fn sender(&mut self, index: usize) -> Option<&mut Sender<'static>> {
        // SAFETY: by the header's rules, and only one sender is borrowed at a time.
        unsafe { sender(*self.0.get(index)?) }.ok()
    }
}

impl Members {
    /// Refuses a collector that is not set up, which would hide those after it.
    fn checked(&mut self) -> Result<&mut Self, bw_status> {
        // SAFETY: by the header's rules.
        self.0.iter().try_for_each(|&collector| unsafe { sender(collector) }.map(drop))?;
        Ok(self)
    }
}

/// # Safety
///
/// The header's rules.
#[inline(never)]
unsafe fn members<'a>(link: *mut bw_link) -> Result<&'a mut Members, bw_status> {
    // SAFETY: as promised.
    unsafe { (*raw::value(link)?).checked() }
}

/// Puts `count` collectors on one link. Each needs its own source id, and the array must outlive
/// the link. From then on, poll and consume through the link. The collectors' other functions work
/// as before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_link_init(
    link: *mut bw_link,
    collectors: *const *mut bw_collector,
    count: usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        raw::set_up(link, || {
            let mut members = Members(raw::slice(collectors, count)?);
            members.checked()?.check_sources().or(Err(BW_ERROR_ARGUMENT))?;
            Ok(members)
        })
    })
}

/// As `bw_collector_poll`. Gets the rest of the packet that is being sent, or else the next one
/// that is due.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_link_poll(
    link: *mut bw_link,
    now_us: u64,
    bytes: *mut *const u8,
    size: *mut usize,
) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| unsafe {
        let waiting = members(link)?.next_to_send(now_us).map_or(&[][..], |sender| sender.unsent());
        raw::put(bytes, waiting.as_ptr()).and(raw::put(size, waiting.len()))
    })
}

/// Marks the first `size` bytes from `bw_link_poll` as sent. The rest stay for the next poll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_link_consume(link: *mut bw_link, size: usize) -> bw_status {
    // SAFETY: by the header's rules.
    run(|| match unsafe { members(link) }?.sending() {
        Some(sender) if size <= sender.unsent().len() => {
            sender.consume(size);
            Ok(())
        }
        _ => (size == 0).then_some(()).ok_or(BW_ERROR_ARGUMENT),
    })
}

/// Makes all the queued rows due at once. Then poll and consume until no bytes are left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bw_link_flush(link: *mut bw_link) -> bw_status {
    run(|| {
        // SAFETY: by the header's rules.
        let members = unsafe { members(link) }?;
        (0..members.0.len())
            .for_each(|index| members.sender(index).into_iter().for_each(Sender::flush));
        Ok(())
    })
}
