//! The small level with and without the core's `std` feature, which these tests get in a build of
//! the whole workspace, and lack in a build of this package alone.

use batchwire_core::packet::{Draft, Packet};
use batchwire_core::schema::{FieldSpec, Schema};
use batchwire_core::{ArrayView, BatchView, DType, ErrorKind, Level, Limits, schema};

#[test]
fn a_build_either_writes_and_reads_the_small_level_or_refuses_both_by_name() {
    const SCHEMA: Schema = schema![FieldSpec::new("words", DType::U16, &[])];
    let (arrays, mut bytes) = ([ArrayView::vector(&[7u16; 100])], [0; 1024]);
    let draft = Draft::new(BatchView::new(SCHEMA, &arrays).unwrap()).with_level(Level::Small);
    let stored = include_bytes!("../../../tests/data/stored/v2/level-small.bwire");
    match (draft.write(&mut bytes), Packet::parse(stored, &Limits::DEFAULT)) {
        (Ok(len), Ok(packet)) => {
            let mut ones = [0; 6000];
            packet.fields().nth(2).unwrap().decode_into(&mut ones).unwrap();
            assert!(len < 200 && ones[..] == 1u16.to_ne_bytes().repeat(3000));
        }
        (Err(writing), Err(reading)) => {
            assert!(matches!(reading.kind(), ErrorKind::NeedsStd(_)) && writing == reading);
            let message =
                r#"field "words": the level "small" is not in this build, which has no std"#;
            assert_eq!(reading.to_string(), message);
        }
        (writing, reading) => panic!("{writing:?} beside {reading:?}"),
    }
}
