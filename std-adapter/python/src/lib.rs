//! `batchwire._native`: the compiled part of the Python package.
//!
//! `value` lends Python's nested arrays to Rust, and `outputs` lends Rust the memory of new
//! arrays or of `out=`. `device` does both for a GPU. The unsafe code is there, and in `memory`,
//! `shutdown` and `spare`.

mod aligned;
mod buffers;
mod collect;
mod dataset;
mod destination;
mod device;
mod dtype;
mod errors;
mod field_names;
mod free_queue;
mod gil;
mod memory;
mod outputs;
mod packets;
mod replay;
mod rllib;
mod settings;
mod shutdown;
mod spare;
mod stats;
mod stream;
mod value;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::aligned::{aligned_array, concat_aligned};
    #[pymodule_export]
    use crate::buffers::Sealed;
    #[pymodule_export]
    use crate::dataset::{FileBatches, FileEpisodes, FileRows};
    #[pymodule_export]
    use crate::device::{DeviceArray, download};
    #[pymodule_export]
    use crate::errors::DamageError;
    #[pymodule_export]
    use crate::free_queue::FreeQueue;
    #[pymodule_export]
    use crate::packets::{pack, unpack, unpack_concat};
    #[pymodule_export]
    use crate::replay::ReplayBuffer;
    #[pymodule_export]
    use crate::replay::composing::{
        evict_before, extend_tagged, priority_totals, raise_top_priority, tags_of,
        whole_priority_total,
    };
    #[pymodule_export]
    use crate::rllib::{
        is_compressed, is_packet, pack_payload, pack_text, unpack_any, unpack_pickle,
    };
    #[pymodule_export]
    use crate::settings::{Limits, set_num_threads};
    #[pymodule_export]
    use crate::stats::{Logger, Stat, Summary, append_json_line};
    #[pymodule_export]
    use crate::stream::{FittedClock, PacketReader, PacketWriter, Report, Stamp, describe_stream};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // Do every one-time lookup now. Later, a `fork` could catch another thread in the middle of
        // one, and the child would wait for that thread for ever.
        crate::spare::refill();
        crate::value::prepare(module.py())?;
        crate::device::helpers(module.py())?;
        crate::replay::prepare(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
