//! RLlib's payloads, against those that RLlib made. `tests/cli/interop.py` has NumPy read ours.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use batchwire::lz4::{self, FrameOptions};
use batchwire::rllib::{self, PayloadError, Value};
use batchwire::{Array, ArrayView, DType, ErrorKind, Limit, Limits, text};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data/rllib-packed")
}

fn recorded(name: &str) -> String {
    fs::read_to_string(folder().join(name).with_extension("b64")).unwrap()
}

/// Each recording that has an expected array, and that array's `.npy` file.
fn pairs() -> Vec<(String, Vec<u8>)> {
    let mut paths: Vec<_> =
        fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().unwrap() == "npy");
    paths.sort();
    let pair = |path: &PathBuf| {
        (path.file_stem().unwrap().to_str().unwrap().into(), fs::read(path).unwrap())
    };
    paths.iter().map(pair).collect()
}

fn wrap(pickle: &[u8]) -> String {
    let mut frame = vec![0; lz4::frame_bound(pickle.len(), &FrameOptions::new())];
    let len = lz4::compress(pickle, &FrameOptions::new(), &mut frame).unwrap();
    text::encode(&frame[..len]).unwrap()
}

/// What the streaming reader gives, asked for a few bytes at a time.
fn streamed(payload: &str) -> Result<Array, PayloadError> {
    let mut reader = rllib::Reader::new(payload.as_bytes())?;
    let mut array = Array::zeros(reader.dtype(), reader.shape())?;
    array.bytes_mut().chunks_mut(1001).try_for_each(|part| reader.read_exact(part))?;
    assert_eq!(reader.read(&mut [0])?, 0);
    Ok(array)
}

fn refusal(payload: &str) -> String {
    rllib::unpack(payload).unwrap_err().to_string()
}

#[test]
fn each_recorded_payload_gives_its_array() {
    assert_eq!(pairs().len(), 22);
    for (name, file) in pairs() {
        let mut data = &file[..];
        let header = npyz::NpyHeader::from_reader(&mut data).unwrap();
        let shape: Vec<usize> = header.shape().iter().map(|&dim| dim as usize).collect();
        let array = rllib::unpack(recorded(&name)).unwrap();
        assert_eq!(Some(array.view().dtype().name()), name.split('-').nth(2));
        assert_eq!((array.view().shape(), array.view().bytes()), (&shape[..], data), "{name}");
        assert_eq!(streamed(&recorded(&name)).unwrap().view(), array.view(), "{name}");
    }
    let ones = rllib::unpack(recorded("np2-p5-f64-ones-32x80x80x4")).unwrap();
    assert_eq!(ones.view(), ArrayView::new(&vec![1.0f64; 819_200], &[32, 80, 80, 4]).unwrap());
}

#[test]
fn anything_but_a_numeric_array_is_refused_by_name() {
    for (payload, name) in [
        (recorded("refuse-dict"), "a dict"),
        (recorded("refuse-datetime"), "datetime.datetime"),
        (recorded("refuse-object-array"), "object dtype"),
        (wrap(b"\x80\x02cmath\nsqrt\nK\x04\x85R."), "math.sqrt"),
        (wrap(b"\x80\x05K\x07."), "a Python int"),
        (wrap(b"\x80\x06N."), "protocol 6"),
        (wrap(&[&b"\x80\x05N"[..], &[0x85; 100_000]].concat()), "nested too deeply"),
        (wrap(&[&b"\x80\x05"[..], &[b'N'; 100_000]].concat()), "more objects"),
    ] {
        assert!(refusal(&payload).contains(name), "{}", refusal(&payload));
        assert_eq!(streamed(&payload).unwrap_err().to_string(), refusal(&payload));
    }
    let bf16 = ArrayView::from_bytes(DType::BF16, &[], &[0; 2]).unwrap();
    assert!(rllib::pack(bf16).unwrap_err().to_string().contains("bf16"));
}

