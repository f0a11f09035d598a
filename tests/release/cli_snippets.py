"""`cli_snippets.py PAGE CLI`: runs the page's shell snippets one after another."""

import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import tty
from collections.abc import Callable
from pathlib import Path

PORT = "/dev/ttyACM0"
# What the release's own firmware sent.
UART = Path(__file__).parents[1] / "data/stored/v1/firmware-rust.uart"


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the recorder has not saved what it was sent"
        time.sleep(0.01)


def record(line: str) -> None:
    """With a pseudo-terminal for the device, and Ctrl-C once all that it sent is saved."""
    device, port = pty.openpty()
    tty.setraw(port)
    words, sent = shlex.split(line.replace(PORT, os.ttyname(port))), UART.read_bytes()
    saved = Path(words[words.index("-o") + 1])
    # A background job's shell ignores Ctrl-C, and the recorder would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(words) as recorder, open(device, "wb") as uart:
        try:
            wait_until(saved.exists)
            uart.write(sent)
            uart.flush()
            wait_until(lambda: saved.read_bytes() == sent)
        finally:
            recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0, line


page, cli = map(Path, sys.argv[1:])
lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text())).splitlines()
assert lines, f"{page} has no shell snippets"
os.environ["PATH"] = f"{cli.resolve().parent}{os.pathsep}{os.environ['PATH']}"
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("log.csv").write_text("time,speed\n0,1.5\n1,2.5\n")
    for line in lines:
        print("+", line, flush=True)
        if PORT in line:
            record(line)
        else:
            subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)
    for name in re.findall(r"(?:-o|--plot) (\S+)", "\n".join(lines)):
        assert Path(name).stat().st_size, f"{name} is empty"
