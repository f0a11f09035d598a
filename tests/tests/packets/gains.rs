//! The default throws no gain away: it stays within 5% of liblz4, and of the best filter.

use std::fs::File;
use std::io::Read;

use batchwire::adapter::FILTER_NAMES;
use batchwire::packet::Packet;
use batchwire::{ArrayView, DType, Filter, Limits, Packer, unpack};

use crate::kinds::{Case, KINDS, make};
use crate::peers::Peer;

/// An LZ4 frame of one block has these bytes beyond the block's own.
const FRAME: usize = 15;
/// In a block of a few sequences, one or two more are no lost gain.
const FEW_BYTES: usize = 20;

/// The bytes of a lone array's blocks, less the first one's size.
fn packed_len(array: ArrayView<'_>, filter: Filter) -> usize {
    let mut packer = Packer::new().with_filter(filter);
    let packet = Packet::parse(packer.pack(&array).unwrap(), &Limits::DEFAULT).unwrap();
    assert!(unpack(&packet).unwrap().array(0).unwrap() == array, "{filter}");
    packet.fields().next().unwrap().encoded_len() - 4
}

/// The default's length and liblz4's, or what is wrong with the first.
fn lengths(lz4: &Peer, case: &Case) -> Result<(usize, usize), String> {
    let array = ArrayView::from_bytes(case.dtype, &case.shape, &case.bytes).unwrap();
    let (plain, ours) = (case.bytes.len(), packed_len(array, Filter::Auto));
    let liblz4 = lz4.run(&["-1", "-B7", "--no-frame-crc"], &case.bytes).len() - FRAME;
    // From a ratio of 10, the default need not look for a filter.
    let filters = FILTER_NAMES[1..].iter().filter(|_| 10 * ours > plain);
    let rivals = filters.map(|&(name, filter)| (name, packed_len(array, filter)));
    let is_lost =
        |&(_, len): &(_, usize)| 10 * len <= 9 * plain && ours > len + FEW_BYTES.max(len / 20);
    match rivals.chain([("liblz4", liblz4)]).find(is_lost) {
        Some((name, len)) => {
            Err(format!("{} {:?}: {ours} bytes, and {len} with {name}", case.dtype, case.shape))
        }
        None => Ok((ours, liblz4)),
    }
}

#[test]
fn no_kind_of_data_loses_a_gain() {
    let Some(lz4) = Peer::lz4("no_kind_of_data_loses_a_gain") else { return };
    let sizes = [200, 200, 1500, 1500, 9000, 9000, 9000, 40_000, 40_000, 150_000];
    let mut lost = Vec::new();
    for (name, kind) in KINDS {
        for (seed, len) in (0..).zip(sizes) {
            let lengths = lengths(&lz4, &make(*kind, seed, len));
            lost.extend(lengths.err().map(|error| format!("{name}, seed {seed}, {error}")));
        }
    }
    assert!(lost.is_empty(), "{lost:#?}");
}

#[test]
fn no_reference_workload_loses_a_gain_and_rendered_frames_beat_liblz4() {
    const TEST: &str = "no_reference_workload_loses_a_gain_and_rendered_frames_beat_liblz4";
    const UNPACK: &str = "import runpy, sys; sys.argv = sys.argv[1:4]; runpy.run_path(sys.argv[0], run_name='__main__')";
    let Some(reference) = batchwire_tests::reference_data(TEST) else { return };
    let (Some(lz4), Some(python)) = (Peer::lz4(TEST), Peer::python(TEST)) else { return };
    let (source, folder) = (reference.join("workloads"), tempfile::tempdir().unwrap());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/workloads.py");
    let listed = python
        .run(&[UNPACK, script, source.to_str().unwrap(), folder.path().to_str().unwrap()], b"");
    let listed = String::from_utf8(listed).unwrap();
    assert!(listed.lines().count() >= 18, "{listed}");
    for (kind, path) in listed.lines().map(|line| line.split_once('=').unwrap()) {
        let case = first_packet(File::open(path).unwrap());
        let (ours, liblz4) = lengths(&lz4, &case).unwrap_or_else(|error| panic!("{path}, {error}"));
        // Depth is mostly floats that come once, and liblz4's slowest level gains only 3% on it.
        let percent = if case.dtype == DType::U8 { 105 } else { 102 };
        assert!(
            kind != "rendered" || ours * percent <= liblz4 * 100,
            "{path}: {ours} for {liblz4}"
        );
    }
}

/// The first 32 frames of an `.npy` file, or its first 1,024 rows of anything else.
fn first_packet(mut file: File) -> Case {
    let header = npyz::NpyHeader::from_reader(&mut file).unwrap();
    let dtype = match header.dtype().descr().as_str() {
        "'|u1'" => DType::U8,
        "'<i2'" => DType::I16,
        "'<i4'" => DType::I32,
        "'<i8'" => DType::I64,
        "'<f4'" => DType::F32,
        "'<f8'" => DType::F64,
        other => panic!("the dtype {other}"),
    };
    let mut shape: Vec<usize> = header.shape().iter().map(|&len| len as usize).collect();
    let row = dtype.size() * shape[1..].iter().product::<usize>();
    shape[0] = if row > 4096 { 32 } else { 1024 };
    let mut bytes = vec![0; shape[0] * row];
    file.read_exact(&mut bytes).unwrap();
    Case { dtype, shape, bytes }
}
