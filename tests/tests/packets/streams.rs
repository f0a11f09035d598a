//! Whole streams and recordings, written to memory and read strictly.

use std::io::{self, Read, Write};

use batchwire::packet::{Packet, PacketKind};
use batchwire::stream::{Reader, Report, StreamError, Writer};
use batchwire::{ArrayView, Batch, ErrorKind, Filter, Limit, Limits, Packer, pack};

/// Keeps each write apart, which is one packet, and fails the write with this number.
#[derive(Debug, Default)]
struct Link {
    packets: Vec<Vec<u8>>,
    fails: Option<usize>,
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.fails.take_if(|number| *number == self.packets.len()).is_some() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.packets.push(bytes.to_vec());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A packet for each value, and then the end mark if the stream has one.
fn written(writer: io::Result<Writer<Link>>, values: &[u32]) -> Vec<Vec<u8>> {
    let mut writer = writer.unwrap();
    values.chunks(1).for_each(|value| writer.write(&ArrayView::vector(value)).unwrap());
    writer.finish().unwrap().packets
}

fn whole(values: &[u32]) -> Vec<Vec<u8>> {
    written(Writer::whole(Link::default()), values)
}

fn recording(values: &[u32]) -> Vec<Vec<u8>> {
    written(Writer::recording(Link::default()), values)
}

/// The values that were read, and how the reading ended.
pub fn read(stream: &[u8]) -> (Vec<u32>, Result<Report, ErrorKind>) {
    let (mut reader, mut batch, mut values) = (Reader::new(stream), Batch::new(), Vec::new());
    loop {
        match reader.read_batch(&mut batch) {
            Ok(Some(_)) => values.extend(batch.slice::<u32>(0).unwrap()),
            Ok(None) => return (values, Ok(reader.report())),
            Err(StreamError::Data(error)) => return (values, Err(error.kind())),
            Err(other) => panic!("{other}"),
        }
    }
}

#[test]
fn packets_carry_their_stamps_and_metadata() {
    let mut writer = Writer::recording(Vec::new()).unwrap().with_source(70_000);
    writer.write(&ArrayView::vector(&[1u32])).unwrap();
    writer.count_dropped(5);
    writer.write_with_metadata(&ArrayView::vector(&[2u32]), b"note").unwrap();
    let stream = writer.finish().unwrap();
    let mut reader = Reader::new(&stream[..]);
    for expected in [(0, 0, None), (1, 5, Some(&b"note"[..]))] {
        let packet = reader.next_packet().unwrap().unwrap();
        let stamp = packet.stamp();
        assert_eq!((stamp.kind, stamp.source), (PacketKind::Recording, 70_000));
        assert_eq!((stamp.sequence, stamp.dropped, packet.metadata()), expected);
    }
    assert!(reader.next_packet().unwrap().is_none());
    assert_eq!(reader.report().rows_dropped, 5);
}

#[test]
fn the_schema_comes_first_at_each_change_and_at_the_interval() {
    for (interval, expected) in
        [(0, &[0, 5][..]), (1, &[0, 1, 2, 3, 4, 5, 6, 7, 8]), (3, &[0, 3, 5, 8])]
    {
        let mut writer = Writer::recording(Link::default()).unwrap().with_schema_interval(interval);
        for name in "aaaaabbbb".matches(char::is_alphabetic) {
            writer.write(&[(name, ArrayView::vector(&[1u32]))]).unwrap();
        }
        let packets = writer.finish().unwrap().packets;
        let carries = |&at: &usize| Packet::parse(&packets[at], &Limits::DEFAULT).is_ok();
        assert_eq!((0..9).filter(carries).collect::<Vec<_>>(), expected);
        assert_eq!(read(&packets.concat()).0, [1; 9]);
    }
}

#[test]
fn a_whole_stream_cut_anywhere_is_an_error() {
    let packets = whole(&[1, 2, 3]);
    let stream = packets.concat();
    let ends: Vec<_> = (1..=3).map(|count| packets[..count].concat().len()).collect();
    for len in 1..stream.len() {
        let (values, outcome) = read(&stream[..len]);
        assert_eq!(values, [1, 2, 3][..ends.partition_point(|&end| end <= len)]);
        match outcome.unwrap_err() {
            ErrorKind::MissingEnd => assert!(ends.contains(&len)),
            ErrorKind::Truncated(_) => assert!(!ends.contains(&len)),
            other => panic!("{other}"),
        }
    }
}

#[test]
fn a_flip_of_any_bit_of_a_stream_is_an_error_and_gives_no_wrong_row() {
    let mut stream = whole(&[1, 2]).concat();
    for bit in 0..8 * stream.len() {
        stream[bit / 8] ^= 1 << (bit % 8);
        let (values, outcome) = read(&stream);
        assert!(outcome.is_err() && [1, 2].starts_with(&values), "bit {bit}");
        stream[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn a_missing_packet_is_an_error_in_a_whole_stream_and_a_count_in_a_recording() {
    let without = |mut packets: Vec<Vec<u8>>, lost| {
        packets.remove(lost);
        read(&packets.concat())
    };
    for lost in 0..3 {
        let missing = ErrorKind::MissingPacket { expected: lost as u64 };
        assert_eq!(without(whole(&[1, 2, 3]), lost), ([1, 2][..lost].to_vec(), Err(missing)));
    }
    let (values, report) = without(recording(&[1, 2, 3]), 1);
    assert_eq!((values, report.unwrap().missing), (vec![1, 3], 1));
}

#[test]
fn streams_of_every_kind_can_follow_each_other_with_nothing_taken_for_a_repeat() {
    let standalone = || vec![pack(&ArrayView::vector(&[7u32])).unwrap(); 2];
    let kinds: [&dyn Fn() -> Vec<Vec<u8>>; 3] =
        [&|| whole(&[7, 7]), &|| recording(&[7, 7]), &standalone];
    for (first, second) in kinds.iter().flat_map(|first| kinds.map(|second| (first, second))) {
        let (values, report) = read(&[first(), whole(&[]), second()].concat().concat());
        assert_eq!((values, report.unwrap().is_lossless()), (vec![7; 4], true));
    }
}

#[test]
fn the_same_whole_stream_twice_is_read_twice() {
    let (values, report) = read(&whole(&[1, 2]).concat().repeat(2));
    assert_eq!((values, report.map(|report| report.repeated)), (vec![1, 2, 1, 2], Ok(0)));
}

#[test]
fn a_whole_stream_that_lacks_its_end_is_not_hidden_by_what_follows() {
    for next in [whole(&[3]), recording(&[3])] {
        let stream = [&whole(&[1, 2])[..2], &next].concat().concat();
        assert_eq!(read(&stream), (vec![1, 2], Err(ErrorKind::MissingEnd)));
    }
}

#[test]
fn after_a_failed_write_a_whole_stream_cannot_be_finished() {
    let mut writer = Writer::whole(Link { fails: Some(0), ..Link::default() }).unwrap();
    let error = writer.write(&ArrayView::vector(&[1u32])).unwrap_err();
    assert!(matches!(error, StreamError::Io(error) if error.kind() == io::ErrorKind::StorageFull));
    assert!(writer.write(&ArrayView::vector(&[1u32])).is_err());
    assert!(writer.finish().unwrap_err().to_string().contains("cannot be whole"));
}

#[test]
fn after_a_failed_write_a_recording_goes_on_with_its_schema() {
    let mut writer = Writer::recording(Link { fails: Some(0), ..Link::default() }).unwrap();
    assert!(writer.write(&ArrayView::vector(&[1u32])).is_err());
    let (values, report) = read(&written(Ok(writer), &[1, 2]).concat());
    assert_eq!((values, report.unwrap().is_lossless()), (vec![1, 2], true));
}

#[test]
fn a_refused_value_leaves_a_whole_stream_sound() {
    let limits = Limits::DEFAULT.with(Limit::DecodedBytes, 4);
    let packer = Packer::new().with_limits(limits).with_field_filter("x", Filter::None);
    let mut writer = Writer::whole(Vec::new()).unwrap().with_packer(packer);
    let error = writer.write(&[("x", ArrayView::vector(&[1u32, 2]))]).unwrap_err();
    assert!(matches!(error, StreamError::Data(_)));
    writer.write(&[("x", ArrayView::vector(&[3u32]))]).unwrap();
    let (values, report) = read(&writer.finish().unwrap());
    assert_eq!((values, report.unwrap().is_lossless()), (vec![3], true));
}

/// Gives one byte at a time, after an interruption and a timeout.
struct Port<'a>(&'a [u8], usize);

impl Read for Port<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1 += 1;
        match self.1 % 3 {
            1 => Err(io::ErrorKind::Interrupted.into()),
            2 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.0.read(&mut buffer[..1]),
        }
    }
}

#[test]
fn reading_goes_on_after_an_io_error_with_nothing_lost() {
    let stream = whole(&[1, 2, 3]).concat();
    let (mut reader, mut batch) = (Reader::new(Port(&stream, 0)), Batch::new());
    let (mut values, mut timeouts) = (Vec::<u32>::new(), 0);
    loop {
        match reader.read_batch(&mut batch) {
            Ok(Some(_)) => values.extend(batch.slice::<u32>(0).unwrap()),
            Ok(None) => break,
            Err(StreamError::Io(error)) if error.kind() == io::ErrorKind::TimedOut => timeouts += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert_eq!((values, timeouts), (vec![1, 2, 3], stream.len() + 1));
}

#[test]
fn a_strict_reader_gives_the_offset_of_damage_for_good() {
    let mut packets = whole(&[1, 2, 3]);
    packets[1][45] ^= 1;
    let stream = packets.concat();
    let mut reader = Reader::new(&stream[..]);
    reader.next_packet().unwrap();
    let expected = format!("byte {}: damaged: the checksum of a packet", packets[0].len());
    for _ in 0..2 {
        assert!(reader.next_packet().unwrap_err().to_string().starts_with(&expected));
    }
}

#[test]
fn a_readers_limits_hold_for_its_packets() {
    let stream = whole(&[1]).concat();
    let mut reader =
        Reader::new(&stream[..]).with_limits(Limits::DEFAULT.with(Limit::DecodedBytes, 3));
    let message = reader.next_packet().unwrap_err().to_string();
    assert_eq!(message, "byte 0: 4 decoded bytes in a packet are over the limit of 3");
}
