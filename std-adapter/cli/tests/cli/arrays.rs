use std::fs;
use std::path::Path;

use batchwire::{ArrayView, DType, rllib};
use batchwire_tests::reference_data;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::folder::Folder;

pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

/// The shape and the elements in row-major order, according to npyz.
fn by_npyz<T: npyz::Deserialize + Copy>(file: &[u8]) -> (Vec<u64>, Vec<T>) {
    let file = npyz::NpyFile::new(file).unwrap();
    let (shape, strides) = (file.shape().to_vec(), file.strides().to_vec());
    let stored: Vec<T> = file.into_vec().unwrap();
    let place = |index: u64| {
        let axes = shape.iter().zip(&strides).rev();
        axes.fold((0, index), |(at, rest), (dim, stride)| (at + rest % dim * stride, rest / dim)).0
    };
    let elements = (0..stored.len() as u64).map(|index| stored[place(index) as usize]).collect();
    (shape, elements)
}

#[test]
fn other_peoples_npy_files_come_back_with_their_values() {
    let Some(data) = reference_data("other_peoples_npy_files_come_back_with_their_values") else {
        return;
    };
    let mut checked = 0;
    for entry in fs::read_dir(data.join("npy")).unwrap() {
        let path = entry.unwrap().path();
        let (name, original) =
            (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        let folder = Folder::with("in", &original);
        let packed = folder.run("pack in --rows 1 -o a.bwire");
        if name.contains("c64") {
            packed.fails(&["complex", "<c16"]);
            continue;
        }
        packed.ok();
        if name.ends_with(".npz") {
            let batch = folder.load("a.bwire");
            assert_eq!(batch.slice::<i64>("ints").unwrap(), [1, 2, 3, 4]);
            assert_eq!(
                batch.array("floats").unwrap(),
                ArrayView::new(&[1.0f64, 2.0], &[2, 1]).unwrap()
            );
        } else if name == "structured.npy" {
            let table = folder.run("unpack a.bwire --format csv -o -").text();
            assert_eq!(table, "a,b,c\n1,2.5,4\n2,3.1,5\n");
        } else {
            let back = folder.run("unpack a.bwire --format npy -o -").ok().stdout;
            match &npyz::NpyFile::new(&original[..]).unwrap().dtype().descr()[2..4] {
                "f8" => assert_eq!(by_npyz::<f64>(&back), by_npyz(&original), "{name}"),
                "i8" => assert_eq!(by_npyz::<i64>(&back), by_npyz(&original), "{name}"),
                "i4" => assert_eq!(by_npyz::<i32>(&back), by_npyz(&original), "{name}"),
                "b1" => assert_eq!(by_npyz::<bool>(&back), by_npyz(&original), "{name}"),
                other => panic!("{name} has {other}"),
            }
        }
        checked += 1;
    }
    assert_eq!(checked, 12);
}

#[test]
fn tensors_of_any_length_and_0_d_ones_come_back_from_many_packets() {
    let bytes: Vec<u8> = (0..=255).collect();
    let tensors = [
        ("long", TensorView::new(Dtype::U8, vec![11, 3], &bytes[..33]).unwrap()),
        ("short", TensorView::new(Dtype::BF16, vec![3], &bytes[200..206]).unwrap()),
        ("scalar", TensorView::new(Dtype::F64, vec![], &bytes[248..]).unwrap()),
        ("empty", TensorView::new(Dtype::I32, vec![0, 5], &[]).unwrap()),
    ];
    let folder = Folder::with("in", safetensors::serialize(tensors.clone(), None).unwrap());
    folder.run("pack in --rows 2 -o a.bwire").ok();
    folder.run("unpack a.bwire -o out.safetensors").ok();
    let file = folder.read("out.safetensors");
    let back = SafeTensors::deserialize(&file).unwrap();
    assert_eq!(back.len(), 4);
    for (name, tensor) in tensors {
        assert_eq!(back.tensor(name).unwrap(), tensor, "{name}");
    }
    folder.run("unpack a.bwire -o out.npz").fails(&["\"short\"", "bf16", ".safetensors"]);
    folder.run("unpack a.bwire -o out.csv").fails(&["differ in rows", "--fields"]);
}

#[test]
fn files_become_fields_side_by_side_or_rows_one_after_another() {
    let folder = Folder::with("obs.npy", npy("'|u1'", "(2,)", &[1, 2]));
    folder.write("act.npy", npy("'|u1'", "(2L,)", &[3, 4]));
    folder.write("wide.npy", npy("'<u2'", "(1,)", &[3, 4]));
    folder.run("pack obs.npy act.npy -o side.bwire").ok();
    assert_eq!(folder.run("unpack side.bwire --format tsv -o -").text(), "obs\tact\n1\t3\n2\t4\n");
    folder.run("unpack side.bwire -o one.npy").fails(&["\"obs\", \"act\"", "--fields"]);
    folder.run("pack --concat obs.npy act.npy -o long.bwire").ok();
    assert_eq!(folder.load("long.bwire").slice::<u8>(0).unwrap(), [1, 2, 3, 4]);
    folder.run("pack obs.npy obs.npy -o no.bwire").fails(&["\"obs\"", "--concat"]);
    folder.run("pack --concat obs.npy wide.npy -o no.bwire").fails(&["wide.npy", "u16", "u8"]);
    folder.run("pack obs.npy --exclude typo -o no.bwire").fails(&["\"typo\""]);
}

#[test]
fn a_payload_is_told_by_its_content_and_can_be_written_again() {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/rllib-packed");
    let payload = fs::read_to_string(recorded.join("np2-p4-f32-fortran.b64")).unwrap();
    let expected = by_npyz::<f32>(&fs::read(recorded.join("np2-p4-f32-fortran.npy")).unwrap());
    // As PowerShell saves it.
    let wide: Vec<u8> =
        format!("\u{feff}{payload}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::with("in.txt", wide);
    assert_eq!(by_npyz(&folder.run("unpack in.txt --format npy -o -").ok().stdout), expected);
    folder.run("pack in.txt -o a.bwire").ok();
    let written = folder.run("unpack a.bwire --format b64 -o -").text();
    assert_eq!(rllib::unpack(written).unwrap().as_slice::<f32>().unwrap(), expected.1);
    let dict = fs::read(recorded.join("refuse-dict.b64")).unwrap();
    folder.pipe(&dict, "unpack - -o no.npy").fails(&["a dict"]);
}

#[test]
fn payloads_that_are_one_a_line_are_joined_and_one_that_is_wrapped_is_whole() {
    let mut rng = SmallRng::seed_from_u64(2);
    let values = Vec::from_iter((0..60_000).map(|_| rng.random::<u16>()));
    let payload =
        |values, shape: &[usize]| rllib::pack(ArrayView::new(values, shape).unwrap()).unwrap();
    let (folder, line) = (Folder::new(), "unpack - --format npy -o -");
    let read = |text: String| by_npyz::<u16>(&folder.pipe(text.as_bytes(), line).ok().stdout);

    // Lengths that leave each kind of padding, and a line that is longer than any buffer.
    let ranges = [0..2, 2..6, 6..12, 12..12, 12..59_998, 59_998..60_000];
    let lines = ranges.map(|range| payload(&values[range.clone()], &[range.len() / 2, 2]));
    for end in ["\n", "\r\n", "\n\n"] {
        assert_eq!(read(format!("{end}{}", lines.join(end))), (vec![30_000, 2], values.clone()));
    }
    let scalars = [0, 1].map(|at| payload(&values[at..][..1], &[]) + "\n").concat();
    assert_eq!(read(scalars), (vec![2], values[..2].to_vec()));
    let wrapped = lines[4].as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap());
    assert_eq!(read(Vec::from_iter(wrapped).join("\n")).1, values[12..59_998]);

    for (third, cause) in [(&payload(&values[..3], &[1, 3])[..], "[1, 3]"), (&lines[0][..40], "")] {
        let text = format!("{}\n{}\n{third}\n", lines[0], lines[1]);
        folder.pipe(text.as_bytes(), "pack - -o a.bwire").fails(&["line 3", cause]);
    }
}

#[test]
fn a_packet_in_base64_is_read_as_a_stream() {
    let packet = batchwire::pack(&[("x", ArrayView::vector(&[7u8]))]).unwrap();
    let text = batchwire::text::encode(&packet).unwrap();
    assert_eq!(Folder::new().pipe(text.as_bytes(), "unpack - --format csv -o -").text(), "x\n7\n");
}

#[test]
fn a_broken_npy_file_is_refused_with_its_cause() {
    let deep = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    for (file, cause) in [
        (npy("'<u2'", "(3,)", &[0; 5]), "cut short"),
        (npy("'<u2'", "(3,)", &[0; 7]), "more bytes follow"),
        (npy("'<u2'", "(-1,)", &[]), "shape"),
        (npy("'<u2'", "(3)", &[0; 6]), "shape is not a tuple"),
        (npy("'<u2'", "(1 3)", &[0; 6]), "shape is not a tuple"),
        (npy("'<u2'", "[3]", &[0; 6]), "shape is not a tuple"),
        (npy("<u2", "(3,)", &[0; 6]), "not a Python literal"),
        (npy("'<u2'", "(4294967296, 4294967296)", &[]), "too large"),
        (npy("'<u2'", &deep, &[]), "nests"),
        (npy("'|O'", "(1,)", &[]), "object dtype \"|O\""),
        (npy("'<U3'", "(1,)", &[0; 12]), "string dtype \"<U3\""),
        (npy("[('id', '|S2'), ('x', '|u1')]", "(1,)", &[0; 3]), "--exclude \"id\""),
    ] {
        let folder = Folder::with("in.npy", &file);
        folder.run("pack in.npy -o a.bwire").fails(&["in.npy", cause]);
        folder.pipe(&file, "pack - -o a.bwire").fails(&["standard input", cause]);
        assert_eq!(folder.names(), ["in.npy"]);
    }
    let lie = npy("'<u2'", "(1, 1000000000000)", &[]);
    Folder::new().pipe(&lie, "pack - -o a.bwire").fails(&["cut short"]);
}

#[test]
fn countless_rows_of_no_bytes_take_no_time() {
    let folder = Folder::with("in.npy", npy("'<f4'", "(1000000000000000, 0)", &[]));
    folder.run("pack in.npy --rows 1 -o a.bwire").ok();
    assert_eq!(folder.load("a.bwire").array(0).unwrap().dtype(), DType::F32);
    let back = folder.run("unpack a.bwire --format npy -o -").ok().stdout;
    assert_eq!(npyz::NpyHeader::from_reader(&back[..]).unwrap().shape(), [10u64.pow(15), 0]);
    assert_eq!(folder.run("stats a.bwire --json --plot a.svg").json()["fields"][0]["count"], 0);
}

#[test]
fn no_changed_byte_crashes_the_cli_or_alters_an_npz_unnoticed() {
    let table = "# log\nt;\"x; y\";n\n2024-01-13 10:00:01;1,5;7\n2024-01-14 10:00:02;-2,25;8\n";
    let folder = Folder::with("a.csv", table);
    folder
        .write("a.npy", npy("[('a', '>i2', (2,)), ('b', [('c', '|u1')], (2,))]", "(2,)", &[9; 12]));
    folder.run("pack a.csv -o a.bwire").ok();
    folder.run("unpack a.bwire -o a.npz").ok();
    folder.run("unpack a.bwire -o a.safetensors").ok();
    let original = folder.load("a.bwire");
    let mut random = SmallRng::seed_from_u64(6);
    for name in ["a.csv", "a.npy", "a.npz", "a.safetensors"] {
        for _ in 0..60 {
            let mut bytes = folder.read(name);
            let place = random.random_range(0..bytes.len());
            match random.random_range(0..3) {
                0 => bytes.truncate(place),
                1 => bytes[place] = bytes[random.random_range(0..bytes.len())],
                _ => bytes[place] = random.random(),
            }
            folder.write("changed", &bytes);
            let outcome = folder.run("pack changed -o -");
            assert!(matches!(outcome.code, Some(0 | 1)), "{name} at {place}: {}", outcome.stderr);
            if name == "a.npz" && outcome.code == Some(0) && bytes.starts_with(b"PK\x03\x04") {
                folder.write("b.bwire", outcome.stdout);
                let batch = folder.load("b.bwire");
                assert!(
                    (0..3).all(|field| batch.array(field) == original.array(field)),
                    "at {place}"
                );
            }
        }
    }
}

#[test]
fn a_header_that_would_take_hours_to_parse_is_refused() {
    let deep = format!("{}{}{}", "[".repeat(13), "1,".repeat(30_000), "]".repeat(13));
    let sets = format!("{}1{}", "{".repeat(13), "}".repeat(13));
    for descr in [deep, sets] {
        Folder::new().pipe(&npy(&descr, "(0,)", &[]), "pack - -o a.bwire").fails(&["nests"]);
    }
}

#[test]
fn a_checkpoint_is_packed_only_if_its_checksum_holds() {
    let stored = "/../../tests/data/stored/v1/model-120.safetensors";
    let mut file = std::fs::read([env!("CARGO_MANIFEST_DIR"), stored].concat()).unwrap();
    let folder = Folder::with("sound", &file);
    folder.run("pack sound -o a.bwire").ok();
    *file.last_mut().unwrap() ^= 1;
    folder.pipe(&file, "pack - -o b.bwire").fails(&["damaged", "batchwire_crc32"]);
}
