//! Packets that are cut, damaged, untruthful or from a later release.

use batchwire_core::packet::{Draft, Packet, Stamp};
use batchwire_core::schema::Field;
use batchwire_core::stream::{Buffers, Reader};
use batchwire_core::{
    AlignedBuffer, ArrayView, Axis, Batch, BatchView, ErrorKind, Filter, Limit, Limits, Storage,
};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::samples::{noise, pack, text, unpack, with_batch, write};
use crate::spec::{Parts, body, compressed, field, key, leaf, seal, stored, varint};

/// A narrow packet and a wide one, each with every filter and every form of block.
fn packets() -> [Vec<u8>; 2] {
    let (text, noise, frames) = (text(150), noise(12, 0), noise(30, 1).repeat(6));
    let walk: Vec<i16> = (0..40).map(|at| at * at / 9).collect();
    let fields = [
        ("text", ArrayView::new(&text, &[6, 25]).unwrap()),
        ("noise", ArrayView::new(&noise, &[6, 2]).unwrap()),
        ("delta", ArrayView::new(&frames, &[6, 5, 6]).unwrap()),
        ("sensor", ArrayView::new(&walk, &[20, 2]).unwrap()),
        ("step", ArrayView::number(&7u64)),
    ];
    let filters = |field: &Field<'_>| match &*field.path().to_string() {
        "delta" => Filter::Delta,
        "sensor" => Filter::Sensor,
        _ => Filter::None,
    };
    [0, u64::MAX].map(|boot| {
        let mut stamp = Stamp::default();
        stamp.boot = boot;
        with_batch(&fields, |batch| {
            write(Draft::new(batch).with_stamp(stamp).with_filters(&filters).with_metadata(b"m"))
        })
    })
}

/// The cause, which must be the same for a packet that is parsed and one that is decoded.
fn refusal(packet: &[u8]) -> ErrorKind {
    let kind = unpack(packet).unwrap_err().kind();
    assert_eq!(Packet::parse(packet, &Limits::DEFAULT).unwrap_err().kind(), kind);
    kind
}

fn four_bytes(rows: u64, entries: &[u8], blocks: &[Vec<u8>]) -> Parts {
    Parts::new(&field("x", 3, &[2]), rows, entries, blocks)
}

fn good() -> Parts {
    four_bytes(1, &[0], &[stored(&[1, 2, 3, 4])])
}

#[test]
fn a_packet_cut_at_any_length_is_called_truncated() {
    for packet in packets() {
        for len in 0..packet.len() {
            assert!(matches!(refusal(&packet[..len]), ErrorKind::Truncated(_)), "{len}");
        }
    }
}

#[test]
fn a_flip_of_any_bit_is_called_damage() {
    for mut packet in packets() {
        for (at, bit) in (0..8 * packet.len()).map(|bit| (bit / 8, bit % 8)) {
            packet[at] ^= 1 << bit;
            match (at, bit, refusal(&packet)) {
                (..4, _, ErrorKind::BadMagic(_)) | (8, 4.., ErrorKind::UnknownVersion(_)) => {}
                (4.., _, ErrorKind::Checksum(_)) => {}
                other => panic!("{other:?}"),
            }
            packet[at] ^= 1 << bit;
        }
    }
}

#[test]
fn damage_to_one_of_many_packets_names_it_and_empties_the_batch() {
    let [good, mut bad] = packets();
    let mut batch = Batch::new(AlignedBuffer::<4096>::new());
    for at in 71..bad.len() {
        bad[at] ^= 1;
        let error = batch.concat([&good, &bad, &good]).unwrap_err();
        assert_eq!((error.kind(), error.input()), (ErrorKind::Checksum("a packet"), Some(1)));
        assert_eq!(batch.view(), BatchView::EMPTY);
        bad[at] ^= 1;
    }
}

#[test]
fn bytes_after_a_packet_and_plain_lz4_are_refused_for_what_they_are() {
    let error = unpack(&[good().bytes(), vec![0]].concat()).unwrap_err();
    assert_eq!(error.offset(), Some(good().bytes().len() as u64));
    assert!(refusal(&good().body).to_string().contains("plain LZ4"));
}

#[test]
fn a_version_an_item_or_a_filter_from_a_later_release_is_named() {
    for version in (0..16).filter(|&version| version != 1) {
        assert_eq!(
            refusal(&Parts { version, ..good() }.bytes()),
            ErrorKind::UnknownVersion(version)
        );
    }
    let mut parts = good();
    parts.items.push((301, vec![1]));
    assert_eq!(refusal(&parts.bytes()), ErrorKind::Unknown { what: "packet item", code: 301 });
    // Bit 5 marks the small level.
    for code in (5..32).chain(37..64) {
        let error = unpack(&Parts { entries: vec![code], ..good() }.bytes()).unwrap_err();
        let expected = ErrorKind::Unknown { what: "filter", code: (code % 32).into() };
        assert_eq!((error.kind(), error.field()), (expected, Some("x")));
    }
}

