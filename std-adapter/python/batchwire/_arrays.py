"""Whatever is not a plain NumPy array, seen as one. The compiled module calls these."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchwire._devices import CUDA_DEVICES, is_instance

# DLPack's device types for ordinary memory, and for memory that CUDA or ROCm has pinned.
_HOST_DEVICES = (1, 3, 11)


def as_array(value: Any, to_write: bool) -> tuple[NDArray[Any], bool]:
    """An array over the memory of `value`, and whether its int16s are really bfloat16s.

    A device's array is copied to the host, unless it is to be written.
    """
    if isinstance(value, np.ndarray):
        if is_instance(value, "numpy.ma", "MaskedArray"):
            raise TypeError("a masked array would lose its mask: give its data and mask apart")
        return np.asarray(value), False
    if isinstance(value, np.generic | float) and not to_write:
        return np.asarray(value), False
    if not hasattr(value, "__dlpack__"):
        expected = "an array" if to_write else "an array, a number, None, a dict or a tuple"
        raise TypeError(f"expected {expected}, not {type(value).__name__}")
    try:
        device = value.__dlpack_device__()[0]
        if is_instance(value, "torch", "Tensor") and (device in _HOST_DEVICES or not to_write):
            return _of_torch(value, to_write)
        if device in CUDA_DEVICES and not to_write:
            from batchwire._native import download

            return download(value)
        if device not in _HOST_DEVICES:
            raise BufferError("it is not in the CPU's memory")
        return np.from_dlpack(value), False
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"the {type(value).__name__} cannot be used: {error}") from error


def _of_torch(tensor: Any, to_write: bool) -> tuple[NDArray[Any], bool]:
    # Through DLPack, NumPy takes no bfloat16, and before version 2.2 gives only read-only arrays.
    torch = sys.modules["torch"]
    if not to_write:
        tensor = tensor.detach().cpu().resolve_neg()
    elif tensor.requires_grad:
        raise BufferError("it requires a gradient")
    is_bf16 = tensor.dtype == torch.bfloat16
    return (tensor.view(torch.int16) if is_bf16 else tensor).numpy(), is_bf16


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """A copy in row-major order and this machine's byte order."""
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return array.astype(dtype, order="C")
