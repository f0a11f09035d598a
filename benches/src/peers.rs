//! batchwire, and the codecs that it is measured against. They have no framing or checksum added.

#![allow(unsafe_code, reason = "liblz4 and blosc2 are C libraries")]

use std::ffi::{c_char, c_int};
use std::path::Path;

use batchwire::align::Alignment;
use batchwire::{ArrayView, Batch, DType, HeapBlock, Packer, Storage};
use bytemuck::Pod;
use pco::data_types::Number;
use pco::standalone::{simple_compress, simple_decompress_into};

use crate::contest::Codec;

/// Encodes the first argument to the second, and returns the length.
type Encode = Box<dyn FnMut(ArrayView<'_>, &mut [u8]) -> usize>;
/// Decodes the first argument, from an array like the second, to the third.
type Decode = Box<dyn FnMut(&[u8], ArrayView<'_>, &mut [u8])>;

/// A codec made of two functions, which get aligned buffers that are reused.
pub fn peer(
    name: &'static str,
    encode: impl FnMut(ArrayView<'_>, &mut [u8]) -> usize + 'static,
    decode: impl FnMut(&[u8], ArrayView<'_>, &mut [u8]) + 'static,
) -> Box<dyn Codec> {
    Box::new(Peer {
        name,
        encode: Box::new(encode),
        decode: Box::new(decode),
        output: HeapBlock::default(),
    })
}

struct Peer {
    name: &'static str,
    encode: Encode,
    decode: Decode,
    output: HeapBlock,
}

fn room(block: &mut HeapBlock, len: usize) -> &mut [u8] {
    if block.bytes().len() < len {
        block.grow(len, Alignment::DEFAULT).expect("room for a peer's output");
    }
    &mut block.bytes_mut()[..len]
}

impl Codec for Peer {
    fn name(&self) -> &'static str {
        self.name
    }

    fn encode(&mut self, part: ArrayView<'_>) -> &[u8] {
        let output = room(&mut self.output, part.bytes().len() * 5 / 4 + 1024);
        let len = (self.encode)(part, output);
        &output[..len]
    }

    fn decode(&mut self, encoded: &[u8], like: ArrayView<'_>) -> &[u8] {
        let output = room(&mut self.output, like.bytes().len());
        (self.decode)(encoded, like, output);
        output
    }
}

/// Standalone packets from `packer`, with their schema, checksums and all.
pub fn batchwire(name: &'static str, packer: Packer) -> Box<dyn Codec> {
    Box::new(Packets { name, packer, batch: Batch::new() })
}

struct Packets {
    name: &'static str,
    packer: Packer,
    batch: Batch,
}

impl Codec for Packets {
    fn name(&self) -> &'static str {
        self.name
    }

    fn encode(&mut self, part: ArrayView<'_>) -> &[u8] {
        self.packer.pack(&part).expect("a packet")
    }

    fn decode(&mut self, encoded: &[u8], _: ArrayView<'_>) -> &[u8] {
        self.batch.unpack(encoded).expect("a good packet");
        self.batch.bytes()
    }
}

/// A plain copy.
pub fn memcpy() -> Box<dyn Codec> {
    let encode = |part: ArrayView<'_>, output: &mut [u8]| {
        output[..part.bytes().len()].copy_from_slice(part.bytes());
        part.bytes().len()
    };
    peer("memcpy", encode, |input, _, output| output.copy_from_slice(input))
}

fn c_len(bytes: &[u8]) -> c_int {
    bytes.len().try_into().expect("under 2 GiB")
}

fn checked(len: c_int) -> usize {
    len.try_into().expect("the peer succeeds")
}

/// liblz4's block functions, which its crate builds with `-O3`.
pub fn liblz4() -> Box<dyn Codec> {
    let encode = |part: ArrayView<'_>, output: &mut [u8]| {
        let (input, to): (_, *mut c_char) = (part.bytes(), output.as_mut_ptr().cast());
        // SAFETY: each pointer is given with the length of its slice.
        checked(unsafe {
            lz4_sys::LZ4_compress_default(input.as_ptr().cast(), to, c_len(input), c_len(output))
        })
    };
    peer("liblz4", encode, |input, _, output| {
        let to = output.as_mut_ptr().cast();
        // SAFETY: each pointer is given with the length of its slice.
        checked(unsafe {
            lz4_sys::LZ4_decompress_safe(input.as_ptr().cast(), to, c_len(input), c_len(output))
        });
    })
}

/// lz4_flex's block functions, in their faster, unsafe form.
pub fn lz4_flex() -> Box<dyn Codec> {
    use lz4_flex::block::{compress_into, decompress_into};
    peer(
        "lz4_flex",
        |part, output| compress_into(part.bytes(), output).expect("room"),
        |input, _, output| assert_eq!(decompress_into(input, output).ok(), Some(output.len())),
    )
}

