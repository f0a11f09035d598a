#!/usr/bin/env python3
"""Makes the archive with which firmware uses batchwire from C, with no Rust installed."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FFI = HERE.parent
ROOT = FFI.parent.parent
MANIFEST = ["--locked", "--manifest-path", str(FFI / "Cargo.toml")]

# batchwire-config.cmake and cpu.c know the same names.
TARGETS = {
    "cortex-m0": "thumbv6m-none-eabi",
    "cortex-m4f": "thumbv7em-none-eabihf",
    "cortex-m33": "thumbv8m.main-none-eabihf",
    "rv32imac": "riscv32imac-unknown-none-elf",
}


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_targets() -> None:
    def is_installed(target: str) -> bool:
        folder = output_of("rustc", "--print", "target-libdir", "--target", target)
        return Path(folder.strip()).is_dir()

    if missing := [target for target in TARGETS.values() if not is_installed(target)]:
        sys.exit(f"error: Rust lacks some targets. Run: rustup target add {' '.join(missing)}")


def copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def add_libraries(tree: Path, target_dir: Path) -> None:
    targets = [f"--target={target}" for target in TARGETS.values()]
    output_of(
        "cargo", "build", *MANIFEST, "--profile=firmware", f"--target-dir={target_dir}", *targets
    )
    for cpu, target in TARGETS.items():
        copy(target_dir / target / "firmware/libbatchwire.a", tree / "lib" / cpu / "libbatchwire.a")


def add_cmake_package(tree: Path, version: str) -> None:
    for name in ["batchwire-config.cmake", "batchwire-config-version.cmake", "cpu.c"]:
        destination = tree / "lib/cmake/batchwire" / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.write_text((HERE / name).read_text().replace("@VERSION@", version))


def add_example(tree: Path) -> None:
    shutil.copytree(HERE / "example", tree / "example")
    for name in ["collect.c", "board.h", "board.c", "link.ld"]:
        copy(ROOT / "tests/c/firmware" / name, tree / "example" / name)
    for board in ["microbit", "mps2"]:
        name = f"memory/{board}/memory.x"
        copy(ROOT / "tests/firmware" / name, tree / "example" / name)


def add_licenses(tree: Path, packages: list[dict[str, Any]]) -> None:
    """Ours, and those of the crates whose code the libraries hold."""
    for path in ROOT.glob("LICENSE-*"):
        copy(path, tree / path.name)
    options = ["--edges=normal,no-proc-macro", "--prefix=none", f"--target={TARGETS['cortex-m0']}"]
    lines = output_of("cargo", "tree", *MANIFEST, *options).splitlines()
    linked = {line.split()[0] for line in lines}
    for package in packages:
        if package["source"] and package["name"] in linked:
            folder = Path(package["manifest_path"]).parent
            for path in filter(
                Path.is_file, [*folder.glob("LICENSE*"), *folder.glob("LICENSES/*")]
            ):
                copy(path, tree / "licenses" / package["name"] / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("dist"), help="the folder to write to")
    out = parser.parse_args().out
    check_targets()
    platform = f"--filter-platform={TARGETS['cortex-m0']}"
    metadata = json.loads(output_of("cargo", "metadata", "--format-version=1", platform, *MANIFEST))
    version = next(it["version"] for it in metadata["packages"] if it["name"] == "batchwire-ffi")
    name = f"batchwire-c-{version}"
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, name)
        add_libraries(tree, Path(metadata["target_directory"]))
        shutil.copytree(FFI / "include", tree / "include")
        add_cmake_package(tree, version)
        add_example(tree)
        add_licenses(tree, metadata["packages"])
        copy(HERE / "README.md", tree / "README.md")
        print(shutil.make_archive(str(out / name), "gztar", scratch, name))


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
