"""NumPy writes what the CLI reads, and reads what it writes.

Usage: interop.py PROGRAM, under NumPy 1 and under NumPy 2.
"""

import base64
import io
import itertools
import pickle
import subprocess
import sys
import unittest
import warnings

import lz4.frame
import numpy as np

PROGRAM = sys.argv.pop(1)
CODES = ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
RANDOM = np.random.default_rng(6)


def run(data, *arguments):
    done = subprocess.run([PROGRAM, *arguments, "-", "-o", "-"], input=data, capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.decode())
    return done.stdout


def convert(data, form, *flags):
    return run(run(data, "pack", *flags), "unpack", "--format", form)


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


def load(data):
    return np.load(io.BytesIO(data))


def noise(dtype, shape):
    """Random bits, which include NaNs with payloads."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    bits = RANDOM.integers(2 if dtype.kind == "b" else 256, size=size, dtype=np.uint8)
    return bits.view(dtype).reshape(shape)


def arrays():
    for code, order in itertools.product(CODES, "<>"):
        array = noise(order + code, (5, 3, 4))
        frozen = array.copy()
        frozen.flags.writeable = False
        yield from [array, frozen, np.asfortranarray(array), array.transpose(1, 2, 0)]
        yield from [array[::2, :, ::-1], np.broadcast_to(array[0], (2, 3, 4))]
        yield from [array[:0], array[:, :0], noise(order + code, ())]


def payload(value, protocol=5):
    return base64.b64encode(lz4.frame.compress(pickle.dumps(value, protocol)))


class Interop(unittest.TestCase):
    def assert_same(self, found, expected):
        expected = np.asarray(expected)
        if expected.dtype.byteorder == ">":
            expected = expected.byteswap().view(expected.dtype.newbyteorder("<"))
        self.assertEqual((found.dtype, found.shape), (expected.dtype, expected.shape))
        self.assertTrue(found.tobytes() == expected.tobytes(), expected.dtype)

    def test_every_dtype_layout_and_npy_version_keeps_its_bits(self):
        for array, version in itertools.product(arrays(), [(1, 0), (2, 0), (3, 0)]):
            file = saved(np.lib.format.write_array, array, version)
            self.assert_same(load(convert(file, "npy", "--rows", "2")), array)

    def test_a_fortran_array_of_several_tiles_keeps_its_bits(self):
        for shape in [(700_001, 3, 2), (3, 1500, 1001)]:
            array = np.asfortranarray(noise("<f8", shape))
            self.assert_same(load(convert(saved(np.save, array), "npy")), array)

    def test_stored_and_deflated_npz_files_keep_every_array(self):
        named = {f"x {place} (m/s²)": array for place, array in enumerate(arrays())}
        named["when"] = np.array(["2024-02-29T12:00:00.5", "NaT"], "M8[ms]")
        named["span"] = np.array([5, -7], "m8[h]")
        for save in [np.savez, np.savez_compressed]:
            file = saved(save, **named, label=np.array(["left"]))
            with self.assertRaisesRegex(RuntimeError, 'string dtype "<U4".*--exclude "label"'):
                run(file, "pack")
            back = load(convert(file, "npz", "--rows", "2", "--exclude", "label"))
            self.assertEqual(back.files, list(named))
            for name, array in named.items():
                self.assert_same(back[name], array)

    def test_a_structured_array_becomes_fields(self):
        point = [("x", ">i2"), ("y", "<f4", (2,))]
        for name, align, shape in itertools.product(
            ["é", "时间"], [False, True], [(), (5,), (3, 2)]
        ):
            members = [(name, "u1"), (("A title", "t"), ">f8"), ("id", "U3"), ("p", point, (3,))]
            array = np.asfortranarray(noise(np.dtype(members, align=align), shape)).reshape(shape)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Stored array in format 3.0")
                file = saved(np.save, array)
            back = load(convert(file, "npz", "--rows", "2", "--exclude", "id"))
            expected = {name: array[name], "t": array["t"]}
            expected |= {"p/x": array["p"]["x"], "p/y": array["p"]["y"]}
            self.assertEqual(back.files, list(expected))
            for key, member in expected.items():
                self.assert_same(back[key], member)

    def test_every_dtype_layout_and_protocol_of_a_payload_keeps_its_bits(self):
        values = [*arrays(), *(noise(code, (1,))[0] for code in CODES), noise("u2", (300, 300))]
        for value, protocol in itertools.product(values, [2, 3, 4, 5]):
            file = run(payload(value, protocol), "unpack", "--format", "npy")
            self.assert_same(load(file), value)

    def test_a_payload_with_rows_over_the_packet_limit_keeps_its_bits(self):
        array = noise(">f4", (2, 1100, 300))
        layouts = [array, np.asfortranarray(array), array.transpose(0, 2, 1)]
        for value, protocol in itertools.product(layouts, [2, 5]):
            stream = run(payload(value, protocol), "pack", "--packet-limit", "1")
            frame = base64.b64decode(run(stream, "unpack", "--format", "b64"), validate=True)
            self.assert_same(pickle.loads(lz4.frame.decompress(frame)), value)

    def test_other_payloads_are_refused_by_name(self):
        for value, name in [
            (np.zeros(2, complex), "complex"),
            (np.array(["left"]), "string"),
            (np.zeros(2, [("x", "u1")]), "structured"),
            (np.ma.zeros(2), "_mareconstruct"),
            ([1, 2], "a list"),
        ]:
            with self.assertRaisesRegex(RuntimeError, name):
                run(payload(value), "pack")

    def test_rllibs_three_steps_load_our_payloads_without_a_warning(self):
        for array in [*arrays(), noise("u1", (300, 1000)), np.ones((32, 80, 80, 4))]:
            frame = base64.b64decode(convert(saved(np.save, array), "b64"), validate=True)
            self.assertTrue(lz4.frame.get_frame_info(frame)["content_checksum"])
            back = pickle.loads(lz4.frame.decompress(frame))
            self.assert_same(back, array)
            self.assertTrue(back.flags.writeable)

    def test_tables_that_numpy_prints_keep_their_bits_both_ways(self):
        array = np.nan_to_num(noise("<f8", (300, 2)))
        for delimiter in [" ", ",", "\t"]:
            file = saved(np.savetxt, array, delimiter=delimiter, header=delimiter.join("ab"))
            self.assert_same(load(convert(file, "npz"))["b"], array[:, 1])
            table = io.BytesIO(convert(file, "csv"))
            self.assert_same(np.loadtxt(table, delimiter=",", skiprows=1), array)

    def test_dates_in_a_table_are_numpys_datetimes(self):
        for unit, reach in [("D", 10**5), ("s", 10**10), ("us", 10**16), ("ns", 10**18)]:
            times = RANDOM.integers(-reach, reach, 200).astype(f"M8[{unit}]")
            file = "".join(f"{line}\n" for line in ["t", *times]).encode()
            self.assert_same(load(convert(file, "npy")), times)
            self.assertEqual(convert(file, "csv"), file)


unittest.main(warnings="error")
