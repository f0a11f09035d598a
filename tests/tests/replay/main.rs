//! The replay buffer.

mod adding;
mod files;
mod hints;
mod memory;
mod model;
mod rows;
mod sampling;
mod sharing;
mod threads;
