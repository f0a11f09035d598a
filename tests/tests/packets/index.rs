//! A file as a whole: what is written as parts comes back by selection, and by joining.

use std::error::Error;
use std::path::Path;

use batchwire::adapter::{
    Column, FileError, Gathered, Index, Join, Part, Purpose, Selection, Step, Threads, flatten,
    reshapes, write_parts,
};
use batchwire::stream::{Mode, Reader, Writer};
use batchwire::{ArrayView, Axis, DType, Limits, Nested, pack};

use crate::samples::noise;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Each field's name, shape and bytes.
type Arrays = Vec<(String, Vec<u64>, Vec<u8>)>;

fn reader(file: &[u8], mode: Mode) -> Reader<&[u8]> {
    Reader::new(file).with_mode(mode)
}

fn index(file: &[u8], mode: Mode) -> Result<Index> {
    Index::read(Reader::new(file), mode, |_| Ok(()))
}

/// As the CLI unpacks.
fn select(file: &[u8], mode: Mode, sources: &[u32], names: &[&str]) -> Result<Arrays> {
    let index = index(file, mode)?;
    let selection = Selection::new(&index, sources, None)?;
    let fields = selection.fields(names)?;
    let mut arrays =
        Arrays::from_iter(fields.iter().map(|it| (it.column.name(), it.shape(), vec![])));
    Selection::read_all(&[&selection], reader(file, mode), |_, step| -> Result<()> {
        let Step::Packet(mut packet) = step else { return Ok(()) };
        fields.iter().zip(&mut arrays).try_for_each(|(field, (_, _, bytes))| {
            packet.blocks(field, |block| {
                bytes.extend_from_slice(block);
                Ok(())
            })
        })
    })?;
    Ok(arrays)
}

/// As Python loads.
fn load(file: &[u8], mode: Mode) -> Result<Arrays> {
    let (mut reader, mut gathered) = (reader(file, mode), Gathered::default());
    while let Some(packet) = reader.next_packet()? {
        gathered.push(&packet)?;
    }
    let (inputs, _) = gathered.inputs(mode, &Limits::DEFAULT)?;
    let join = Join::new(&inputs, Purpose::Load, Axis::Rows, Limits::DEFAULT)?;
    let wide = |shape: &[usize]| Vec::from_iter(shape.iter().map(|&dim| dim as u64));
    let (schema, rows) = join.outline();
    let mut arrays = Arrays::from_iter(schema.fields().zip(rows).map(|(field, rows)| {
        (field.path().to_string(), wide(&field.shape(rows)), vec![0; rows * field.row_bytes()])
    }));
    let reshapes = reshapes(&join);
    join.decode(&mut Vec::from_iter(arrays.iter_mut().map(|array| &mut array.2[..])), Threads(1))?;
    for (path, shape) in reshapes {
        let at = arrays.iter().position(|array| array.0 == path.join("/")).unwrap();
        arrays[at - 1] = (path[..path.len() - 1].join("/"), wide(&shape), arrays.remove(at).2);
    }
    Ok(arrays)
}

fn array(name: &str, shape: &[u64], bytes: &[u8]) -> (String, Vec<u64>, Vec<u8>) {
    (name.into(), shape.into(), bytes.into())
}

/// The packets of arrays of bytes, with the end mark, under a limit of 100 bytes of rows.
fn write(arrays: &Arrays, rows: Option<usize>) -> Result<Vec<Vec<u8>>> {
    let mut parts = Vec::from_iter(arrays.iter().map(|(name, shape, bytes)| {
        let mut dims = shape.iter().map(|&dim| dim as usize);
        let (rows, path) = (dims.next(), name.split('/').map(String::from).collect());
        let column = Column::new(path, DType::U8, dims.collect());
        let records_in_row = column.channels();
        Part::new(vec![column], rows, records_in_row, &bytes[..])
    }));
    flatten(parts.iter_mut(), 100);
    let mut writer = Writer::whole(Vec::new())?;
    write_parts(&mut parts, rows, 100, &Limits::DEFAULT, &mut writer, |rest, records, buffers| {
        buffers[0].copy_from_slice(rest.split_off(..records).unwrap());
        Result::Ok(())
    })?;
    let file = writer.finish()?;
    let (mut reader, mut packets) = (Reader::new(&file[..]), Vec::new());
    while let Some(packet) = reader.next_packet()? {
        packets.push(packet.bytes().to_vec());
    }
    packets.push(file[packets.iter().map(Vec::len).sum()..].to_vec());
    Ok(packets)
}

