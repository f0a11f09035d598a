#!/usr/bin/env python3
"""Compiles each kernel source to the PTX beside it.

With --check, changes nothing and checks the committed PTX.

It needs the packages of requirements.txt, and no toolkit or GPU.
"""

import argparse
import ctypes
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).parent
SOURCES = [HERE / "decode.cu", HERE / "sums.cu", HERE / "../tests/kernels/add.cu"]
OPTIONS = [b"--gpu-architecture=compute_75", b"--std=c++17", b"--include-path=" + bytes(HERE)]
ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90"]


def installed(package: str, name: str) -> str:
    """The path of one file of a package."""
    try:
        files = metadata.files(package) or []
    except metadata.PackageNotFoundError:
        sys.exit(f"{package} is missing: pip install -r {HERE / 'requirements.txt'}")
    return next(str(file.locate()) for file in files if file.name == name)


def compile_source(path: Path) -> bytes:
    # NVRTC opens its builtins by name, and finds them only if they are loaded already.
    ctypes.CDLL(installed("nvidia-cuda-nvrtc-cu11", "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(installed("nvidia-cuda-nvrtc-cu11", "libnvrtc.so.11.2"))
    program = ctypes.c_void_p()

    def output(what: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        if getattr(nvrtc, f"nvrtcGet{what}")(program, text):
            sys.exit(f"NVRTC gave no {what}")
        return text.value

    source, name = path.read_bytes(), path.name.encode()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, name, 0, None, None):
        sys.exit("NVRTC could not create a program")
    options = (ctypes.c_char_p * len(OPTIONS))(*OPTIONS)
    if nvrtc.nvrtcCompileProgram(program, len(OPTIONS), options):
        sys.exit(output("ProgramLog").decode())
    return output("PTX").rstrip() + b"\n"


def check(source: Path, ptx: Path) -> None:
    if ptx.read_bytes() != compile_source(source):
        sys.exit(f"{ptx.name} is not what {source.name} compiles to: run {__file__}")
    ptxas = installed("nvidia-cuda-nvcc-cu11", "ptxas")
    strict = ["--warning-as-error", "--warn-on-spills", "--warn-on-local-memory-usage"]
    for architecture in ARCHITECTURES:
        command = [ptxas, *strict, f"--gpu-name={architecture}", "-o", os.devnull, str(ptx)]
        if subprocess.run(command).returncode:
            sys.exit(f"ptxas refuses {ptx.name} for {architecture}")
    print(f"{ptx.name} agrees with its source; ptxas accepts it for {', '.join(ARCHITECTURES)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_check = parser.parse_args().check
    for source in SOURCES:
        ptx = source.with_suffix(".ptx")
        if only_check:
            check(source, ptx)
        else:
            ptx.write_bytes(compile_source(source))


if __name__ == "__main__":
    main()
