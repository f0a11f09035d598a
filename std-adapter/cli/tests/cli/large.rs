//! Arrays that are larger than the memory that the CLI is given, or than a packet.

use batchwire::Nested;
use serde_json::json;

use crate::arrays::npy;
use crate::folder::{Folder, packets_of};

/// Bytes with a period that no row or packet shares.
fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}

/// The shape and the data of an `.npy` file.
fn parts(mut file: &[u8]) -> (Vec<u64>, &[u8]) {
    (npyz::NpyHeader::from_reader(&mut file).unwrap().shape().to_vec(), file)
}

#[cfg(target_os = "linux")]
mod memory {
    use batchwire::ArrayView;
    use batchwire::stream::Writer;

    use super::*;

    /// Over the default limit on a packet, and over what any run here is given.
    const LEN: usize = 72_000_000;

    #[test]
    fn one_huge_row_goes_through_every_command_and_a_payload() {
        let data = pattern(LEN);
        let folder = Folder::with("in.npy", npy("'|u1'", "(1, 9000, 8000)", &data));
        let run = |line| folder.run_within(32, line);
        run("pack in.npy -o a.bwire").exits(0, &["flattened", "64 MiB"]);
        let report = run("inspect a.bwire --json").json();
        let field = &report["sources"][0]["schemas"][0]["fields"][0];
        assert_eq!(json!([report["report"]["rows"], field["rows"]]), json!([1, 1]));
        assert_eq!(field["row_shape"], json!([9000, 8000]));
        let sum: u64 = data.iter().map(|&byte| u64::from(byte)).sum();
        assert_eq!(run("stats a.bwire --json").json()["fields"][0]["sum"], sum);
        run("unpack a.bwire -o a.b64").ok();
        run("pack a.b64 -o b.bwire").ok();
        for line in ["unpack a.b64 --format npy -o -", "unpack b.bwire --format npy -o -"] {
            assert!(parts(&run(line).ok().stdout) == (vec![1, 9000, 8000], &data), "{line}");
        }
    }

    #[test]
    fn a_huge_row_in_fortran_order_is_turned() {
        let (data, len) = (pattern(LEN), LEN / 16);
        let mut file = npy("'<u8'", &format!("(2, {len})"), &data);
        let at = file.windows(5).position(|word| word == b"False").unwrap();
        file[at..][..5].copy_from_slice(b"True ");
        let folder = Folder::with("in.npy", file);
        folder.run_within(32, "pack in.npy --packet-limit 16 -o a.bwire").ok();
        let back = folder.run("unpack a.bwire --format npy -o -").ok().stdout;
        let (shape, back) = parts(&back);
        assert_eq!(shape, [2, len as u64]);
        let stored = data.as_chunks::<8>().0.iter();
        let expected = stored.clone().step_by(2).chain(stored.skip(1).step_by(2));
        assert!(back.as_chunks::<8>().0.iter().eq(expected));
    }

    #[test]
    fn another_writers_large_packet_is_decoded_in_blocks_or_refused_unread() {
        let data = pattern(71_800 * 1004);
        let array = ArrayView::new(&data, &[71_800, 1004]).unwrap();
        let folder = Folder::with("a.bwire", batchwire::pack(&array).unwrap());
        let run = |line| folder.run_within(32, line);
        assert!(parts(&run("unpack a.bwire --format npy -o -").ok().stdout).1 == data);
        run("unpack a.bwire -o a.csv").fails(&["64 MiB", "--packet-limit 69"]);

        let mut stream = Vec::new();
        let mut writer = Writer::recording(&mut stream).unwrap();
        writer.write_with_metadata(&ArrayView::vector(&[7u8]), &data).unwrap();
        folder.write("b.bwire", stream);
        for line in [
            "inspect b.bwire",
            "stats b.bwire",
            "unpack b.bwire -o b.npy",
            "unpack b.bwire --salvage -o b.npy",
        ] {
            run(line).fails(&["byte 0", "64 MiB", "--packet-limit 69"]);
        }
        assert_eq!(
            folder.run("unpack b.bwire --packet-limit 69 --format csv -o -").text(),
            "array\n7\n"
        );
    }

    #[test]
    fn the_figures_of_many_channels_are_written_as_they_are_made() {
        let row = ArrayView::new(&[1u8; 1024], &[1, 1024]).unwrap();
        let fields = Vec::from_iter((0..64).map(|field| (format!("f{field}"), row)));
        let folder = Folder::with("a.bwire", batchwire::pack(&fields).unwrap());
        assert_eq!(folder.run_within(20, "stats a.bwire").text().lines().count(), 1 + 64 * 1025);
        assert_eq!(folder.run_within(20, "stats a.bwire --json").json()["fields"][63]["sum"], 1024);
    }

    #[test]
    fn what_cannot_be_cut_is_refused_before_it_is_read() {
        let folder = Folder::new();
        let record = npy("[('a', '|u1', (900000000,))]", "(1,)", &[]);
        let rows = npy("'|u1'", "(900000000,)", &[]);
        for (file, flags) in [(record, ""), (rows, "--rows 900000000")] {
            folder.write("in.npy", &file);
            let sparse = std::fs::File::options().write(true).open(folder.path("in.npy"));
            sparse.unwrap().set_len(file.len() as u64 + 900_000_000).unwrap();
            let outcome = folder.run_within(32, &format!("pack in.npy {flags} -o a.bwire"));
            outcome.fails(&["900000000 bytes", "64 MiB", "--packet-limit 859"]);
        }
    }
}