#[test]
fn a_changed_pickle_never_panics_and_a_cut_one_is_an_error() {
    let mut random = SmallRng::seed_from_u64(6);
    for (name, _) in pairs() {
        let mut pickle = vec![0; 1 << 20];
        let len = lz4::decompress(&text::decode(recorded(&name)).unwrap(), &mut pickle).unwrap();
        pickle.truncate(len);
        for place in (0..len).filter(|_| len < 2000) {
            assert!(rllib::unpack(wrap(&pickle[..place])).is_err(), "{name} cut at {place}");
            for byte in [0, 0xff, random.random(), pickle[random.random_range(0..len)]] {
                let mut changed = pickle.clone();
                changed[place] = byte;
                let array = rllib::unpack(wrap(&changed));
                assert!(array.is_err() || array.unwrap().view().bytes().len() < len);
            }
        }
    }
}

#[test]
fn a_payload_that_we_write_cannot_be_changed_unnoticed() {
    let array = ArrayView::new(&[1i16, -2, 3, 4, 5, 6], &[3, 2]).unwrap();
    let frame = text::decode(rllib::pack(array).unwrap()).unwrap();
    assert_eq!(rllib::unpack(text::encode(&frame).unwrap()).unwrap().view(), array);
    for place in 0..frame.len() {
        let mut changed = frame.clone();
        changed[place] ^= 2;
        let result = rllib::unpack(text::encode(&changed).unwrap());
        assert!(result.is_err() || result.unwrap().view() == array, "byte {place}");
    }
}

#[test]
fn a_payload_over_a_limit_is_refused() {
    for (limit, max) in
        [(Limit::DecodedBytes, 6_553_599), (Limit::DecodedBytes, 100), (Limit::Rank, 3)]
    {
        let limits = Limits::DEFAULT.with(limit, max);
        let payload = recorded("np2-p5-f64-ones-32x80x80x4");
        let streamed = rllib::Reader::new_with_limits(payload.as_bytes(), &limits).map(drop);
        for result in [rllib::unpack_with_limits(&payload, &limits).map(drop), streamed] {
            let Err(PayloadError::Data(error)) = result else { panic!("{limit:?} is not kept to") };
            assert!(
                matches!(error.kind(), ErrorKind::LimitExceeded { limit: met, .. } if met == limit)
            );
        }
    }
}

#[test]
fn only_what_is_packed_is_unpacked_and_only_arrays_are_packed() {
    for word in ["left", "", "BCJN", "dGhpcyBpcyBiYXNlNjQ=", "é"] {
        let value =
            rllib::pack_if_needed(Value::Text(word.into())).and_then(rllib::unpack_if_needed);
        assert!(matches!(value, Ok(Value::Text(text)) if text == word));
    }
    let array = ArrayView::vector(&[1u32, 2]);
    let packed = rllib::pack_if_needed(Value::Array(Array::copy_of(array).unwrap())).unwrap();
    assert!(matches!(&packed, Value::Text(text) if rllib::is_compressed(text)));
    assert!(
        matches!(rllib::unpack_if_needed(packed), Ok(Value::Array(back)) if back.view() == array)
    );
    assert!(rllib::unpack_if_needed(Value::Text(recorded("np1-p5-f32")[..40].into())).is_err());
}

#[test]
fn the_text_form_is_base64_and_survives_wrapped_lines() {
    assert_eq!(text::encode(b"\xfb\xff\x00a").unwrap(), "+/8AYQ==");
    assert_eq!(text::decode(" +/8A\r\nYQ\n").unwrap(), b"\xfb\xff\x00a");
    assert_eq!(text::decode("+/8A\n?YQ==").unwrap_err().offset(), Some(5));
    assert!(text::decode("YQ==\nYQ==").unwrap_err().to_string().contains("more text follows"));

    let array = ArrayView::vector(&[1u8, 2]);
    let lone = text::encode(&batchwire::pack(&array).unwrap()).unwrap();
    assert_eq!(rllib::unpack(lone).unwrap().view(), array);
    let named = text::encode(&batchwire::pack(&[("x", array)]).unwrap()).unwrap();
    assert!(rllib::is_compressed(&named) && refusal(&named).contains("dicts"));
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(6).fill(&mut bytes[..]);
    bytes
}

