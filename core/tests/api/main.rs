//! The core as its users see it. These tests also run on other processors and byte orders.

mod align;
mod array;
mod bad_packets;
mod concat_arrays;
mod concat_batches;
mod frames;
mod levels;
mod meaning;
mod packet_bytes;
mod samples;
mod schema;
mod spec;
