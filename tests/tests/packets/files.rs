//! Files on disk: written whole, or appended to.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use batchwire::stream::{Mode, Reader, Writer};
use batchwire::{ArrayView, Batch};

use crate::samples::noise;
use crate::streams::read;

fn save(path: &Path, value: u32) {
    let mut writer = Writer::create(path).unwrap();
    writer.write(&ArrayView::vector(&[value])).unwrap();
    writer.commit().unwrap();
}

fn values(path: &Path) -> Vec<u32> {
    let (values, report) = read(&fs::read(path).unwrap());
    assert!(report.unwrap().is_lossless());
    values
}

#[test]
fn a_file_replaces_the_old_one_only_when_it_is_committed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.bwire");
    save(&path, 1);
    let mut abandoned = Writer::create(&path).unwrap();
    abandoned.write(&ArrayView::vector(&[2u32])).unwrap();
    assert_eq!(values(&path), [1]);
    drop(abandoned);
    assert_eq!(values(&path), [1]);
    save(&path, 3);
    assert_eq!((values(&path), fs::read_dir(&folder).unwrap().count()), (vec![3], 1));
}

#[test]
fn packets_larger_than_a_readers_first_buffer_are_read_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.bwire");
    let arrays = [10, 300_000, 70_000, 2_000_000, 10].map(|len| noise(len, 0));
    let mut writer = Writer::create(&path).unwrap();
    arrays.iter().for_each(|array| writer.write(&ArrayView::vector(array)).unwrap());
    writer.commit().unwrap();
    let (mut reader, mut batch) = (Reader::open(&path).unwrap(), Batch::new());
    for array in arrays {
        reader.read_batch(&mut batch).unwrap().unwrap();
        assert!(batch.slice::<u8>(0).unwrap() == array);
    }
    assert_eq!(reader.read_batch(&mut batch).unwrap(), None);
}

#[test]
fn appending_creates_a_file_and_keeps_the_same_rows_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.bwire");
    for _ in 0..3 {
        Writer::append(&path).unwrap().write(&ArrayView::vector(&[5u32])).unwrap();
    }
    let (values, report) = read(&fs::read(&path).unwrap());
    assert_eq!((values, report.unwrap().reboots), (vec![5; 3], 2));
}

#[test]
fn a_path_that_cannot_be_used_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("absent").join("run.bwire");
    let errors =
        [Writer::create(&path).err(), Writer::append(&path).err(), Reader::open(&path).err()];
    for error in errors.map(Option::unwrap) {
        assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("run.bwire"));
    }
    assert!(Writer::create(&folder).unwrap_err().to_string().contains("not a regular file"));
}

#[cfg(unix)]
#[test]
fn saving_through_a_link_writes_its_target_and_keeps_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [link, target] = ["latest", "run.bwire"].map(|name| folder.path().join(name));
    symlink("run.bwire", &link).unwrap();
    save(&link, 1);
    assert_eq!(values(&target), [1]);
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    save(&link, 2);
    assert_eq!((values(&target), link.is_symlink()), (vec![2], true));
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[cfg(unix)]
#[test]
fn a_link_to_itself_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("loop");
    std::os::unix::fs::symlink("loop", &link).unwrap();
    assert!(Writer::create(&link).unwrap_err().to_string().contains("loop"));
}

#[test]
fn damage_to_the_first_packet_of_a_short_file_costs_no_other() {
    let mut writer = Writer::whole(Vec::new()).unwrap();
    (1..=3u32).for_each(|value| writer.write(&ArrayView::vector(&[value])).unwrap());
    let mut bytes = writer.finish().unwrap();
    bytes[9] ^= 1;
    let (mut reader, mut kept) = (Reader::new(&bytes[..]).with_mode(Mode::Salvage), Vec::new());
    while let Some(packet) = reader.next_packet().unwrap() {
        kept.push(batchwire::unpack(packet).unwrap().slice::<u32>(0).unwrap()[0]);
    }
    assert_eq!(kept, [2, 3]);
}
