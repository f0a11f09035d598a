//! A collector, a link that may lose bytes, and a reader.

mod clocks;
mod collector;
mod flash;
mod lossy;
mod numeric_filter;
mod places;
mod reader;
mod rig;
mod sensor_filter;
mod shelves;
