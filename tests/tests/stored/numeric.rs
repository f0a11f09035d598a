//! A packet with every part that the numeric filter has.

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Limits, Nested, unpack};

use crate::read;

const ROWS: i64 = 200;

/// Each field's name, its dtype, and the bits of its value in a row.
type Formula = (&'static str, DType, fn(i64) -> u64);

fn count(row: i64) -> f64 {
    (row * row * 7 % 31 + 5 * row - 400) as f64
}

fn single(float: f32) -> u64 {
    float.to_bits().into()
}

const FIELDS: [Formula; 10] = [
    ("volts", DType::F32, |row| single((count(row) * (9.806_65 / 8191.0)) as f32)),
    ("degrees", DType::F32, |row| single((count(row) as f32 + 29_000.0) * 0.01 - 273.15)),
    ("widened", DType::F64, |row| f64::from(count(row) as f32 / 131.0 * 9.806_65).to_bits()),
    ("price", DType::F64, |row| match row {
        60..100 | 150 => 0x7ff8_0000_0000_0123,
        151 => 1 << 63,
        180 => 1,
        _ => (count(row) / 100.0).to_bits(),
    }),
    ("noise", DType::F64, |row| (1.0 / ((row * row * 7 % 31) as f64 - 15.3)).to_bits()),
    ("clock", DType::I64, |row| {
        (1_700_000_000_000_000 + 2500 * (row + row / 70) + row * row % 5) as u64 * 1000
    }),
    ("path", DType::I32, |row| (row * row * row * 9 + row % 2) as u64),
    ("arc", DType::U32, |row| {
        (row * 50 + (row / 9) * (row % 9) + 9 * (row / 9) * (row / 9 - 1) / 2) as u64
    }),
    ("step", DType::U16, |row| 3 * row as u64),
    ("level", DType::U8, |row| (100 + row * row * 7 % 31 % 4) as u64),
];

#[test]
fn scaled_floats_their_exceptions_and_clocks_are_read() {
    let columns = FIELDS.map(|(_, dtype, bits)| {
        Vec::from_iter(
            (0..ROWS).flat_map(|row| bits(row).to_le_bytes().into_iter().take(dtype.size())),
        )
    });
    let expected = Nested::dict(FIELDS.iter().zip(&columns).map(|(&(name, dtype, _), bytes)| {
        (name, ArrayView::from_bytes(dtype, &[ROWS as usize], bytes).unwrap())
    }));
    let bytes = read("../v2/filter-numeric.bwire");
    let (packet, batch) =
        (Packet::parse(&bytes, &Limits::DEFAULT).unwrap(), unpack(&bytes).unwrap());
    assert!(batch.nested() == expected);
    for (field, plain) in packet.fields().zip(&columns) {
        assert!(field.filter() == Filter::Numeric && field.encoded_len() < plain.len());
    }
}
