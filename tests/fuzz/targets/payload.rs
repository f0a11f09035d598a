//! RLlib's payloads. An input is a setting, and then a pickle or a payload's own text.

#![no_main]

use std::io::Read;

use batchwire::adapter::{Tree, unpack_pickle, unpack_tree};
use batchwire::{Array, Limit, rllib, text};
use batchwire_fuzz::lz4::{STORED, frame, model};
use batchwire_fuzz::samples::VALUES;
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const TEXT: u8 = 0;
const PICKLE: u8 = 1;
/// From here on, the input is only a layout, around which a pickle is made.
const LAYOUT: u8 = 0xf8;
const DTYPE: &[u8] = b"cnumpy\ndtype\n\x8c\x02i2\x89\x88\x87R\x94(K\x03\x8c\x01>NNNK\0K\0K\0tb";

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
    let scalar = b"\x80\x02cnumpy.core.multiarray\nscalar\n";
    let latin1 = b"c_codecs\nencode\nq\x01X\x03\0\0\0a\xc3\xa9\x8c\x06latin1\x86R\x86R.";
    let buffer = b"\x80\x05cnumpy._core.numeric\n_frombuffer\n(C\x18abcdefghijklmnopqrstuvwx";
    let empty = b"\x80\x02cnumpy._core.numeric\n_frombuffer\n(c__builtin__\nbytes\n)R";
    let pickles: [[&[u8]; 3]; 4] = [
        [scalar, DTYPE, latin1],
        [buffer, DTYPE, b"M\x03\0\x8a\x01\x04\x86\x8c\x01FtR."],
        [buffer, DTYPE, b"K\x02\x94K\x03h\x01\x87\x8c\x01KK\x01K\x02K\0\x87tR."],
        [empty, DTYPE, b"K\0J\xff\xff\xff\x7f\x86\x8c\x01FtR."],
    ];
    seeds.extend(pickles.map(|parts| [vec![PICKLE], parts.concat()].concat()));
    seeds.push(
        [
            &[PICKLE],
            &b"\x80\x05}\x94(\x8c\x01a]\x94(K\x01G\0\0\0\0\0\0\0\0e\x8c\x01bh\x01N\x86u."[..],
        ]
        .concat(),
    );
    // A dict of a tuple and a list, which have one array twice.
    let (start, array) = (b"\x80\x05}(\x8c\x01a", &buffer[2..]);
    let rest = b"K\x0c\x85\x8c\x01CtRq\x09\x88\x86\x8c\x01b]h\x09au.";
    seeds.push([&[PICKLE][..], start, array, DTYPE, rest].concat());
    seeds.push(vec![LAYOUT, 2, 1, 3, 2, 5, 0]);
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    let payload = match input.split_first()? {
        (&TEXT, text) => text.to_vec(),
        (LAYOUT.., axes) => return check_layout(axes.as_chunks().0),
        // The setting cuts the pickle into blocks, and the frame has no checksum to get past.
        (&len, pickle) => {
            let blocks = pickle.chunks(256 - usize::from(len)).map(|block| (STORED, block));
            let payload = text::encode(&frame(&Vec::from_iter(blocks))).unwrap();
            let [bare, framed] =
                [unpack_pickle(pickle, &LIMITS), unpack_tree(payload.as_bytes(), &LIMITS)]
                    .map(|tree| tree.as_ref().ok().map(spelled));
            assert!(framed.is_none() || framed == bare);
            return check_payload(payload.as_bytes()).map(drop).or(framed.map(drop));
        }
    };
    check_payload(&payload).map(drop)
}

/// All of `tree`, as text that can be compared.
fn spelled(tree: &Tree) -> String {
    match tree {
        Tree::Array(array) | Tree::Scalar(array) => {
            let array = array.view();
            format!("{} {:?} {}", array.dtype(), array.shape(), crc32fast::hash(array.bytes()))
        }
        Tree::Tuple(items) | Tree::List(items) => {
            items.iter().map(|it| spelled(it) + ",").collect()
        }
        Tree::Dict(pairs) => pairs.iter().map(|(key, it)| key.clone() + &spelled(it)).collect(),
        plain => format!("{plain:?}"),
    }
}

fn check_payload(payload: &[u8]) -> Option<Array> {
    let whole = rllib::unpack_with_limits(payload, &LIMITS).map_err(|error| error.to_string());
    let tree = unpack_tree(payload, &LIMITS);
    assert!(whole.is_err() || tree.is_ok() || text::is_packet(payload), "{tree:?}");
    // A packet's text is no payload to the reader.
    if text::is_packet(payload) {
        return whole.ok();
    }
    let reader = rllib::Reader::new_with_limits(payload, &LIMITS);
    assert!(
        !rllib::is_compressed(payload) || whole.is_ok() == reader.is_ok(),
        "{whole:?} {reader:?}"
    );
    let (owned, mut reader, mut elements) = (whole.ok()?, reader.unwrap(), Vec::new());
    let array = owned.view();
    reader.read_to_end(&mut elements).unwrap();
    assert_eq!((reader.dtype(), reader.shape()), (array.dtype(), array.shape()));
    assert!(elements == array.bytes());
    assert_eq!(rllib::unpack(rllib::pack(array).unwrap()).unwrap().view(), array);
    Some(owned)
}

/// Each axis is its stored length and a key that orders it. Each element is its place as stored.
fn check_layout(axes: &[[u8; 2]]) -> Option<()> {
    let stored = Vec::from_iter(axes.iter().map(|&[len, _]| usize::from(len)));
    let count = stored.iter().fold(1usize, |count, &len| count.saturating_mul(len));
    (count < 1 << 16 && axes.len() <= LIMITS.get(Limit::Rank)).then_some(())?;
    let mut order = Vec::from_iter(0..axes.len());
    order.sort_by_key(|&axis| axes[axis][1]);
    let tuple = |numbers: &[usize]| {
        let items = numbers.iter().flat_map(|&number| [b'K', number as u8]);
        Vec::from_iter([b'('].into_iter().chain(items).chain([b't']))
    };
    let start = b"\x80\x05cnumpy._core.numeric\n_frombuffer\n(B";
    let data = Vec::from_iter((0..count as u16).flat_map(u16::to_be_bytes));
    let len = (data.len() as u32).to_le_bytes();
    let pickle =
        [start, &len[..], &data, DTYPE, &tuple(&stored), b"\x8c\x01K", &tuple(&order), b"tR."];
    let payload = text::encode(&frame(&[(STORED, &pickle.concat())])).unwrap();

    let mut places = vec![0; count.min(1)];
    for &axis in &order {
        let (len, stride) = (stored[axis], stored[axis + 1..].iter().product::<usize>());
        places =
            places.iter().flat_map(|at| (0..len).map(move |index| at + index * stride)).collect();
    }
    let array = check_payload(payload.as_bytes()).unwrap();
    assert!(array.view().shape().iter().eq(order.iter().map(|&axis| &stored[axis])));
    let elements = array.as_slice::<i16>().unwrap().iter();
    assert!(elements.map(|&element| usize::from(element as u16)).eq(places));
    Some(())
}
