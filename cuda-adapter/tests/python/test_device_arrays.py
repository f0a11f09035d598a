"""Batches and samples as `DeviceArray`s, against the same calls on the host."""

import os
import pickle
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, DeviceArray, pack, unpack, unpack_concat
from games import assert_rows, filled, packets, transitions


@pytest.mark.parametrize("count", [0, 1, 6])
@pytest.mark.parametrize("time_major", [False, True])
def test_packets_arrive_as_the_host_decodes_them(count, time_major):
    sent = [pack({"obs": transitions(4, seed)["obs"], "step": seed}) for seed in range(count)]
    found = unpack_concat(sent, time_major=time_major, device="cuda:0")
    expected = unpack_concat(sent, time_major=time_major)
    assert_rows(found or {}, expected or {})
    assert type(found) is type(expected)


def test_an_array_describes_itself_and_nesting_numbers_and_times_arrive():
    times = np.arange(3).astype("M8[ms]")
    batch = unpack(pack({"a": (np.ones((2, 0), "f2"), None), "at": times, "n": 2.5}), device="cuda")
    (hollow, nothing), number = batch["a"], batch["n"]
    assert isinstance(hollow, DeviceArray) and nothing is None
    assert (hollow.shape, hollow.dtype, hollow.device, len(hollow)) == ((2, 0), "f2", "cuda:0", 2)
    assert repr(hollow) == "<DeviceArray of f16[2, 0] on cuda:0>"
    assert np.asarray(hollow).shape == (2, 0) and np.asarray(batch["at"]).tolist() == [0, 1, 2]
    assert np.asarray(number, "f4") == np.float32(2.5) and number.shape == ()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("max_mirror_bytes", [None, 0])
def test_every_way_of_sampling_gives_what_it_gives_on_the_host(channels_last, max_mirror_bytes):
    (ours, _), (plain, _) = (filled(channels_last=channels_last, side=40) for _ in range(2))
    ours.max_mirror_bytes = max_mirror_bytes

    def both(method, *arguments, **options):
        found = getattr(ours, method)(*arguments, **options, device="cuda")
        return found, getattr(plain, method)(*arguments, **options)

    for turn in range(2):
        assert_rows(*both("sample", 7))
        assert_rows(*both("sample", 0))
        assert_rows(*both("sample", 3, fields=["next_obs", "done"]))
        assert_rows(*both("sample_runs", 2, 3))
        assert_rows(*both("get", [[1, 2, 3], [39, 0, 5]]))
        assert_rows(*both("get", 5))
        (batch, ids, weights), expected = both("sample_prioritized", 5)
        assert isinstance(ids, np.ndarray) and isinstance(weights, DeviceArray)
        assert_rows(
            batch | {"ids": ids, "w": weights}, expected[0] | {"ids": expected[1], "w": expected[2]}
        )
        for found, expected, names in [
            (
                *both("sample_transitions", 9, n_step=3, from_last=["next_obs"]),
                ["steps", "discount"],
            ),
            (*both("sample_sequences", 3, 12, prioritized=True), ["mask", "starts"]),
        ]:
            assert_rows(found.batch, expected.batch)
            for name in [*names, "weights"]:
                assert isinstance(getattr(found, name), DeviceArray)
                np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
        new = transitions(3, turn + 1, channels_last, side=40)
        for buffer in [ours, plain]:
            buffer.update([1, 2, 5], {"obs": new["obs"], "reward": new["reward"]})
            buffer.extend(new)
    assert (ours.mirror_nbytes > 0) == (max_mirror_bytes is None)


def test_a_buffer_that_is_cleared_or_pickled_samples_its_own_rows():
    buffer, rows = filled()
    assert_rows(buffer.get(range(40), device="cuda"), rows)
    copy, new = pickle.loads(pickle.dumps(buffer)), transitions(9, seed=5)
    buffer.clear()
    assert_rows(buffer.get(buffer.extend(new), device="cuda"), new)
    assert_rows(copy.get(range(40), device="cuda"), rows)
    copy.max_mirror_bytes = None
    assert copy.mirror_nbytes == 0 < buffer.mirror_nbytes


