//! Codes the units of one line with vectors, once its predictor is chosen.

#![allow(unsafe_code)]

use core::ops::Range;

use bytemuck::{Zeroable, cast, pod_read_unaligned};

use super::layout::{ImageLayout, Mode};
use super::lines::{Line, Lines, Prediction};
use super::units::{Place, Units, each_plane, group_bytes};
use crate::simd::Level;
use crate::simd::pixels::{Flags, GROUP, PixelKernel, Pixels, UNIT};

/// The result of coding some units.
pub(super) struct Coded {
    /// The size of their groups in bytes.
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
    pub(super) fn new(bytes: &'a [u8], layout: &'a ImageLayout) -> Option<Self> {
        Some(Self { level: Level::best(), bytes, lines: Lines::new(layout, bytes.len())? })
    }

    pub(super) fn lines(&self) -> &Lines<'a> {
        &self.lines
    }

    /// A predictor that reproduces all of `line` exactly.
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
        // Cameras and video codecs subsample chroma horizontally, so pairs of pixels share it. But
        // with no predictor, differences from the previous pixel gain more than pairing does.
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
        let mut packer =
            Packer::<P, S, C> { isa, bytes, prediction, groups, len: 0, before, used: [0; C] };
        let codes = &mut codes.as_chunks_mut::<C>().0[..end - start];
        let (whole, short) = codes.split_at_mut(end.min(units.whole_units()).saturating_sub(start));
        macro_rules! units {
            ($units:expr, $paired:expr) => {
                for (number, codes) in (start..).zip(whole) {
                    // SAFETY: the place is in `line`, which is the block's and has this prediction.
                    unsafe {
                        packer.unit($units, $units.whole_unit(line, number), $paired, codes)?
                    };
                }
            };
        }
        // The usual case gets a loop of its own, with fewer branches.
        match units.interleaved() {
            Some(units) if const { P::IS_VECTOR && S == 1 && C == 3 } && paired => {
                units!(units, true)
            }
            _ if const { P::IS_VECTOR } => units!(units, paired),
            // One loop serves for the short unit too.
            _ => {
                for (number, codes) in (start..).zip(whole.iter_mut().chain(&mut *short)) {
                    let place = match number < units.whole_units() {
                        true => units.whole_unit(line, number),
                        false => units.short_unit(line)?,
                    };
                    // SAFETY: as above.
                    unsafe { packer.unit(units, place, paired, codes)? };
                }
            }
        }
        if const { P::IS_VECTOR }
            && let [codes] = short
        {
            // SAFETY: as above.
            unsafe { packer.unit(units, units.short_unit(line)?, paired, codes)? };
        }
        let empty =
            (0..C).fold(0, |empty, plane| empty | u8::from(packer.used[plane] == 0) << plane);
        Some(Coded { len: packer.len, mode: Mode(mode.0 | (empty * Mode::EMPTY)) })
    }
}

struct Packer<'a, P: Pixels, const S: usize, const C: usize> {
    isa: P,
    bytes: *const u8,
    prediction: Prediction,
    groups: &'a mut [u8],
    /// The bytes of the groups so far.
    len: usize,
    /// Each plane's residuals in the unit before.
    before: [P::Unit; C],
    /// The OR of each plane's codes.
    used: [u8; C],
}

impl<P: Pixels, const S: usize, const C: usize> Packer<'_, P, S, C> {
    /// Writes the next unit's groups and its `codes`, if there is room.
    ///
    /// # Safety
    ///
    /// `place` is in a line of the block at `self.bytes`, and `self.prediction` is that line's.
    #[inline(always)]
    unsafe fn unit(
        &mut self,
        units: Units<S, C>,
        place: Place,
        paired: bool,
        codes: &mut [u8; C],
    ) -> Option<()> {
        let isa = self.isa;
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
        let planes = units.split(isa, differences);
        let mut packed = [(P::Unit::zeroed(), [0; 2]); C];
        each_plane!(C, |plane| {
            packed[plane] =
                self.plane(plane, self.cut(planes[plane], place), place, paired && plane > 0);
        });
        let mut room = self.groups.get_mut(self.len..)?.get_mut(..C * UNIT)?.as_mut_ptr();
        each_plane!(C, |plane| {
            let (groups, both): ([[u8; GROUP]; 2], _) = (cast(packed[plane].0), packed[plane].1);
            let bytes = group_bytes::<S>(both, place.pixels, paired && plane > 0);
            for g in 0..2 {
                // SAFETY: no group is over 16 bytes, and there is room for all of the unit's.
                unsafe {
                    room.cast::<[u8; GROUP]>().write(groups[g]);
                    room = room.add(bytes[g]);
                }
            }
            codes[plane] = both[0] | both[1] << 4;
            self.used[plane] |= codes[plane];
        });
        self.len = room.addr() - self.groups.as_ptr().addr();
        Some(())
    }

    /// Packs one plane's residuals, and returns their codes too.
    #[inline(always)]
    fn plane(
        &mut self,
        plane: usize,
        plain: P::Unit,
        place: Place,
        pairs: bool,
    ) -> (P::Unit, [u8; 2]) {
        let isa = self.isa;
        if pairs && isa.is_zero(plain) {
            return (plain, [0; 2]);
        } else if pairs {
            let within_pairs = isa.and(isa.steps::<S>(plain, plain), cast([[0u8, 0xff]; GROUP]));
            return isa.pack(plain, self.cut(within_pairs, place), Flags::Pairs);
        }
        let steps = self.cut(isa.steps::<S>(plain, self.before[plane]), place);
        self.before[plane] = plain;
        match S {
            1 => isa.pack(plain, steps, Flags::Narrower),
            _ => isa.pack(isa.digits(plain), isa.digits(steps), Flags::BothNarrower),
        }
    }

    /// Zeroes the elements past the end of a short unit.
    #[inline(always)]
    fn cut(&self, unit: P::Unit, place: Place) -> P::Unit {
        const EDGE: &[u8] = [[0xff; UNIT], [0; UNIT]].as_flattened();
        match place.pixels * S {
            UNIT => unit,
            len => self.isa.and(unit, pod_read_unaligned(&EDGE[UNIT - len..][..UNIT])),
        }
    }
}
