//! Reads, writes and allocations that fail.

use std::collections::BTreeSet;
use std::fs::File;

use batchwire::ArrayView;

use crate::arrays::npy;
use crate::folder::{Folder, Outcome, packets};

const CAUSE: &str = "Input/output error";

/// A folder with an input of each kind, and a library that makes calls fail.
fn inputs() -> Folder {
    let folder = Folder::with("a.csv", "x,y\n1,2.5\n3,4.5\n");
    // Too long for any one buffer on its way.
    let long: Vec<u8> = (0..70_000u32).map(|at| (at.wrapping_mul(at) >> 9) as u8).collect();
    folder.write("a.npy", npy("'|u1'", "(70000,)", &long));
    let mut turned = npy("'|u1'", "(2, 3)", &long[..6]);
    let at = turned.windows(5).position(|word| word == b"False").unwrap();
    turned[at..][..5].copy_from_slice(b"True ");
    folder.write("fortran.npy", turned);
    for line in [
        "pack a.csv --rows 1 -o a.bwire",
        "pack a.npy --rows 30000 -o long.bwire",
        "unpack a.bwire -o a.npz",
        "unpack a.bwire -o a.safetensors",
        "unpack long.bwire -o a.b64",
    ] {
        folder.run(line).ok();
    }
    folder.write("text.b64", batchwire::text::encode(&packets(0, 1)[0]).unwrap());
    folder.write("link.bwire", packets(1, 200).concat());
    folder.compile("failing_io");
    folder
}

/// Runs `line` with its first call failing, then its second, and so on until it has no more. The
/// file `out` starts as `old`, and `is_unharmed` judges what a failure leaves of it.
fn fail_each_call(folder: &Folder, line: &str, is_unharmed: impl Fn(&[u8]) -> bool) {
    let (line, input) = line.split_once(" < ").unwrap_or((line, "a.csv"));
    let mut failed = BTreeSet::new();
    for reads in ["1", "0"] {
        for call in 1.. {
            folder.write("out", "old");
            let (names, mut command) = (folder.names(), folder.command(line));
            command.env("LD_PRELOAD", folder.path("failing_io.so")).env("TMPDIR", folder.path(""));
            command
                .env("FAIL_CALL", call.to_string())
                .stdin(File::open(folder.path(input)).unwrap());
            let outcome = Outcome::from(command.env("FAIL_READS", reads).output().unwrap());
            assert_eq!(folder.names(), names, "{line}, call {call}");
            let Some(name) = outcome.stderr.lines().find_map(|it| it.strip_prefix("failing "))
            else {
                outcome.ok();
                break;
            };
            failed.insert(name.to_owned());
            let is_reported = outcome.code == Some(1) && outcome.stderr.contains(CAUSE);
            assert!(is_reported, "{line}, call {call}: {:?}, {}", outcome.code, outcome.stderr);
            assert!(is_unharmed(&folder.read("out")), "{line}, call {call}");
        }
    }
    assert!(failed.contains("read") && failed.contains("write"), "{line}: {failed:?}");
}

#[test]
fn whichever_call_fails_pack_says_why_and_leaves_the_old_file() {
    let folder = inputs();
    for input in ["a.csv", "a.npy", "fortran.npy", "a.npz", "a.safetensors", "a.b64"] {
        fail_each_call(&folder, &format!("pack {input} --force -o out"), |out| out == b"old");
    }
    for input in ["a.csv", "a.npy"] {
        fail_each_call(&folder, &format!("pack - -o - < {input}"), |out| out == b"old");
    }
}

#[test]
fn whichever_call_fails_unpack_says_why_and_leaves_the_old_file() {
    let folder = inputs();
    for rest in [
        "a.bwire --format csv",
        "a.bwire --format npz --salvage",
        "a.bwire --format safetensors",
        "long.bwire --format npz",
        "long.bwire --format b64",
        "a.b64 --format npy",
        "text.b64 --format npy",
        "- --format npy < long.bwire",
    ] {
        fail_each_call(&folder, &format!("unpack --force -o out {rest}"), |out| out == b"old");
    }
}

#[test]
fn whichever_call_fails_inspect_and_stats_say_why_and_leave_a_whole_plot() {
    let folder = inputs();
    let plot = folder.run("stats a.bwire --plot -").ok().stdout;
    for line in ["inspect a.bwire", "inspect a.bwire --json", "stats a.bwire --plot out --force"] {
        fail_each_call(&folder, line, |out| out == b"old" || out == plot);
    }
}

#[test]
fn whichever_call_fails_record_says_why_and_keeps_what_it_has_saved() {
    let folder = inputs();
    let sent = folder.read("link.bwire");
    fail_each_call(&folder, "record - -o out --append < link.bwire", |out| {
        out.strip_prefix(b"old").is_some_and(|saved| sent.starts_with(saved))
    });
    let first = packets(1, 1)[0].len();
    fail_each_call(&folder, "record - -o out --force < link.bwire", |out| {
        out == b"old" || out.len() >= first && sent.starts_with(out)
    });
}

#[test]
fn memory_that_runs_out_is_an_error_that_leaves_the_old_file() {
    const LEN: usize = 20_000_000;
    let zeros = vec![0u8; LEN];
    let folder = Folder::with("a.npy", npy("'|u1'", &format!("({LEN},)"), &zeros));
    folder.write("small.bwire", batchwire::pack(&ArrayView::vector(&zeros)).unwrap());
    let mut writer = batchwire::stream::Writer::recording(Vec::new()).unwrap();
    writer.write_with_metadata(&ArrayView::vector(&[7u8]), &zeros).unwrap();
    folder.write("large.bwire", writer.finish().unwrap());
    let header = format!("{{\"__metadata__\":{{\"note\":\"{}\"}}}}", "a".repeat(LEN));
    folder.write("a.safetensors", [&header.len().to_le_bytes(), header.as_bytes()].concat());
    let row = ArrayView::new(&zeros[..1024], &[1, 1024]).unwrap();
    let wide = Vec::from_iter((0..1024).map(|field| (format!("f{field}"), row)));
    folder.write("wide.bwire", batchwire::pack(&wide).unwrap());
    folder.write("out", "old");

    let names = folder.names();
    for line in [
        &format!("pack a.npy --rows {LEN} --force -o out"),
        "pack a.safetensors --force -o out",
        "unpack small.bwire --format csv --force -o out",
        "unpack large.bwire --format npy --salvage --force -o out",
        "inspect large.bwire",
        "stats wide.bwire --force --plot out",
        "record - --force -o out < large.bwire",
    ] {
        folder.run_within(16, line).fails(&["out of memory: cannot allocate"]);
        assert_eq!((folder.read("out"), folder.names()), (b"old".into(), names.clone()), "{line}");
    }
}