/// zstd at a level, with contexts that are reused.
pub fn zstd(name: &'static str, level: i32) -> Box<dyn Codec> {
    let mut encoder = zstd::bulk::Compressor::new(level).expect("a zstd context");
    let mut decoder = zstd::bulk::Decompressor::new().expect("a zstd context");
    peer(
        name,
        move |part, output| encoder.compress_to_buffer(part.bytes(), output).expect("room"),
        move |input, _, output| {
            assert_eq!(decoder.decompress_to_buffer(input, output).ok(), Some(output.len()))
        },
    )
}

/// pcodec on each channel, with no container but a length of two bytes.
// Inlined so that only the benchmarks that use it spend the time to compile it.
#[inline]
pub fn pcodec() -> Box<dyn Codec> {
    macro_rules! by_dtype {
        ($part:ident, $function:ident $arguments:tt) => {
            match $part.dtype() {
                DType::I16 => $function::<i16> $arguments,
                DType::I64 => $function::<i64> $arguments,
                DType::F32 => $function::<f32> $arguments,
                DType::F64 => $function::<f64> $arguments,
                other => panic!("pcodec is not built for {other}"),
            }
        };
    }
    peer(
        "pcodec",
        |part, output| by_dtype!(part, encode_channels(part, output)),
        |input, like, output| by_dtype!(like, decode_channels(input, like.rows(), output)),
    )
}

fn encode_channels<T: Number + Pod>(part: ArrayView<'_>, output: &mut [u8]) -> usize {
    let values: &[T] = bytemuck::cast_slice(part.bytes());
    let channels = values.len() / part.rows();
    (0..channels).fold(0, |len, channel| {
        let column = Vec::from_iter(values[channel..].iter().step_by(channels).copied());
        let bytes = simple_compress(&column, &pco::ChunkConfig::default()).expect("pcodec");
        let size = u16::try_from(bytes.len()).expect("a channel of under 64 KiB");
        output[len..][..2].copy_from_slice(&size.to_le_bytes());
        output[len + 2..][..bytes.len()].copy_from_slice(&bytes);
        len + 2 + bytes.len()
    })
}

fn decode_channels<T: Number + Pod>(mut input: &[u8], rows: usize, output: &mut [u8]) {
    let values: &mut [T] = bytemuck::cast_slice_mut(output);
    let (channels, mut column) = (values.len() / rows, vec![T::zeroed(); rows]);
    for channel in 0..channels {
        let bytes;
        (bytes, input) = input[2..].split_at(u16::from_le_bytes([input[0], input[1]]).into());
        simple_decompress_into(bytes, &mut column).expect("pcodec");
        let places = values[channel..].iter_mut().step_by(channels);
        places.zip(&column).for_each(|(to, value)| *to = *value);
    }
}

/// blosc2 from its makers' shared `library`: LZ4 at level 5 after a byte shuffle, on one thread.
pub fn blosc2(library: &Path) -> Box<dyn Codec> {
    type Compress = unsafe extern "C" fn(c_int, c_int, i32, *const u8, i32, *mut u8, i32) -> c_int;
    type Decompress = unsafe extern "C" fn(*const u8, i32, *mut u8, i32) -> c_int;
    // SAFETY: these are the types in blosc2.h, and the library is never unloaded.
    let (compress, decompress) = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library).expect("libblosc2")));
        library.get::<unsafe extern "C" fn()>(b"blosc2_init").expect("blosc2_init")();
        let choose =
            library.get::<unsafe extern "C" fn(*const c_char) -> c_int>(b"blosc1_set_compressor");
        checked(choose.expect("blosc1_set_compressor")(c"lz4".as_ptr()));
        let compress: Compress = *library.get(b"blosc2_compress").expect("blosc2_compress");
        let decompress: Decompress = *library.get(b"blosc2_decompress").expect("blosc2_decompress");
        (compress, decompress)
    };
    let encode = move |part: ArrayView<'_>, output: &mut [u8]| {
        let (input, size) = (part.bytes(), part.dtype().size() as i32);
        // SAFETY: each pointer is given with the length of its slice.
        checked(unsafe {
            compress(5, 1, size, input.as_ptr(), c_len(input), output.as_mut_ptr(), c_len(output))
        })
    };
    peer("blosc2", encode, move |input, _, output| {
        // SAFETY: each pointer is given with the length of its slice.
        checked(unsafe {
            decompress(input.as_ptr(), c_len(input), output.as_mut_ptr(), c_len(output))
        });
    })
}
