//! RLlib's payloads, against those that RLlib made. `tests/cli/interop.py` has NumPy read ours.

use std::fs;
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
        (wrap(&[&b"\x80\x05N"[..], &[0x85; 100_000]].concat()), "more objects"),
    ] {
        assert!(refusal(&payload).contains(name), "{}", refusal(&payload));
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
        let result = rllib::unpack_with_limits(recorded("np2-p5-f64-ones-32x80x80x4"), &limits);
        let Err(PayloadError::Data(error)) = result else { panic!("{limit:?} is not kept to") };
        assert!(
            matches!(error.kind(), ErrorKind::LimitExceeded { limit: met, .. } if met == limit)
        );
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
    assert!(matches!(&packed, Value::Text(text) if rllib::is_packed(text)));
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
    assert!(rllib::is_packed(&named) && refusal(&named).contains("dicts"));
}
