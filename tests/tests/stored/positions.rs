//! Each row's index and time.

use batchwire::stream::Reader;
use batchwire::unpack;

use crate::read;

#[test]
fn irregular_rows_have_their_times_and_a_last_packet_of_no_rows_counts_the_drops() {
    let bytes = read("../v2/row-times.bwire");
    let (mut reader, mut found) = (Reader::new(&bytes[..]), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        let (position, batch) = (packet.position().unwrap(), unpack(&packet).unwrap());
        let rows = position.first_index()..position.first_index() + packet.rows() as u64;
        assert!(batch.slice::<u32>("n").unwrap().iter().map(|&n| u64::from(n)).eq(rows.clone()));
        let times = rows.clone().map(|n| (1 << 40) + n * n * n);
        assert!(position.times_us().into_iter().flatten().eq(times));
        found.push((rows, packet.stamp().dropped));
    }
    assert_eq!(found.first(), Some(&(0..8, 0)));
    assert_eq!(found.last(), Some(&(100..100, reader.report().rows_dropped)));
    assert_eq!(reader.report().rows + reader.report().rows_dropped, 100);
}
