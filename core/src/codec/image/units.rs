//! Reads, predicts and writes a line's units: what the vector encoder and decoder share.

#![allow(unsafe_code)]

use core::ptr;

use bytemuck::{Zeroable, cast};

use super::layout::ImageLayout;
use super::lines::{Line, Prediction};
use crate::simd::pixels::{FLAG, GROUP, Pixels, UNIT};

/// One unit of a line.
#[derive(Clone, Copy)]
pub(super) struct Place {
    at: usize,
    pub(super) pixels: usize,
    /// Whether a whole unit can be read and written here, even if it has fewer pixels. The excess
    /// then overlaps the next line.
    has_room: bool,
}

/// The units of lines of elements of `S` bytes, in `C` channels.
#[derive(Clone, Copy)]
pub(super) struct Units<const S: usize, const C: usize> {
    width: usize,
    /// The bytes of one channel of a frame, if they are planar.
    channel: Option<usize>,
}

impl<const S: usize, const C: usize> Units<S, C> {
    /// The pixels of a whole unit.
    const PIXELS: usize = UNIT / S;

    #[inline(always)]
    pub(super) fn of(layout: &ImageLayout) -> Self {
        assert!(layout.element_size == S && layout.planes() == C);
        Self { width: layout.width, channel: layout.is_planar().then(|| layout.channel_bytes()) }
    }

    #[inline(always)]
    fn is_planar(&self) -> bool {
        C == 3 && self.channel.is_some()
    }

    /// The same, in a form that tells the compiler that they are not planar.
    #[inline(always)]
    pub(super) fn interleaved(self) -> Option<Self> {
        (!self.is_planar()).then_some(Self { channel: None, ..self })
    }

    /// The bytes from one unit to the next.
    #[inline(always)]
    fn step(&self) -> usize {
        if self.is_planar() { UNIT } else { UNIT * C }
    }

    /// The bytes from one of a unit's `C` vectors to the next.
    #[inline(always)]
    fn apart(&self) -> usize {
        if C == 3 { self.channel.unwrap_or(UNIT) } else { UNIT }
    }

    /// The number of full units in a line.
    #[inline(always)]
    pub(super) fn whole_units(&self) -> usize {
        self.width / Self::PIXELS
    }

    /// The unit with this number, which is less than [`whole_units`](Self::whole_units).
    #[inline(always)]
    pub(super) fn whole_unit(&self, line: Line, number: usize) -> Place {
        Place { at: line.start + number * self.step(), pixels: Self::PIXELS, has_room: true }
    }

    /// The unit after the whole ones, if there is one.
    #[inline(always)]
    pub(super) fn short_unit(&self, line: Line) -> Option<Place> {
        let (at, pixels) =
            (line.start + self.whole_units() * self.step(), self.width % Self::PIXELS);
        // In a line narrower than a unit, the unit above would reach into this one.
        let has_room = at + self.step() <= line.end && self.whole_units() > 0;
        (pixels > 0).then_some(Place { at, pixels, has_room })
    }

    /// The number of bytes in vector `k` of a unit that has `pixels` pixels.
    #[inline(always)]
    fn bytes_in(&self, pixels: usize, k: usize) -> usize {
        match self.is_planar() {
            true => pixels * S,
            false => (pixels * S * C).saturating_sub(k * UNIT).min(UNIT),
        }
    }

    /// The unit that is `back` bytes before `place`, as it lies in memory.
    ///
    /// # Safety
    ///
    /// `block` is this block's start, and `place` is one of its units. `back` is 0 and the whole
    /// block is initialised, or it is from this line's prediction and all earlier units are.
    #[inline(always)]
    pub(super) unsafe fn load<P: Pixels>(
        &self,
        block: *const u8,
        place: Place,
        back: usize,
    ) -> [P::Unit; C] {
        let from = block.wrapping_add(place.at - back);
        if !place.has_room {
            // SAFETY: the unit's own pixels are within its line, and so are those of a prediction.
            return cast(unsafe { self.load_part(from, place.pixels) });
        }
        let mut units = [P::Unit::zeroed(); C];
        for (k, unit) in units.iter_mut().enumerate() {
            // SAFETY: a unit with room ends within its lines. A prediction is from at least a line
            // back, which is then at least a unit, so all that it reads comes before `place`.
            *unit = unsafe { from.add(k * self.apart()).cast::<P::Unit>().read_unaligned() };
        }
        units
    }

    /// # Safety
    ///
    /// A unit of `pixels` pixels can be read at `from`.
    #[cold]
    #[inline(never)]
    unsafe fn load_part(self, from: *const u8, pixels: usize) -> [[u8; UNIT]; C] {
        let mut units = [[0; UNIT]; C];
        for (k, unit) in units.iter_mut().enumerate() {
            let (from, len) = (from.wrapping_add(k * self.apart()), self.bytes_in(pixels, k));
            // SAFETY: as promised.
            unsafe { ptr::copy_nonoverlapping(from, unit.as_mut_ptr(), len) };
        }
        units
    }

