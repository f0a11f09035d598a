"""The sharded replay buffer on Ray. Its logic is tested without Ray, in ../test_sharded_*.py."""

import numpy as np
from batchwire.ray._replay import ReplayBuffer


def test_rows_come_back_as_transitions():
    with ReplayBuffer(shards=2, max_bytes=64 << 20) as replay:
        rows = {"obs": np.arange(40), "reward": np.ones(40, np.float32)}
        ids = replay.extend(rows, streams=np.arange(40) % 4)
        batches = replay.transitions(64, n_step=3, from_last=[], prioritized=True)
        for _, s in zip(range(20), batches, strict=False):
            assert (ids[s.batch["obs"]] == s.ids).all()
            assert (s.steps == np.minimum(3, 10 - s.batch["obs"] // 4)).all()
            replay.update_priorities(s.ids, s.batch["obs"] / 10)
        assert replay.status().rows == (20, 20)