/// These of three rows that are each too large for a packet, beside small rows and a 0-d value.
fn spread(rows: &[u8]) -> Arrays {
    let image = Vec::from_iter(rows.iter().flat_map(|&row| noise(125, row.into())));
    let count = rows.len() as u64;
    vec![
        array("obs/image", &[count, 5, 25], &image),
        array("step", &[count], rows),
        array("seed", &[], &[7]),
    ]
}

#[test]
fn a_flattened_field_has_its_shape_and_a_0_d_value_comes_once() {
    let arrays = spread(&[0, 1, 2]);
    let file = write(&arrays, None).unwrap().concat();
    assert_eq!(select(&file, Mode::Strict, &[], &[]).unwrap(), arrays);
    assert_eq!(load(&file, Mode::Strict).unwrap(), arrays);
    let group = &index(&file, Mode::Strict).unwrap().groups[0];
    assert_eq!((group.packets, group.rows, group.fields[0].is_flattened), (15, 3, true));
}

#[test]
fn any_lost_packet_costs_every_field_its_row_and_nothing_else() {
    let packets = write(&spread(&[0, 1, 2]), None).unwrap();
    for lost in 0..15 {
        let file = [&packets[..lost], &packets[lost + 1..]].concat().concat();
        let expected = spread(&Vec::from_iter((0..3).filter(|&row| row != lost as u8 / 5)));
        assert_eq!(select(&file, Mode::Salvage, &[], &[]).unwrap(), expected, "{lost}");
        assert_eq!(load(&file, Mode::Salvage).unwrap(), expected, "{lost}");
        let warning = index(&file, Mode::Salvage).unwrap().left_out.unwrap();
        assert!(warning.starts_with("4 good packets"), "{warning}");
    }
}

#[test]
fn a_recording_that_ends_within_a_row_is_refused_unless_it_is_salvaged() {
    let mut writer = Writer::recording(Vec::new()).unwrap();
    for (rows, elements) in [(1, &[1u8, 2][..]), (1, &[3])] {
        let count = ArrayView::new::<u8>(&[], &[rows, 0]).unwrap();
        let elements = ArrayView::vector(elements);
        writer
            .write(&[("flattened rows of shape [2]", count), ("flattened elements", elements)])
            .unwrap();
    }
    let file = writer.finish().unwrap();
    let second = Reader::new(&file[..]).next_packet().unwrap().unwrap().bytes().len();
    let cause = "corrupt: a row that is spread over packets is not whole";
    assert_eq!(
        index(&file, Mode::Strict).unwrap_err().to_string(),
        format!("byte {second}: {cause}")
    );
    assert_eq!(load(&file, Mode::Strict).unwrap_err().to_string(), cause);
    assert_eq!(select(&file, Mode::Salvage, &[], &[]).unwrap(), [array("array", &[1, 2], &[1, 2])]);
}