#[test]
fn an_end_mark_may_have_an_unknown_even_item_but_no_odd_one() {
    let read = |tag| {
        let mark =
            Parts { kind: 3, items: vec![(tag, vec![1])], ..Parts::new(&[2, 0, 4], 0, &[], &[]) };
        let mut memory = [0; 2048];
        let mut reader = Reader::new(Buffers::split(&mut memory, 512, 1, 128).unwrap());
        reader
            .read(&mut &mark.bytes()[..])
            .map(|packet| packet.is_some())
            .map_err(|error| error.kind())
    };
    assert_eq!(read(6), Ok(false));
    assert_eq!(read(7), Err(ErrorKind::Unknown { what: "packet item", code: 7 }));
}

#[test]
fn a_block_of_4_mib_is_read_and_one_a_byte_longer_is_called_corrupt() {
    let parse = |len: usize| {
        let mut parts = Parts::new(&field("x", 2, &[]), len as u64, &[0], &[stored(&vec![0; len])]);
        parts.body[5..7].copy_from_slice(&[0x70, 0x73]);
        let packet = Parts { wide: true, ..parts }.bytes();
        Packet::parse(&packet, &Limits::DEFAULT).map(drop).map_err(|error| error.kind())
    };
    assert_eq!(parse(4 << 20), Ok(()));
    assert!(matches!(parse((4 << 20) + 1), Err(ErrorKind::Corrupt(_))));
}

#[test]
fn a_size_that_lies_behind_good_checksums_is_called_corrupt() {
    let (four, two) = (|| stored(&[1, 2, 3, 4]), || stored(&[1, 2]));
    let number = leaf(&[key("n")], &[2, 4]);
    let lies = [
        ("more rows", four_bytes(2, &[0], &[four()])),
        ("fewer rows", four_bytes(0, &[0], &[four()])),
        ("rows that the first field lacks", four_bytes(2, &[0x40, 1], &[four()])),
        ("rows with only a number", Parts::new(&number, 2, &[0], &[four()])),
        ("rows with no fields", Parts::new(&[2, 0, 4], 1, &[], &[])),
        ("a number's own rows", Parts::new(&number, 1, &[0x40, 1], &[four()])),
        ("no body", four_bytes(1, &[0], &[])),
        ("no entry", four_bytes(1, &[], &[four()])),
        ("an extra entry", four_bytes(1, &[0, 0], &[four()])),
        ("an extra block", four_bytes(1, &[0], &[four(), four()])),
        ("a short block", four_bytes(1, &[0], &[two()])),
        ("a long sensor block", four_bytes(1, &[2], &[stored(&[0; 5])])),
        ("a block past the end", four_bytes(1, &[0], &[vec![200, 0, 0, 0, 1]])),
        ("blocks of 0", four_bytes(1, &[0x80, 0], &[four()])),
        ("blocks of half an element", four_bytes(1, &[0x80, 1], &vec![stored(&[1]); 4])),
        ("blocks of 1.5 rows", four_bytes(2, &[0x80, 6], &[stored(&[0; 6]), two()])),
        ("sensor blocks of half a row", four_bytes(1, &[0x82, 2], &[two(), two()])),
        ("a distance of 0", four_bytes(1, &[1, 0], &[four()])),
        ("a padded varint", four_bytes(1, &[1, 0x81, 0], &[four()])),
        ("more than LZ4 can give", four_bytes(1000, &[0], &[compressed(&[0x10, 1])])),
        ("more than the frame allows", four_bytes(20_000, &[0], &[compressed(&[0; 400])])),
        ("another schema's hash", Parts { hash: 1, ..good() }),
        ("no end mark", Parts { body: body(&[four()])[..15].to_vec(), ..good() }),
    ];
    for (lie, parts) in lies {
        let error = Packet::parse(&parts.bytes(), &Limits::DEFAULT).expect_err(lie);
        assert!(matches!(error.kind(), ErrorKind::Corrupt(_)), "{lie}: {error}");
    }
    let mut short_frame = good().bytes();
    short_frame[4] = 31;
    seal(&mut short_frame);
    assert!(matches!(refusal(&short_frame), ErrorKind::Corrupt(_)));
}

#[test]
fn a_block_that_decodes_to_another_length_is_called_corrupt_with_its_field() {
    let lz4 = |block: &[u8]| four_bytes(1, &[0], &[compressed(block)]);
    let sensor = |block: &[u8]| four_bytes(4, &[2], &[stored(block)]);
    for parts in [
        lz4(&[0x30, 1, 2, 3]),
        lz4(&[0x50, 1, 2, 3, 4, 5]),
        lz4(&[0x00, 1, 0, 0]),
        sensor(&[]),
        sensor(&[0x40, 1, 0]),
        sensor(&[0x40, 1, 0, 0x40, 1, 0, 0]),
        sensor(&[16, 1, 0, 0, 0x40, 1, 0]),
    ] {
        let error = unpack(&parts.bytes()).unwrap_err();
        assert!(matches!((error.kind(), error.field()), (ErrorKind::Corrupt(_), Some("x"))));
    }
}

