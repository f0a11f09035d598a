use crate::arrays::npy;
use crate::folder::Folder;

#[test]
fn an_existing_file_is_replaced_only_with_force_and_only_by_a_whole_one() {
    let folder = Folder::with("a.bwire", "old");
    folder.pipe(b"x\n1\n", "pack - -o a.bwire").fails(&["exists", "--force"]);
    folder.pipe(b"x\n1\nword\n", "pack - -o a.bwire --force").fails(&["word"]);
    assert_eq!((folder.read("a.bwire"), folder.names()), (b"old".into(), vec!["a.bwire".into()]));
    assert_eq!(folder.pipe(b"x\n1\n", "pack - -o a.bwire --force").ok().stderr, "");
    assert_eq!(folder.load("a.bwire").slice::<i64>("x").unwrap(), [1]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_the_old_file_whole_and_nothing_else() {
    use crate::folder::{Outcome, interrupt, wait_until};

    let folder = Folder::with("a.bwire", "old");
    let mut child = folder.command("pack - -o a.bwire --force").spawn().unwrap();
    let _still_open = child.stdin.take();
    wait_until(|| folder.names().len() == 2);
    interrupt(&child);
    Outcome::from(child.wait_with_output().unwrap()).exits(130, &[]);
    assert_eq!((folder.read("a.bwire"), folder.names()), (b"old".into(), vec!["a.bwire".into()]));
}

#[cfg(unix)]
#[test]
fn a_write_that_finds_no_room_leaves_the_old_file_whole() {
    use crate::folder::{Outcome, PROGRAM};

    let folder = Folder::with("a.npy", "old");
    folder.pipe(&npy("'|u1'", "(300000,)", &[0; 300_000]), "pack - -o a.bwire").ok();
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" unpack a.bwire -o a.npy --force";
    let mut shell = std::process::Command::new("sh");
    let output = shell.args(["-c", script, PROGRAM]).current_dir(folder.path("")).output();
    Outcome::from(output.unwrap()).fails(&["cannot write", "a.npy"]);
    assert_eq!(folder.read("a.npy"), b"old");
    assert_eq!(folder.names(), ["a.bwire", "a.npy"]);
}

#[test]
fn a_reader_that_stops_early_is_no_failure() {
    let folder = Folder::new();
    folder.pipe(&npy("'|u1'", "(900000,)", &[0; 900_000]), "pack - -o a.bwire").ok();
    let mut child = folder.command("unpack a.bwire --format csv -o -").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn completions_know_the_flags() {
    assert!(Folder::new().run("completions bash").text().contains("--salvage"));
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    for (line, cause) in [
        ("pack a.npy --rows 0 -o a.bwire", "--rows"),
        ("pack - - -o a.bwire", "only once"),
        ("unpack a.bwire -o a.xlsx", "--format"),
        ("stats a.bwire --json --plot -", "standard output"),
    ] {
        Folder::new().run(line).exits(2, &[cause]);
    }
}
