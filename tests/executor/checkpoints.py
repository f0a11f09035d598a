"""`checkpoints.py PROGRAM` passes a checkpoint from Python's safetensors to ours, and back."""

import subprocess
import sys
import tempfile
import zlib

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

names = [
    "bool",
    "f16",
    "f32",
    "f64",
    *(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)),
]
dtypes = {name: name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}" for name in names}
sent = {f"model/{name}": np.array([[0], [1], [100]], dtype) for name, dtype in dtypes.items()}
sent['model/"é"\n'] = np.array(2.5, "f4")
sent["model/empty"] = np.zeros((0, 2), "f4")


def metadata(step, tensors):
    covered = step.encode() + b"".join(tensors[name].tobytes() for name in sorted(tensors))
    return {"global_step": step, "batchwire_crc32": f"{zlib.crc32(covered):08x}"}


flipped = {name: np.flip(array) for name, array in sent.items()}
with tempfile.TemporaryDirectory() as folder:
    for text, step in [(metadata("41", sent), "42"), ({"global_step": "7"}, "8"), (None, "1")]:
        save_file(sent, f"{folder}/in", text)
        subprocess.run([sys.argv[1], f"{folder}/in", f"{folder}/out"], check=True)
        with safe_open(f"{folder}/out", "numpy") as stored:
            assert stored.metadata() == metadata(step, flipped)
            assert set(stored.keys()) == set(sent)
            for name, array in flipped.items():
                np.testing.assert_array_equal(stored.get_tensor(name), array, strict=True)
print("Python's safetensors and the executor open each other's checkpoints")
