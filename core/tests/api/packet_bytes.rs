//! Packets against `docs/format.md`: the bytes that are written, and those that must be read.

use batchwire_core::packet::{Draft, Packet, PacketKind, Stamp};
use batchwire_core::{ArrayView, BatchView, DType, Filter, Limits};

use crate::samples::{noise, pack, pack_as, unpack, with_batch, write};
use crate::spec::{Parts, compressed, field, key, leaf, stored, varint};

fn one_byte() -> Parts {
    Parts::new(&field("x", 2, &[]), 1, &[0], &[stored(&[9])])
}

fn write_one_byte(change: impl Fn(Draft<'_>) -> Draft<'_>) -> Vec<u8> {
    with_batch(&[("x", ArrayView::vector(&[9u8]))], |batch| write(change(Draft::new(batch))))
}

#[test]
fn the_example_in_the_format_is_what_is_written() {
    let (_, example) = include_str!("../../../docs/format.md").rsplit_once("```text").unwrap();
    let hex = |word: &str| u8::from_str_radix(word, 16).ok().filter(|_| word.len() == 2);
    // A line's comment starts at column 41.
    let words = example.lines().flat_map(|line| line[..line.len().min(41)].split_whitespace());
    let example: Vec<u8> = words.filter_map(hex).collect();
    assert_eq!(
        Parts::new(&field("x", 2, &[2]), 2, &[0], &[stored(&[1, 2, 3, 4])]).bytes(),
        example
    );
    assert_eq!(pack(&[("x", ArrayView::new(&[1u8, 2, 3, 4], &[2, 2]).unwrap())]), example);
}

#[test]
fn own_row_counts_and_zero_d_values_are_written_little_endian() {
    let packet = pack_as(
        Filter::None,
        &[
            ("n", ArrayView::number(&0x0102_0304u32)),
            ("a", ArrayView::vector(&[0x0506i16, -2])),
            ("s", ArrayView::new(&[1.0f32], &[]).unwrap()),
            ("none", ArrayView::new::<u8>(&[], &[300, 0]).unwrap()),
        ],
    );
    let (number, scalar) = (leaf(&[key("n")], &[2, 4]), leaf(&[key("s")], &[1, 12]));
    let schema = [number, field("a", 7, &[]), scalar, field("none", 2, &[0])].concat();
    let blocks = [[4, 3, 2, 1], [6, 5, 0xfe, 0xff], [0, 0, 0x80, 0x3f]].map(|data| stored(&data));
    assert_eq!(packet, Parts::new(&schema, 2, &[0, 0, 0, 0x40, 0xac, 2], &blocks).bytes());
    assert_eq!(unpack(&packet).unwrap()[0], 0x0102_0304u32.to_ne_bytes());
}

#[test]
fn a_packet_of_no_bytes_has_no_body() {
    let packet = pack(&[("x", ArrayView::new::<u8>(&[], &[0, 5]).unwrap())]);
    assert_eq!(packet, Parts::new(&field("x", 2, &[5]), 0, &[0], &[]).bytes());
    assert_eq!(write(Draft::new(BatchView::EMPTY)), Parts::new(&[2, 0, 4], 0, &[], &[]).bytes());
}

#[test]
fn the_header_is_narrow_until_a_number_does_not_fit() {
    let most = [0xffff, 0xffff_ffff, 0xff_ffff, 0xffff_ffff, 0xffff_ffff];
    let kinds = [PacketKind::Standalone, PacketKind::Recording, PacketKind::File];
    for (raised, code) in (0..6).zip([0, 1, 2].into_iter().cycle()) {
        let [source, boot, sequence, time, dropped] =
            std::array::from_fn(|at| most[at] + u64::from(at == raised));
        let mut stamp = Stamp::default();
        (stamp.kind, stamp.source, stamp.boot) = (kinds[usize::from(code)], source as u32, boot);
        (stamp.sequence, stamp.time_us, stamp.dropped) = (sequence, time, dropped);
        let origin = [source, boot, sequence, time];
        let expected =
            Parts { kind: code, wide: raised < 5, origin, dropped, ..one_byte() }.bytes();
        assert_eq!(write_one_byte(|draft| draft.with_stamp(stamp)), expected);
        assert_eq!(Packet::parse(&expected, &Limits::DEFAULT).unwrap().stamp(), stamp);
    }
}

#[test]
fn many_rows_or_a_long_body_make_the_header_wide() {
    for (rows, wide) in [(65_535, false), (65_536, true)] {
        let packet = pack(&[("x", ArrayView::new::<u8>(&[], &[rows, 0]).unwrap())]);
        let parts = Parts::new(&field("x", 2, &[0]), rows as u64, &[0], &[]);
        assert_eq!(packet, Parts { wide, ..parts }.bytes());
    }
    for (len, wide) in [(65_520, false), (65_521, true)] {
        let data = noise(len, 0);
        let parts = Parts::new(&field("x", 2, &[]), len as u64, &[0], &[stored(&data)]);
        assert!(pack(&[("x", ArrayView::vector(&data))]) == Parts { wide, ..parts }.bytes());
    }
}

#[test]
fn without_its_schema_a_one_field_packet_has_56_bytes_of_framing() {
    let packet = write_one_byte(|draft| draft.with_schema_carried(false));
    assert_eq!(packet, Parts { items: Vec::new(), ..one_byte() }.bytes());
    assert_eq!(packet.len(), 56 + 1);
    let carrier = one_byte().bytes();
    let schema = Packet::parse(&carrier, &Limits::DEFAULT).unwrap().schema();
    assert_eq!(Packet::parse_with_schema(&packet, schema, &Limits::DEFAULT).unwrap().rows(), 1);
}

#[test]
fn metadata_is_item_4_and_an_unknown_even_item_is_skipped() {
    let mut parts = one_byte();
    parts.items.push((4, b"note".to_vec()));
    assert_eq!(write_one_byte(|draft| draft.with_metadata(b"note")), parts.bytes());
    parts.items.insert(0, (1000, vec![1, 2, 3]));
    let packet = parts.bytes();
    assert_eq!(Packet::parse(&packet, &Limits::DEFAULT).unwrap().metadata(), Some(&b"note"[..]));
    assert_eq!(unpack(&packet).unwrap(), [[9]]);
}

#[test]
fn blocks_of_whole_rows_or_parts_of_rows_are_read() {
    let schema = field("x", 2, &[3]);
    let data = [1, 2, 3, 4, 5, 6, 7, 8, 9];
    let rows = [stored(&data[..6]), stored(&data[6..])];
    let parts: Vec<_> = data.chunks(3).flat_map(|row| row.chunks(2)).map(stored).collect();
    assert_eq!(unpack(&Parts::new(&schema, 3, &[0x80, 6], &rows).bytes()).unwrap(), [data]);
    assert_eq!(unpack(&Parts::new(&schema, 3, &[0x80, 2], &parts).bytes()).unwrap(), [data]);
}

#[test]
fn the_delta_filter_is_undone_only_in_stored_blocks_that_are_shorter() {
    // Three literals and a match of five, then none.
    let coded = stored(&[0x31, 1, 2, 4, 1, 0, 0x00]);
    let blocks = [coded, compressed(&[0x80, 1, 2, 3, 4, 5, 6, 7, 8]), stored(&[1, 2, 4, 8])];
    // Own rows, then the block length, then the distance.
    let entries = [0, 0xc1, 10, 8, 2];
    let schema = [field("first", 2, &[0]), field("x", 2, &[2])].concat();
    let fields = unpack(&Parts::new(&schema, 7, &entries, &blocks).bytes()).unwrap();
    assert_eq!(fields[1], [1, 2, 5, 6, 1, 2, 5, 6, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 4, 8]);
}

#[test]
fn the_delta_filter_writes_each_row_xored_with_the_last_and_long_lengths_as_varints() {
    let values = [0x0201u16, 0x0403].repeat(250);
    let packet = pack_as(Filter::Delta, &[("x", ArrayView::new(&values, &[250, 2]).unwrap())]);
    // The first row and a zero; 990 more zeros, which is 4 + 15 + 0x3cb; and five as literals.
    let coded = stored(&[0x5f, 1, 2, 3, 4, 0, 1, 0, 0xcb, 0x07, 0x50, 0, 0, 0, 0, 0]);
    assert_eq!(packet, Parts::new(&field("x", 3, &[2]), 250, &[1, 4], &[coded]).bytes());
}

#[test]
fn the_sensor_filter_writes_and_reads_the_bytes_that_the_format_gives() {
    // A constant, a ramp, and steps of 4, -4, 8, 0, 0, 0, 0, 0 and -4.
    let walk = [100, 104, 100, 108, 108, 108, 108, 108, 108, 104];
    let values: Vec<i16> = (0..10).flat_map(|row| [-2, 7 * row, walk[row as usize]]).collect();
    // With a shift of 2 the codes are 2, 1, 4, 0, 0, 0, 0, 0 in 3 bits, and then 1 in 1 bit.
    let channels: [&[u8]; 3] =
        [&[0x40, 0xfe, 0xff], &[0x80, 0, 0, 7, 0], &[2, 100, 0, 0x13, 0x0a, 0x01, 0, 1]];
    let expected =
        Parts::new(&field("x", 7, &[3]), 10, &[2], &[stored(&channels.concat())]).bytes();
    let array = ArrayView::new(&values, &[10, 3]).unwrap();
    assert_eq!(unpack(&expected).unwrap(), [array.bytes()]);
    assert_eq!(pack_as(Filter::Sensor, &[("x", array)]), expected);
}

#[test]
fn sensor_groups_of_16_and_of_over_32_bits_are_read_as_the_format_gives() {
    // One step each, of -32768 and of 2^33 + 1, whose codes are 0xffff and 2^34 + 2.
    let short = [&[0, 0, 0, 0x0f, 0xff, 0xff][..], &[0; 14], &[]].concat();
    let long = [&[0; 9][..], &[35, 2], &[0; 31], &[4, 0, 0], &[0]].concat();
    let schema = [field("a", 3, &[]), field("b", 5, &[])].concat();
    let blocks = [stored(&[short, vec![0]].concat()), stored(&long)];
    let entries = [vec![2, 0x42], varint(17)].concat();
    let fields = unpack(&Parts::new(&schema, 25, &entries, &blocks).bytes()).unwrap();
    let step = |first: &[u8], rest: &[u8], rows: usize| [first, &rest.repeat(rows - 1)].concat();
    assert_eq!(fields[0], step(&[0; 2], &0x8000u16.to_ne_bytes(), 25));
    assert_eq!(fields[1], step(&[0; 8], &(1u64 << 33 | 1).to_ne_bytes(), 17));
}

#[test]
fn every_filter_gives_back_every_bit_of_every_dtype() {
    let filters = [Filter::None, Filter::Delta, Filter::Sensor];
    for (&dtype, filter) in DType::ALL.iter().flat_map(|dtype| filters.map(|each| (dtype, each))) {
        let len = 5 * dtype.size();
        // As floats, the last are NaNs whose payloads differ.
        let nans = noise(40 * len, 2).into_iter().map(|byte| byte | 0xfc).collect();
        for bytes in [noise(40 * len, 1), noise(len, 1).repeat(40), nans] {
            let array = ArrayView::from_bytes(dtype, &[40, 5], &bytes).unwrap();
            let packet = pack_as(filter, &[("x", array)]);
            let parsed = Packet::parse(&packet, &Limits::DEFAULT).unwrap();
            assert_eq!(parsed.fields().next().unwrap().filter(), filter);
            assert_eq!(unpack(&packet).unwrap(), [bytes], "{dtype}, {filter}");
        }
    }
}

#[test]
fn jobs_give_the_same_packet_in_any_order_and_a_sound_one_if_left_undone() {
    let (zeros, noise) = ([0; 500], noise(500, 0));
    let fields = [("a", &zeros[..]), ("b", &noise), ("c", &zeros)];
    with_batch(&fields.map(|(name, bytes)| (name, ArrayView::vector(bytes))), |batch| {
        let draft = Draft::new(batch);
        let mut output = vec![0xaa; draft.bound().unwrap()];
        let len = batchwire_core::adapter::write_with(&draft, &mut output, |jobs| {
            jobs.collect::<Vec<_>>().into_iter().rev().for_each(|job| job.run());
        });
        assert_eq!(output[..len.unwrap()], write(draft));
        let len = batchwire_core::adapter::write_with(&draft, &mut output, |jobs| {
            jobs.next().unwrap().run()
        })
        .unwrap();
        assert_eq!(unpack(&output[..len]).unwrap(), fields.map(|(_, bytes)| bytes));
    });
}
