//! Packets in a directory, shared by real processes.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use batchwire::store::{DirectoryStore, FreeingOptions, FreeingStore, GetError, PacketId, Store};
use batchwire::{ArrayView, ErrorKind, Limit, Limits, pack, unpack};

const PACKETS: u32 = 150;

fn observations(source: u32, step: u32) -> Vec<u32> {
    (0..5000u32).map(|i| (i ^ step).wrapping_mul(0x9e37_79b9 + source)).collect()
}

fn packet(source: u32, step: u32) -> Vec<u8> {
    let (origin, obs) = ([source, step], observations(source, step));
    let (origin, obs) = (ArrayView::new(&origin, &[1, 2]), ArrayView::new(&obs, &[1, obs.len()]));
    pack(&[("origin", origin.unwrap()), ("obs", obs.unwrap())]).unwrap()
}

/// Checks the whole packet.
fn source_and_step(packet: &[u8]) -> (u32, u32) {
    let batch = unpack(packet).unwrap();
    let [source, step] = batch.slice::<u32>("origin").unwrap().try_into().unwrap();
    assert_eq!(batch.slice::<u32>("obs").unwrap(), observations(source, step));
    (source, step)
}

fn file_names(directory: &Path) -> Vec<String> {
    let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(directory).unwrap().map(name).collect();
    names.sort();
    names
}

/// Starts a copy of this program that runs only `test`, in the part of the other process.
fn collector(test: &str, directory: &Path, source: u32) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.env("BATCHWIRE_TEST_STORE", directory).env("BATCHWIRE_TEST_SOURCE", source.to_string());
    command.spawn().unwrap()
}

/// Puts packets. Source 0 then writes half of one more, and stalls.
fn collect(directory: &Path) {
    let store = DirectoryStore::open(directory).unwrap();
    let source = env::var("BATCHWIRE_TEST_SOURCE").unwrap().parse().unwrap();
    (0..PACKETS).for_each(|step| _ = store.put(&packet(source, step)).unwrap());
    if source == 0 {
        let last = packet(source, PACKETS);
        _ = store.put_with(|file| {
            file.write_all(&last[..last.len() / 2])?;
            println!("stalled");
            io::stdin().read_line(&mut String::new())?;
            Err(io::Error::other("the test has gone"))
        });
    }
}

#[test]
fn a_trainer_gets_each_whole_packet_once_though_a_collector_is_killed_in_mid_write() {
    let name = "a_trainer_gets_each_whole_packet_once_though_a_collector_is_killed_in_mid_write";
    if let Some(directory) = env::var_os("BATCHWIRE_TEST_STORE") {
        return collect(directory.as_ref());
    }
    let directory = tempfile::tempdir().unwrap();
    let store = FreeingStore::new(DirectoryStore::open(&directory).unwrap(), FreeingOptions::new())
        .unwrap();
    let [mut doomed, mut others @ ..] = [0, 1, 2].map(|n| collector(name, directory.path(), n));

    let mut steps = BTreeMap::<u32, Vec<u32>>::new();
    let mut train = || {
        // Sweeping while others write must cost them nothing.
        store.store().remove_abandoned().unwrap();
        for packet in store.get_and_free_many(&store.unread().unwrap()).unwrap() {
            let (source, step) = source_and_step(&packet);
            steps.entry(source).or_default().push(step);
        }
    };
    while others.iter_mut().any(|child| child.try_wait().unwrap().is_none()) {
        train();
    }
    assert!(others.iter_mut().all(|child| child.wait().unwrap().success()));
    let mut lines = BufReader::new(doomed.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("stalled")));
    train();
    store.flush().unwrap();
    let partial = file_names(directory.path());
    assert!(matches!(&partial[..], [name] if name.ends_with(".partial")), "{partial:?}");

    doomed.kill().unwrap();
    doomed.wait().unwrap();
    let half = fs::read(directory.path().join(&partial[0])).unwrap();
    assert!(
        matches!(unpack(&half).unwrap_err().kind(), ErrorKind::Truncated(_)) && half.len() > 99
    );
    assert_eq!(store.unread().unwrap(), []);
    assert_eq!(store.store().remove_abandoned().unwrap(), 1);
    assert!(file_names(directory.path()).is_empty());

    // A listing that races with renames may see a later packet before an earlier one.
    steps.values_mut().for_each(|steps| steps.sort_unstable());
    assert_eq!(steps, BTreeMap::from([0, 1, 2].map(|n| (n, Vec::from_iter(0..PACKETS)))));
}

#[test]
fn a_second_process_that_asks_for_a_freed_id_is_told_that_it_is_gone() {
    let name = "a_second_process_that_asks_for_a_freed_id_is_told_that_it_is_gone";
    let open = |directory: &Path| {
        FreeingStore::new(DirectoryStore::open(directory).unwrap(), FreeingOptions::new()).unwrap()
    };
    if let Some(directory) = env::var_os("BATCHWIRE_TEST_STORE") {
        let store = open(directory.as_ref());
        let ids = io::stdin().lines().map(|line| line.unwrap().parse().unwrap());
        let [freed, kept]: [PacketId; 2] = Vec::from_iter(ids).try_into().unwrap();
        let error = store.store().get(&freed).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
        assert!(error.to_string().contains(&freed.to_string()), "{error}");
        let refusal = store.get_and_free_many(&[kept, freed]).unwrap_err();
        assert!(matches!(refusal, GetError::Get { index: 1, .. }), "{refusal}");
        store.flush().unwrap();
        return assert_eq!(source_and_step(&store.store().get(&kept).unwrap()), (1, 1));
    }
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path());
    let [freed, kept] = [0, 1].map(|step| store.store().put(&packet(1, step)).unwrap());
    assert_eq!(source_and_step(&store.get_and_free(&freed).unwrap()), (1, 0));
    store.flush().unwrap();

    let mut second = collector(name, directory.path(), 0);
    writeln!(second.stdin.take().unwrap(), "{freed}\n{kept}").unwrap();
    let output = second.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert_eq!(store.unread().unwrap(), [kept]);
}

