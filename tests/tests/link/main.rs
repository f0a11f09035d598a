//! A collector, a link that may lose bytes, and a reader.

mod collector;
mod lossy;
mod reader;
mod rig;
mod sensor_filter;
