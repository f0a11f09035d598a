"""Uses the package as it is installed in this Python, and checks what was installed with it.

With --gpu, it also decodes on device 0.
"""

import importlib.metadata
import sys

import batchwire
import numpy as np

frames = np.tile(np.arange(84, dtype=np.uint8), (32, 84, 1))
packet = batchwire.pack({"obs": frames, "reward": np.arange(32.0)})
assert len(packet) < frames.nbytes / 10
batch = batchwire.unpack_concat([packet, packet])
np.testing.assert_array_equal(batch["obs"], np.concatenate([frames, frames]))
np.testing.assert_array_equal(batch["reward"], np.arange(64.0) % 32)

if sys.argv[1:] == ["--gpu"]:
    on_device = batchwire.unpack_concat([packet, packet], device="cuda")["obs"]
    assert isinstance(on_device, batchwire.DeviceArray)
    np.testing.assert_array_equal(np.asarray(on_device), batch["obs"])

package = importlib.metadata.distribution("batchwire")
files = {file.name: file for file in package.files}
assert "py.typed" in files and "_native.pyi" in files
assert "Permission is hereby granted" in files["LICENSE-MIT"].read_text()
assert "Apache License" in files["LICENSE-APACHE"].read_text()
assert "batchwire.pack(" in package.metadata["Description"]
