//! What `batchwire pack` reads: tables of text and `.npy` files. An input is two settings and a file.

#![no_main]

use std::fs::File;

use batchwire::adapter::Step;
use batchwire::stream::{Mode, Writer};
use batchwire_fuzz::scratch;
use batchwire_fuzz::target::LIMITS;
use batchwire_fuzz_cli::args::{self, Command, Csv};
use batchwire_fuzz_cli::formats::{Column, Content, Exclusions, Table, csv, foreign, npy};
use batchwire_fuzz_cli::input::Sequence;
use batchwire_fuzz_cli::{
    Contents, Result, ValueEnum, command, contents, packing, region, selection, survey, terminal,
};

batchwire_fuzz::target!(seeds, check);

/// In the second setting: also pack the file, and write it out again in its own format.
const ROUND_TRIP: u8 = 0xf0;

fn seeds() -> Vec<Vec<u8>> {
    let tables = [
        "a,b,c\n1,2.5,true\n3,1e9,false\n18446744073709551615,,NA\n",
        "Log of a run\n\n# rig 2\nt;x\ns;m\n14.3.2024 15:04;1.234,5\n15.3.2024 08:00;−2,25\n",
        "\"when\"\t\"'=v\"\r\n2024-03-14T15:04:05.250+01:00\t\"1,234.5\"\r\n2024-03-15T00:00:00Z\t7\r\n",
        "| day | n |\n|---|---|\n| Mar 14, 2024 3:04 PM | 1 |\n| Apr 2, 2024 11:00 AM | 2 |\n",
        "lap  time  on\n1  15:04:05.5  13/02/2024\n2  15:09:00.0  01/03/2024\n3  15:1",
        "\u{feff}x,x,\n0.25,12,\nx,x,\n0.75,13,\n",
        "t,gait,note\n1,walk,'=a\n2,run,\"b, c\"\n3,walk,é\n",
        "Rate: 50\nax:0.11,ay:-0.42\nax:0.12,ay:-0.4\nax:1,ay:2\n",
        "12 Sensor 1=5 Sensor 2=6\n13 Sensor 1=7 Sensor 2=8\n",
    ];
    let mut files = Vec::from_iter(tables.iter().map(|table| table.as_bytes().to_vec()));
    files.push(tables[0].encode_utf16().flat_map(u16::to_le_bytes).collect());
    for (descr, order, shape) in [
        ("'<i2'", "False", "(2, 3, 2)"),
        ("'>f4'", "True", "(2L, 3L)"),
        ("'<M8[ms]'", "False", "(3,)"),
        (
            "[(('title', 'a'), '>u2', (2,)), ('', '|V2'), (u'b', [('c', '|b1'), ('d', '<f2')], 2)]",
            "False",
            "(2,)",
        ),
    ] {
        let dict = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}\n");
        files.push([b"\x93NUMPY\x01\0\0\0", dict.as_bytes(), &[1; 24]].concat());
    }
    files.iter().map(|file| [&[0, ROUND_TRIP], &file[..]].concat()).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let (&[first, second], file) = input.split_first_chunk()?;
    let mut file = file.to_vec();
    let is_npy = match Content::of(&file) {
        Content::Npy => true,
        Content::Other => false,
        _ => return None,
    };
    // A header whose length is given as 0 ends with its line.
    if is_npy && file.get(8..10)? == [0, 0] {
        let len = file[10..].iter().position(|&byte| byte == b'\n')? + 1;
        file[8..10].copy_from_slice(&(len as u16).to_le_bytes());
    }
    let options = Csv {
        delimiter: choice(first % 8),
        decimal: choice(first / 8 % 4),
        date_order: choice(first / 32 % 4),
        header_line: (second % 4).checked_sub(1).map(u64::from),
        last_line: choice(second / 4 % 4),
        round: first >= 128,
        labels: Vec::from_iter((second >> 4 == 3).then(|| "b".into())),
    };
    let excluded = if second >> 4 == 1 { vec!["b".into()] } else { Vec::new() };
    let open = |file: &[u8]| open(file, &options, &excluded);
    let found = contents([open(&file).ok()?]);
    // The last pass over a table of text takes what the pass before it accepted.
    let found = if is_npy { found.ok()?? } else { found.unwrap()? };

    if second >> 4 == 2 && !is_npy && file.iter().all(|byte| matches!(byte, b'\n' | b' '..=b'~')) {
        let with_returns = String::from_utf8_lossy(&file).replace('\n', "\r\n");
        assert!(contents([open(with_returns.as_bytes()).unwrap()]).unwrap().unwrap() == found);
    }
    if second >= ROUND_TRIP {
        round_trip(open(&file).unwrap(), is_npy, &found);
    }
    Some(())
}