#[test]
fn packets_are_listed_in_the_order_put_and_other_files_are_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let store = DirectoryStore::open(&directory).unwrap();
    let folder = format!("{}.bwire", "0".repeat(32));
    fs::create_dir(directory.path().join(&folder)).unwrap();
    fs::write(directory.path().join("mine.bwire"), "").unwrap();
    fs::write(directory.path().join("mine.partial"), "").unwrap();

    let ids: Vec<_> = (0..20).map(|step| store.put(&packet(1, step)).unwrap()).collect();
    assert_eq!(store.list().unwrap(), ids);
    assert_eq!(source_and_step(&store.get(&ids[7].to_string().parse().unwrap()).unwrap()), (1, 7));
    store.free(&ids[..5]).unwrap();
    store.free(&ids).unwrap();
    assert_eq!(store.remove_abandoned().unwrap(), 0);
    assert_eq!(file_names(directory.path()), [&folder, "mine.bwire", "mine.partial"]);
}

#[test]
fn a_directory_in_the_first_layout_opens_and_one_in_a_later_layout_is_refused() {
    let (directory, id) = (tempfile::tempdir().unwrap(), "18845c2f6a3b90010123456789abcdef");
    fs::write(directory.path().join(format!("{id}.bwire")), packet(1, 2)).unwrap();
    let layout = directory.path().join("batchwire-layout");
    for _ in ["with no file that names the layout", "with one"] {
        let store = DirectoryStore::open(&directory).unwrap();
        assert_eq!(store.list().unwrap(), [id.parse().unwrap()]);
        assert_eq!(source_and_step(&store.get(&id.parse().unwrap()).unwrap()), (1, 2));
        fs::write(&layout, "1\n").unwrap();
    }
    fs::write(&layout, "12\n").unwrap();
    let error = DirectoryStore::open(&directory).unwrap_err();
    assert_eq!((error.kind(), error.path()), (io::ErrorKind::Unsupported, &*layout));
    assert!(error.to_string().contains(r#"the layout is "12""#), "{error}");
}

#[test]
fn threads_that_put_at_once_get_different_ids() {
    let directory = tempfile::tempdir().unwrap();
    let store = DirectoryStore::open(&directory).unwrap();
    let put = || (0..100).for_each(|_| _ = store.put(b"").unwrap());
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(put)));
    assert_eq!(store.list().unwrap().len(), 400);
}

#[test]
fn a_failed_write_leaves_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let store = DirectoryStore::open(&directory).unwrap();
    let error = store.put_with(|file| {
        file.write_all(b"half")?;
        Err(io::ErrorKind::StorageFull.into())
    });
    assert_eq!(error.unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert!(file_names(directory.path()).is_empty());
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let store = DirectoryStore::open(directory.path().join("new/er")).unwrap();
    let store = store.with_limits(Limits::DEFAULT.with(Limit::PacketBytes, 3));
    let (fits, large) = (store.put(b"abc").unwrap(), store.put(b"abcd").unwrap());
    assert_eq!(store.get(&fits).unwrap(), b"abc");
    let error = store.get(&large).unwrap_err();
    let expected = format!("{large}.bwire\": 4 stored bytes in a packet are over the limit of 3");
    assert!(error.to_string().ends_with(&expected), "{error}");

    let under_a_file = DirectoryStore::open(error.path().join("a\u{1b}b")).unwrap_err();
    assert!(under_a_file.to_string().contains(r"a\u{1b}b"), "{under_a_file}");
    store.free(&[fits]).unwrap();
    assert_eq!(store.get(&fits).unwrap_err().kind(), io::ErrorKind::NotFound);
}

#[test]
fn one_file_that_cannot_be_removed_keeps_no_other() {
    let directory = tempfile::tempdir().unwrap();
    let store = DirectoryStore::open(&directory).unwrap();
    let folder: PacketId = "0".repeat(32).parse().unwrap();
    fs::create_dir(directory.path().join(format!("{folder}.bwire"))).unwrap();
    let error = store.free(&[folder, store.put(b"").unwrap()]).unwrap_err();
    assert!(error.path().ends_with(format!("{folder}.bwire")));
    assert_eq!(store.list().unwrap(), []);
}

#[test]
fn text_that_is_not_an_id_is_refused() {
    let long = ["A".repeat(32), format!("+{}", "1".repeat(31)), "1".repeat(33), "é".repeat(16)];
    for text in long.iter().map(String::as_str).chain(["", "1", "../secret"]) {
        assert!(text.parse::<PacketId>().is_err(), "{text}");
    }
}
