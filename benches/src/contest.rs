//! Measures codecs against each other on the same parts of an array.

use std::hint::black_box;

use batchwire::ArrayView;

use crate::timing::interleaved;

/// A way to encode one part of an array, and to decode it. Each keeps its own output buffers.
pub trait Codec {
    /// The name in a table.
    fn name(&self) -> &'static str;

    /// Encodes `part`, which is the one at `index` of those being measured.
    fn encode(&mut self, index: usize, part: ArrayView<'_>) -> &[u8];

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

/// Checks that each codec gives every part back, and then times it on all parts in turn.
pub fn measure(codecs: &mut [Box<dyn Codec>], parts: &[ArrayView<'_>]) -> Vec<Score> {
    let round_trip = |codec: &mut Box<dyn Codec>| -> Vec<Vec<u8>> {
        let encode = |(index, part): (usize, &ArrayView<'_>)| {
            let encoded = codec.encode(index, *part).to_vec();
            assert!(codec.decode(&encoded, *part) == part.bytes(), "{} lost data", codec.name());
            encoded
        };
        parts.iter().enumerate().map(encode).collect()
    };
    let encoded: Vec<_> = codecs.iter_mut().map(round_trip).collect();

    let encode = time_each(codecs, |_, codec| {
        for (index, part) in parts.iter().enumerate() {
            black_box(codec.encode(index, *part));
        }
    });
    let decode = time_each(codecs, |which, codec| {
        for (bytes, part) in encoded[which].iter().zip(parts) {
            black_box(codec.decode(bytes, *part));
        }
    });
    let plain = parts.iter().map(|part| part.bytes().len()).sum::<usize>() as f64;
    let score = |which: usize| Score {
        ratio: plain / encoded[which].iter().map(Vec::len).sum::<usize>() as f64,
        encode: plain / encode[which] / 1e9,
        decode: plain / decode[which] / 1e9,
    };
    (0..encoded.len()).map(score).collect()
}

fn time_each(codecs: &mut [Box<dyn Codec>], run: impl Fn(usize, &mut dyn Codec)) -> Vec<f64> {
    let run = &run;
    let mut turns: Vec<_> = codecs
        .iter_mut()
        .enumerate()
        .map(|(which, codec)| move || run(which, &mut **codec))
        .collect();
    interleaved(&mut turns.iter_mut().map(|turn| turn as &mut dyn FnMut()).collect::<Vec<_>>())
}
