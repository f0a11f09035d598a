//! The numeric filter's encoder. It also runs on microcontrollers, so it uses no table, and holds
//! one group at a time.
//!
//! `SAMPLE` is the number of positions that a plan samples in a channel. Without `SCALES`, floats
//! are coded only by their bit patterns, and no floating-point code is linked.

use core::ops::Range;

use super::bytes::{Writer, is_mask};
use super::column::{Column, Element, sign_bit};
use super::mapping::{Mapping, write_model};
use super::plan::{Plan, scatter};
use super::{GROUP, Group, codes, positions, tag, vectorised, zigzag};
use crate::DType;
use crate::codec::sensor::Rows;
use crate::simd::Level;

/// The sample size on a host, and the smaller one for estimates and for collectors, which have
/// little stack.
const HOST_SAMPLE: usize = 32;
const SMALL_SAMPLE: usize = 16;

/// A plan is abandoned once its corrections exceed its allowance by this many bytes.
const PATIENCE: usize = 96;
/// The replacement plan then covers this many rows, which bounds the time spent on planning.
const DETOUR: usize = 8 * GROUP;

/// Encodes the elements that lie at `columns` of each row as one block. Returns the length, or
/// `None` if `output` is too small.
pub(crate) fn encode(
    rows: Rows<'_>,
    columns: Range<usize>,
    dtype: DType,
    output: &mut [u8],
) -> Option<usize> {
    encode_columns::<SMALL_SAMPLE, true>(rows, columns, dtype, output)
}

/// Like [`encode`], but it does not search for a float's scale, and so uses no floating point. It
/// is `inline` so that a host compiles it only into programs that use it.
#[cfg_attr(not(target_os = "none"), inline)]
pub(crate) fn encode_integers(
    rows: Rows<'_>,
    columns: Range<usize>,
    dtype: DType,
    output: &mut [u8],
) -> Option<usize> {
    encode_columns::<SMALL_SAMPLE, false>(rows, columns, dtype, output)
}

/// The same as [`encode`] for whole rows, with a larger sample if they are many.
pub(super) fn encode_block(
    bytes: &[u8],
    row_bytes: usize,
    dtype: DType,
    output: &mut [u8],
) -> Option<usize> {
    let rows = Rows::contiguous(bytes, row_bytes);
    if bytes.len() < 4 * HOST_SAMPLE * row_bytes {
        return encode(rows, 0..row_bytes, dtype, output);
    }
    encode_columns::<HOST_SAMPLE, true>(rows, 0..row_bytes, dtype, output)
}

fn encode_columns<const SAMPLE: usize, const SCALES: bool>(
    rows: Rows<'_>,
    mut columns: Range<usize>,
    dtype: DType,
    output: &mut [u8],
) -> Option<usize> {
    let (level, element, mut writer) = (Level::best(), Element::of(dtype), Writer::new(output));
    while !columns.is_empty() {
        let column = Column::new(rows, columns.start, element)?;
        let mut encoder = Encoder::<SCALES>::new(level, &column, &mut writer);
        let (mut row, mut gave_up) = (0, false);
        while row < column.len() {
            let end = if gave_up { column.len().min(row + DETOUR) } else { column.len() };
            encoder.adopt(Plan::new::<SAMPLE, SCALES>(level, &column, row..end));
            row = encoder.rows(row..end, !gave_up);
            gave_up = row < end;
        }
        encoder.end_run();
        if !writer.fits() {
            return None;
        }
        columns.start += element.size;
    }
    Some(writer.len())
}

/// Estimates the encoded length of `column` from `groups` of its groups. Each `trial` samples
/// different ones.
pub(super) fn estimate_column(
    level: Level,
    column: &Column<'_>,
    groups: usize,
    trial: usize,
) -> usize {
    let (rows, mut writer) = (column.len(), Writer::new(&mut []));
    let mut encoder = Encoder::<true>::new(level, column, &mut writer);
    encoder.adopt(Plan::new::<SMALL_SAMPLE, true>(level, column, 0..rows));
    let (all, mut sampled) = (rows.div_ceil(GROUP), 0);
    let groups = groups.min(all);
    for group in 0..groups {
        let row = GROUP * (scatter(groups * (trial + 1) + group, groups, all) % all);
        let end = rows.min(row + GROUP);
        encoder.jumped = true;
        sampled += encoder.rows(row..end, false) - row;
    }
    encoder.end_run();
    let once = encoder.overhead;
    once + (writer.len() - once) * rows / sampled
}

