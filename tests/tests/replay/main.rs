//! The replay buffer.

mod adding;
mod cameras;
mod casting;
mod episodes;
mod fields;
mod files;
mod hints;
mod memory;
mod model;
mod rows;
mod sampling;
mod sharing;
mod threads;
mod updates;
