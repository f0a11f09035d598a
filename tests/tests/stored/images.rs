//! The image filter's blocks.

use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Limits, unpack};

use crate::read;

/// Each field's dtype and shape, and what each axis is of time, line, pixel and channel.
const FIELDS: [(DType, &[usize], &[usize]); 6] = [
    (DType::U8, &[4, 12, 75, 3], &[0, 1, 2, 3]),
    (DType::U8, &[3, 12, 37, 4], &[0, 1, 2, 3]),
    (DType::U8, &[3, 3, 12, 37], &[0, 3, 1, 2]),
    (DType::U8, &[3, 4, 12, 37], &[0, 0, 1, 2]),
    (DType::U16, &[3, 12, 37], &[0, 1, 2]),
    (DType::U16, &[2, 12, 21, 3], &[0, 1, 2, 3]),
];

/// A textured slope whose lower half brightens, with colour at half the resolution.
fn shade([t, y, x, c]: [usize; 4]) -> usize {
    let texture = (x * 31 + y * 17).pow(2) % 13 * (x % 32 / 8);
    x * (y + 1) + texture + t * (y / 6) * (x / 4 + 3) + c * ((x / 2).pow(2) * (y / 2 + t) % 7)
}

fn field(dtype: DType, shape: &[usize], roles: &[usize]) -> Vec<u8> {
    let element = |mut at: usize| {
        let mut place = [0; 4];
        for (&len, &role) in shape.iter().zip(roles).rev() {
            (place[role], at) = (place[role] + at % len, at / len);
        }
        match dtype {
            DType::U8 => vec![shade(place) as u8],
            _ => (shade(place) as u16 * 9).to_ne_bytes().to_vec(),
        }
    };
    (0..shape.iter().product()).flat_map(element).collect()
}

#[test]
fn images_of_every_layout_are_read() {
    let bytes = read("../v2/filter-image.bwire");
    let packet = Packet::parse(&bytes, &Limits::DEFAULT).unwrap();
    assert!(packet.fields().map(|field| field.filter()).eq([Filter::Image; FIELDS.len()]));
    let batch = unpack(&packet).unwrap();
    for ((_, array), (dtype, shape, roles)) in batch.view().arrays().zip(FIELDS) {
        let expected = field(dtype, shape, roles);
        assert!(array == ArrayView::from_bytes(dtype, shape, &expected).unwrap(), "{shape:?}");
    }
}
