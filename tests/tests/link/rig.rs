//! A collector whose rows follow from their numbers, and a reader that checks each against that.

use std::time::Duration;

use batchwire::collector::{Collector, CollectorOptions};
use batchwire::packet::Stamp;
use batchwire::schema::{FieldSpec, Schema};
use batchwire::stream::{Arrival, Mode, Placement, Report};
use batchwire::{DType, Storage, schema};
use batchwire_core::stream::{Buffers, Notice, Reader, Step};

pub const SCHEMA: Schema =
    schema![FieldSpec::new("number", DType::U32, &[]), FieldSpec::new("wave", DType::I16, &[2])];

/// What a held packet takes beyond its own bytes.
pub const LABEL: usize = 57 + 2 * size_of::<usize>();

/// Row `number`. Now and then its second field is the packets' magic number.
pub fn row(number: u32) -> [u32; 2] {
    let wave = [(number % 700) as i16, (number.wrapping_mul(2_654_435_761) >> 29) as i16];
    [number, if number % 50 == 7 { 0x184d_2a5b } else { bytemuck::cast(wave) }]
}

/// The packets of one boot, each of as many rows as `options` says, from row `first` on.
pub fn packets(
    options: &CollectorOptions<'_>,
    boot: u32,
    first: u32,
    count: usize,
) -> Vec<Vec<u8>> {
    let mut collector = Collector::with_memory(vec![0; options.memory_bytes(1000)]);
    let (mut producer, mut sender) = collector.start(options, boot).unwrap();
    let packet = |number: u32| {
        producer.push(&row(number)).unwrap();
        let bytes = sender.poll(Duration::from_millis(number.into())).to_vec();
        sender.consume(bytes.len());
        (!bytes.is_empty()).then_some(bytes)
    };
    (first..).filter_map(packet).take(count).collect()
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// Each packet's stamp, and its rows' numbers.
    pub packets: Vec<(Stamp, Vec<u32>)>,
    pub notices: Vec<Notice>,
    pub placements: Vec<Placement>,
    pub arrivals: Vec<Arrival>,
    pub report: Report,
    pub sources: Vec<(u32, Report)>,
}

impl Outcome {
    pub fn sequences(&self) -> Vec<u64> {
        self.packets.iter().map(|(stamp, _)| stamp.sequence).collect()
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.packets.iter().flat_map(|(_, numbers)| numbers.clone()).collect()
    }
}

/// Reads all of `link`, in pieces of the sizes that `piece` gives. Panics at a wrong row.
pub fn read_with(
    mut reader: Reader<impl Storage>,
    mut link: &[u8],
    mut piece: impl FnMut() -> usize,
) -> batchwire::Result<Outcome> {
    let (mut outcome, mut batch) = (Outcome::default(), batchwire::Batch::new());
    loop {
        match reader.advance()? {
            Step::Packet => {
                let packet = reader.packet().unwrap();
                batch.unpack(&packet).unwrap();
                let numbers: &[u32] = batch.slice("number").unwrap();
                let waves = batch.array(1).unwrap().bytes();
                let expected: Vec<u32> = numbers.iter().map(|&number| row(number)[1]).collect();
                assert_eq!(waves, bytemuck::cast_slice::<_, u8>(&expected), "a wrong row");
                outcome.packets.push((packet.stamp(), numbers.to_vec()));
                outcome.placements.push(packet.placement());
            }
            Step::Notice(notice) => outcome.notices.push(notice),
            Step::Arrival(arrival) => outcome.arrivals.push(arrival),
            Step::NeedInput if link.is_empty() => reader.end_input(),
            Step::NeedInput => {
                let space = reader.space();
                let len = piece().min(link.len()).min(space.len());
                assert!(len > 0, "a reader that needs input has room for it");
                space[..len].copy_from_slice(link.split_off(..len).unwrap());
                reader.filled(len);
            }
            Step::End => {
                return Ok(Outcome {
                    report: reader.report(),
                    sources: reader.sources().collect(),
                    ..outcome
                });
            }
            other => panic!("{other:?}"),
        }
    }
}

pub fn read(link: &[u8], mode: Mode) -> batchwire::Result<Outcome> {
    read_with(Reader::<batchwire::HeapBlock>::new(Buffers::default()).with_mode(mode), link, || {
        usize::MAX
    })
}

pub fn salvage(link: &[u8]) -> Outcome {
    read(link, Mode::Salvage).unwrap()
}
