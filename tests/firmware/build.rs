//! Links each target with its board's memory map.

fn main() {
    let target = std::env::var("TARGET").expect("cargo sets TARGET");
    let board = match target.split('-').next() {
        Some("thumbv6m") => "microbit",
        Some("thumbv7em") => "mps2",
        Some("riscv32imac") => "virt",
        _ => panic!("there is no board for {target}"),
    };
    println!("cargo::rustc-check-cfg=cfg(board, values(\"microbit\", \"mps2\", \"virt\"))");
    println!("cargo::rustc-cfg=board=\"{board}\"");
    println!("cargo::rustc-link-search={}/memory/{board}", env!("CARGO_MANIFEST_DIR"));
    if board == "virt" {
        println!("cargo::rustc-link-arg=-Tmemory.x");
    }
    println!("cargo::rustc-link-arg=-Tlink.x\ncargo::rustc-link-arg=-Tdefmt.x");
    println!("cargo::rerun-if-changed=memory");
}
