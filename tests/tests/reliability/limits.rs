//! Each limit, met and passed by one, through each way in and out, under a cap on memory and time.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use batchwire::packet::Packet;
use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayOptions};
use batchwire::stream::{Event, Mode, Reader, Writer};
use batchwire::{ArrayView, Batch, Limit, Limits, Nested, Packer, rllib, text, unpack};

use crate::cap::{Alone, alone};

/// All that a refusal may take, and all that small input needs.
const LITTLE_MEMORY: usize = 48 << 20;

type Value<'a> = Nested<ArrayView<'a>>;
type Outcome = Result<(), String>;

/// Zeros that measure `size` against `limit`.
fn value(limit: Limit, size: usize, zeros: &[u8]) -> Value<'_> {
    let array = |shape: &[usize]| ArrayView::new(&zeros[..shape.iter().product()], shape).unwrap();
    match limit {
        // In rows of about a MiB where there are that many bytes: 2^30 + 1 is 1025 times 1047553.
        Limit::DecodedBytes => {
            let rows = [1024, 1025, 1].into_iter().find(|&rows| size.is_multiple_of(rows)).unwrap();
            array(&[rows, size / rows]).into()
        }
        Limit::Fields => Nested::dict((0..size).map(|at| (at.to_string(), array(&[1])))),
        Limit::Rank => array(&vec![1; size]).into(),
        _ => (0..size).fold(array(&[1]).into(), |inner, _| Nested::dict([("a", inner)])),
    }
}

fn outcome<T>(result: Result<T, impl Display>) -> Outcome {
    result.map(drop).map_err(|error| error.to_string())
}

fn salvaged(stream: &[u8], limits: Limits) -> Outcome {
    let mut reader = Reader::new(stream).with_mode(Mode::Salvage).with_limits(limits);
    match reader.next_event().unwrap().unwrap() {
        Event::Notice(notice) => Err(notice.to_string()),
        _ => Ok(()),
    }
}

/// Writes `value` as a saved replay buffer that keeps only its last row.
fn save_as_replay(path: &Path, value: &Value<'_>, packer: Packer) {
    let mut rows = 0;
    let empty = value.map(|array| {
        rows = array.shape()[0];
        ArrayView::new::<u8>(&[], &[&[0], &array.shape()[1..]].concat()).unwrap()
    });
    let settings = serde_json::json!({
        "replay_buffer": 1, "max_bytes": 32 << 20, "max_rows": null, "alpha": 1.0,
        "first_id": 0, "rows": rows, "top_mass": 1.0, "random_state": 0,
    });
    let mut writer = Writer::create(path).unwrap().with_packer(packer);
    writer.write_with_metadata(&empty, settings.to_string().as_bytes()).unwrap();
    writer.write_with_metadata(value, &1f32.to_le_bytes().repeat(rows)).unwrap();
    writer.commit().unwrap();
}

/// With `limit` at `max`, every way admits `max` and refuses one more, by name.
fn try_every_way(process: &Alone, limit: Limit, max: usize, name: &str) {
    let (limits, zeros) = (Limits::DEFAULT.with(limit, max), vec![0; max + 1]);
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("replay.bwire");
    for size in [max, max + 1] {
        let is_large = limit == Limit::DecodedBytes && size == max;
        let (memory, seconds) =
            if is_large { (LITTLE_MEMORY + 4 * max, 60) } else { (LITTLE_MEMORY, 2) };
        let attempt = |way: &str, work: &dyn Fn() -> Outcome| {
            println!("{way}: {size} {name}");
            match process.capped(memory, seconds, work) {
                Ok(()) => assert_eq!(size, max, "{way}"),
                Err(message) => {
                    let expected = format!("{} {name} are over the limit of {max}", max + 1);
                    assert!(size > max && message.contains(&expected), "{way}: {message}");
                }
            }
        };
        let value = value(limit, size, &zeros);
        let packer = |limits| Packer::new().with_limits(limits);
        let batch = || Batch::new().with_limits(limits);
        let lifted = limits.with(limit, size);
        let packet = packer(lifted).pack(&value).unwrap().to_vec();

        attempt("pack", &|| outcome(packer(limits).pack(&value)));
        attempt("write", &|| {
            outcome(Writer::whole(io::sink()).unwrap().with_packer(packer(limits)).write(&value))
        });
        attempt("parse", &|| outcome(Packet::parse(&packet, &limits)));
        attempt("unpack", &|| outcome(batch().unpack(&packet)));
        attempt("concat", &|| outcome(batch().concat([&packet])));
        attempt("read", &|| outcome(Reader::new(&packet[..]).with_limits(limits).next_packet()));
        attempt("salvage", &|| salvaged(&packet, limits));
        if limit == Limit::DecodedBytes {
            attempt("read into a batch that has the limit", &|| {
                outcome(Reader::new(&packet[..]).with_limits(lifted).read_batch(&mut batch()))
            });
        }
        if let Nested::Leaf(array) = value {
            let (line, payload) = (text::encode(&packet).unwrap(), rllib::pack(array).unwrap());
            attempt("text", &|| outcome(rllib::unpack_with_limits(&line, &limits)));
            attempt("payload", &|| outcome(rllib::unpack_with_limits(&payload, &limits)));
            // It would put all those bytes in a temporary file.
            if !(is_large && limits == Limits::DEFAULT) {
                let read = || outcome(rllib::Reader::new_with_limits(payload.as_bytes(), &limits));
                attempt("payload reader", &read);
            }
        }
        // A replay buffer has no other limits than the default ones.
        if limits == Limits::DEFAULT {
            save_as_replay(&saved, &value, packer(lifted));
            let options = || LoadOptions::new().with_evict(true);
            attempt("load", &|| outcome(ReplayBuffer::load(&saved, options())));
        }
        if limits == Limits::DEFAULT && limit != Limit::DecodedBytes {
            let buffer = || ReplayBuffer::new(32 << 20, ReplayOptions::new()).unwrap();
            let row = value.map(|array| ArrayView::new(&[0u8], &array.shape()[1..]).unwrap());
            attempt("extend", &|| outcome(buffer().extend(&value)));
            attempt("add", &|| outcome(buffer().add(&row)));
        }
    }
}