/// NumPy 2's pickle of big-endian `u16`s that lie in `shape`, and whose axis `i` is its `axes[i]`.
fn permuted(data: &[u8], shape: [usize; 3], axes: [usize; 3], as_text: bool) -> String {
    let sized =
        |opcode, bytes: &[u8]| [&[opcode][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat();
    let tuple = |items: [usize; 3]| {
        [
            &items.map(|item| [&b"J"[..], &(item as u32).to_le_bytes()].concat()).concat()[..],
            b"\x87",
        ]
        .concat()
    };
    let data = if as_text {
        let text: String = data.iter().map(|&byte| char::from(byte)).collect();
        [&b"c_codecs\nencode\n"[..], &sized(b'X', text.as_bytes()), b"\x8c\x06latin1\x86R"].concat()
    } else {
        sized(b'B', data)
    };
    let dtype = b"cnumpy\ndtype\n\x8c\x02u2\x89\x88\x87R(K\x03\x8c\x01>NNNK\0K\0K\0tb";
    let call = &b"\x80\x05cnumpy._core.numeric\n_frombuffer\n("[..];
    wrap(&[call, &data, dtype, &tuple(shape), b"\x8c\x01K", &tuple(axes), b"tR."].concat())
}

#[test]
fn every_order_of_axes_is_undone_across_tiles_and_blocks() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for shape in [[2003, 3, 17], [2, 2100, 31], [3, 5, 4100], [1, 50, 70]] {
        let data = noise(2 * shape.iter().product::<usize>());
        for axes in orders {
            let (dims, strides) =
                (axes.map(|axis| shape[axis]), [shape[1] * shape[2], shape[2], 1]);
            let element = |at: usize| {
                let index = [at / dims[2] / dims[1], at / dims[2] % dims[1], at % dims[2]];
                let place: usize = (0..3).map(|axis| index[axis] * strides[axes[axis]]).sum();
                u16::from_be_bytes([data[2 * place], data[2 * place + 1]])
            };
            let expected: Vec<u16> = (0..data.len() / 2).map(element).collect();
            let payload = permuted(&data, shape, axes, axes[0] == 1);
            for array in [rllib::unpack(&payload), streamed(&payload)] {
                assert_eq!(
                    array.unwrap().view(),
                    ArrayView::new(&expected, &dims).unwrap(),
                    "{axes:?}"
                );
            }
        }
    }
}

#[test]
fn a_long_payload_may_be_wrapped_and_its_faults_are_placed() {
    let data = noise(200_001);
    let payload = rllib::pack(ArrayView::vector(&data)).unwrap();
    for width in [1, 61, 76, 65_535] {
        let lines: Vec<_> =
            payload.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()).collect();
        let wrapped = lines.join("\r\n") + &" ".repeat(70_000);
        assert_eq!(rllib::unpack(&wrapped).unwrap().view(), ArrayView::vector(&data));
        assert!(rllib::unpack(wrapped + "AAAA").is_err());
    }
    let broken = format!("{}?{}", &payload[..150_000], &payload[150_001..]);
    assert_eq!(refusal(&broken), "byte 150000: corrupt: the text is not base64");
    assert!(refusal(&payload[..131_072]).contains("truncated"));
}

#[test]
fn a_writer_takes_its_elements_in_any_pieces_and_no_more_or_fewer() {
    let data = noise(150_000);
    let writer = || rllib::Writer::new(Vec::new(), DType::F32, &[3, 12_500]).unwrap();
    let mut whole = writer();
    data.chunks(7).for_each(|piece| whole.write_all(piece).unwrap());
    assert_eq!(whole.write(&[0]).unwrap_err().kind(), io::ErrorKind::InvalidData);
    let array = rllib::unpack(whole.finish().unwrap()).unwrap();
    assert_eq!(array.view(), ArrayView::from_bytes(DType::F32, &[3, 12_500], &data).unwrap());
    assert!(writer().finish().unwrap_err().to_string().contains("150000"));

    let mut room = [0; 100];
    let mut full = rllib::Writer::new(&mut room[..], DType::U8, &[150_000]).unwrap();
    assert_eq!(full.write_all(&data).unwrap_err().kind(), io::ErrorKind::WriteZero);
    assert!(full.write_all(&data).unwrap_err().to_string().contains("earlier write"));
}