/// Encodes one channel.
struct Encoder<'a, 'w, const SCALES: bool> {
    level: Level,
    column: &'a Column<'a>,
    writer: &'a mut Writer<'w>,
    plan: Plan,
    /// Whether the plan's model has been written. It is written just before its first value.
    announced: bool,
    /// Whether the predictor must be primed before the next group.
    jumped: bool,
    fill: u64,
    /// The tag of the run that has yet to be written, and its number of groups.
    run: (u8, usize),
    /// The bytes that do not grow with the rows: models, scales, fills and runs.
    overhead: usize,
}

impl<'a, 'w, const SCALES: bool> Encoder<'a, 'w, SCALES> {
    fn new(level: Level, column: &'a Column<'a>, writer: &'a mut Writer<'w>) -> Self {
        let plan = Plan::INITIAL;
        Self {
            level,
            column,
            writer,
            plan,
            announced: false,
            jumped: true,
            fill: 0,
            run: (0, 0),
            overhead: 0,
        }
    }

    fn adopt(&mut self, plan: Plan) {
        (self.plan, self.announced, self.jumped) = (plan, false, true);
    }

    /// Encodes `rows`, and returns the next row. With `may_give_up`, it stops early if the plan no
    /// longer suits the data.
    #[inline(never)]
    fn rows(&mut self, rows: Range<usize>, may_give_up: bool) -> usize {
        vectorised(
            self.level,
            #[inline(always)]
            || {
                let mut buffers = [[0; GROUP]; 3];
                let (mut row, mut excess) = (rows.start, 0usize);
                while row < rows.end && !(may_give_up && excess > PATIENCE) {
                    let count = GROUP.min(rows.end - row);
                    let corrections = self.group(row, count, &mut buffers);
                    excess = (excess + corrections).saturating_sub(self.plan.allowance);
                    row += count;
                }
                row
            },
        )
    }

    /// Encodes one group, and returns the bytes of its corrections.
    #[inline(always)]
    fn group(
        &mut self,
        row: usize,
        rows: usize,
        [values, integers, spare]: &mut [Group; 3],
    ) -> usize {
        let size = self.column.element.size;
        let (mut count, mut holes, mut wild) = (rows, 0, false);
        if rows < GROUP || cfg!(target_os = "none") {
            self.read_short(row, rows, values);
        } else {
            self.column.read(row, values);
        }
        if self.column.element.is_float() && self.may_have_holes(values) {
            (count, holes, wild) = self.take_holes(values, rows);
            if count == 0 {
                self.extend_run(tag::FILLED_RUN);
                return 0;
            }
        }

        self.plan.mapping.integers::<SCALES>(size, values, integers);
        if SCALES && wild {
            self.tame(values, integers);
        }
        let mut missed = 0;
        while !self.plan.mapping.is_total() {
            missed = self.plan.mapping.misses::<SCALES>(size, (values, integers), spare);
            if !(SCALES && missed != 0 && self.rescale(values, integers)) {
                break;
            }
        }
        if self.jumped {
            self.lead_into(integers);
        }
        let codes = integers;
        self.plan.predictor.encode(codes, count);
        if u64::from(holes) | missed | codes.iter().fold(0, |all, code| all | code) == 0 {
            self.extend_run(tag::PREDICTED_RUN);
            return 0;
        }

        if self.run.1 > 0 {
            self.end_run();
        }
        if holes != 0 {
            self.writer.byte(if is_mask(holes) { tag::HOLE_MASK } else { tag::HOLE_LIST });
            self.writer.set(holes);
        }
        let start = self.writer.len();
        if missed != 0 {
            let shift = missed.trailing_zeros();
            spare.iter_mut().for_each(|miss| *miss = zigzag((*miss as i64 >> shift) as u64));
            spare.iter_mut().skip(count).for_each(|code| *code = 0);
            self.writer.byte(tag::CORRECTIONS + shift as u8);
            codes::write(self.level, spare, count, self.writer);
        }
        let corrections = self.writer.len() - start;
        codes::write(self.level, codes, count, self.writer);
        corrections
    }

    #[inline(never)]
    fn read_short(&self, row: usize, rows: usize, values: &mut Group) {
        self.column.read(row, &mut values[..rows.min(GROUP)]);
        pad(values, rows);
    }

    /// The zero that is an outlier under the current mapping: -0 for a scale, which cannot produce
    /// it, or +0 for bit patterns, where it is far from every other value.
    #[inline(always)]
    fn odd_zero(&self) -> u64 {
        if let Mapping::Scaled(_) = self.plan.mapping {
            sign_bit(self.column.element.size)
        } else {
            0
        }
    }

