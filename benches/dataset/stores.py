"""The formats that a dataset is compared with. Each reads any rows, by their ids."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

Rows = dict[str, NDArray[Any]]
Read = Callable[[NDArray[Any]], Rows]


def memmaps(folder: Path, blocks: Iterable[Rows]) -> Rows:
    """Each field uncompressed, in a file of its own."""
    for block in blocks:
        for name, array in block.items():
            with (folder / f"{name}.bin").open("ab") as file:
                array.tofile(file)
    return {
        name: np.memmap(folder / f"{name}.bin", array.dtype, "r").reshape(-1, *array.shape[1:])
        for name, array in block.items()
    }


def hdf5(path: Path, rows: Rows, codec: str) -> Read:
    """A chunk is one row, which suits random reads. Fields of one number are held in memory."""
    options = dict(hdf5plugin.LZ4()) if codec == "LZ4" else {"compression": "gzip"}
    small = {name: np.array(array) for name, array in rows.items() if array.ndim == 1}
    with h5py.File(path, "w") as file:
        for name in rows.keys() - small:
            file.create_dataset(name, data=rows[name], chunks=rows[name][:1].shape, **options)
    fields = dict(h5py.File(path))

    def read(ids: NDArray[Any]) -> Rows:
        # One row at a time is several times as fast as h5py's selection by a list.
        batch = {name: np.stack([field[row] for row in ids]) for name, field in fields.items()}
        return batch | {name: array[ids] for name, array in small.items()}

    return read


def parquet(path: Path, rows: Rows) -> Read:
    """A row group is one row, for the same reason, with the same fields in memory."""
    small = {name: np.array(array) for name, array in rows.items() if array.ndim == 1}
    large = {name: array for name, array in rows.items() if name not in small}
    columns = {
        name: pa.Array.from_buffers(pa.binary(it[0].nbytes), len(it), [None, pa.py_buffer(it)])
        for name, it in large.items()
    }
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table(columns), path, row_group_size=1, **options)
    file = pq.ParquetFile(path)

    def read(ids: NDArray[Any]) -> Rows:
        table, batch = file.read_row_groups(ids.tolist(), use_threads=False), {}
        for name, array in large.items():
            chunks = table[name].chunks
            data = (chunks[0] if len(chunks) == 1 else table[name].combine_chunks()).buffers()[1]
            batch[name] = np.frombuffer(data, array.dtype).reshape(-1, *array.shape[1:])
        return batch | {name: array[ids] for name, array in small.items()}

    return read
