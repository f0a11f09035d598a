"""RLlib's episodes and its episode replay buffers, beside ours. No Ray process is started.

Each game is played at random as it is measured, so no buffer is given a frame that it has seen.
"""

import gc
import os
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

# Otherwise a call such as `ray.put` would start Ray, which tries outside addresses.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

import gymnasium
import numpy as np
from batchwire import rllib
from episodes import make
from harness import Run, main
from ray import cloudpickle
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.wrappers import atari_wrappers
from ray.rllib.utils import replay_buffers
from timing import Line, race

LONG, SHORT, BATCH = 200, 4, 32


def pong_in_bytes() -> Any:
    skipping = atari_wrappers.MaxAndSkipEnv(make("Pong").env, 4)
    return atari_wrappers.FrameStack(atari_wrappers.WarpFrame(skipping, 84), 4)


def pong_in_floats() -> Any:
    """With RLlib's wrapper for its default stack."""
    return atari_wrappers.wrap_atari_for_new_api_stack(make("Pong").env, framestack=4)


GAMES: dict[str, Callable[[], Any]] = {
    "Pong, 84x84x4 uint8": pong_in_bytes,
    "Pong, 64x64x4 float32": pong_in_floats,
    "CartPole": partial(gymnasium.make, "CartPole-v1"),
}


class Player:
    """Cuts episodes into fragments, as an EnvRunner does."""

    def __init__(self, game: str) -> None:
        self._env = GAMES[game]()
        self._env.reset(seed=0)
        self._env.action_space.seed(0)
        self._episode = self._started()

    def _started(self) -> Any:
        env = self._env
        episode = SingleAgentEpisode(
            observation_space=env.observation_space, action_space=env.action_space
        )
        episode.add_env_reset(*env.reset())
        return episode

    def play(self, steps: int) -> list[Any]:
        fragments = []
        for _ in range(steps):
            action = self._env.action_space.sample()
            obs, reward, terminated, truncated, info = self._env.step(action)
            self._episode.add_env_step(
                obs, action, float(reward), info, terminated=terminated, truncated=truncated
            )
            if self._episode.is_done:
                fragments.append(self._episode)
                self._episode = self._started()
        if len(self._episode):
            fragments.append(self._episode)
            self._episode = self._episode.cut(len_lookback_buffer=1)
        return [fragment.to_numpy() for fragment in fragments]


def episodes(run: Run) -> Iterator[Line]:
    """RLlib's form is the pickle that Ray makes, with its arrays in line."""
    for game in GAMES:
        player = Player(game)
        played = [player.play(LONG) for _ in range(1 if run.small else 10)]
        theirs = [cloudpickle.dumps(fragments, protocol=5) for fragments in played]
        ours = [list(map(rllib.pack_episode, fragments)) for fragments in played]
        for fragments, packets in zip(played, ours, strict=True):
            for fragment, found in zip(fragments, map(rllib.unpack_episode, packets), strict=True):
                assert np.array_equal(found.get_observations(), fragment.get_observations())
        their_bytes = sum(map(len, theirs)) / len(played)
        our_bytes = sum(len(packet) for packets in ours for packet in packets) / len(played)
        times = race(
            {
                "pickle": partial(cloudpickle.dumps, played[-1], protocol=5),
                "pack": partial(each, rllib.pack_episode, played[-1]),
                "unpickle": partial(pickle.loads, theirs[-1]),
                "unpack": partial(each, rllib.unpack_episode, ours[-1]),
            }
        )
        sizes = [f"{their_bytes:,.0f}", f"{our_bytes:,.0f}", f"{their_bytes / our_bytes:.1f}"]
        yield [game, *sizes, *(f"{seconds * 1e3:.2f}" for seconds in times.values())]


def each(call: Callable[[Any], object], items: list[Any]) -> list[object]:
    return list(map(call, items))


class Timed:
    """A buffer, and the time that each kind of call to it has taken."""

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer
        self.seconds: dict[str, float] = defaultdict(float)

    def call(self, name: str, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = call(*arguments, **options)
        self.seconds[name] += time.perf_counter() - start
        return result

    def train_step(self, fragments: list[Any], errors: Any) -> None:
        """What one step of DQN asks of its buffer."""
        buffer = self.buffer
        self.call("short", buffer.add, fragments)
        drawn = self.call("sample", buffer.sample, BATCH, n_step=1, beta=0.4, sample_episodes=True)
        assert len(drawn) == BATCH
        self.call("rest", buffer.get_metrics)
        if errors is not None:
            self.call("rest", buffer.update_priorities, errors)


def buffers(run: Run) -> Iterator[Line]:
    """Full buffers take turns. The times are means, since eviction costs only now and then."""
    capacity, long_adds, steps = (1_500, 3, 50) if run.small else (10_000, 20, 500)
    rng = np.random.default_rng(0)
    for game in GAMES:
        player = Player(game)
        pairs = {
            "prioritised": (
                Timed(replay_buffers.PrioritizedEpisodeReplayBuffer(capacity, alpha=0.6)),
                Timed(rllib.EpisodeReplayBuffer(capacity, alpha=0.6)),
            ),
            "uniform": (
                Timed(replay_buffers.EpisodeReplayBuffer(capacity, batch_length_T=0)),
                Timed(rllib.EpisodeReplayBuffer(capacity, alpha=0)),
            ),
        }
        turns = [(kind, timed) for kind, pair in pairs.items() for timed in pair]
        for number in range(-capacity // LONG, long_adds):
            fragments = player.play(LONG)
            # Whichever goes first finds the frames in the cache, so the order alternates.
            turns = turns[1:] + turns[:1]
            for _, timed in turns:
                timed.call("fill" if number < 0 else "long", timed.buffer.add, fragments)
        for _, timed in turns:
            # RLlib imports scipy.signal in its first sample, which takes half a second.
            timed.buffer.sample(BATCH, n_step=1, sample_episodes=True)
            timed.buffer.get_metrics()
        # A full garbage collection of all that Ray imports would hit one side at random.
        gc.collect()
        gc.freeze()
        for _ in range(steps):
            fragments, errors = player.play(SHORT), rng.random(BATCH)
            turns = turns[1:] + turns[:1]
            for kind, timed in turns:
                timed.train_step(fragments, errors if kind == "prioritised" else None)
        for kind, pair in pairs.items():
            cells = []
            for names, count in [
                (["long"], long_adds),
                (["short"], steps),
                (["sample"], steps),
                (["short", "sample", "rest"], steps),
            ]:
                theirs, ours = (sum(it.seconds[name] for name in names) / count for it in pair)
                cells.append(f"{theirs / ours:.1f} ({theirs * 1e3:.2f}, {ours * 1e3:.2f})")
            yield [game, kind, *cells]


if __name__ == "__main__":
    sizes = ["RLlib's bytes", "ours", "ratio"]
    calls = [f"add {LONG} steps", f"add {SHORT} steps", f"sample({BATCH})", "a step of DQN"]
    main(
        {
            episodes: [f"{LONG} steps of", *sizes, "pickle ms", "pack", "unpickle", "unpack"],
            buffers: ["our speed over RLlib's (its ms, ours)", "draws", *calls],
        }
    )
