//! Output that may be uninitialised, such as a new NumPy array. Decoders write through it.

#![allow(unsafe_code)]

use core::mem::MaybeUninit;
use core::ptr;

/// Bytes that can be written and not read. Writing all of them lends them back as `[u8]`.
///
/// A `&mut [u8]` can be viewed as one, so nothing may make an initialised one uninitialised.
#[derive(Debug)]
#[repr(transparent)]
pub struct WriteOnly([MaybeUninit<u8>]);

/// `u8` or `MaybeUninit<u8>`.
pub trait Byte: Copy {
    /// Views `bytes` as output.
    fn write_only(bytes: &mut [Self]) -> &mut WriteOnly;
}

impl Byte for MaybeUninit<u8> {
    #[inline(always)]
    fn write_only(bytes: &mut [Self]) -> &mut WriteOnly {
        // SAFETY: the type is transparent.
        unsafe { &mut *(ptr::from_mut(bytes) as *mut WriteOnly) }
    }
}

impl Byte for u8 {
    #[inline(always)]
    fn write_only(bytes: &mut [Self]) -> &mut WriteOnly {
        // SAFETY: the layout is the same, and the bytes stay initialised.
        unsafe { &mut *(ptr::from_mut(bytes) as *mut WriteOnly) }
    }
}

/// `N` bytes of output. Set it, and never move one out.
#[repr(transparent)]
pub(crate) struct Unset<const N: usize>(MaybeUninit<[u8; N]>);

impl<const N: usize> Unset<N> {
    #[inline(always)]
    pub(crate) fn set(&mut self, bytes: [u8; N]) {
        self.0.write(bytes);
    }
}

impl WriteOnly {
    /// How many bytes it has.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The bytes before `at`, and the rest.
    #[inline(always)]
    pub fn split_at(&mut self, at: usize) -> (&mut Self, &mut Self) {
        let (front, back) = self.0.split_at_mut(at);
        (Byte::write_only(front), Byte::write_only(back))
    }

    #[inline(always)]
    pub(crate) fn part(&mut self, start: usize, len: usize) -> &mut Self {
        Byte::write_only(&mut self.0[start..][..len])
    }

    /// As many whole elements of `N` bytes as it holds.
    #[inline(always)]
    pub(crate) fn elements<const N: usize>(&mut self) -> &mut [Unset<N>] {
        // SAFETY: the type is transparent, and is only ever given initialised bytes.
        unsafe { &mut *(ptr::from_mut(self.0.as_chunks_mut::<N>().0) as *mut [Unset<N>]) }
    }

    /// Fills it with `bytes`, which are as long.
    #[inline(always)]
    pub fn copy_from(&mut self, bytes: &[u8]) -> &mut [u8] {
        // SAFETY: the layout is the same, and these are only read.
        self.0.copy_from_slice(unsafe { &*(ptr::from_ref(bytes) as *const [MaybeUninit<u8>]) });
        // SAFETY: just written.
        unsafe { self.assume_init() }
    }

    /// Fills it with `pieces`, which are as long in all.
    #[inline(always)]
    pub fn gather<'p>(&mut self, pieces: impl Iterator<Item = &'p [u8]>) -> &mut [u8] {
        let copy = |at, piece: &[u8]| at + self.part(at, piece.len()).copy_from(piece).len();
        assert!(pieces.fold(0, copy) == self.len());
        // SAFETY: just written.
        unsafe { self.assume_init() }
    }

    /// Copies `bytes` in runs of `run`, one to each `stride` from `start`.
    pub(crate) fn scatter(&mut self, start: usize, bytes: &[u8], run: usize, stride: usize) {
        for (number, run) in bytes.chunks(run).enumerate() {
            self.part(start + number * stride, run.len()).copy_from(run);
        }
    }

    /// # Safety
    ///
    /// Only initialised bytes, or copies of its own, are written through the result.
    #[inline(always)]
    pub(crate) unsafe fn raw(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.0
    }

    /// # Safety
    ///
    /// Every byte has been written.
    #[inline(always)]
    pub(crate) unsafe fn assume_init(&mut self) -> &mut [u8] {
        // SAFETY: as promised.
        unsafe { &mut *(ptr::from_mut(self) as *mut [u8]) }
    }
}
