"""The frameworks' saved buffers, once they are changed: a refusal, or else the same rows."""

import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from batchwire.sb3 import ReplayBuffer
from batchwire.torchrl import Storage
from mutations import altered, damaged

STORED = Path(__file__).parents[4] / "tests/data/stored/v2"
ARCHIVE = (STORED / "torchrl-storage.zip").read_bytes()


def loaded(archive: bytes, folder: Path) -> Any:
    """The storage, or None if it is refused."""
    (folder / "batchwire.zip").write_bytes(archive)
    storage = Storage(6)
    try:
        storage.loads(folder)
    except ValueError:
        assert len(storage) == 0
        return None
    return storage


@pytest.mark.filterwarnings("ignore:Overlapped entries")  # zipfile's
def test_torchrls_damaged_archive_gives_its_rows_or_is_refused(tmp_path: Path) -> None:
    expected = loaded(ARCHIVE, tmp_path)[:]
    # The ZIP file's directory has no checksum, so it gets as many changes as all the rest.
    at = ARCHIVE.index(b"PK\1\2")
    for archive in [*damaged(ARCHIVE), *(ARCHIVE[:at] + it for it in damaged(ARCHIVE[at:]))]:
        if (storage := loaded(archive, tmp_path)) is not None:
            assert len(storage) == 6 and (storage[:] == expected).all()


def test_torchrls_archive_with_another_index_is_read_or_refused(tmp_path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(ARCHIVE)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    refused = 0
    for index in altered(json.loads(members["storage.json"])):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in (members | {"storage.json": json.dumps(index).encode()}).items():
                archive.writestr(name, content)
        refused += loaded(file.getvalue(), tmp_path) is None
    assert refused


def test_sb3s_changed_state_gives_its_samples_or_is_refused() -> None:
    # Damage to the pickle's own opcodes is for Python to find, so only what they hold is changed.
    original = pickle.loads((STORED / "sb3-buffer.pickle").read_bytes())
    state = original.__getstate__()
    restore, (rows,) = original.storage.__reduce__()

    def sample(buffer: Any) -> Any:
        np.random.seed(0)
        return [it for it in buffer.sample(16) if it is not None]

    def check(name: str, make: Any, value: Any) -> None:
        buffer = ReplayBuffer.__new__(ReplayBuffer)
        try:
            buffer.__setstate__(state | {"attributes": state["attributes"] | {name: make(value)}})
        except ValueError:
            return
        assert all(map(torch.equal, sample(buffer), sample(original))), name

    for changed in damaged(rows):
        check("storage", restore, changed)
    for name, value in state["attributes"].items():
        if isinstance(value, int | float):
            check(name, type(value), not value if isinstance(value, bool) else value + 1)
