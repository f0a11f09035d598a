//! RLlib's payloads. An input is a setting, and then a pickle or a payload's own text.

#![no_main]

use std::io::Read;

use batchwire::{rllib, text};
use batchwire_fuzz::lz4::{STORED, frame, model};
use batchwire_fuzz::samples::VALUES;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const TEXT: u8 = 0;
const PICKLE: u8 = 1;

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for array in VALUES.iter().filter_map(|value| value.leaf()) {
        let payload = rllib::pack(*array).unwrap();
        seeds.push([&[TEXT], payload.as_bytes()].concat());
        seeds.push(
            [vec![PICKLE], model(&mut text::decode(&payload).unwrap(), false).unwrap()].concat(),
        );
    }
    // The forms that are read and never written.
    let dtype = b"cnumpy\ndtype\n\x8c\x02i2\x89\x88\x87R\x94(K\x03\x8c\x01>NNNK\0K\0K\0tb";
    let scalar = b"\x80\x02cnumpy.core.multiarray\nscalar\n";
    let latin1 = b"c_codecs\nencode\nq\x01X\x03\0\0\0a\xc3\xa9\x8c\x06latin1\x86R\x86R.";
    let buffer = b"\x80\x05cnumpy._core.numeric\n_frombuffer\n(C\x18abcdefghijklmnopqrstuvwx";
    let empty = b"\x80\x02cnumpy._core.numeric\n_frombuffer\n(c__builtin__\nbytes\n)R";
    let pickles: [[&[u8]; 3]; 4] = [
        [scalar, dtype, latin1],
        [buffer, dtype, b"M\x03\0\x8a\x01\x04\x86\x8c\x01FtR."],
        [buffer, dtype, b"K\x02\x94K\x03h\x01\x87\x8c\x01KK\x01K\x02K\0\x87tR."],
        [empty, dtype, b"K\0J\xff\xff\xff\x7f\x86\x8c\x01FtR."],
    ];
    seeds.extend(pickles.map(|parts| [vec![PICKLE], parts.concat()].concat()));
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let payload = match input.split_first()? {
        (&TEXT, text) => text.to_vec(),
        // The setting cuts the pickle into blocks, and the frame has no checksum to get past.
        (&len, pickle) => {
            let blocks = pickle.chunks(256 - usize::from(len)).map(|block| (STORED, block));
            text::encode(&frame(&Vec::from_iter(blocks))).unwrap().into()
        }
    };
    let whole = rllib::unpack_with_limits(&payload, &LIMITS).map_err(|error| error.to_string());
    // A packet's text is no payload to the reader.
    if text::is_packet(&payload) {
        return whole.ok().map(drop);
    }
    let reader = rllib::Reader::new_with_limits(&payload[..], &LIMITS);
    assert!(
        !rllib::is_compressed(&payload) || whole.is_ok() == reader.is_ok(),
        "{whole:?} {reader:?}"
    );
    let (array, mut reader, mut elements) = (whole.ok()?, reader.unwrap(), Vec::new());
    let array = array.view();
    reader.read_to_end(&mut elements).unwrap();
    assert_eq!((reader.dtype(), reader.shape()), (array.dtype(), array.shape()));
    assert!(elements == array.bytes());
    assert_eq!(rllib::unpack(rllib::pack(array).unwrap()).unwrap().view(), array);
    Some(())
}
