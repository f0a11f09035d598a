"""`device=` where there is no GPU. The tests with one are in cuda-adapter/tests/python."""

import os
import subprocess
import sys

import numpy as np
import pytest
from batchwire import ReplayBuffer, pack, unpack, unpack_concat
from samples import assert_same

NO_DRIVER = """
import batchwire, numpy as np
buffer = batchwire.ReplayBuffer(1 << 20)
buffer.extend(np.arange(4))
packet = batchwire.pack(np.arange(4))
for call, argument in [(buffer.sample, 1), (batchwire.unpack, packet)]:
    try:
        call(argument, device="cuda")
    except RuntimeError as error:
        print(error)
"""


def test_with_no_driver_the_error_says_so(tmp_path):
    # The loader stops at the first file of that name, whatever the machine has.
    (tmp_path / "libcuda.so.1").touch()
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    command = [sys.executable, "-c", NO_DRIVER]
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert [line[:16] for line in said.stdout.splitlines()] == ["no NVIDIA driver"] * 2


def test_the_cpu_by_name_gives_numpys_arrays():
    array = np.arange(6).reshape(3, 2)
    buffer, out = ReplayBuffer(1 << 20), np.empty_like(array)
    buffer.extend(array)
    assert_same(unpack(pack(array), device="cpu"), array)
    assert_same(buffer.get([0, 1, 2], device="cpu"), array)
    assert unpack_concat([pack(array)], out=out, device="cpu") is out
    assert (buffer.mirror_nbytes, buffer.max_mirror_bytes) == (0, None)


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "CUDA", "", 0, b"cuda"])
def test_what_is_no_device_is_refused(device):
    with pytest.raises(ValueError if isinstance(device, str) else TypeError, match="^device: "):
        unpack(pack(np.arange(3)), device=device)


def test_out_must_be_on_the_device_that_is_named():
    with pytest.raises(ValueError, match="out is in the CPU's memory, and device is 'cuda:0'"):
        unpack_concat([pack(np.arange(3))], out=np.arange(3), device="cuda:0")
