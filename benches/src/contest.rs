//! Measures codecs against each other on the same parts of an array.

use std::fmt;
use std::hint::black_box;
use std::time::{Duration, Instant};

use batchwire::{Array, ArrayView};

use crate::table::figure;
use crate::timing::interleaved_by;

/// A way to encode one part of an array, and to decode it. Each keeps its own output buffers.
pub trait Codec {
    /// The name in a table.
    fn name(&self) -> &'static str;

    /// Encodes `part`.
    fn encode(&mut self, part: ArrayView<'_>) -> &[u8];

    /// Decodes `encoded`, which came from a part with the dtype and the shape of `like`.
    fn decode(&mut self, encoded: &[u8], like: ArrayView<'_>) -> &[u8];
}

/// How one codec did.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// Plain bytes for each encoded byte.
    pub ratio: f64,
    /// Plain gigabytes a second.
    pub encode: f64,
    /// Plain gigabytes a second.
    pub decode: f64,
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&[self.ratio, self.encode, self.decode].map(figure).join(" / "))
    }
}

/// Checks that each codec round-trips every part, and then times it on all parts in turn.
///
/// Before it is encoded, a part is copied to one buffer, untimed. So it is in the cache, as rows that
/// have just been made are, while no part comes often enough for its branches to be learnt.
pub fn measure(codecs: &mut [Box<dyn Codec>], parts: &[ArrayView<'_>]) -> Vec<Score> {
    let round_trip = |codec: &mut Box<dyn Codec>| -> Vec<Vec<u8>> {
        let encode = |part: &ArrayView<'_>| {
            let encoded = codec.encode(*part).to_vec();
            assert!(codec.decode(&encoded, *part) == part.bytes(), "{} lost data", codec.name());
            encoded
        };
        parts.iter().map(encode).collect()
    };
    let encoded: Vec<_> = codecs.iter_mut().map(round_trip).collect();

    let encode = time_each(codecs, |_, codec| {
        let mut fresh = Array::copy_of(parts[0]).expect("room for a part");
        let encode = |part: &ArrayView<'_>| {
            fresh.bytes_mut().copy_from_slice(part.bytes());
            let (part, start) = (fresh.view(), Instant::now());
            black_box(codec.encode(part));
            start.elapsed()
        };
        parts.iter().map(encode).sum()
    });
    let decode = time_each(codecs, |which, codec| {
        let start = Instant::now();
        for (bytes, part) in encoded[which].iter().zip(parts) {
            black_box(codec.decode(bytes, *part));
        }
        start.elapsed()
    });
    let plain = parts.iter().map(|part| part.bytes().len()).sum::<usize>() as f64;
    let score = |which: usize| Score {
        ratio: plain / encoded[which].iter().map(Vec::len).sum::<usize>() as f64,
        encode: plain / encode[which] / 1e9,
        decode: plain / decode[which] / 1e9,
    };
    (0..encoded.len()).map(score).collect()
}

fn time_each(
    codecs: &mut [Box<dyn Codec>],
    run: impl Fn(usize, &mut dyn Codec) -> Duration,
) -> Vec<f64> {
    interleaved_by(codecs.len(), |which| run(which, &mut *codecs[which]))
}
