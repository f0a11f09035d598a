//! Units, scales, names and labels.

use batchwire::stream::Reader;

use crate::read;

#[test]
fn each_part_of_a_meaning_is_read() {
    let bytes = read("../v2/meaning.bwire");
    let mut reader = Reader::new(&bytes[..]);
    let schema = reader.next_packet().unwrap().unwrap().schema();
    let [accel, gait] = ["accel", "gait"].map(|name| schema.find(name).unwrap().1);
    assert_eq!((schema.source_name(), accel.unit()), (Some("wrist"), Some("m/s²")));
    assert_eq!([accel.scale(), accel.offset(), accel.rate_hz()], [0.25, -2.0, 50.0].map(Some));
    assert!(accel.channel_names().eq(["x", "y"]));
    assert!(gait.labels().eq([(-1, "none"), (300, "run")]));
}
