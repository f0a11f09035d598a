//! A packet, a schema or a packet's text form. An input's first byte says which.

#![no_main]

use std::sync::LazyLock;

use batchwire::packet::{Draft, Packet, Stamp};
use batchwire::schema::Schema;
use batchwire::stream::Reader;
use batchwire::{
    ArrayView, Axis, Batch, Filter, Level, Meaning, Nested, Packer, pack, text, unpack,
};
use batchwire_fuzz::packet::{repair_all, repair_whole};
use batchwire_fuzz::samples::{ARRIVALS, MEANING, VALUES, drifting};
use batchwire_fuzz::target::LIMITS;

batchwire_fuzz::target!(seeds, check);

const SCHEMA: u8 = 0;
const TEXT: u8 = 1;
const PACKET: u8 = 2;

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for value in VALUES.iter() {
        for filter in [Filter::None, Filter::Delta, Filter::Sensor] {
            seeds
                .push([&[PACKET], Packer::new().with_filter(filter).pack(value).unwrap()].concat());
        }
        let (packet, mut stamp) = (pack(value).unwrap(), Stamp::default());
        let batch = unpack(&packet).unwrap();
        stamp.boot = u64::MAX;
        let wide = Draft::new(batch.view()).with_stamp(stamp).with_metadata(b"note");
        let mut bytes = vec![0; wide.bound().unwrap()];
        let len = wide.write(&mut bytes).unwrap();
        seeds.push([&[PACKET], &bytes[..len]].concat());
        seeds.push([&[SCHEMA, 3], batch.schema().bytes()].concat());
    }
    for stream in [MEANING, ARRIVALS] {
        let mut reader = Reader::new(stream);
        let packet = reader.next_packet().unwrap().unwrap();
        seeds.push([&[PACKET], packet.bytes()].concat());
        seeds.push([&[SCHEMA, 3], packet.schema().bytes()].concat());
    }
    for filter in [Filter::Auto, Filter::Image, Filter::Numeric] {
        for level in [Level::Fast, Level::Small] {
            let mut packer = Packer::new().with_filter(filter).with_level(level);
            seeds.extend(
                VALUES[1..].iter().map(|it| [&[PACKET], packer.pack(it).unwrap()].concat()),
            );
        }
    }
    // The names of so many fields are compared through a Bloom filter.
    let names = Vec::from_iter((0..34).map(|number| number.to_string()));
    let many = Nested::dict(names.iter().map(|name| (&name[..], ArrayView::vector(&[1u8]))));
    seeds.push([&[SCHEMA, 3], unpack(&pack(&many).unwrap()).unwrap().schema().bytes()].concat());
    seeds.push([&[TEXT], text::encode(&seeds[0][1..]).unwrap().as_bytes()].concat());
    seeds
}

fn check(input: &[u8]) -> Option<()> {
    match input.split_first()? {
        (&SCHEMA, [rows, bytes @ ..]) => check_schema(bytes, *rows),
        (&TEXT, bytes) => check_text(bytes),
        (&setting, bytes) => {
            // Some keep the lengths that they state, true or not.
            let mut bytes = bytes.to_vec();
            if setting < 0xf0 {
                repair_whole(&mut bytes)?
            } else {
                repair_all(&mut bytes)
            }
            check_packet(&bytes)
        }
    }
}

/// The schema spells a tree, which packs and unpacks as itself once it has rows.
fn check_schema(bytes: &[u8], rows: u8) -> Option<()> {
    let schema = Schema::parse(bytes, &LIMITS).map_err(|error| error.to_string()).ok()?;
    assert_eq!(schema.fields().count(), schema.field_count());
    check_meaning(schema);
    let content = drifting(512, 6);
    let arrays = schema.fields().map(|field| {
        let shape = field.shape(usize::from(rows).min(content.len() / field.row_bytes().max(1)));
        let len = field.row_bytes() * shape.first().unwrap_or(&1);
        ArrayView::from_bytes(field.dtype(), &shape, &content[..len]).unwrap()
    });
    let value = Nested::of_schema(schema, arrays);
    let packet = pack(&value).unwrap();
    let batch = unpack(&packet).unwrap();
    assert_eq!(batch.nested(), value);
    assert!(batch.schema().leaves().map(|leaf| leaf.0).eq(schema.leaves().map(|leaf| leaf.0)));
    check_packet(&packet)
}

