//! `pack`, `unpack` and `unpack_concat`.

use std::cell::Cell;
use std::mem::MaybeUninit;

use batchwire::adapter::{Join, KEPT_BYTES, Purpose, Threads, Until};
use batchwire::{Axis, Input, Packer};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::buffers::{self, Packet, to_bytes};
use crate::collect::collect;
use crate::destination::{Arrays, Destination};
use crate::errors::OrRaise;
use crate::settings::{self, Limits, Packing};
use crate::{gil, shutdown, value::Value};

/// Packs an array, or nested dicts and tuples of arrays, as one packet.
#[pyfunction]
#[pyo3(signature = (value, *, filter = None, level = None, readable_by = None, limits = None))]
pub fn pack<'py>(
    value: &Bound<'py, PyAny>,
    filter: Option<&Bound<'py, PyAny>>,
    level: Option<&Bound<'py, PyAny>>,
    readable_by: Option<&Bound<'py, PyAny>>,
    limits: Option<&Limits>,
) -> PyResult<Bound<'py, PyBytes>> {
    let packing = Packing { filter, level, readable_by };
    with_packet(value, packing, settings::limits(limits), |packet| to_bytes(value.py(), packet))
}

/// Packs `value`, and lends the packet to `then`.
pub fn with_packet<T>(
    value: &Bound<'_, PyAny>,
    packing: Packing<'_, '_>,
    limits: batchwire::Limits,
    then: impl FnOnce(&[u8]) -> PyResult<T>,
) -> PyResult<T> {
    thread_local!(static KEPT: Cell<Option<Packer>> = const { Cell::new(None) });
    let (py, value) = (value.py(), Value::of(value, &limits)?);
    let is_kept = packing.is_reusable() && value.byte_len() <= KEPT_BYTES;
    let kept = if is_kept { KEPT.try_with(Cell::take).ok().flatten() } else { None };
    let packer = packing.apply(kept.unwrap_or_default())?;
    let mut packer = packer.with_threads(settings::threads()).with_limits(limits);
    let (views, lent) = (value.views()?, &mut packer);
    let result = then(gil::run(py, value.byte_len(), move || Packer::pack(lent, &views))?);
    if is_kept {
        _ = KEPT.try_with(|kept| kept.set(Some(packer)));
    }
    result
}

/// Returns what was packed, in new aligned arrays.
#[pyfunction]
#[pyo3(signature = (packet, *, limits = None, device = None))]
pub fn unpack<'py>(
    packet: &Bound<'py, PyAny>,
    limits: Option<&Limits>,
    device: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    shutdown::guard_thread();
    let (py, packet) = (packet.py(), Packet::of(packet)?);
    unpack_input(
        py,
        packet.as_bytes().into(),
        settings::limits(limits),
        Destination::of(None, device)?,
    )
}

pub fn unpack_input<'py>(
    py: Python<'py>,
    input: Input<'_>,
    limits: batchwire::Limits,
    destination: Destination<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    decode(py, Join::new(&[input], Purpose::Unpack, Axis::Rows, limits).or_raise()?, destination)
}

/// Decodes packets straight into one batch: new aligned arrays, or `out`, which is returned.
///
/// Each array is concatenated along its rows, or along axis 1 with `time_major`. 0-d values are
/// stacked, and None stays None.
///
/// With a `torch.device` the arrays are torch's. With a `device` such as "cuda:0" they are
/// `DeviceArray`s. A GPU decodes the packets itself if that is faster.
#[pyfunction]
#[pyo3(signature = (packets, *, out = None, time_major = false, limits = None, device = None))]
pub fn unpack_concat<'py>(
    packets: &Bound<'py, PyAny>,
    out: Option<&Bound<'py, PyAny>>,
    time_major: Option<bool>,
    limits: Option<&Limits>,
    device: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    shutdown::guard_thread();
    let (py, packets) = (packets.py(), buffers::each(packets, Packet::of)?);
    let inputs = collect(packets.iter().map(|packet| Ok(Input::from(packet.as_bytes()))))?;
    let (axis, limits) = (settings::axis(time_major), settings::limits(limits));
    decode(
        py,
        Join::new(&inputs, Purpose::Concat, axis, limits).or_raise()?,
        Destination::of(out, device)?,
    )
}

/// Decodes `join` to `destination`.
pub fn decode<'py>(
    py: Python<'py>,
    join: Join<'_>,
    destination: Destination<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    fill(py, join, destination, |join, bytes, fields| {
        gil::run(py, bytes, || join.decode(fields, Threads(settings::threads())))
    })
}

/// As [`decode`], into new arrays. If they are large, a signal's handler can stop it by raising.
pub fn decode_interruptibly<'py>(py: Python<'py>, join: Join<'_>) -> PyResult<Bound<'py, PyAny>> {
    /// Decoding less than this is too quick to need interrupting, and is not worth a thread.
    const LONG_BYTES: usize = 64 << 20;
    let threads = Threads(settings::threads());
    fill(py, join, Destination::default(), |join, bytes, fields| match bytes < LONG_BYTES {
        true => gil::run(py, bytes, || join.decode(fields, threads)),
        false => gil::run_interruptibly(py, |stop| join.decode(fields, Until(threads, stop))),
    })
}

/// Fills the arrays at `destination`. On the host, `decode` does that, and is passed their total
/// size in bytes.
fn fill<'py, 'a>(
    py: Python<'py>,
    join: Join<'a>,
    destination: Destination<'_, 'py>,
    decode: impl FnOnce(Join<'a>, usize, &mut [&mut [MaybeUninit<u8>]]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyAny>> {
    let (schema, rows) = join.outline();
    let arrays = destination.arrays(py, schema, rows);
    match arrays.or_else(|error| join.verify().or_raise().and(Err(error)))? {
        Arrays::Host(mut outputs) => {
            let (bytes, mut fields) = (outputs.byte_len(), outputs.bytes_mut()?);
            decode(join, bytes, &mut fields)?;
            outputs.finish(py)
        }
        Arrays::Device(outputs) => {
            let queue = outputs.queue();
            let batch = gil::run(py, usize::MAX, || queue.join(join))?;
            outputs.finish(py, batch)
        }
    }
}
