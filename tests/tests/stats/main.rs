//! Stats and the logger, through the public API.

mod any_sequence;
mod clock;
mod firmware;
mod json_lines;
mod kinds;
mod logger;
mod model;
mod reports;
mod rllib;
mod state;
mod throughput;