const ROW: usize = 1_200_000;

/// Three rows of `obs`, each over the limit, beside four of `step` and a 0-d `seed`.
fn spread() -> Folder {
    let folder = Folder::with("obs.npy", npy("'<u2'", "(3, 1000, 600)", &pattern(3 * ROW)));
    folder.write("step.npy", npy("'|u1'", "(4,)", &[10, 11, 12, 13]));
    folder.write("seed.npy", npy("'|u1'", "()", &[7]));
    folder.run("pack obs.npy step.npy seed.npy --packet-limit 1 -o a.bwire").ok();
    folder
}

#[test]
fn the_library_gets_a_flattened_array_as_a_dict_that_says_so() {
    let batch = spread().load("a.bwire");
    assert!(batch.array("obs").is_err());
    let Nested::Dict(fields) = batch.nested() else { panic!("{batch:?}") };
    let Nested::Dict(obs) = &fields[0].1 else { panic!("{batch:?}") };
    let [(rows_key, Nested::Leaf(rows)), (elements_key, Nested::Leaf(elements))] = &obs[..] else {
        panic!("{batch:?}")
    };
    assert_eq!((&rows_key[..], rows.shape()), ("flattened rows of shape [1000, 600]", &[3, 0][..]));
    assert_eq!((&elements_key[..], elements.shape()), ("flattened elements", &[1_800_000][..]));
    assert!(elements.bytes() == pattern(3 * ROW));
}

#[test]
fn flattened_rows_keep_their_place_among_other_fields() {
    let folder = spread();
    let table = folder.run("unpack a.bwire --fields step,seed --format csv -o -").text();
    assert_eq!(table, "step,seed\n10,7\n11,7\n12,7\n13,7\n");
    let stamps = folder.run("unpack a.bwire --stamps --fields step --format csv -o -").text();
    let sequences = stamps.lines().skip(1).map(|line| line.split(',').nth(2).unwrap());
    assert_eq!(Vec::from_iter(sequences), ["0", "5", "10", "15"]);
    let seed = folder.run("unpack a.bwire --fields seed --format npy -o -").ok().stdout;
    assert_eq!(parts(&seed), (vec![], &[7][..]));
    let last = pattern(3 * ROW).split_off(2 * ROW);
    let sum: u64 = last.as_chunks().0.iter().map(|&pair| u64::from(u16::from_le_bytes(pair))).sum();
    let obs = &folder.run("stats a.bwire --window 1 --json --plot a.svg").json()["fields"][0];
    assert_eq!(json!([obs["name"], obs["count"], obs["sum"]]), json!(["obs", ROW / 2, sum]));
}

#[test]
fn a_lost_packet_costs_every_field_the_row_that_it_is_part_of() {
    let folder = spread();
    let (packets, data) = (packets_of(&folder.read("a.bwire")), pattern(3 * ROW));
    // Five packets to a row.
    assert_eq!(packets.len(), 16);
    for (lost, kept) in [
        (0..1, vec![1, 2]),
        (2..3, vec![1, 2]),
        (5..6, vec![0, 2]),
        (9..10, vec![0, 2]),
        (3..8, vec![2]),
        (12..16, vec![0, 1]),
    ] {
        folder.write("b.bwire", [&packets[..lost.start], &packets[lost.end..]].concat().concat());
        folder.run("unpack b.bwire -o b.npz").exits(3, &["--salvage"]);
        let field = |name| {
            let line = format!("unpack b.bwire --salvage --fields {name} --format npy -o -");
            folder.run(&line).exits(0, &["the rest of their row is lost"]).stdout
        };
        let rows: Vec<_> = kept.iter().map(|row| &data[row * ROW..][..ROW]).collect();
        assert!(
            parts(&field("obs")) == (vec![kept.len() as u64, 1000, 600], &rows.concat()),
            "{lost:?}"
        );
        let steps = kept.iter().map(|&row| 10 + row as u8).chain((lost.end < 16).then_some(13));
        assert_eq!(parts(&field("step")).1, Vec::from_iter(steps), "{lost:?}");
    }
}

#[test]
fn damage_to_the_first_packet_costs_only_its_rows() {
    let folder = Folder::with("in.npy", npy("'|u1'", "(6,)", &[1, 2, 3, 4, 5, 6]));
    folder.run("pack in.npy --rows 2 -o a.bwire").ok();
    let mut packets = packets_of(&folder.read("a.bwire"));
    *packets[0].last_mut().unwrap() ^= 1;
    folder.write("a.bwire", packets.concat());
    let back = folder.run("unpack a.bwire --salvage --format npy -o -").exits(0, &["damaged"]);
    assert_eq!(parts(&back.stdout), (vec![4], &[3, 4, 5, 6][..]));
}

#[test]
fn the_members_of_huge_structured_rows_come_back_from_several_files() {
    let (descr, data) = ("[('a', '>u2'), ('b', '|u1')]", pattern(2 * ROW));
    let folder = Folder::with("in.npy", npy(descr, "(2, 400000)", &data));
    folder.write("none.npy", npy(descr, "(0, 400000)", &[]));
    folder.run("pack --concat none.npy in.npy in.npy --packet-limit 1 -o a.bwire").ok();
    let back = folder.run("unpack a.bwire --fields a --format npy -o -").ok().stdout;
    let expected: Vec<u8> = data.chunks(3).flat_map(|record| [record[1], record[0]]).collect();
    assert!(parts(&back) == (vec![4, 400_000], &expected.repeat(2)));
}
