//! Returns freed pages to the system where the allocator would keep them.
//!
//! glibc keeps a freed block in the arena of the thread that allocated it. If the buffer shrinks
//! and another thread then grows it, the old pages stay resident beside the new ones.

#![allow(unsafe_code)]

/// Frees `page`, and with it the system's own pages that lie wholly inside.
pub(super) fn free(#[allow(unused_mut)] mut page: Box<[u8]>) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the range is inside `page`, which is owned and not read again. It becomes zeros.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let inside = page.as_ptr().addr().next_multiple_of(size) - page.as_ptr().addr();
        if let Some(rest) = page.get_mut(inside..).filter(|rest| rest.len() >= size) {
            libc::madvise(rest.as_mut_ptr().cast(), rest.len() / size * size, libc::MADV_DONTNEED);
        }
    }
    drop(page);
}

/// Releases what [`free`] could not: the system's pages that neighbouring freed blocks share. It
/// leaves the free end of each thread's arena, which is why both are needed.
pub(super) fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
