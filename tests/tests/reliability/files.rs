//! Each system call and allocation fails in turn, in the calls that name a file.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use batchwire::replay::{LoadOptions, ReplayBuffer, ReplayOptions};
use batchwire::stats::{Logger, Value};
use batchwire::store::{DirectoryStore, Store};
use batchwire::stream::{Mode, NewFile, Reader, StreamError, Writer};
use batchwire::{Batch, pack};
use tempfile::TempDir;

use crate::fault::{Fault, READING, Trial, WRITING, before_next, sweep};
use crate::samples::{assert_level, logger, model, rows};

/// In memory where that can be had, since a sweep syncs hundreds of files.
fn folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// Sweeps a `save` over a private file behind a link. After a failure the old file is as it was,
/// and after a success `check` passes. Nothing else changes either way.
fn sweep_saving(
    faults: &[Fault],
    save: impl Fn(&Trial, &Path) -> Option<()>,
    check: impl Fn(&Path),
) {
    let refused = sweep(faults, |trial| {
        let folder = folder();
        let [link, file] = ["link", "file"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        symlink("file", &link).unwrap();
        let saved = save(trial, &link);
        assert!(link.is_symlink());
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        match saved {
            Some(()) => check(&file),
            None => assert_eq!(fs::read(&file).unwrap(), b"old"),
        }
    });
    let calls = ["statx", "readlink", "open64", "fchmod", "write", "fsync", "rename"];
    assert!(refused.is_superset(&calls.into()), "{refused:?}");
}

fn assert_stream_holds(path: &Path, mode: Mode, numbers: &[usize]) {
    let (mut reader, mut batch) = (Reader::open(path).unwrap().with_mode(mode), Batch::new());
    for &number in numbers {
        assert!(reader.read_batch(&mut batch).unwrap().is_some() && batch.nested() == rows(number));
    }
    assert!(reader.next_packet().unwrap().is_none());
}

#[test]
fn a_stream_that_cannot_be_saved_leaves_the_old_file() {
    let values = [0, 1].map(rows);
    let save = |path: &Path| {
        let mut writer = Writer::create(path)?;
        values.iter().try_for_each(|value| writer.write(value))?;
        writer.commit()
    };
    let check = |path: &Path| assert_stream_holds(path, Mode::Strict, &[0, 1]);
    sweep_saving(WRITING, |trial, path| trial.run(|| save(path)), check);
}

#[test]
fn a_file_system_that_cannot_sync_still_gets_the_finished_file() {
    let folder = folder();
    let path = folder.path().join("on a share");
    for number in [libc::ENOTSUP, libc::ENOTTY, libc::EINVAL, libc::ENOSYS, libc::ENOSPC] {
        let mut file = NewFile::create(&path).unwrap();
        write!(file, "{number}").unwrap();
        before_next("fsync", move || Some(number));
        // A full disk means that the bytes are not there, so the last file stays.
        assert_eq!(file.commit().is_ok(), number != libc::ENOSPC);
        let expected = if number == libc::ENOSPC { libc::ENOSYS } else { number };
        assert_eq!(fs::read_to_string(&path).unwrap(), expected.to_string());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn under_nfs_rules_for_locks_an_abandoned_file_is_removed_and_a_slow_write_is_not() {
    let folder = folder();
    let store = DirectoryStore::open(&folder).unwrap();
    fs::write(folder.path().join(format!("{}.partial", "0".repeat(32))), "half").unwrap();
    let id = store.put_with(|file| {
        assert_eq!(store.remove_abandoned().unwrap(), 1);
        file.write_all(b"whole")
    });
    assert_eq!(store.get(&id.unwrap()).unwrap(), b"whole");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_packet_is_unlocked_before_its_rename_and_survives_a_sweep_in_between() {
    let folder = folder();
    let (store, packet) = (DirectoryStore::open(&folder).unwrap(), pack(&rows(0)).unwrap());
    let (sweeper, (sender, removed)) = (store.clone(), std::sync::mpsc::channel());
    before_next("rename", move || {
        sender.send(sweeper.remove_abandoned().ok()).unwrap();
        None
    });
    let id = store.put(&packet).unwrap();
    assert_eq!(removed.try_recv(), Ok(Some(1)));
    assert!(store.list().unwrap() == [id] && store.get(&id).unwrap() == packet);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_new_file_that_cannot_take_its_name_leaves_nothing() {
    let folder = folder();
    let path = folder.path().join("taken");
    let mut file = NewFile::create(&path).unwrap();
    file.write_all(b"new").unwrap();
    fs::create_dir(&path).unwrap();
    assert!(file.commit().unwrap_err().to_string().contains("taken"));
    assert!(path.is_dir() && fs::read_dir(&folder).unwrap().count() == 1);
}

#[test]
fn a_failed_append_harms_neither_what_is_there_nor_what_comes_next() {
    let values = [0, 1, 2].map(rows);
    sweep(WRITING, |trial| {
        let folder = folder();
        let path = folder.path().join("log.bwire");
        let append = |number: usize| Writer::append(&path)?.write(&values[number]);
        append(0).unwrap();
        let appended = trial.run(|| append(1));
        append(2).unwrap();
        match appended {
            Some(()) => assert_stream_holds(&path, Mode::Strict, &[0, 1, 2]),
            None => assert_stream_holds(&path, Mode::Salvage, &[0, 2]),
        }
    });
}

#[test]
fn a_file_that_cannot_be_read_is_not_taken_for_a_shorter_one() {
    let folder = folder();
    let path = folder.path().join("log.bwire");
    (0..3).for_each(|number| Writer::append(&path).unwrap().write(&rows(number)).unwrap());
    let refused = sweep(READING, |trial| {
        let read = trial.run(|| {
            let mut reader = Reader::open(&path)?;
            while reader.next_packet()?.is_some() {}
            Ok::<_, StreamError>(reader.report().rows)
        });
        assert!(read.is_none_or(|rows| rows == 24));
    });
    assert_eq!(refused, ["allocate", "open64", "read"].into());
}

#[test]
fn a_directory_store_holds_whole_packets_and_nothing_else_whatever_fails() {
    let (old, new) = (pack(&rows(0)).unwrap(), pack(&rows(1)).unwrap());
    let refused = sweep(&WRITING[1..], |trial| {
        let folder = folder();
        let store = DirectoryStore::open(&folder).unwrap();
        let mut ids = vec![store.put(&old).unwrap()];
        ids.extend(trial.run(|| DirectoryStore::open(&folder)?.put(&new)));
        assert_eq!(store.list().unwrap(), ids);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), ids.len());
        assert!(ids.iter().zip([&old, &new]).all(|(id, packet)| store.get(id).unwrap() == *packet));
    });
    assert!(refused.is_superset(&["open64", "write", "rename"].into()), "{refused:?}");

    let refused = sweep(READING, |trial| {
        let folder = folder();
        let store = DirectoryStore::open(&folder).unwrap();
        let ids = [&old, &new].map(|packet| store.put(packet).unwrap());
        let taken = trial.run(|| {
            assert_eq!(store.list()?, ids);
            assert!(store.get(&ids[0])? == old);
            store.free(&ids[..1])
        });
        assert_eq!(store.list().unwrap(), ids[taken.map_or(0, |()| 1)..]);
    });
    assert!(refused.is_superset(&["opendir", "readdir64", "read", "unlink"].into()), "{refused:?}");
}

#[test]
fn a_checkpoint_that_cannot_be_saved_leaves_the_old_file() {
    let trained = model(2);
    let check = |path: &Path| {
        let mut restored = model(1);
        restored.load(path).unwrap();
        assert_level(&restored, 2);
    };
    sweep_saving(WRITING, |trial, path| trial.run(|| trained.save(path)), check);
}

#[test]
fn a_checkpoint_that_cannot_be_loaded_changes_nothing_and_no_older_one_is_taken() {
    let folder = folder();
    let path = folder.path().join("model.safetensors");
    model(2).save_with_step(&path).unwrap();
    model(4).save_with_step(&path).unwrap();
    model(3).save(&path).unwrap();
    sweep(READING, |trial| {
        let mut restored = model(1);
        let loaded = trial.run(|| restored.load_latest(&path));
        assert_level(&restored, loaded.map_or(1, |_| 4));
    });
}

#[test]
fn a_logger_that_cannot_be_saved_leaves_the_old_file_and_loads_whole_or_not_at_all() {
    let (saved, expected) = (logger(2.0), logger(2.0).compile());
    let check = |path: &Path| assert!(Logger::load(path).unwrap().compile() == expected);
    sweep_saving(WRITING, |trial, path| trial.run(|| saved.save(path)), check);

    let folder = folder();
    let path = folder.path().join("stats.json");
    saved.save(&path).unwrap();
    sweep(READING, |trial| {
        assert!(trial.run(|| Logger::load(&path)).is_none_or(|new| new.compile() == expected));
    });
}

#[test]
fn a_line_of_results_that_cannot_be_added_spoils_no_other() {
    let long = Value::List((0..3000).map(Value::Integer).collect());
    sweep(WRITING, |trial| {
        let folder = folder();
        let path = folder.path().join("results.jsonl");
        Value::Integer(1).append_json_line(&path).unwrap();
        let added = trial.run(|| long.append_json_line(&path));
        Value::Integer(2).append_json_line(&path).unwrap();
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.starts_with("1\n") && text.ends_with("\n2\n"));
        assert!(added.is_none() || text == format!("1\n{long}\n2\n"));
    });
}

#[test]
fn a_replay_buffer_that_cannot_be_saved_leaves_the_old_file_and_loads_whole_or_not_at_all() {
    // The rows that stay share their frames with evicted rows, which are saved apart.
    let buffer = ReplayBuffer::new(4 << 20, ReplayOptions::new().with_max_rows(8)).unwrap();
    (0..2).for_each(|_| _ = buffer.extend(&rows(0)).unwrap());
    let assert_whole = |buffer: ReplayBuffer| {
        let mut batch = Batch::new();
        buffer.get(&Vec::from_iter(buffer.ids()), &mut batch).unwrap();
        assert!(batch.nested() == rows(0));
    };
    let load = |path: &Path| ReplayBuffer::load(path, LoadOptions::new());
    let check = |path: &Path| assert_whole(load(path).unwrap());
    sweep_saving(WRITING, |trial, path| trial.run(|| buffer.save(path)), check);

    let folder = folder();
    let path = folder.path().join("replay.bwire");
    buffer.save(&path).unwrap();
    sweep(READING, |trial| trial.run(|| load(&path)).map_or((), assert_whole));
}
