//! The image filter's decoder: one pass, which writes each unit once.

#![allow(unsafe_code)]

use bytemuck::Zeroable;

use super::layout::{BAD_LAYOUT, ImageLayout, Mode};
use super::lines::{Line, Lines, Prediction};
use super::units::{Place, Units, each_plane, group_bytes};
use crate::ErrorKind;
use crate::simd::Level;
use crate::simd::pixels::{FLAG, GROUP, PixelKernel, Pixels, UNIT};
use crate::wire::Cursor;
use crate::write_only::WriteOnly;

const BAD_MODE: ErrorKind =
    ErrorKind::Corrupt("a line of an image block has a mode that cannot be");
const BAD_GROUPS: ErrorKind =
    ErrorKind::Corrupt("an image block's groups are not as long as their codes say");

/// The parts of a coded block, which follow each other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sections<'a> {
    layout: ImageLayout,
    /// One for each line, after the header.
    pub(crate) modes: &'a [u8],
    /// The groups, and then the codes.
    pub(crate) rest: &'a [u8],
    /// The size of the groups in bytes.
    pub(crate) groups: usize,
}

impl<'a> Sections<'a> {
    /// Locates the sections of a block that decodes to `len` bytes.
    pub(crate) fn of(input: &'a [u8], element_size: usize, len: usize) -> Result<Self, ErrorKind> {
        let mut input = Cursor(input);
        let layout = ImageLayout::read(&mut input, element_size, len)?;
        let (modes, planes) = (input.take(len / layout.line_bytes())?, layout.planes());
        let all = modes.iter().fold(0, |all, mode| all | mode);
        if all >> 4 >> planes != 0
            || Mode(all).has(Mode::PAIRED) && (element_size > 1 || planes == 1)
        {
            return Err(BAD_MODE);
        }
        let codes = layout.units()
            * modes.iter().map(|&mode| Mode(mode).coded_planes(planes)).sum::<usize>();
        let groups = input.0.len().checked_sub(codes).ok_or(BAD_GROUPS)?;
        Ok(Self { layout, modes, rest: input.0, groups })
    }
}

/// Writes every byte of `output`, in this machine's byte order, or rejects `input` as corrupt.
pub(crate) fn decode(
    input: &[u8],
    element_size: usize,
    output: &mut WriteOnly,
) -> Result<(), ErrorKind> {
    let sections = Sections::of(input, element_size, output.len())?;
    Level::best().run_pixels(element_size, sections.layout.planes(), Decode { sections, output })
}

struct Decode<'a> {
    sections: Sections<'a>,
    output: &'a mut WriteOnly,
}

impl PixelKernel for Decode<'_> {
    type Output = Result<(), ErrorKind>;

    #[inline(always)]
    fn run<P: Pixels, const S: usize, const C: usize>(self, isa: P) -> Self::Output {
        let Sections { layout, modes, rest, groups } = self.sections;
        let lines = Lines::new(&layout, self.output.len()).ok_or(BAD_LAYOUT)?;
        assert!(modes.len() == lines.count);
        // SAFETY: only initialised bytes are written.
        let block = unsafe { self.output.raw() }.as_mut_ptr().cast();
        let mut decoder = Decoder {
            isa,
            units: Units::<S, C>::of(&layout),
            block,
            groups: rest.as_ptr(),
            codes: rest.as_ptr(),
        };
        let (mut at, mut codes) = (0, &rest[groups..]);
        for (number, &mode) in modes.iter().enumerate() {
            let line = lines.line(number);
            let prediction = lines.prediction(line, mode).ok_or(BAD_MODE)?;
            let count = Mode(mode).coded_planes(C) * layout.units();
            decoder.codes = codes.split_off(..count).ok_or(BAD_GROUPS)?.as_ptr();
            let left = rest.get(at..).ok_or(BAD_GROUPS)?;
            // SAFETY: the lines come in order, each with its own prediction and all its codes.
            at += unsafe { decoder.line(line, Mode(mode), prediction, left) };
        }
        if at == groups { Ok(()) } else { Err(BAD_GROUPS) }
    }
}

struct Decoder<P, const S: usize, const C: usize> {
    isa: P,
    units: Units<S, C>,
    block: *mut u8,
    groups: *const u8,
    codes: *const u8,
}

