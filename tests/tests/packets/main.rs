//! Packets, frames and streams through the std adapter, and against other people's LZ4.

mod choice;
mod dataset;
mod executors;
mod files;
mod frames;
mod gains;
mod images;
mod index;
mod kinds;
mod levels;
mod memory;
mod peers;
mod plans;
mod samples;
mod streams;
mod threads;
mod values;
