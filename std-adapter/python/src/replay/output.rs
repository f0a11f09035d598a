//! The arrays that rows are sampled into, on the host or on a device.

use std::fmt;
use std::sync::Mutex;

use batchwire::ErrorKind;
use batchwire::adapter::{Fields, Lend, Plan, Scratch, Uninit};
use batchwire::replay::{self, ReplayError};
use batchwire::schema::Schema;
use batchwire_cuda::adapter::Decoder;
use batchwire_cuda::{DeviceOutput, Gpu};
use pyo3::prelude::*;

use super::{Object, ReplayBuffer, forks};
use crate::destination::{Arrays, Destination};
use crate::device::{Unforked, locked};

/// What a draw fills.
pub enum Output<'o, 's, 'm> {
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
pub struct Mirrors {
    /// `None` for a quarter of each device's memory.
    pub(super) max_bytes: Option<usize>,
    decoders: Vec<(u32, Unforked<Decoder>)>,
}

impl Mirrors {
    pub(super) fn with_max_bytes(max_bytes: Option<usize>) -> Self {
        Self { max_bytes, decoders: Vec::new() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.decoders.iter().map(|(_, decoder)| decoder.mirror_nbytes()).sum()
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
        self.branch_if_forked();
        let draw = |output: &mut Output<'_, '_, '_>| draw(&self.buffer, output);
        fill(py, (&self.mirrors, false), (schema, rows), destination, draw)
    }
}

/// The same for any rows, which may come `from_files`. A fork waits for it.
pub fn fill<'py, T: Send>(
    py: Python<'py>,
    (mirrors, from_files): (&Mutex<Mirrors>, bool),
    (schema, rows): (Schema<'_>, usize),
    destination: Destination<'_, 'py>,
    draw: impl Fn(&mut Output<'_, '_, '_>) -> Result<T, ReplayError> + Sync,
) -> PyResult<(Object<'py>, T)> {
    match destination.arrays(py, schema, std::iter::repeat(rows))? {
        Arrays::Host(mut outputs) => {
            // However few the rows, a file may be slow.
            let bytes = if from_files { usize::MAX } else { outputs.byte_len() };
            let mut fields = outputs.bytes_mut()?;
            let drawn = forks::run(py, bytes, || draw(&mut Output::Host(Uninit(&mut fields))))?;
            Ok((outputs.finish(py)?, drawn))
        }
        Arrays::Device(outputs) => {
            let queue = outputs.queue();
            let (batch, drawn) = forks::run(py, usize::MAX, || {
                queue.sample(locked(mirrors).on(&queue.device.gpu)?, from_files, |output| {
                    draw(&mut Output::Device(output, (schema, rows)))
                })
            })?;
            Ok((outputs.finish(py, batch)?, drawn))
        }
    }
}