/// The first of `maxima` must be the default.
fn try_each(limit: Limit, name: &str, maxima: &[usize]) {
    assert_eq!(Limits::DEFAULT.get(limit), maxima[0]);
    alone(|process| maxima.iter().for_each(|&max| try_every_way(&process, limit, max, name)));
}

#[test]
fn the_limit_on_fields_holds_at_1024_and_where_it_is_set() {
    try_each(Limit::Fields, "fields", &[1024, 1, 1500]);
}

#[test]
fn the_limit_on_rank_holds_at_8_and_where_it_is_set() {
    try_each(Limit::Rank, "dimensions (rank)", &[8, 1, 31]);
}

#[test]
fn the_limit_on_nesting_holds_at_32_and_where_it_is_set() {
    try_each(Limit::Depth, "levels of nesting (depth)", &[32, 1, 200]);
}

const DECODED: &str = "decoded bytes in a packet";

#[test]
fn the_limit_on_decoded_bytes_holds_where_it_is_set() {
    alone(|process| {
        [1, 1 << 20].map(|max| try_every_way(&process, Limit::DecodedBytes, max, DECODED))[0]
    });
}

#[test]
#[ignore = "takes 3 GiB; the stage `limits` runs it"]
fn the_limit_on_decoded_bytes_holds_at_1_gib() {
    try_each(Limit::DecodedBytes, DECODED, &[1 << 30]);
}

#[test]
fn no_limit_admits_a_rank_over_32() {
    assert_eq!(Limits::DEFAULT.with(Limit::Rank, 33).get(Limit::Rank), 32);
    let packet = Packer::new()
        .with_limits(Limits::DEFAULT.with(Limit::Rank, 32))
        .pack(&value(Limit::Rank, 32, &[0]))
        .map(<[u8]>::to_vec);
    assert!(unpack(&packet.unwrap()).unwrap_err().to_string().contains("32 dimensions (rank)"));
    let refusal = ArrayView::new(&[0u8], &[1; 33]).unwrap_err().to_string();
    assert!(refusal.contains("33 dimensions (rank) are over the limit of 32"), "{refusal}");
}

#[test]
fn a_packet_that_says_it_is_too_long_is_refused_without_being_read() {
    let packet = batchwire::pack(&ArrayView::vector(&[0u8; 70_000])).unwrap();
    let saying = |len: usize| {
        // The wide header's length of the body, and its check.
        let mut header = packet[..71].to_vec();
        let framing = 8 + u32::from_le_bytes(packet[4..8].try_into().unwrap()) as usize;
        header[57..65].copy_from_slice(&(len - framing).to_le_bytes());
        let check = crc32fast::hash(&header[..69]) as u16;
        header[69..].copy_from_slice(&check.to_le_bytes());
        header
    };
    alone(|process| {
        let refusal = |input: &mut dyn Read| {
            process
                .capped(LITTLE_MEMORY, 2, || outcome(Reader::new(input).next_packet()))
                .unwrap_err()
        };
        let endless = refusal(&mut saying((5 << 28) + 1).chain(io::repeat(0)));
        assert!(endless.contains("stored bytes in a packet are over the limit of 1342177280"));
        // At the limit it is believed, but memory is taken only for the bytes that come.
        assert!(
            refusal(&mut saying(5 << 28).chain(io::repeat(0).take(1 << 20))).contains("truncated")
        );
    });
}

#[test]
fn a_checkpoint_whose_header_says_it_is_too_long_is_refused_without_being_read() {
    alone(|process| {
        let (folder, mut model) = (tempfile::tempdir().unwrap(), crate::samples::model(1));
        let path = folder.path().join("model.safetensors");
        for (len, cause) in
            [(100_000_000u64, "no safetensors header"), (100_000_001, "limit of 100000000")]
        {
            std::fs::write(&path, len.to_le_bytes()).unwrap();
            std::fs::File::options().write(true).open(&path).unwrap().set_len(8 + len).unwrap();
            let refusal =
                process.capped(LITTLE_MEMORY, 2, || outcome(model.load(&path))).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    });
}