/// No flag for 0, or for a number past its values.
fn choice<T: ValueEnum>(number: u8) -> Option<T> {
    T::value_variants().get(usize::from(number).checked_sub(1)?).cloned()
}

fn open(file: &[u8], options: &Csv, excluded: &[String]) -> Result<Table> {
    let (region, excluded) = (region(file), Exclusions::new(excluded));
    match Content::of(file) {
        Content::Npy => npy::read(Sequence::Region(region), Vec::new(), &excluded),
        _ => csv::read(vec![("it".into(), region)], options, &excluded, &LIMITS),
    }
}

/// Packs `table` and unpacks it. Unless either is refused, what is written has the same values.
fn round_trip(table: Table, is_npy: bool, expected: &Contents) {
    let Command::Unpack(args) = command(["unpack", "-", "-o", "-"]) else { unreachable!() };
    let (stream, mut written) = (scratch::file(&[]), Vec::new());
    let mut writer = Writer::whole(File::create(stream.path()).unwrap()).unwrap();
    let parts = vec![packing::part("it".into(), table)];
    if packing::write(parts, None, &args.limits, &mut writer).is_err() {
        return;
    }
    writer.finish().unwrap();
    let survey =
        survey::Survey::of(stream.path(), Mode::Strict, args.reading, &args.limits).unwrap();
    let selection = selection::Selection::new(&survey.stream, &survey.index, &args.choice).unwrap();
    let mut labels = expected.iter().flat_map(|(column, _)| column.meaning.labels.values());
    let outcome = match is_npy {
        true if expected.len() > 1 => return,
        true => npy::write(&selection, &mut written),
        // A label that is spelled out may sort elsewhere, and so get another number.
        false if labels.any(|label| terminal::printable(label) != **label) => return,
        // Rows of nothing but text may be taken for more of the header, with a note that says so.
        false if expected.iter().all(|(column, _)| !column.meaning.labels.is_empty()) => return,
        false => {
            let style = csv::TableStyle { delimiter: b',', scales: false, is_verbatim: false };
            csv::TableWriter::start(&selection, style, &mut written).and_then(|mut table| {
                selection.read(|step| match step {
                    Step::Packet(mut packet) => table.add(&mut packet),
                    Step::Notice(_) => Ok(()),
                })
            })
        }
    };
    // A table whose one column is called `[` cannot be told from JSON.
    let is_json = written.starts_with(b"[") || written.starts_with(b"{");
    if outcome.is_err() || is_json && foreign::refuse(&region(&written)).is_err() {
        return;
    }
    let options = Csv {
        delimiter: Some(args::Delimiter::Comma),
        decimal: Some(args::Decimal::Point),
        date_order: None,
        header_line: Some(1),
        last_line: None,
        round: false,
        labels: Vec::new(),
    };
    let again = contents([open(&written, &options, &[]).unwrap()]).unwrap().unwrap();
    let values = |(column, bytes): &(Column, Vec<u8>)| (column.dtype, column.time, bytes.clone());
    let text = String::from_utf8_lossy(&written);
    assert!(again.iter().map(values).eq(expected.iter().map(values)), "{text}");
}
