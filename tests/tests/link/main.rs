//! A collector, a link that may lose bytes, and a reader.

mod collector;
mod lossy;
mod numeric_filter;
mod reader;
mod rig;
mod sensor_filter;
mod shelves;