    /// Writes a unit. It may write over the next line's start too.
    ///
    /// # Safety
    ///
    /// `block` is this block's start and can be written, and `place` is one of its units.
    #[inline(always)]
    pub(super) unsafe fn store<P: Pixels>(
        &self,
        block: *mut u8,
        place: Place,
        units: [P::Unit; C],
    ) {
        let to = block.wrapping_add(place.at);
        if !place.has_room {
            // SAFETY: the unit's own pixels are within its line.
            return unsafe { self.store_part(to, place.pixels, cast(units)) };
        }
        for (k, unit) in units.into_iter().enumerate() {
            // SAFETY: a unit with room ends within its lines.
            unsafe { to.add(k * self.apart()).cast::<P::Unit>().write_unaligned(unit) };
        }
    }

    /// # Safety
    ///
    /// A unit of `pixels` pixels can be written at `to`.
    #[cold]
    #[inline(never)]
    unsafe fn store_part(self, to: *mut u8, pixels: usize, units: [[u8; UNIT]; C]) {
        for (k, unit) in units.iter().enumerate() {
            let (to, len) = (to.wrapping_add(k * self.apart()), self.bytes_in(pixels, k));
            // SAFETY: as promised.
            unsafe { ptr::copy_nonoverlapping(unit.as_ptr(), to, len) };
        }
    }

    /// What the unit at `place` is predicted to be.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load), with this line's prediction.
    #[inline(always)]
    pub(super) unsafe fn predict<P: Pixels>(
        &self,
        isa: P,
        block: *const u8,
        place: Place,
        Prediction { up, back }: Prediction,
    ) -> [P::Unit; C] {
        if up | back == 0 {
            return [P::Unit::zeroed(); C];
        }
        // SAFETY: as promised.
        unsafe {
            let mut units = self.load::<P>(block, place, up + back);
            if up != 0 && back != 0 {
                let (above, earlier) =
                    (self.load::<P>(block, place, up), self.load::<P>(block, place, back));
                for k in 0..C {
                    units[k] = isa.add::<S>(above[k], isa.sub::<S>(earlier[k], units[k]));
                }
            }
            units
        }
    }

    /// Turns a unit's differences from its prediction into each plane's residuals.
    #[inline(always)]
    pub(super) fn split<P: Pixels>(&self, isa: P, mut units: [P::Unit; C]) -> [P::Unit; C] {
        if C > 1 && !self.is_planar() {
            units = isa.deinterleave::<S, C>(units);
        }
        if let [red, green, blue, ..] = &mut units[..] {
            (*red, *green, *blue) =
                (*green, isa.sub::<S>(*red, *green), isa.sub::<S>(*blue, *green));
        }
        units
    }

    /// Undoes [`split`](Self::split).
    #[inline(always)]
    pub(super) fn merge<P: Pixels>(&self, isa: P, mut planes: [P::Unit; C]) -> [P::Unit; C] {
        if let [green, red, blue, ..] = &mut planes[..] {
            (*green, *red, *blue) =
                (isa.add::<S>(*red, *green), *green, isa.add::<S>(*blue, *green));
        }
        if C > 1 && !self.is_planar() { isa.interleave::<S, C>(planes) } else { planes }
    }
}

/// Unrolls a block over the `C` planes. Compilers do not unroll a loop this long, which leaves a
/// branch on the plane and spills its vectors.
macro_rules! each_plane {
    ($planes:ident, |$plane:ident| $body:block) => {
        each_plane!($planes, $plane, $body, 0 1 2 3)
    };
    ($planes:ident, $plane:ident, $body:block, $($number:literal)*) => {
        $(if const { $number < $planes } {
            let $plane = $number % $planes;
            $body
        })*
    };
}
pub(super) use each_plane;

/// The size of each of a unit's two groups. `pairs` says whether a flag means that pixels share
/// values in pairs.
#[inline(always)]
pub(super) fn group_bytes<const S: usize>(
    codes: [u8; 2],
    pixels: usize,
    pairs: bool,
) -> [usize; 2] {
    let second = if S == 1 { pixels.saturating_sub(GROUP) } else { pixels };
    [bytes_of(codes[0], pixels.min(GROUP), pairs), bytes_of(codes[1], second, pairs)]
}

#[inline(always)]
fn bytes_of(code: u8, pixels: usize, pairs: bool) -> usize {
    /// For each code, the half-bits per pixel when a flag means pairs.
    const HALF_BITS: [u8; 16] = [0, 2, 4, 6, 8, 10, 12, 16, 0, 1, 2, 3, 4, 5, 6, 8];
    let code = if pairs { code % 16 } else { code % FLAG };
    let pixels = if code < FLAG { pixels } else { pixels.next_multiple_of(2) };
    (pixels * usize::from(HALF_BITS[usize::from(code)])).div_ceil(16)
}
