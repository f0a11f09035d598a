//! Input that is over a limit.

use batchwire::{ArrayView, Limit, Limits, Nested, Packer, rllib};

use crate::arrays::npy;
use crate::folder::{Folder, packets};

#[test]
fn a_stream_over_a_limit_is_no_damage_and_the_refusal_names_the_flag_that_lets_it_through() {
    let one = ArrayView::vector(&[1u8]);
    let raised = [Limit::Fields, Limit::Rank, Limit::Depth];
    let limits = raised.into_iter().fold(Limits::DEFAULT, |all, limit| all.with(limit, 2000));
    let pack = |value: Nested<_>| Packer::new().with_limits(limits).pack(&value).unwrap().to_vec();
    let deep = (0..33).fold(Nested::Leaf(one), |inner, _| Nested::dict([("a", inner)]));
    for (name, least, by_default, stream) in [
        ("fields", 1025, true, pack(Nested::tuple(vec![one; 1025]))),
        ("rank", 9, true, pack(ArrayView::new(&[1u8], &[1; 9]).unwrap().into())),
        ("depth", 33, true, pack(deep)),
        ("decoded_bytes", 8, false, packets(0, 2).concat()),
        ("sources", 2, false, [packets(0, 1), packets(1, 1)].concat().concat()),
    ] {
        let (folder, remedy) = (Folder::with("a.bwire", stream), format!("--limit {name}=N"));
        let under = if by_default { "".into() } else { format!("--limit {name}={}", least - 1) };
        for line in [
            "unpack a.bwire --source 0 --format csv -o -",
            "unpack a.bwire --source 0 --format csv -o - --salvage",
            "inspect a.bwire",
            "stats a.bwire --source 0",
        ] {
            let over = format!("over the limit of {}", least - 1);
            folder.run(&format!("{line} {under}")).fails(&[&over, &remedy]);
            assert_eq!(folder.run(&format!("{line} --limit {name}={least}")).ok().stderr, "");
        }
    }
}

#[test]
fn a_file_over_a_limit_is_packed_once_the_limit_is_raised() {
    let names = Vec::from_iter((0..1030).map(|column| format!("c{column}")));
    let folder = Folder::with("wide.csv", format!("{}\n{}1\n", names.join(","), "1,".repeat(1029)));
    folder.write("deep.npy", npy("'|u1'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", &[1]));
    folder.write("deep.b64", rllib::pack(ArrayView::new(&[1u8], &[1; 9]).unwrap()).unwrap());
    for (input, name, least) in [
        ("wide.csv", "fields", 1030),
        ("wide.npz", "fields", 1030),
        ("wide.safetensors", "fields", 1030),
        ("deep.npy", "rank", 9),
        ("deep.b64", "rank", 9),
    ] {
        let flag = format!("--limit {name}={least}");
        if !folder.path(input).exists() {
            folder.run(&format!("unpack a.bwire {flag} -o {input}")).ok();
        }
        let line = format!("pack {input} --force -o a.bwire");
        folder.run(&line).fails(&["over the limit", &format!("--limit {name}=N raises it")]);
        folder.run(&format!("{line} {flag}")).ok();
    }
}

#[test]
fn a_limit_that_cannot_be_set_is_refused_with_the_reason() {
    let folder = Folder::with("a.npy", npy("'|u1'", &format!("({})", "1,".repeat(33)), &[1]));
    folder.run("pack a.npy -o a.bwire").fails(&["--limit rank goes no higher than 32"]);
    for (flag, reason) in [
        ("rank=33", "no higher than 32"),
        ("rows=1", "decoded_bytes, "),
        ("packet_bytes=1", "--packet-limit"),
        ("fields", "NAME=N"),
        ("fields=-1", "no count"),
    ] {
        folder.run(&format!("inspect a.bwire --limit {flag}")).exits(2, &[reason]);
    }
}
