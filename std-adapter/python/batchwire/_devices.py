"""What the compiled module needs to know of PyTorch, CuPy and JAX. It imports none of them."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from batchwire import _jax

# DLPack's device types for CUDA's memory, and for its managed memory.
CUDA_DEVICES = (2, 13)


def is_instance(value: object, module: str, name: str) -> bool:
    """Only a program that has imported the module can have such a value."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _cuda_ordinal(device: Any) -> int | None:
    if is_instance(device, "torch", "device"):
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"device: expected the CPU or a CUDA device, not {device.type!r}")
        if device.type == "cpu" or device.index is not None:
            return None if device.type == "cpu" else int(device.index)
        cuda = sys.modules["torch"].cuda
        return int(cuda.current_device()) if cuda.is_initialized() else 0
    if not isinstance(device, str):
        raise TypeError(f"device: expected a str or a torch.device, not {type(device).__name__}")
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,9}))?", device)
    if not match:
        raise ValueError(f'device: expected "cpu", "cuda" or the likes of "cuda:0", not {device!r}')
    return None if device == "cpu" else int(match[1] or 0)


def _first_array(out: Any) -> Any:
    """A dict that contains itself raises RecursionError."""
    if not isinstance(out, Mapping | tuple):
        return out
    found = map(_first_array, out.values() if isinstance(out, Mapping) else out)
    return next((array for array in found if array is not None), None)


def destination(out: Any, device: Any) -> tuple[int | None, bool]:
    """The CUDA device that a batch goes to, if any, and whether new arrays are torch's."""
    asked = None if device is None else _cuda_ordinal(device)
    wants_torch = is_instance(device, "torch", "device")
    array = _first_array(out)
    _jax.release_finished(asked)
    if array is None:
        return asked, wants_torch
    try:
        # NumPy's view of managed memory names a GPU, and is filled as any other of its arrays.
        is_numpy = is_instance(array, "numpy", "ndarray")
        kind, ordinal = (None, 0) if is_numpy else array.__dlpack_device__()
    except (AttributeError, BufferError, RuntimeError, ValueError):
        # It is refused later, with the name of its field.
        return asked, wants_torch
    found = int(ordinal) if kind in CUDA_DEVICES else None
    if device is not None and asked != found:
        place = "in the CPU's memory" if found is None else f"on cuda:{found}"
        raise ValueError(f"out is {place}, and device is {str(device)!r}")
    return found, wants_torch or (found is not None and is_instance(array, "torch", "Tensor"))


def torch_empty(ordinal: int | None, fields: list[tuple[str, tuple[int, ...]]]) -> list[Any]:
    """A new tensor of each dtype and shape. The names of the dtypes are torch's."""
    torch = sys.modules["torch"]
    device = torch.device("cpu") if ordinal is None else torch.device("cuda", ordinal)
    return [torch.empty(shape, dtype=getattr(torch, name), device=device) for name, shape in fields]


def torch_stream(ordinal: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(ordinal).cuda_stream)


def cupy_stream(ordinal: int) -> Any:
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(ordinal):
        return cuda.get_current_stream()


def export_owner(ordinal: int, handle: int, array: object) -> tuple[object, bool]:
    """What a capsule of `array` for this stream must hold, and whether the consumer is JAX.

    Only CuPy's streams need keeping alive: PyTorch's and JAX's are never destroyed.
    """
    if loan := _jax.lend(ordinal, array):
        return loan, True
    if "cupy" in sys.modules and (stream := cupy_stream(ordinal)).ptr == handle:
        return stream, False
    return None, False


def export_to_write(array: Any, ordinal: int, our_stream: int) -> tuple[object, int | None]:
    """A DLPack capsule of `array`, and the stream to write it on if its library names one.

    If it does not, `our_stream` has been made to wait for the array.
    """
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"expected an array, not {type(array).__name__}")
    try:
        if array.__dlpack_device__() not in [(kind, ordinal) for kind in CUDA_DEVICES]:
            raise BufferError(f"it is not on cuda:{ordinal}, as the first array is")
        if is_instance(array, "jax", "Array"):
            raise BufferError("JAX's arrays are immutable")
        if is_instance(array, "cupy", "ndarray"):
            return array.__dlpack__(stream=-1), int(cupy_stream(ordinal).ptr)
        if not is_instance(array, "torch", "Tensor"):
            return array.__dlpack__(stream=our_stream), None
        if array.requires_grad or array.is_neg():
            raise BufferError("it requires a gradient, or is a negated view")
        return sys.modules["torch"].utils.dlpack.to_dlpack(array), torch_stream(ordinal)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"the {type(array).__name__} cannot be used: {error}") from error
