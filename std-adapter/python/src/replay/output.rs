//! The arrays that rows are sampled into, on the host or on a device.

use std::fmt;

use batchwire::ErrorKind;
use batchwire::adapter::{Fields, Lend, Plan, Scratch, Uninit};
use batchwire::replay::{self, ReplayError};
use batchwire::schema::Schema;
use batchwire_cuda::adapter::Decoder;
use batchwire_cuda::{DeviceOutput, Gpu};
use pyo3::prelude::*;

use super::{Object, ReplayBuffer};
use crate::destination::{Arrays, Destination};
use crate::device::{Unforked, locked};

/// What a draw fills.
pub(super) enum Output<'o, 's, 'm> {
    Host(Uninit<'o, 'm>),
    /// With the batch's schema and rows, in the shape that its arrays are to have.
    Device(&'o mut DeviceOutput<'s>, (Schema<'o>, usize)),
}

impl Fields for Output<'_, '_, '_> {
    fn fill<'a, P: Plan<'a>>(
        &mut self,
        outline: (Schema<'_>, usize),
        scratch: &Scratch<impl Lend>,
        select: impl FnOnce() -> P,
    ) -> batchwire::Result<()> {
        fn lens((schema, rows): (Schema<'_>, usize)) -> impl Iterator<Item = Option<usize>> {
            schema.fields().map(move |field| field.row_bytes().checked_mul(rows))
        }
        match self {
            Self::Host(arrays) => arrays.fill(outline, scratch, select),
            Self::Device(output, shaped) if lens(*shaped).eq(lens(outline)) => {
                output.fill(*shaped, scratch, select)
            }
            Self::Device(..) => {
                Err(ErrorKind::InvalidArgument("the arrays are of other rows").into())
            }
        }
    }
}

/// A buffer's mirrors, one on each device that it has been sampled to. Like the buffer, they are
/// locked only through `forks`.
#[derive(Default)]
pub(super) struct Mirrors {
    /// `None` for a quarter of each device's memory.
    pub(super) max_bytes: Option<usize>,
    decoders: Vec<(u32, Unforked<Decoder>)>,
}

impl Mirrors {
    pub(super) fn with_max_bytes(max_bytes: Option<usize>) -> Self {
        Self { max_bytes, decoders: Vec::new() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.decoders.iter().map(|(_, decoder)| decoder.mirror_bytes()).sum()
    }

    fn on(&mut self, gpu: &Gpu) -> batchwire_cuda::Result<&mut Decoder> {
        let found = self.decoders.iter().position(|(ordinal, _)| *ordinal == gpu.ordinal());
        let position = found.unwrap_or(self.decoders.len());
        if found.is_none() {
            let mut decoder = Decoder::for_sampling(gpu)?;
            self.max_bytes.into_iter().for_each(|bytes| decoder.set_max_mirror_bytes(bytes));
            self.decoders.push((gpu.ordinal(), Unforked::new(decoder)));
        }
        Ok(&mut self.decoders[position].1)
    }
}

impl fmt::Debug for Mirrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mirrors({} bytes)", self.bytes())
    }
}

impl ReplayBuffer {
    /// Has `draw` fill arrays of this schema and these rows, at `destination`.
    ///
    /// Each has the bytes that `draw` expects, but `draw` may take them for more rows with fewer axes.
    pub(super) fn fill<'py, T: Send>(
        &self,
        py: Python<'py>,
        (schema, rows): (Schema<'_>, usize),
        destination: Destination<'_, 'py>,
        draw: impl Fn(&replay::ReplayBuffer, &mut Output<'_, '_, '_>) -> Result<T, ReplayError> + Sync,
    ) -> PyResult<(Object<'py>, T)> {
        match destination.arrays(py, schema, std::iter::repeat(rows))? {
            Arrays::Host(mut outputs) => {
                let (bytes, mut fields) = (outputs.byte_len(), outputs.bytes_mut()?);
                let drawn = self.run(py, bytes, |buffer| {
                    draw(buffer, &mut Output::Host(Uninit(&mut fields)))
                })?;
                Ok((outputs.finish(py)?, drawn))
            }
            Arrays::Device(outputs) => {
                let queue = outputs.queue();
                let (batch, drawn) = self.run(py, usize::MAX, |buffer| {
                    queue.sample(locked(&self.mirrors).on(&queue.device.gpu)?, |output| {
                        draw(buffer, &mut Output::Device(output, (schema, rows)))
                    })
                })?;
                Ok((outputs.finish(py, batch)?, drawn))
            }
        }
    }
}
