//! The small level.

use batchwire::packet::Packet;
use batchwire::stream::Reader;
use batchwire::{Filter, Level, Limits, unpack};

use crate::read;

fn hash(n: u64) -> u64 {
    (n * n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56
}

#[test]
fn each_form_of_the_small_level_is_read() {
    let words = (0..3000).map(|at| (hash(at / 6 + 1) % 24 * 7 + at % 6) * 257);
    let sums = |step: fn(u64) -> u64| {
        Vec::from_iter((0..3000).scan(0, |sum, at| {
            *sum += step(hash(at));
            Some(*sum)
        }))
    };
    let expected = [
        ("words", words.collect()),
        ("letters", Vec::from_iter((0..3000).map(|at| hash(at) % 40))),
        ("ones", vec![1; 3000]),
        ("rare steps", sums(|hash| u64::from(hash < 40) * 7)),
        ("even steps", sums(|hash| hash.wrapping_sub(128) & 0xffff)),
    ];
    let file = read("../v2/level-small.bwire");
    let mut reader = Reader::new(&file[..]);
    let packet = reader.next_packet().unwrap().unwrap();
    assert!(packet.fields().all(|field| field.level() == Level::Small));
    let batch = unpack(&packet).unwrap();
    for (name, values) in expected {
        let values = Vec::from_iter(values.into_iter().map(|value| value as u16));
        assert_eq!(batch.slice::<u16>(name).unwrap(), values, "{name}");
    }
}

#[test]
fn the_small_level_is_read_over_the_image_and_the_numeric_filter() {
    for (name, filter) in [("image", Filter::Image), ("numeric", Filter::Numeric)] {
        let file = read(&format!("../v2/level-small-{name}.bwire"));
        let packet = Packet::parse(&file, &Limits::DEFAULT).unwrap();
        assert!(packet.fields().all(|it| (it.filter(), it.level()) == (filter, Level::Small)));
        let fast = unpack(&read(&format!("../v2/filter-{name}.bwire"))).unwrap();
        assert!(unpack(&packet).unwrap().view() == fast.view(), "{name}");
    }
}