def test_out_may_be_an_earlier_batch_and_is_checked():
    buffer, rows = filled()
    batch = buffer.sample(4, device="cuda")
    assert buffer.get([0, 1, 2, 3], out=batch) is batch
    assert_rows(batch, {name: array[:4] for name, array in rows.items()})
    assert unpack_concat(packets(1), out=batch, device="cuda:0") is batch
    for change, error, message in [
        ({"reward": batch["action"]}, TypeError, '"reward": the dtype is i64, expected f32'),
        ({"obs": batch["done"]}, TypeError, '"obs": the dtype is bool'),
        ({"next_obs": batch["obs"]}, ValueError, "shares memory with another field's"),
        ({"done": np.zeros(4, bool)}, TypeError, '"done": .* not on cuda:0, as the first'),
        ({"obs": rows["obs"][:4].copy()}, TypeError, '"action": .* not in the CPU\'s memory'),
    ]:
        with pytest.raises(error, match=f"^out: .*{message}"):
            buffer.sample(4, out=batch | change)
    with pytest.raises(ValueError, match=r"the shape is \[4, 4, 84, 84\], expected \[5, "):
        buffer.sample(5, out=batch)
    with pytest.raises(ValueError, match="out is on cuda:0, and device is 'cpu'"):
        buffer.sample(4, out=batch, device="cpu")
    assert_rows(batch, unpack(packets(1)[0]))


def test_device_arrays_are_taken_as_rows_ids_and_priorities():
    rows, buffer = transitions(6), batchwire.ReplayBuffer(16 << 20, alpha=1)
    there = unpack(pack(rows), device="cuda")
    assert pack(there) == pack(rows)
    buffer.extend(there, ends=there["done"])
    ids, priorities = unpack(pack((np.arange(6), np.eye(6, 1, -4, "f4"))), device="cuda")
    buffer.update_priorities(ids, priorities)
    assert_rows(buffer.sample_prioritized(3)[0], {name: it[[4] * 3] for name, it in rows.items()})


def with_a_bad_offset(packet):
    """Its checksums pass, and the first match of its first block starts before the block."""
    packet = bytearray(packet)
    at = 8 + struct.unpack_from("<I", packet, 4)[0] + 11
    literals, at = packet[at] >> 4, at + 1
    more = 255 if literals == 15 else 0
    while more == 255:
        more, at = packet[at], at + 1
        literals += more
    packet[at + literals : at + literals + 2] = b"\xff\xff"
    size = 71 if packet[8] & 4 else 40
    struct.pack_into("<I", packet, size - 6, zlib.crc32(packet[size:] + packet[: size - 6]))
    struct.pack_into("<H", packet, size - 2, zlib.crc32(packet[: size - 2]) & 0xFFFF)
    return bytes(packet)


def test_a_malformed_block_raises_in_the_call_that_is_given_it():
    sent = [pack(transitions(4, seed), filter="none") for seed in range(6)]
    bad = [*sent[:3], with_a_bad_offset(sent[3]), *sent[4:]]
    with pytest.raises(DamageError, match='input 3: field "obs": .* does not decode to the rows'):
        unpack_concat(bad, device="cuda")
    with pytest.raises(DamageError, match='field "obs": .* points outside'):
        unpack(bad[3], device="cuda")
    with pytest.raises(DamageError, match="input 5: .*checksum"):
        unpack_concat([*sent[:5], sent[5][:-9] + b"?" + sent[5][-8:]], device="cuda")
    assert_rows(unpack_concat(sent, device="cuda"), unpack_concat(sent))


def test_threads_sample_and_decode_while_another_adds():
    (buffer, _), sent = filled(side=20), packets(2, rows=1)

    def work(seed):
        for _ in range(10):
            buffer.extend(transitions(2, seed, side=20))
            batch, ids = buffer.sample(4, device="cuda", return_ids=True)
            assert_rows(batch, buffer.get(ids))
            assert_rows(unpack_concat(sent, device="cuda"), unpack_concat(sent))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def run(program, **environment):
    prelude = "import batchwire, games, os\nbuffer, _ = games.filled()\n"
    command = [sys.executable, "-W", "ignore", "-c", prelude + program]
    options = {"env": os.environ | environment, "cwd": os.path.dirname(__file__), "timeout": 120}
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(RuntimeError, match="there is no CUDA device 99"):
        unpack(pack(1), device="cuda:99")
    assert (
        "finds no CUDA device"
        in run("buffer.sample(1, device='cuda')", CUDA_VISIBLE_DEVICES="").stderr
    )


FORKS = """
def in_a_child(work):
    if not os.fork():
        try:
            work()
        except RuntimeError as error:
            print(error)
        raise SystemExit
    assert os.wait()[1] == 0

in_a_child(lambda: print(buffer.sample(2, device="cuda")["done"].shape))
batch = buffer.sample(2, device="cuda")
capsule = batch["obs"].__dlpack__()
in_a_child(lambda: buffer.sample(2, device="cuda"))
in_a_child(lambda: batch["obs"].__dlpack__())
in_a_child(lambda: print(buffer.sample(3)["done"].shape))
"""


def test_after_a_fork_the_error_says_so_and_the_child_still_samples_on_the_cpu_and_exits():
    ran = run(FORKS)
    refusal = "CUDA cannot be used after a fork"
    assert [line[:32] for line in ran.stdout.splitlines()] == ["(2,)", refusal, refusal, "(3,)"]
    assert (ran.returncode, ran.stderr) == (0, "")