impl<P: Pixels, const S: usize, const C: usize> Decoder<P, S, C> {
    /// Decodes a line from the groups at the front of `input`, and returns their length. If that
    /// is more than `input` has, the rest were taken as zeros.
    ///
    /// # Safety
    ///
    /// The lines before it are decoded, `prediction` is its own, and `self.codes` has its codes.
    #[inline(always)]
    unsafe fn line(
        &mut self,
        line: Line,
        mode: Mode,
        prediction: Prediction,
        input: &[u8],
    ) -> usize {
        const PAIRED: Mode = Mode(Mode::PAIRED);
        const FIRST_ONLY: Mode = Mode(Mode::PAIRED | (Mode::EMPTY << 1) | (Mode::EMPTY << 2));
        let (units, mut before) = (self.units, [P::Unit::zeroed(); C]);
        // A unit reads at most `C * UNIT` bytes, so this many units need no bounds check.
        let unchecked =
            if P::IS_VECTOR { units.whole_units().min(input.len() / (C * UNIT)) } else { 0 };
        self.groups = input.as_ptr();
        // The usual modes get loops of their own, with no branch on the mode.
        macro_rules! units {
            ($units:expr, $mode:expr) => {
                for number in 0..unchecked {
                    let place = $units.whole_unit(line, number);
                    // SAFETY: as promised, and the input has a whole unit's bytes.
                    unsafe { self.unit($units, place, $mode, prediction, &mut before) };
                }
            };
        }
        match (Mode(mode.0 & !(Mode::UP | Mode::NEAR | Mode::FAR)), units.interleaved()) {
            (PAIRED, Some(units)) if const { P::IS_VECTOR && S == 1 && C == 3 } => {
                units!(units, PAIRED)
            }
            (FIRST_ONLY, Some(units)) if const { P::IS_VECTOR && S == 1 && C == 3 } => {
                units!(units, FIRST_ONLY)
            }
            (PAIRED, None) if const { P::IS_VECTOR && S == 1 && C == 3 } => units!(units, PAIRED),
            (FIRST_ONLY, None) if const { P::IS_VECTOR && S == 1 && C == 3 } => {
                units!(units, FIRST_ONLY)
            }
            (Mode(0), _) if const { P::IS_VECTOR && C == 1 } => units!(units, Mode(0)),
            _ if const { P::IS_VECTOR } => units!(units, mode),
            _ => {}
        }

        let (mut at, short) = (self.groups.addr() - input.as_ptr().addr(), units.short_unit(line));
        if unchecked == units.whole_units() && short.is_none() {
            return at;
        }
        let whole = (unchecked..units.whole_units()).map(|number| units.whole_unit(line, number));
        for place in whole.chain(short) {
            let (mut left, padded);
            left = input.get(at..).unwrap_or_default();
            if left.len() < C * UNIT {
                padded = pad(left);
                left = &padded;
            }
            self.groups = left.as_ptr();
            // SAFETY: as promised, and `left` has a whole unit's bytes.
            unsafe { self.unit(units, place, mode, prediction, &mut before) };
            at += self.groups.addr() - left.as_ptr().addr();
        }
        at
    }

    /// Decodes the next unit. `before` has each plane's residuals in the one before it.
    ///
    /// # Safety
    ///
    /// As for [`line`](Self::line), and `self.groups` has `C * UNIT` bytes.
    #[inline(always)]
    unsafe fn unit(
        &mut self,
        units: Units<S, C>,
        place: Place,
        mode: Mode,
        prediction: Prediction,
        before: &mut [P::Unit; C],
    ) {
        let (isa, mut planes) = (self.isa, [P::Unit::zeroed(); C]);
        each_plane!(C, |plane| {
            if !mode.is_empty(plane) {
                let pairs = S == 1 && mode.pairs(plane);
                // SAFETY: as promised.
                planes[plane] = unsafe { self.plane(place, pairs, &mut before[plane]) };
            }
        });
        let mut vectors = units.merge(isa, planes);
        // SAFETY: as promised.
        unsafe {
            let predicted = units.predict(isa, self.block, place, prediction);
            for k in 0..C {
                vectors[k] = isa.add::<S>(vectors[k], predicted[k]);
            }
            units.store::<P>(self.block, place, vectors);
        }
    }

    /// Decodes the next plane's residuals.
    ///
    /// # Safety
    ///
    /// `self.codes` has a byte, and `self.groups` has `UNIT`.
    #[inline(always)]
    unsafe fn plane(&mut self, place: Place, pairs: bool, before: &mut P::Unit) -> P::Unit {
        // SAFETY: as promised. A group is no longer than the 16 bytes that are read for it.
        let (byte, values) = unsafe {
            let byte = self.codes.read();
            let used = if pairs { byte } else { byte & !(FLAG | FLAG << 4) };
            let codes = [used % 16, used / 16];
            let [first, second] = group_bytes::<S>(codes, place.pixels, pairs);
            let group = |at: usize| &*self.groups.add(at).cast::<[u8; GROUP]>();
            let values = self.isa.unpack::<S>([group(0), group(first)], codes);
            (self.codes, self.groups) = (self.codes.add(1), self.groups.add(first + second));
            (byte, values)
        };
        if pairs {
            return values;
        }
        let flags = if S == 1 { byte >> 3 & 1 | byte >> 6 & 2 } else { (byte >> 3 & 1) * 3 };
        *before = self.isa.sums::<S>(values, *before, flags);
        *before
    }
}

/// Zero-pads the last bytes of a block to a whole unit.
#[cold]
fn pad(bytes: &[u8]) -> [u8; 4 * UNIT] {
    let mut padded = [0; 4 * UNIT];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}