#[test]
fn a_huge_size_is_refused_by_the_limit_before_any_room_is_asked_for() {
    let claim =
        |rows| refusal(&Parts { wide: true, rows, entries: vec![0x80, 4], ..good() }.bytes());
    let (found, max) = ((1 << 30) + 4, 1 << 30);
    assert_eq!(
        claim(found / 4),
        ErrorKind::LimitExceeded { limit: Limit::DecodedBytes, found, max }
    );
    assert_eq!(claim(u64::MAX), ErrorKind::Overflow);
    let own_rows = Parts { entries: [vec![0x40], varint(u64::MAX)].concat(), ..good() };
    assert_eq!(refusal(&own_rows.bytes()), ErrorKind::Overflow);
    let mut long_body = Parts { wide: true, ..good() }.bytes();
    long_body[57..65].fill(0xff);
    seal(&mut long_body);
    assert!(matches!(
        refusal(&long_body),
        ErrorKind::LimitExceeded { limit: Limit::PacketBytes, .. }
    ));
}

#[test]
fn writer_and_reader_admit_a_packet_at_a_limit_and_refuse_it_one_byte_over() {
    let fields = [("a", ArrayView::vector(&[1u8; 9])), ("b", ArrayView::vector(&[1u16; 9]))];
    let packet = pack(&fields);
    for (limit, found) in [(Limit::DecodedBytes, 27), (Limit::PacketBytes, packet.len())] {
        let over = ErrorKind::LimitExceeded { limit, found: found as u64, max: found as u64 - 1 };
        for (max, expected) in [(found, None), (found - 1, Some(over))] {
            let limits = Limits::DEFAULT.with(limit, max);
            let read = Packet::parse(&packet, &limits).err();
            let written = with_batch(&fields, |batch| {
                Draft::new(batch).with_limits(limits).write(&mut [0; 512]).err()
            });
            assert_eq!([read, written].map(|error| error.map(|error| error.kind())), [expected; 2]);
        }
    }
}

#[test]
fn an_output_too_small_says_what_is_needed_and_nothing_past_it_is_written() {
    let [packet, _] = packets();
    for axis in [Axis::Rows, Axis::TimeMajor] {
        let mut storage = AlignedBuffer::<4096>::new();
        let mut join = |len| {
            let (inside, outside) = storage.bytes_mut().split_at_mut(len);
            let result = Batch::new(inside).with_axis(axis).concat([&packet, &packet]);
            assert!(outside.iter().all(|&byte| byte == 0));
            result.map_err(|error| error.kind())
        };
        let Err(ErrorKind::OutputTooSmall { needed, .. }) = join(0) else { panic!("it fitted") };
        assert_eq!(
            join(needed - 1),
            Err(ErrorKind::OutputTooSmall { needed, available: needed - 1 })
        );
        assert_eq!(join(needed), Ok(()));
    }
    let text = Packet::parse(&packet, &Limits::DEFAULT).unwrap().fields().next().unwrap();
    let error = text.decode_into(&mut [0; 149]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed: 150, available: 149 });
    with_batch(&[("x", ArrayView::vector(&[1u8]))], |batch| {
        let needed = Draft::new(batch).bound().unwrap();
        let error = Draft::new(batch).write(&mut vec![0; needed - 1]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutputTooSmall { needed, available: needed - 1 });
    });
}

#[test]
fn a_mutated_packet_with_good_checksums_is_refused_or_gives_a_sound_batch() {
    let (mut rng, packets, mut accepted) = (SmallRng::seed_from_u64(2), packets(), 0);
    for round in 0..6000 {
        let original = &packets[round % 2];
        let mut packet = original.clone();
        for _ in 0..rng.random_range(1..4) {
            packet[rng.random_range(4..original.len())] =
                rng.random::<u8>() >> rng.random_range(0..8);
        }
        // The schema is the first item, so the hash can be made to follow it.
        let at = if packet[8] & 4 == 0 { 41 } else { 72 };
        let schema = &packet[at + 1..][..usize::from(packet[at] & 0x7f)];
        let hash = crate::spec::crc(schema);
        packet[9..13].copy_from_slice(&hash.to_le_bytes());
        seal(&mut packet);

        let axis = if round % 3 == 0 { Axis::TimeMajor } else { Axis::Rows };
        let mut batch = Batch::new(AlignedBuffer::<4096>::new()).with_axis(axis);
        if batch.concat([&packet, original]).is_ok() {
            assert!(batch.view().array("step").unwrap().bytes().ends_with(&7u64.to_ne_bytes()));
        }
        if batch.unpack(&packet).is_ok() {
            accepted += 1;
            let (parsed, view) = (Packet::parse(&packet, &Limits::DEFAULT).unwrap(), batch.view());
            assert_eq!((parsed.rows(), parsed.decoded_len()), (view.rows(), view.byte_len()));
            for (_, array) in view.arrays() {
                assert!(ArrayView::from_bytes(array.dtype(), array.shape(), array.bytes()).is_ok());
            }
        }
    }
    assert!((300..5700).contains(&accepted), "{accepted}");
}