/// Attributes that break the format's rules are left out.
fn check_meaning(schema: Schema<'_>) {
    std::hint::black_box(schema.source_name());
    for field in schema.fields() {
        let Meaning { scale, offset, rate_hz, channel_names, labels, .. } = Meaning::of(&field);
        assert!([scale, offset, rate_hz].iter().flatten().all(|number| number.is_finite()));
        assert!(scale != Some(0.0) && rate_hz.is_none_or(|rate| rate > 0.0));
        assert!([0, field.row_bytes() / field.dtype().size()].contains(&channel_names.len()));
        assert!(labels.is_empty() || field.dtype().is_integer());
    }
}

/// Only white space and padding set accepted text apart from what is written.
fn check_text(input: &[u8]) -> Option<()> {
    let is_packet = text::is_packet(input);
    let bytes = text::decode(input).map_err(|error| error.to_string()).ok()?;
    let symbols = |text: &[u8]| -> Vec<u8> {
        text.iter().copied().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=').collect()
    };
    assert_eq!(symbols(text::encode(&bytes).unwrap().as_bytes()), symbols(input));
    assert!(is_packet || Packet::parse(&bytes, &LIMITS).is_err());
    Some(())
}

/// Every way to decode a packet agrees, and what it holds survives being packed again.
fn check_packet(bytes: &[u8]) -> Option<()> {
    let mut batch = Batch::new().with_limits(LIMITS);
    let unpacked = batch.unpack(bytes).map_err(|error| error.to_string());
    let Ok(packet) = Packet::parse(bytes, &LIMITS) else {
        assert!(unpacked.is_err());
        return None;
    };
    check_meaning(packet.schema());
    if let Some((position, times)) = packet.position().and_then(|it| Some((it, it.times_us()?))) {
        let times = Vec::from_iter(times.take(999));
        assert!(times.is_sorted() && times.len() == packet.rows().min(999));
        assert_eq!(times.first().copied(), position.first_time_us());
        assert!(packet.rows() > 999 || times.last().copied() == position.last_time_us());
    }
    let fields = packet.fields().map(|field| {
        let mut output = vec![0xaa; field.decoded_len()];
        field.decode_into(&mut output).map(|()| output)
    });
    let fields = fields.collect::<Result<Vec<_>, _>>();
    assert_eq!(fields.is_ok(), unpacked.is_ok(), "{unpacked:?}");
    let fields = fields.ok()?;
    assert!(batch.view().arrays().map(|(_, array)| array.bytes()).eq(&fields));
    assert_eq!((batch.rows(), batch.view().byte_len()), (packet.rows(), packet.decoded_len()));
    assert_eq!(unpack(&pack(&batch.nested()).unwrap()).unwrap().nested(), batch.nested());

    // It is joined to itself, and to a packet whose schema it may still nearly have.
    static OTHERS: LazyLock<Vec<Vec<u8>>> =
        LazyLock::new(|| VALUES.iter().map(|value| pack(value).unwrap()).collect());
    let other = &OTHERS[packet.schema().field_count().min(OTHERS.len() - 1)];
    let _ = Batch::new().with_limits(LIMITS).concat([&other[..], bytes]);
    for axis in [Axis::Rows, Axis::TimeMajor] {
        let joined = || Batch::new().with_limits(LIMITS).with_axis(axis);
        let (mut of_packets, mut of_batches) = (joined(), joined());
        let outcome = of_packets.concat([bytes, bytes]);
        assert_eq!(outcome.is_ok(), of_batches.concat([&batch, &batch]).is_ok(), "{outcome:?}");
        assert_eq!(of_packets.nested(), of_batches.nested());
    }
    Some(())
}
