"""What RLlib's and Ray's parts save, once it is changed: a refusal, or else the same rows."""

import contextlib
import json
import zlib
from pathlib import Path

import batchwire
import numpy as np
import pytest
import rllib_samples  # noqa: F401
from batchwire import rllib
from mutations import altered, damaged
from samples import assert_same
from sharded import buffer, in_this_process, load, numbered  # noqa: F401

STORED = Path(__file__).parents[3] / "tests/data/stored/v2"


def with_json(packet: bytes, key: str) -> list[bytes]:
    """Packets with other JSON under `key`, and checksums that hold."""
    fields = batchwire.unpack(packet)
    texts = (json.dumps(it).encode() for it in altered(json.loads(fields[key].tobytes())))
    return [batchwire.pack(fields | {key: np.frombuffer(text, np.uint8)}) for text in texts]


@pytest.mark.parametrize("name", ["episode", "multi-agent"])
def test_a_changed_episode_is_refused_or_read(name: str) -> None:
    packet = (STORED / f"rllib-{name}.bwire").read_bytes()
    for changed in filter(packet.__ne__, damaged(packet)):
        with pytest.raises(ValueError):
            rllib.unpack_episode(changed)
    kind = type(rllib.unpack_episode(packet))
    for changed in with_json(packet, "structure"):
        with contextlib.suppress(batchwire.DamageError):
            assert type(rllib.unpack_episode(changed)) is kind


def test_a_changed_state_of_rllibs_buffer_gives_its_steps_or_changes_nothing() -> None:
    state = {it: (STORED / f"rllib-buffer-{it}.bwire").read_bytes() for it in ["index", "steps"]}
    states = [state | {key: it} for key in state for it in damaged(state[key])]
    states += [state | {"index": it} for it in with_json(state["index"], "notes")]

    for changed in states:
        replay = rllib.EpisodeReplayBuffer(9, alpha=0.5)
        try:
            replay.set_state(changed)
        except ValueError:
            assert (len(replay), replay.get_num_episodes()) == (0, 0)
        else:
            drawn = {(it.t_started, it.get_return()) for it in replay.sample(8)}
            assert len(replay) == 3 and drawn <= {(1, 0.5), (2, 1.0), (3, 1.5)}


def test_a_changed_checkpoint_of_a_sharded_buffer_gives_its_rows_or_is_refused(
    tmp_path: Path,
) -> None:
    replay = buffer(2)
    replay.extend(numbered(0, 8), streams=[0, 1] * 4)
    replay.save(tmp_path)
    manifest, shard = tmp_path / "manifest", next(tmp_path.glob("shard-1-*"))
    found = json.loads(manifest.read_bytes().splitlines()[0])
    lines = [json.dumps(it).encode() for it in altered(found)]
    changes = {
        manifest: [b"%s\n%08x\n" % (line, zlib.crc32(line)) for line in lines],
        shard: list(damaged(shard.read_bytes())),
    }
    for path, versions in changes.items():
        whole = path.read_bytes()
        for version in versions:
            path.write_bytes(version)
            try:
                loaded = load(tmp_path, min_rows=1, samples_per_insert=None, tolerance=None)
            except ValueError:
                continue
            batch = loaded.sample(8)
            assert len(loaded) == 8 and set(batch["number"]) <= set(range(8))
            assert_same(batch["next"], batch["number"])
        path.write_bytes(whole)
