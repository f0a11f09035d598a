//! Tells the system how memory will be used, where the allocator would not.

#![allow(unsafe_code)]

/// Frees `page`, and with it the system's own pages that lie wholly inside.
///
/// glibc keeps a freed block in the arena of the thread that allocated it. If a replay buffer shrinks
/// and another thread then grows it, the old pages would stay resident beside the new ones.
pub(crate) fn free(#[allow(unused_mut)] mut page: Box<[u8]>) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `page` is owned and not read again. It becomes zeros.
    unsafe {
        advise(&mut page, libc::MADV_DONTNEED);
    }
    drop(page);
}

/// Releases what [`free`] could not: the system's pages that neighbouring freed blocks share. It
/// leaves the free end of each thread's arena, which is why both are needed.
pub(crate) fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Asks for huge pages, which take fewer faults to fill and fewer TLB misses to read at random.
pub(crate) fn prefer_huge_pages(#[allow(unused_variables)] bytes: &mut [u8]) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this advice changes no byte.
    unsafe {
        advise(bytes, libc::MADV_HUGEPAGE);
    }
}

/// Gives `advice` on the system's pages that lie wholly inside `bytes`. The system may ignore it.
///
/// # Safety
///
/// The advice leaves the pages readable and writable.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
unsafe fn advise(bytes: &mut [u8], advice: libc::c_int) {
    // SAFETY: the range is inside `bytes`, which may be written.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let inside = bytes.as_ptr().addr().next_multiple_of(size) - bytes.as_ptr().addr();
        if let Some(rest) = bytes.get_mut(inside..).filter(|rest| rest.len() >= size) {
            libc::madvise(rest.as_mut_ptr().cast(), rest.len() / size * size, advice);
        }
    }
}
