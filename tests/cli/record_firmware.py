"""Records a firmware from a pseudo-terminal.

Usage: record_firmware.py PROGRAM RECORDING TARGET ELF
"""

import os
import select
import signal
import subprocess
import sys
import termios
import time
import tty
from pathlib import Path

program, recording, target, elf = sys.argv[1:]
recording = Path(recording)


def wait_until(is_done):
    deadline = time.monotonic() + 120
    while not is_done():
        assert recorder.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


# QEMU and the CLI each open a terminal by its name, so this is the cable between two.
board_cable, board = os.openpty()
host_cable, host = os.openpty()
tty.setraw(board)
settings = termios.tcgetattr(board)
settings[tty.OFLAG] = 0
termios.tcsetattr(board, termios.TCSANOW, settings)

# A shell ignores Ctrl-C for its background jobs, and the CLI would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
recorder = subprocess.Popen([program, "record", os.ttyname(host), "-o", recording])
try:
    wait_until(recording.exists)
    command = ["tests/firmware/run", target, elf, os.ttyname(board)]
    qemu = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    sent = b""
    while qemu.poll() is None or select.select([board_cable], [], [], 0)[0]:
        if select.select([board_cable], [], [], 0.05)[0]:
            piece = os.read(board_cable, 1024)
            sent += piece[: os.write(host_cable, piece)]
    assert qemu.returncode == 0
    wait_until(lambda: recording.read_bytes() == sent)
finally:
    recorder.send_signal(signal.SIGINT)
assert recorder.wait(timeout=120) == 0
