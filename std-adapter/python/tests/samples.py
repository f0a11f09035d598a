"""Values to test with, and the comparison that they must survive."""

import numpy as np

DTYPES = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]


def noise(shape, dtype="u1", seed=0):
    """Random bits, so floats have NaNs with payloads."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    bits = np.random.default_rng(seed).integers(2 if dtype.kind == "b" else 256, size=size)
    return bits.astype("u1").view(dtype).reshape(shape)


def frames(rows, seed=0):
    """A dot that moves over a fixed background, which compresses as a game's frames do."""
    result = np.tile(noise((4, 84, 1), seed=seed), (rows, 1, 1, 84))
    result[np.arange(rows), :, np.arange(rows) % 84, 7] ^= 255
    return result


def assert_same(found, expected):
    """The same types, order of keys, dtypes, shapes and bits."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(tuple(found.values()), tuple(expected.values()))
    elif isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
    else:
        assert repr(found) == repr(expected)


def is_aligned(array, align=64):
    return array.ctypes.data % align == 0


class Foreign:
    """A tensor of some other library, which offers DLPack and nothing else."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0
