//! `defmt::Format` for the public types that only hold work in progress, by way of their `Debug`.
//! That takes flash only in firmware that logs one.

use crate::lz4::{FrameReader, FrameWriter};
use crate::packet::{Draft, EncodedField};
use crate::schema::SchemaBuilder;
use crate::{Array, Batch, Input, Storage};

macro_rules! by_debug {
    ($($type:ty $(where $storage:ident)?),*) => {$(
        impl$(<$storage: Storage + core::fmt::Debug>)? defmt::Format for $type {
            fn format(&self, f: defmt::Formatter<'_>) {
                defmt::Debug2Format(self).format(f);
            }
        }
    )*};
}

by_debug!(Array<S> where S, Batch<S> where S, FrameReader<S> where S, FrameWriter, Input<'_>);
by_debug!(Draft<'_>, EncodedField<'_>, SchemaBuilder<'_>);