    #[inline(always)]
    fn may_have_holes(&self, values: &Group) -> bool {
        let (element, zero) = (self.column.element, self.odd_zero());
        // Arithmetic vectorises better than comparisons: each leaves a top bit where it matches.
        let is_zero = |bits: u64| bits.wrapping_sub(1) & !bits;
        let is_odd =
            |value: u64| (element.exponent & !value).wrapping_sub(1) | is_zero(value ^ zero);
        values.iter().fold(0, |any, &value| any | is_odd(value)) >> 63 != 0
    }

    /// Picks one outlier (a NaN, an infinity or the odd zero) as the fill value, removes it, and
    /// compacts the other values. Returns their count, the set of holes, and whether outliers
    /// remain.
    #[inline(never)]
    fn take_holes(&mut self, values: &mut Group, rows: usize) -> (usize, u32, bool) {
        let (element, zero, old) = (self.column.element, self.odd_zero(), self.fill);
        let set_of = |test: &dyn Fn(u64) -> bool| {
            values
                .iter()
                .take(rows)
                .rev()
                .fold(0u32, |set, &value| set << 1 | u32::from(test(value)))
        };
        let odd = set_of(&|value| element.is_special(value) | (value == zero));
        let mut holes = set_of(&|value| value == old) & odd;
        if 2 * holes.count_ones() < odd.count_ones() {
            let fill = values[(odd & !holes).trailing_zeros() as usize % GROUP];
            (self.fill, holes) = (fill, set_of(&|value| value == fill));
            self.set(tag::FILL, fill, element.size);
        }
        let count = rows - holes.count_ones() as usize;
        for (to, from) in positions(!holes).take(count).enumerate() {
            values[to % GROUP] = values[from];
        }
        pad(values, count);
        (count, holes, holes != odd)
    }

    /// Gives each NaN or infinity the previous integer, so that its correction carries the whole
    /// value.
    #[cold]
    fn tame(&self, values: &Group, integers: &mut Group) {
        let Mapping::Scaled(_) = self.plan.mapping else { return };
        let mut last = self.plan.predictor.state[0];
        for (&value, integer) in values.iter().zip(integers) {
            last = if self.column.element.is_special(value) { last } else { *integer };
            *integer = last;
        }
    }

    /// Adjusts the scale so that these values are exact too, if the plan allows. Returns whether it
    /// did.
    #[inline(always)]
    fn rescale(&mut self, values: &Group, integers: &Group) -> bool {
        let (Mapping::Scaled(scaled), Some(bounds)) =
            (&mut self.plan.mapping, &mut self.plan.bounds)
        else {
            return false;
        };
        let scale = bounds.tighten(values, integers, self.column.element.size);
        let Some(scale) = scale.filter(|&scale| scale != scaled.scale) else {
            self.plan.bounds = None;
            return false;
        };
        scaled.scale = scale;
        if self.announced {
            self.set(tag::SCALE, scale.to_bits(), 8);
        }
        true
    }

    #[cold]
    fn lead_into(&mut self, integers: &Group) {
        self.jumped = false;
        self.plan.predictor.lead_into(integers);
        if !core::mem::replace(&mut self.announced, true) {
            self.end_run();
            let (start, size) = (self.writer.len(), self.column.element.size);
            write_model(&self.plan.mapping, &self.plan.predictor, size, self.writer);
            self.overhead += self.writer.len() - start;
        }
    }

    /// Writes a tag and a number of `len` bytes.
    #[cold]
    fn set(&mut self, tag: u8, number: u64, len: usize) {
        self.end_run();
        self.writer.byte(tag);
        self.writer.word(number, len);
        self.overhead += 1 + len;
    }

    #[inline]
    fn extend_run(&mut self, tag: u8) {
        if self.run.0 != tag {
            self.end_run();
        }
        self.run = (tag, self.run.1 + 1);
    }

    #[inline(never)]
    fn end_run(&mut self) {
        match core::mem::take(&mut self.run) {
            (_, 0) => {}
            // A list of zero-width codes is shorter than a run of one.
            (tag::PREDICTED_RUN, 1) => self.writer.byte(0),
            (tag, groups) => {
                self.writer.byte(tag);
                self.writer.varint(groups as u64);
                self.overhead += 2;
            }
        }
    }
}

/// Repeats the first value after the first `count`, so that loops can take whole groups.
#[inline(always)]
fn pad(values: &mut Group, count: usize) {
    let first = values[0];
    values.iter_mut().skip(count).for_each(|value| *value = first);
}
