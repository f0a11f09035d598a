//! The numeric filter's decoder.

use bytemuck::{Pod, bytes_of};

use super::bytes::Reader;
use super::mapping::{Mapping, read_model, read_scale};
use super::predictor::Predictor;
use super::{GROUP, Group, codes, low_bits, positions, tag, unzigzag};
use crate::ErrorKind;
use crate::codec::WRONG_LENGTH;
use crate::simd::{Isa, Kernel, Level};
use crate::write_only::WriteOnly;

/// Decodes to `output`, which is one row or more, each of `row_bytes` in elements of `size`.
pub(super) fn decode(
    level: Level,
    input: &[u8],
    size: usize,
    row_bytes: usize,
    output: &mut WriteOnly,
) -> Result<(), ErrorKind> {
    let (mut reader, rows) = (Reader::new(input), output.len() / row_bytes);
    for column in (0..row_bytes).step_by(size) {
        let output = output.split_at(column).1;
        level.run(Channel { reader: &mut reader, size, stride: row_bytes / size, rows, output })?;
    }
    if reader.left()? == 0 { Ok(()) } else { Err(WRONG_LENGTH) }
}

/// Every `stride`th element of `output`, from the first.
struct Channel<'a, 'r> {
    reader: &'a mut Reader<'r>,
    size: usize,
    stride: usize,
    rows: usize,
    output: &'a mut WriteOnly,
}

impl Kernel for Channel<'_, '_> {
    type Output = Result<(), ErrorKind>;

    #[inline(always)]
    fn run<I: Isa>(mut self, isa: I) -> Self::Output {
        // Work on a copy, which can stay in registers.
        let reader = &mut self.reader.skip(0);
        let (mut mapping, mut predictor, mut fill) = (Mapping::INITIAL, Predictor::INITIAL, 0);
        let (mut integers, mut values, mut corrections) = ([0; GROUP], [0; GROUP], [0; GROUP]);
        // The tag of a run, and how many of its groups are still to come.
        let (mut run_tag, mut run) = (0, 0);
        let mut row = 0;
        while row < self.rows {
            reader.left()?;
            let rows = GROUP.min(self.rows - row);
            let mut first = if run > 0 { run_tag } else { reader.byte() };
            let (mut holes, mut shift) = (0, None);
            if first >= tag::CORRECTIONS {
                match first {
                    tag::MODEL => (mapping, predictor) = read_model(self.size, reader)?,
                    tag::SCALE => mapping = read_scale(&mapping, reader)?,
                    tag::FILL => fill = reader.word(self.size),
                    tag::PREDICTED_RUN | tag::FILLED_RUN if run == 0 => {
                        (run_tag, run) = (first, reader.varint()?);
                        if !(1..=(self.rows - row).div_ceil(GROUP) as u64).contains(&run) {
                            return Err(WRONG_LENGTH);
                        }
                    }
                    _ => {}
                }
                match first {
                    tag::MODEL | tag::SCALE | tag::FILL => continue,
                    tag::PREDICTED_RUN => (run, first) = (run - 1, 0),
                    tag::FILLED_RUN => {
                        (run, first, holes) = (run - 1, 0, low_bits(rows as u32) as u32)
                    }
                    tag::HOLE_LIST | tag::HOLE_MASK => {
                        holes = reader.set(first == tag::HOLE_MASK, rows)?;
                        first = reader.byte();
                    }
                    _ => {}
                }
            }
            let count = rows - holes.count_ones() as usize;
            if let tag::CORRECTIONS..tag::MODEL = first {
                shift = Some(first - tag::CORRECTIONS);
                codes::read(isa, reader.byte(), count, reader, &mut corrections)?;
                first = reader.byte();
            }
            codes::read(isa, first, count, reader, &mut integers)?;
            predictor.decode(isa, &mut integers, count);
            mapping.values::<true>(self.size, &integers, &mut values);
            if let Some(shift) = shift {
                for (value, &code) in values.iter_mut().zip(&corrections) {
                    *value = value.wrapping_add(unzigzag(code) << shift);
                }
            }
            if holes != 0 {
                let dense = core::mem::replace(&mut values, [fill; GROUP]);
                positions(!holes).zip(&dense[..count]).for_each(|(at, &value)| values[at] = value);
            }
            self.store(row, rows, &values);
            row += rows;
        }
        *self.reader = reader.skip(0);
        Ok(())
    }
}

impl Channel<'_, '_> {
    /// Writes the first `rows` of `values` from `row` on.
    #[inline(always)]
    fn store(&mut self, row: usize, rows: usize, values: &Group) {
        let (from, stride) = (row * self.stride, self.stride);
        let output = self.output.split_at(from * self.size).1;
        let values = &values[..rows];
        match self.size {
            1 => scatter(values, stride, output, |value| value as u8),
            2 => scatter(values, stride, output, |value| value as u16),
            4 => scatter(values, stride, output, |value| value as u32),
            _ => scatter(values, stride, output, |value| value),
        }
    }
}

/// Writes `values` to every `stride`th element of `output`.
#[inline(always)]
fn scatter<T: Pod>(
    values: &[u64],
    stride: usize,
    output: &mut WriteOnly,
    narrow: impl Fn(u64) -> T,
) {
    if let (1, Some(values)) = (stride, values.first_chunk::<GROUP>()) {
        let mut elements = [T::zeroed(); GROUP];
        elements.iter_mut().zip(values).for_each(|(element, &value)| *element = narrow(value));
        output.part(0, size_of_val(&elements)).copy_from(bytes_of(&elements));
        return;
    }
    for (row, &value) in values.iter().enumerate() {
        output
            .part(row * stride * size_of::<T>(), size_of::<T>())
            .copy_from(bytes_of(&narrow(value)));
    }
}
