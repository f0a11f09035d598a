"""`beside_torch.py PLUGIN` shares a process, a context and streams with PyTorch, on a real GPU."""

import ctypes
import sys
import threading
import time
from types import SimpleNamespace

import torch

LEN = 1 << 20
upload_for = ctypes.CDLL(sys.argv[1]).upload_for
upload_for.argtypes = [ctypes.c_void_p, ctypes.c_float, ctypes.c_size_t]
upload_for.restype = ctypes.c_uint64


def upload(stream, value):
    address = upload_for(stream.cuda_stream, value, LEN)
    interface = {"shape": (LEN,), "typestr": "<f4", "data": (address, False), "version": 3}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
    with torch.cuda.stream(stream):
        sums, addresses, dropped_early = [], set(), 0
        for value in range(40):
            batch = upload(stream, value)
            dropped_early += not stream.query()
            addresses.add(batch.data_ptr())
            # The sum is held up, so that it runs after its batch has been dropped.
            torch.cuda._sleep(10_000_000)
            sums.append(batch.sum(dtype=torch.float64))
            if value % 10 == 9:
                stream.synchronize()
        assert [total.item() for total in sums] == [value * LEN for value in range(40)]
        assert dropped_early >= 20 and len(addresses) < 40, (dropped_early, len(addresses))
print("PyTorch reads batches on its own streams, after they are dropped")

side, graph, counter = torch.cuda.Stream(), torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
counter += 1
# Larger than any before, so that memory is allocated during the capture too.
uploads = threading.Thread(
    target=lambda: [upload_for(side.cuda_stream, 1, 3 * LEN) for _ in range(9)]
)
upload(side, 0)
with torch.cuda.graph(graph, capture_error_mode="global"):
    counter += 1
    uploads.start()
    uploads.join()
    time.sleep(0.1)
graph.replay()
graph.replay()
assert counter.item() == 3
print("uploads and drops spare a graph that PyTorch is capturing")