#[test]
fn a_dict_with_a_third_key_is_not_replaced_in_a_join() {
    let (count, two) = (ArrayView::new::<u8>(&[], &[1, 0]).unwrap(), ArrayView::vector(&[1u8, 2]));
    let dict = [("flattened rows of shape [2]", count), ("flattened elements", two), ("more", two)];
    let file = pack(&Nested::<ArrayView<'_>>::dict([("x", Nested::dict(dict))])).unwrap();
    assert_eq!(
        load(&file, Mode::Strict).unwrap()[1..],
        [array("x/flattened elements", &[2], &[1, 2]), array("x/more", &[2], &[1, 2])]
    );
}

#[test]
fn files_end_to_end_stack_their_0_d_values() {
    let file =
        |seed| write(&vec![array("x", &[3], &[1, 2, 3]), array("seed", &[], &[seed])], Some(1));
    let file = [file(7).unwrap(), file(8).unwrap()].concat().concat();
    let expected = [array("x", &[6], &[1, 2, 3, 1, 2, 3]), array("seed", &[2], &[7, 8])];
    assert_eq!(select(&file, Mode::Strict, &[], &[]).unwrap(), expected);
    assert_eq!(load(&file, Mode::Strict).unwrap(), expected);
}

#[test]
fn the_last_releases_files_select_as_they_load() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/stored/v1");
    let both = |name| {
        let file = std::fs::read(stored.join(name)).unwrap();
        let arrays = select(&file, Mode::Strict, &[], &[]).unwrap();
        assert!(load(&file, Mode::Strict).unwrap() == arrays, "{name}");
        arrays
    };
    assert!(both("program-flattened.bwire").iter().any(|(_, shape, _)| *shape == [2, 1100, 1000]));
    assert!(both("program-repeated.bwire").iter().any(|(_, shape, _)| shape.is_empty()));
}

#[test]
fn fields_are_selected_by_name_or_by_their_dict_in_the_order_given() {
    let arrays = spread(&[0, 1]);
    let file = write(&arrays, None).unwrap().concat();
    let chosen = select(&file, Mode::Strict, &[], &["seed", "obs", "obs/image"]).unwrap();
    assert_eq!(chosen, [arrays[2].clone(), arrays[0].clone()]);
    let error = select(&file, Mode::Strict, &[], &["image"]).unwrap_err();
    assert!(
        matches!(error.downcast_ref(), Some(FileError::NoSuchField { name, .. }) if name == "image")
    );
}

#[test]
fn sources_are_mixed_only_when_they_are_named() {
    let mut file = Vec::new();
    for source in [4u8, 9] {
        let mut writer = Writer::recording(&mut file).unwrap().with_source(source.into());
        writer.write(&[("x", ArrayView::vector(&[source]))]).unwrap();
    }
    let select = |sources| select(&file, Mode::Strict, sources, &[]);
    assert_eq!(select(&[9]).unwrap(), [array("x", &[1], &[9])]);
    assert_eq!(select(&[9, 4]).unwrap(), [array("x", &[2], &[4, 9])]);
    let error = select(&[]).unwrap_err();
    assert!(
        matches!(error.downcast_ref(), Some(FileError::Ambiguous { groups, .. }) if *groups == [0, 1])
    );
    assert!(matches!(select(&[4, 5]).unwrap_err().downcast_ref(), Some(FileError::NoSuchGroup)));
}

#[test]
fn a_file_that_has_changed_since_it_was_indexed_is_refused() {
    let packet = pack(&ArrayView::vector(&[1u8])).unwrap();
    let (index, longer) =
        (index(&packet, Mode::Strict).unwrap(), pack(&ArrayView::vector(&[1u8, 2])).unwrap());
    let selection = Selection::new(&index, &[], None).unwrap();
    let error = Selection::read_all(&[&selection], Reader::new(&longer[..]), |_, _| Result::Ok(()))
        .unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(FileError::Changed)));
}

#[test]
fn more_rows_than_a_packet_may_hold_are_refused() {
    let error = write(&vec![array("x", &[9, 20], &[0; 180])], Some(6)).unwrap_err();
    assert!(matches!(
        error.downcast_ref(),
        Some(FileError::PacketTooLarge { rows: 6, bytes: 120 })
    ));
}
