"""The reader that was made from docs/format.md reads the stored files and the CLI's output.

Usage: check.py PROGRAM
"""

import base64
import io
import json
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from reader import DTYPES, EPOCHS, MAGIC, NUMPY, UNITS, Refused, read_stream
from replay import read_buffer

PROGRAM = sys.argv.pop(1)
ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/data/stored/v1"


def stored(name):
    return read_stream((STORED / name).read_bytes())


def pack(arrays, *flags):
    file = io.BytesIO()
    np.savez(file, **arrays)
    command = [PROGRAM, "pack", *flags, "-", "-o", "-"]
    return subprocess.run(command, input=file.getvalue(), stdout=subprocess.PIPE, check=True).stdout


def from_bits(bits, dtype):
    code = np.dtype(NUMPY[dtype])
    return (bits & 1 if dtype == "bool" else bits).astype(f"u{code.itemsize}").view(code)


def signal(dtype):
    def row(r):
        wide = r * r * 0x9E3779B97F4A7C15 % 2**64 >> 24
        return [3 * r, 4 * (r * r % 23), r * r % 7, wide, 4, 5, 6, 7]

    return from_bits(np.array([row(r) for r in range(40)], "u8"), dtype)


def exact(value):
    """A form that is equal only for the same nesting, order, types, shapes and bits."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return [(key, exact(item)) for key, item in value.items()]
    return tuple(map(exact, value)) if isinstance(value, tuple) else repr(value)


def joined(stream, key):
    return np.concatenate([packet.value[key] for packet in stream.packets])


def codings(stream, dtype):
    entries = [entry for packet in stream.packets for entry in packet.entries]
    return {coding for entry in entries if entry.leaf.dtype == dtype for coding in entry.codings}


class Reading(unittest.TestCase):
    def assert_same(self, found, expected):
        # Not `assertEqual`, which would spend minutes on the difference of megabytes.
        self.assertTrue(exact(found) == exact(expected), f"{found}\nis not\n{expected}")

    def test_the_example_in_the_document_is_read(self):
        example = (ROOT / "docs/format.md").read_text().rsplit("```text", 1)[1].strip("`\n")
        data = bytes.fromhex("".join(line[:41] for line in example.splitlines()))
        [packet] = read_stream(data).packets
        self.assert_same(packet.value, {"x": np.array([[1, 2], [3, 4]], "u1")})

    def test_every_dtype_is_read_under_every_filter(self):
        for name, coding in [("none", "lz4"), ("delta", "delta"), ("sensor", "sensor")]:
            stream = stored(f"filter-{name}.bwire")
            self.assertEqual([packet.kind for packet in stream.packets], ["file"] * 2)
            for dtype in DTYPES.values():
                self.assert_same(joined(stream, dtype), signal(dtype))
                self.assertIn(coding, codings(stream, dtype), dtype)

    def test_each_part_of_a_meaning_is_read(self) -> None:
        [packet] = stored("../v2/meaning.bwire").packets
        accel = {"unit": "m/s²", "scale": 0.25, "offset": -2, "rate": 50, "channels": ["x", "y"]}
        self.assertEqual(
            [entry.leaf.meaning for entry in packet.entries],
            [accel | {"source name": "wrist"}, {"labels": {-1: "none", 300: "run"}}],
        )

    def test_images_of_every_layout_are_read(self) -> None:
        [packet] = stored("../v2/filter-image.bwire").packets
        axes = ["tyxc", "tyxc", "tcyx", "ttyx", "tyx", "tyxc"]
        for array, entry, roles in zip(packet.value, packet.entries, axes, strict=True):
            grid = np.indices(array.shape)
            t, y, x, c = (grid[[role == name for role in roles]].sum(0) for name in "tyxc")
            shade = x * (y + 1) + (x * 31 + y * 17) ** 2 % 13 * (x % 32 // 8)
            shade += t * (y // 6) * (x // 4 + 3) + c * ((x // 2) ** 2 * (y // 2 + t) % 7)
            self.assert_same(array, (shade * (9 if array.itemsize == 2 else 1)).astype(array.dtype))
            self.assertEqual(entry.codings, ["image"])

    def test_scaled_floats_their_exceptions_and_clocks_are_read(self) -> None:
        [packet] = stored("../v2/filter-numeric.bwire").packets
        row, f32 = np.arange(200), np.float32
        noise = row * row * 7 % 31
        count = noise + 5 * row - 400
        price = (count / 100).view("u8")
        price[60:100] = price[150] = 0x7FF8_0000_0000_0123
        price[151], price[180] = 1 << 63, 1
        arc = row * 50 + row // 9 * (row % 9) + 9 * (row // 9) * (row // 9 - 1) // 2
        expected = {
            "volts": (count * (9.80665 / 8191)).astype("f4"),
            "degrees": (count.astype("f4") + f32(29_000)) * f32(0.01) - f32(273.15),
            "widened": (count.astype("f4") / f32(131) * f32(9.80665)).astype("f8"),
            "price": price.view("f8"),
            "noise": 1 / (noise - 15.3),
            "clock": (1_700_000_000_000_000 + 2500 * (row + row // 70) + row * row % 5) * 1000,
            "path": (row**3 * 9 + row % 2).astype("i4"),
            "arc": arc.astype("u4"),
            "step": (3 * row).astype("u2"),
            "level": (100 + noise % 4).astype("u1"),
        }
        self.assert_same(packet.value, expected)
        self.assertEqual([entry.codings for entry in packet.entries], [["numeric"]] * 10)

    def test_fields_that_are_cut_into_blocks_are_read(self):
        [packet] = stored("blocks.bwire").packets
        at = np.arange(2 * 4_194_312)
        pixel = at[: 50 * 90_000]
        expected = {
            "long": (at // 100_000).astype("u1").reshape(2, -1),
            "frames": (pixel % 90_000 // 1000 ^ (pixel % 90_001 == 0))
            .astype("u1")
            .reshape(50, 300, 300),
            "ramp": at[:600_000].astype("u2"),
        }
        self.assert_same(packet.value, expected)
        for entry, coding in zip(packet.entries, ["lz4", "delta", "sensor"], strict=True):
            self.assertGreater(entry.codings.count(coding), 1)

    def test_a_nested_value_is_read_with_its_time_marks(self):
        [packet] = stored("nested.bwire").packets
        floats = np.array([0x7FC00123, 0x80000000, 0x3FC00000], "u4").view("f4")
        expected = {
            "step": -7,
            "obs": (np.array([[1, 2], [3, 4]], "u1"), {"a/é": floats}),
            "gamma": np.array(0.5),
            "done": True,
            "no rows": np.zeros((0, 3), "i2"),
            "": (None, {}, ()),
            "times": (np.array([-1, 1], "i8"),) * 7,
        }
        self.assert_same(packet.value, expected)
        marks = [leaf.time for leaf in packet.leaves if leaf.time]
        self.assertEqual(marks, list(zip(UNITS, EPOCHS * 3, strict=False)))

    def test_a_lone_array_is_read_from_the_text_form(self):
        [packet] = read_stream(base64.b64decode((STORED / "lone.txt").read_bytes())).packets
        self.assert_same(packet.value, signal("i16"))

    def test_wide_headers_are_read_and_go_on_from_a_narrow_one(self):
        stream = stored("wide.bwire")
        self.assertEqual(
            [(p.wide, p.source, p.boot, p.sequence, p.time, p.dropped) for p in stream.packets],
            [
                (False, 1, 2, 2**24 - 1, 3, 4),
                (True, 1, 2, 2**24, 2**40, 2**33),
                (True, 70_000, 2**50, 0, 5, 0),
            ],
        )
        self.assert_same(joined(stream, "n"), np.array([0, 1] + [2] * 70_000, "u4"))
        self.assertEqual([fact[0] for fact in stream.facts], ["joined", "dropped", "dropped"])

    def test_a_recording_is_read_with_all_that_befell_it(self):
        stream = stored("recording.bwire")
        expected = tuple({key: np.array([n], "u4")} for n, key in enumerate("nnnnnnm"))
        self.assert_same(tuple(packet.value for packet in stream.packets), expected)
        facts = [("repeat", 1, 1), ("missing", 1, 2), ("dropped", 1, 9), ("reboot", 1, 1)]
        self.assertEqual(stream.facts, [("joined", 2, 2**24 - 1), *facts])

    def test_rows_are_placed_and_timed_through_losses_a_late_packet_notes_and_padding(self):
        data = (STORED / "../v2/arrivals.bwire").read_bytes()
        stream = read_stream(data.replace(MAGIC, b"\xff\xff" + MAGIC) + b"\xff")
        self.assertEqual([p.sequence for p in stream.packets], [0, 1, 2, 3, 4, 6, 8, 7, 9])
        for packet in stream.packets:
            n = packet.value["n"].tolist()
            self.assertEqual(n, list(range(packet.index, packet.index + 4)))
            self.assertEqual(packet.times, [2**32 - 2_000_000 + 100_010 * row for row in n])
        last = stream.packets[-1]
        self.assertEqual(last.arrival, 1_767_225_600_000_000 + 42 * 100_000)
        gap = [("missing", 3, 1), ("lost", 3, 4)]
        late = [("late", 3, 1), ("lost", 3, -4)]
        self.assertEqual(stream.facts, [("dropped", 3, 3), *gap, *gap, *late])
        self.assertRaises(Refused, read_stream, (STORED / "nested.bwire").read_bytes() + b"\xff")

    def test_what_firmware_sent_is_read_after_its_boot_message(self):
        for name in ["firmware-rust.uart", "firmware-c.uart"]:
            data = (STORED / name).read_bytes()
            stream = read_stream(data[data.index(MAGIC) :])
            n, axis = joined(stream, "time").astype("i8")[:, None] // 1000, np.arange(6)
            noise = (n + 977 * axis) * 2_654_435_761 % 2**32 >> 29
            imu = abs(n * (axis + 1) % 1024 - 512) * 3 - 700 + noise
            self.assert_same(joined(stream, "imu"), imu.astype("i2"))
            self.assert_same(joined(stream, "temperature"), (20 + n[:, 0] // 64 / 8).astype("f4"))
            self.assertEqual({fact[:2] for fact in stream.facts}, {("dropped", 1)})
            self.assertEqual(sum(fact[2] for fact in stream.facts), 3000 - len(n))

    def test_a_saved_replay_buffer_is_read_as_its_document_says(self):
        stream = stored("replay.bwire")
        first, *rest = stream.packets
        settings = {"replay_buffer": 1, "first_id": 10, "rows": 30, "alpha": 0.5, "top_mass": 39}
        self.assertLessEqual(settings.items(), json.loads(first.metadata).items())
        scaled = np.frombuffer(
            b"".join(packet.metadata[: 4 * packet.rows] for packet in rest), "<f4"
        )
        self.assert_same(scaled, np.arange(10, 40, dtype="f4"))
        self.assert_same(joined(stream, "id"), np.arange(10, 40, dtype="u8"))

    def test_the_hints_of_a_full_replay_buffer_give_its_planes_as_its_document_says(self):
        *_, kinds = read_buffer(stored("replay-full.bwire"))
        self.assertEqual(kinds, {"inherited", "raw", "block", "patch", "link"})

    def test_each_form_of_a_replay_buffer_of_version_2_is_read_as_its_document_says(self):
        ids, (pixel, channel) = np.arange(10, 30), divmod(np.arange(7200), 18)
        time, shade = ids[:, None] // 3 + channel // 3, pixel // 20 * (ids[:, None] % 3 + 1)
        obs = np.where(pixel == time * 13 % 400, time, shade + 50 * (channel % 3)).astype("u1")
        for form in ["streams", "updated", "compact"]:
            settings, rows, kinds = read_buffer(stored(f"../v2/replay-{form}.bwire"))
            if form != "streams":
                obs[2] = [(at + 1) ** 2 * 0x9E3779B97F4A7C15 % 2**64 >> 56 for at in range(7200)]
            self.assert_same(rows["obs"], obs.reshape(20, 20, 20, 18))
            self.assert_same(rows["id"], ids.astype("u8"))
            self.assert_same(rows["scaled"], (ids + 1).astype("f4"))
            self.assert_same(rows["stream"], (ids % 3 * 1000).astype("u8"))
            self.assert_same(rows["flags"], ((ids % 7 == 6) + 2 * (ids % 7 == 2)).astype("u1"))
            self.assertEqual(settings["streams"], {"first_id": 10, "count": 3})
            own = "link" if form == "streams" else "unlinked"
            self.assertEqual(kinds, {"inherited", "raw", "block", "patch", own})

    def test_a_replay_buffers_images_are_read(self):
        t, y, x, c = np.indices((4, 18, 20, 3))
        shade = x * (y + t) // 4 + 9 * t + 40 * c + (x * 31 + y * 17 + t) ** 2 % 5
        for name in ["images", "images-compact"]:
            _, rows, kinds = read_buffer(stored(f"../v2/replay-{name}.bwire"))
            self.assert_same(rows["rgb"], shade.astype("u1"))
            self.assert_same(rows["depth"], (1000 + shade[..., 0]).astype("u2"))
            self.assertIn("image", kinds)

    def test_the_clis_conventions_are_as_described(self):
        marks = [packet.metadata for packet in stored("program-repeated.bwire").packets]
        self.assertEqual(marks, [None, b"0-d values repeat 1", b"0-d values repeat 2"])
        parts = [packet.value["image"] for packet in stored("program-flattened.bwire").packets]
        rows = sum(len(part["flattened rows of shape [1100, 1000]"]) for part in parts)
        elements = np.concatenate([part["flattened elements"] for part in parts])
        self.assert_same((rows, elements), (2, (np.arange(2_200_000) // 10_000).astype("u1")))

    def test_what_the_cli_writes_today_is_read(self):
        random = np.random.default_rng(11)
        widths = np.array([0, 1, 3, 7, 8, 14, 15, 16, 20, 33, 50, 62], "u8")
        for rows in [1, 2, 9, 10, 17, 300]:
            walks = random.integers(1 << widths, size=(rows, len(widths)), dtype="u8").cumsum(0)
            bits = np.hstack([walks, walks << 2, np.zeros_like(walks)])
            arrays = {dtype: from_bits(bits, dtype) for dtype in DTYPES.values() if dtype != "bf16"}
            for name in ["auto", "none", "delta", "sensor", "numeric"]:
                stream = read_stream(pack(arrays, "--filter", name, "--rows", "200"))
                self.assert_same({key: joined(stream, key) for key in arrays}, arrays)

    def test_each_form_of_the_small_level_is_read(self):
        stream = stored("../v2/level-small.bwire")
        at = np.arange(3000, dtype="u8")
        hashes = at * at * 0x9E3779B97F4A7C15 >> 56
        expected = {
            "words": (hashes[at // 6 + 1] % 24 * 7 + at % 6) * 257,
            "letters": hashes % 40,
            "ones": np.ones(3000),
            "rare steps": np.cumsum((hashes < 40) * 7),
            "even steps": np.cumsum(hashes - 128),
        }
        self.assert_same(stream.packets[0].value, {k: v.astype("u2") for k, v in expected.items()})
        forms = {f"small {form}" for form in range(3)} | {f"array {form}" for form in range(4)}
        self.assertEqual(codings(stream, "u16"), {"small", *forms})

    def test_the_small_level_is_read_over_the_image_and_the_numeric_filter(self) -> None:
        for name in ["image", "numeric"]:
            [packet] = stored(f"../v2/level-small-{name}.bwire").packets
            self.assert_same(packet.value, stored(f"../v2/filter-{name}.bwire").packets[0].value)
            self.assertIn("small 2", {it for entry in packet.entries for it in entry.codings})

    def test_irregular_times_and_a_last_packet_of_no_rows_are_read(self) -> None:
        *packets, last = stored("../v2/row-times.bwire").packets
        for packet in packets:
            n = packet.value["n"].tolist()
            self.assertEqual(n, list(range(packet.index, packet.index + packet.rows)))
            self.assertEqual(packet.times, [2**40 + row**3 for row in n])
        self.assertEqual((packets[0].rows, last.rows, last.index), (8, 0, 100))

    def test_a_small_block_whose_matches_reach_further_than_lz4s_is_read(self):
        frames = np.tile(np.random.default_rng(1).integers(256, size=70_000, dtype="u1"), (3, 1))
        data = pack({"frames": frames}, "--level", "small")
        self.assertLess(len(data), 71_000)
        self.assert_same(read_stream(data).packets[0].value, {"frames": frames})

    def test_what_the_cli_writes_at_the_small_level_and_for_the_last_release_is_read(self):
        random = np.random.default_rng(12)
        walk = random.integers(-3, 4, (6, 500)).cumsum(1)
        arrays = {
            "camera": (np.arange(48) * 3 + random.integers(3, size=(6, 32, 48))).astype("u1"),
            "tokens": random.integers(50_000, size=40)[random.integers(40, size=(6, 300))],
        }
        for value in [arrays, {"reading": (walk.ravel() / 100).astype("f4")}]:
            for name in ["auto", "delta", "sensor", "numeric"]:
                [packet] = read_stream(pack(value, "--level", "small", "--filter", name)).packets
                self.assert_same(packet.value, value)
                self.assertTrue(all(entry.is_small for entry in packet.entries))
            # All that the format's page had in that release.
            for flags, is_known in [([], False), (["--readable-by", "0.1.0"], True)]:
                [packet] = read_stream(pack(value, *flags)).packets
                self.assert_same(packet.value, value)
                used = {coding for entry in packet.entries for coding in entry.codings}
                self.assertEqual(used <= {"plain", "lz4", "delta", "sensor"}, is_known, used)

    def test_a_file_may_follow_itself_but_no_cut_gap_or_flipped_bit_is_read(self):
        data = pack({"n": np.arange(3)}, "--rows", "1")
        self.assert_same(joined(read_stream(data * 2), "n"), np.tile(np.arange(3), 2))
        _, first, _, *rest = data.split(MAGIC)
        damaged = [MAGIC.join([b"", first, *rest])]
        for at in range(len(data)):
            damaged += [
                data[: at or 1],
                data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :],
            ]
        for bad in damaged:
            self.assertRaises(Refused, read_stream, bad)


unittest.main()
