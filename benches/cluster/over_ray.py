"""`batchwire.ray` beside plain NumPy arrays, between two nodes. This process is the learner."""

import functools
import itertools
import os
import statistics
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import batchwire
import batchwire.ray
import numpy as np
import ray
from harness import Run, main
from numpy.typing import NDArray
from scipy.stats import chi2_contingency  # type: ignore[import-untyped]
from timing import Line
from transitions import ENVIRONMENTS, FIRST, INTERLEAVED, Recording, Rows
from two_nodes import FAR, cpu_ticks, network_bytes, store_bytes, two_nodes

# A usual game, and one that scrolls and so packs the worst.
GAMES = ["MsPacman", "Enduro"]
BATCH = 256
PREFETCH = 4
# Ray sends a result of up to 100 KiB in the call's reply, and a larger one through the store.
PIECES = 4
TURN_SECONDS = 0.6
N_STEP: dict[str, Any] = {"n_step": 3, "from_last": ["next_obs", "done"], "prioritized": True}


class Speed(NamedTuple):
    rows_a_second: float
    bytes_a_row: float


def games(run: Run) -> Iterator[tuple[str, Recording]]:
    return ((game, run.recording(game)) for game in (["MsPacman"] if run.small else GAMES))


def raw_bytes(rows: Rows) -> float:
    return sum(array.nbytes for array in rows.values()) / len(rows["obs"])


def assert_same(found: Rows, expected: Rows) -> None:
    assert found.keys() == expected.keys()
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


def settle() -> None:
    """Waits for the transfers of batches that were prefetched."""
    while True:
        before = network_bytes()
        time.sleep(0.05)
        if network_bytes() - before < 20_000:
            return


def race(run: Run, streams: Mapping[str, Iterator[object]]) -> dict[str, Speed]:
    """Takes batches from the streams, interleaved, and returns the medians.

    A turn starts and ends with a full prefetch queue, so it pays for as many batches as it takes.
    """

    def turn(stream: Iterator[object]) -> Speed:
        sent = network_bytes()
        # Batches that were already prefetched would otherwise be timed as free.
        for _ in range(PREFETCH + 1):
            next(stream)
        start, batches = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < TURN_SECONDS:
            next(stream)
            batches += 1
        settle()
        each = (network_bytes() - sent) / (batches + PREFETCH + 1)
        return Speed(batches * BATCH / seconds, each / BATCH)

    rounds = [
        {name: turn(stream) for name, stream in streams.items()}
        for _ in range(3 if run.small else 6)
    ][1:]
    return {
        name: Speed(*map(statistics.median, zip(*(it[name] for it in rounds), strict=True)))
        for name in streams
    }


def prefetched(ask: Callable[[], Any], take: Callable[[Any], Rows]) -> Iterator[Rows]:
    """Keeps calls under way, and has Ray fetch their results while the learner is busy."""
    ahead = deque(ask() for _ in range(PREFETCH))
    while True:
        ahead.append(ask())
        refs = [ref for it in ahead for ref in (it if isinstance(it, list) else [it])]
        ray.wait(refs, num_returns=len(refs), timeout=0)
        yield take(ahead.popleft())


def speed_lines(game: str, speeds: dict[str, Speed], raw: float) -> Iterator[Line]:
    for name, (rate, size) in speeds.items():
        ratio = rate / speeds["NumPy"].rows_a_second
        yield [game, name, f"{rate:,.0f}", f"{ratio:.2f}", f"{size:,.0f}", f"1/{raw / size:.1f}"]


class Collector:
    """An actor whose environment costs nothing."""

    def __init__(self) -> None:
        self.fragments: deque[Rows] = deque()

    def keep(self, rows: Rows) -> None:
        self.fragments.append({name: array.copy() for name, array in rows.items()})

    def arrays(self) -> Rows:
        self.fragments.rotate(-1)
        return self.fragments[-1]

    def packet(self) -> NDArray[np.uint8]:
        return np.frombuffer(batchwire.pack(self.arrays()), np.uint8)

    def pieces(self) -> list[bytes]:
        split = {name: np.split(array, PIECES) for name, array in self.arrays().items()}
        return [batchwire.pack({name: split[name][at] for name in split}) for at in range(PIECES)]

    def put(self) -> list[Any]:
        return [batchwire.ray.put(self.arrays())]


def actor_to_learner(run: Run) -> Iterator[Line]:
    """Fragments of 256 steps. The peer's learner reads Ray's arrays in place, with no copy."""
    for game, recording in games(run):
        actor = ray.remote(Collector).options(**FAR).remote()
        fragments = [recording.rows(np.arange(BATCH) + 6000 * it, FIRST) for it in range(12)]
        for rows in fragments:
            ray.get(actor.keep.remote(rows))
        in_pieces = actor.pieces.options(num_returns=PIECES)
        ways: dict[str, tuple[Callable[[], Any], Callable[[Any], Rows]]] = {
            "NumPy": (actor.arrays.remote, ray.get),
            "4 returned packets, `get_concat`": (in_pieces.remote, batchwire.ray.get_concat),
            "a returned packet, `get`": (actor.packet.remote, batchwire.ray.get),
            "`put`, `get`": (actor.put.remote, lambda ref: batchwire.ray.get(ray.get(ref)[0])),
        }
        for (ask, take), rows in zip(ways.values(), fragments, strict=False):
            assert_same(take(ask()), rows)
        speeds = race(run, {name: prefetched(*way) for name, way in ways.items()})
        ray.kill(actor)
        yield from speed_lines(game, speeds, raw_bytes(fragments[0]))


