//! Codes the units of one line with vectors, once its predictor is chosen.

#![allow(unsafe_code)]

use core::ops::Range;

use bytemuck::{Zeroable, cast, pod_read_unaligned};

use super::layout::{Layout, Mode};
use super::lines::{Line, Lines, Prediction};
use super::units::{Place, Units, group_bytes};
use crate::simd::Level;
use crate::simd::pixels::{Flags, GROUP, PixelKernel, Pixels, UNIT, width};

/// What coding some units gave.
pub(super) struct Coded {
    /// The bytes of their groups.
    pub(super) len: usize,
    pub(super) mode: Mode,
}

/// A block's plain bytes, and its lines.
pub(super) struct LineEncoder<'a> {
    level: Level,
    bytes: &'a [u8],
    lines: Lines<'a>,
}

impl<'a> LineEncoder<'a> {
    /// `None` if `bytes` are not whole lines or frames.
    pub(super) fn new(bytes: &'a [u8], layout: &'a Layout) -> Option<Self> {
        Some(Self { level: Level::best(), bytes, lines: Lines::new(layout, bytes.len())? })
    }

    pub(super) fn lines(&self) -> &Lines<'a> {
        &self.lines
    }

    /// A predictor that gives the whole of `line` exactly.
    #[inline]
    pub(super) fn exact(&self, line: Line) -> Option<u8> {
        for predictor in [Mode::FAR, Mode::NEAR, Mode::UP] {
            if let Some(Prediction { up, back }) = self.lines.prediction(line, predictor)
                && self.lines.repeats(self.bytes, line, up + back)
            {
                return Some(predictor);
            }
        }
        None
    }

    /// Codes `units` of `line`, which is one of this block's, and writes a code for each of their
    /// planes. `None` if the line cannot have this predictor, or `groups` might be too short.
    #[inline]
    pub(super) fn encode(
        &self,
        line: Line,
        units: Range<usize>,
        predictor: u8,
        groups: &mut [u8],
        codes: &mut [u8],
    ) -> Option<Coded> {
        let layout = self.lines.layout;
        let prediction = self.lines.prediction(line, predictor)?;
        // Cameras and video codecs keep colour at half the width, so that neighbours share it. With
        // no prediction, though, it needs the pixel before more than it needs pairs.
        let paired = predictor != 0 && layout.element_size == 1 && layout.planes() > 1;
        let mode = Mode(predictor | (u8::from(paired) * Mode::PAIRED));
        let kernel = Encode { block: self, line, units, mode, prediction, groups, codes };
        self.level.run_pixels(layout.element_size, layout.planes(), kernel)
    }
}

struct Encode<'a> {
    block: &'a LineEncoder<'a>,
    line: Line,
    units: Range<usize>,
    mode: Mode,
    prediction: Prediction,
    groups: &'a mut [u8],
    codes: &'a mut [u8],
}

impl PixelKernel for Encode<'_> {
    type Output = Option<Coded>;

    #[inline(always)]
    fn run<P: Pixels, const S: usize, const C: usize>(self, isa: P) -> Option<Coded> {
        let Self { block, line, units: Range { start, end }, mode, prediction, groups, codes } =
            self;
        assert!(line.end <= block.bytes.len());
        let (units, bytes) = (Units::<S, C>::of(block.lines.layout), block.bytes.as_ptr());
        let paired = S == 1 && mode.has(Mode::PAIRED);
        let before = [P::Unit::zeroed(); C];
        let mut packer = Packer { isa, units, bytes, prediction, paired, groups, len: 0, before };
        let (codes, whole) =
            (&mut codes.as_chunks_mut::<C>().0[..end - start], units.whole_units());
        let mut used = [0; C];
        for (number, codes) in (start..end).zip(codes) {
            // SAFETY: each place is in `line`, which is the block's and has this prediction.
            *codes = unsafe {
                match number < whole {
                    true => packer.unit(units.whole_unit(line, number))?,
                    false => packer.unit(units.short_unit(line)?)?,
                }
            };
            (0..C).for_each(|plane| used[plane] |= codes[plane]);
        }
        let empty = (0..C).fold(0, |empty, plane| empty | u8::from(used[plane] == 0) << plane);
        Some(Coded { len: packer.len, mode: Mode(mode.0 | (empty * Mode::EMPTY)) })
    }
}

struct Packer<'a, P: Pixels, const S: usize, const C: usize> {
    isa: P,
    units: Units<S, C>,
    bytes: *const u8,
    prediction: Prediction,
    paired: bool,
    groups: &'a mut [u8],
    len: usize,
    /// Each plane's residuals in the unit before.
    before: [P::Unit; C],
}

impl<P: Pixels, const S: usize, const C: usize> Packer<'_, P, S, C> {
    /// Writes a unit's groups, and returns its codes.
    ///
    /// # Safety
    ///
    /// `place` is in a line of the block at `self.bytes`, and `self.prediction` is that line's.
    #[inline(always)]
    unsafe fn unit(&mut self, place: Place) -> Option<[u8; C]> {
        let (isa, units) = (self.isa, self.units);
        let room = self.groups.get_mut(self.len..self.len + C * UNIT)?.as_mut_ptr();
        // SAFETY: as promised, and the whole block is initialised.
        let (mut differences, predicted) = unsafe {
            (
                units.load::<P>(self.bytes, place, 0),
                units.predict(isa, self.bytes, place, self.prediction),
            )
        };
        for k in 0..C {
            differences[k] = isa.sub::<S>(differences[k], predicted[k]);
        }
        let (planes, mut codes, mut at) = (units.split(isa, differences), [0; C], 0);
        for plane in 0..C {
            let (plain, pairs) = (self.cut(planes[plane], place), self.paired && plane > 0);
            let (packed, [first, second]) = if pairs {
                if isa.is_zero(plain) {
                    continue;
                }
                let within_pairs =
                    isa.and(isa.steps::<S>(plain, plain), cast([[0u8, 0xff]; GROUP]));
                isa.pack(plain, self.cut(within_pairs, place), Flags::Pairs)
            } else {
                let steps = self.cut(isa.steps::<S>(plain, self.before[plane]), place);
                self.before[plane] = plain;
                match S {
                    1 => isa.pack(plain, steps, Flags::Narrower),
                    _ => isa.pack(isa.digits(plain), isa.digits(steps), Flags::BothNarrower),
                }
            };
            let packed: [[[u8; 8]; 2]; 2] = cast(packed);
            let bytes = group_bytes::<S>([first, second], place.pixels, pairs);
            for (g, code) in [first, second].into_iter().enumerate() {
                // SAFETY: no group is over 16 bytes or writes beyond them, and there is room for all.
                unsafe {
                    room.add(at).cast::<[u8; 8]>().write(packed[g][0]);
                    room.add(at + width(code)).cast::<[u8; 8]>().write(packed[g][1]);
                }
                at += bytes[g];
            }
            codes[plane] = first | second << 4;
        }
        self.len += at;
        Some(codes)
    }

    /// Clears the elements that are not the place's.
    #[inline(always)]
    fn cut(&self, unit: P::Unit, place: Place) -> P::Unit {
        const EDGE: &[u8] = [[0xff; UNIT], [0; UNIT]].as_flattened();
        match place.pixels * S {
            UNIT => unit,
            len => self.isa.and(unit, pod_read_unaligned(&EDGE[UNIT - len..][..UNIT])),
        }
    }
}