class ArrayBuffer:
    """The peer: a uniform replay buffer of plain arrays."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.rows, self.random = capacity, 0, np.random.default_rng(0)
        self.arrays: Rows = {}
        self.out: Rows = {}

    def extend(self, rows: Rows) -> None:
        for name, array in rows.items():
            if name not in self.arrays:
                self.arrays[name] = np.empty((self.capacity, *array.shape[1:]), array.dtype)
                self.out[name] = np.empty((BATCH, *array.shape[1:]), array.dtype)
            self.arrays[name][self.rows : self.rows + len(array)] = array
        self.rows += len(rows["obs"])

    def sample(self) -> Rows:
        # Ray has copied a result before the next call starts, so the arrays can be used again.
        picks = self.random.integers(self.rows, size=BATCH)
        for name, array in self.arrays.items():
            array.take(picks, axis=0, out=self.out[name], mode="clip")
        return self.out


def steps(recording: Recording, rows: int) -> Iterator[tuple[Rows, NDArray[np.int64]]]:
    """32 steps of eight environments at a time, and their streams."""
    for numbers in np.arange(rows).reshape(-1, BATCH):
        yield recording.rows(numbers, INTERLEAVED), numbers % ENVIRONMENTS


def far_buffer(shards: int, **options: Any) -> batchwire.ray.ReplayBuffer:
    return batchwire.ray.ReplayBuffer(
        shards=shards, max_bytes=1 << 30, seed=0, actor_options=FAR, **options
    )


def learn_from(replay: batchwire.ray.ReplayBuffer) -> Iterator[object]:
    """What an Ape-X learner asks of its buffer."""
    errors = np.random.default_rng(0).random(BATCH)
    for sample in replay.transitions(BATCH, prefetch=PREFETCH, **N_STEP):
        replay.update_priorities(sample.ids, errors)
        yield sample


def sampling(run: Run) -> Iterator[Line]:
    """Batches of 256 from a buffer on the other node. The peer's are always uniform rows."""
    count = BATCH * (16 if run.small else 80)
    for game, recording in games(run):
        peer = ray.remote(ArrayBuffer).options(**FAR).remote(count)
        with far_buffer(1) as one, far_buffer(2) as two:
            ids: dict[Any, list[int]] = {one: [], two: []}
            for rows, streams in steps(recording, count):
                ray.get(peer.extend.remote(rows))
                for replay, added in ids.items():
                    added += replay.extend(rows, streams=streams, ends=rows["done"]).tolist()
            for replay, added in ids.items():
                batch, drawn = replay.sample(BATCH, return_ids=True)
                numbers = np.array([added.index(it) for it in drawn.tolist()])
                assert_same(batch, recording.rows(numbers, INTERLEAVED))
            contenders: dict[str, Iterator[object]] = {
                "NumPy": prefetched(peer.sample.remote, ray.get),
                "1 shard": one.batches(BATCH, prefetch=PREFETCH),
                "2 shards": two.batches(BATCH, prefetch=PREFETCH),
                "1 shard, 3 steps by priority, updated": learn_from(one),
            }
            speeds = race(run, contenders)
        ray.kill(peer)
        yield from speed_lines(game, speeds, raw_bytes(rows))


class Keeper:
    """Puts packets, and never releases their refs."""

    def __init__(self, packet: bytes) -> None:
        self.packet = packet
        self.refs: list[Any] = []

    def put(self, count: int) -> list[Any]:
        self.refs += [batchwire.ray.put(self.packet) for _ in range(count)]
        return self.refs[-count:]


def store_memory(run: Run) -> Iterator[Line]:
    """The growth of both stores in MB, while both processes hold every ref."""
    packet = batchwire.pack(run.recording().rows(np.arange(32), FIRST))
    puts, at_once = 2000 if run.small else 10_000, 20
    actor = ray.remote(Keeper).options(**FAR).remote(packet)
    for take in batchwire.ray.get_and_free, batchwire.ray.get:
        before, held, growth = store_bytes(), [], []
        for done in range(at_once, puts + 1, at_once):
            held += ray.get(actor.put.remote(at_once))
            take(held[-at_once:])
            if done in (puts // 10, puts // 2, puts):
                growth.append(f"{(store_bytes() - before) / 1e6:.1f}")
        yield [f"`{take.__name__}`", f"{puts:,}", f"{len(packet):,}", *growth]


def fairness(run: Run) -> Iterator[Line]:
    """Compares each row's draws and weight with those from one local buffer."""
    streams = np.repeat(np.arange(4), 16)
    # The lightest shard gets a 1,111th of the draws, which is still dozens for each of its rows.
    priorities = np.random.default_rng(0).uniform(1, 2, len(streams))
    priorities *= (10.0**streams / np.bincount(streams, priorities)[streams]) * 16
    rows, batches, size = {"row": np.arange(len(streams))}, 50 if run.small else 400, 4096
    local = batchwire.ReplayBuffer(1 << 20, alpha=1, seed=1)
    local.extend(rows, priorities=priorities)
    with far_buffer(4, alpha=1) as replay:
        replay.extend(rows, streams=streams, priorities=priorities)
        assert replay.status().rows == (16,) * 4
        sharded = replay.batches(size, prioritized=True, prefetch=PREFETCH)
        single = (local.sample_prioritized(size) for _ in itertools.count())
        counts, weights = np.zeros((2, len(streams))), np.zeros((2, len(streams)))
        for side, draws in enumerate([sharded, single]):
            for batch, _, weight in itertools.islice(draws, batches):
                counts[side] += np.bincount(batch["row"], minlength=len(streams))
                weights[side, batch["row"]] = weight
    test = chi2_contingency(counts)
    error = np.abs(weights[0] / weights[1] - 1).max()
    results = [f"{test.statistic:.1f}", str(test.dof), f"{test.pvalue:.2f}", f"{error:.1e}"]
    yield [f"{batches * size:,}", *results]


def cost(rows_a_call: int, call: Callable[[], object], seconds: float) -> Line:
    """Microseconds of CPU a row in each kind of process, and bytes a row."""
    for _ in range(2 * PREFETCH):
        call()
    settle()
    ticks, sent, start, rows = cpu_ticks(), network_bytes(), time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        call()
        rows += rows_a_call
    settle()
    kinds = {"ray::ReplayShard": "shards", "ray::ReplayCoordinator": "coordinator"}
    spent: Counter[str] = Counter()
    for (pid, name), count in (cpu_ticks() - ticks).items():
        spent["caller" if pid == os.getpid() else kinds.get(name, "ray")] += count
    assert spent["shards"], "no process has a shard's name"
    scale = 1e6 / os.sysconf("SC_CLK_TCK") / rows
    times = [f"{spent[kind] * scale:.1f}" for kind in ["caller", "shards", "coordinator", "ray"]]
    return [*times, f"{(network_bytes() - sent) / rows:,.0f}"]


def costs(run: Run) -> Iterator[Line]:
    """What a row of Ms. Pac-Man costs each process. The caller is the actor or the learner."""
    recording, seconds = run.recording(), 1.0 if run.small else 2.0
    blocks = list(steps(recording, BATCH * (16 if run.small else 80)))
    fragments = [recording.rows(it, FIRST) for it in np.arange(len(blocks) * 250).reshape(-1, 50)]
    # The limiter is asked about every call, and its tolerance never holds one back.
    limited = {"samples_per_insert": 8, "tolerance": 1 << 40}
    for shards, options in [(1, {}), (1, limited), (4, {})]:
        setting = [str(shards), "yes" if options else "no"]
        with far_buffer(shards, **options) as replay:
            together, alone = itertools.cycle(blocks), itertools.cycle(fragments)

            def add_block(replay: Any = replay, blocks: Any = together) -> None:
                rows, streams = next(blocks)
                replay.extend(rows, streams=streams, ends=rows["done"])

            def add_fragment(replay: Any = replay, fragments: Any = alone) -> None:
                rows = next(fragments)
                replay.extend(rows, streams=ENVIRONMENTS, ends=rows["done"])

            yield ["add 32 steps of 8 streams", *setting, *cost(BATCH, add_block, seconds)]
            yield ["add 50 steps of 1 stream", *setting, *cost(50, add_fragment, seconds)]
            draw = learn_from(replay).__next__
            yield ["draw 256 transitions, and update", *setting, *cost(BATCH, draw, seconds)]


def on_two_nodes(measure: Callable[[Run], Iterator[Line]]) -> Callable[[Run], Iterator[Line]]:
    """Gives `measure` a new cluster, whose stores nothing has touched."""

    @functools.wraps(measure)
    def with_cluster(run: Run) -> Iterator[Line]:
        with two_nodes():
            yield from measure(run)

    return with_cluster


if __name__ == "__main__":
    speed = ["game", "way", "rows a second", "over NumPy's", "bytes a row", "of raw"]
    processes = ["caller, µs", "shards, µs", "coordinator, µs", "Ray's own, µs"]
    tables: dict[Callable[[Run], Iterator[Line]], list[str]] = {
        actor_to_learner: speed,
        sampling: speed,
        store_memory: ["call", "puts", "bytes a packet", "MB after a tenth", "half", "all"],
        fairness: ["draws", "chi-square", "degrees of freedom", "p", "worst error of a weight"],
        costs: ["call", "shards", "limiter", *processes, "bytes a row"],
    }
    main({on_two_nodes(measure): headings for measure, headings in tables.items()})
