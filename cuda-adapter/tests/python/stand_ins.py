"""The double's controls, and stand-ins for other libraries' arrays and streams on it.

The double's device memory is the host's. So NumPy makes and reads the capsules, with only their
device changed, and the adapter's own idea of DLPack is not taken on trust.
"""

import ctypes
from contextlib import nullcontext
from ctypes import byref, c_int64, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np

CPU, CUDA = 1, 2
driver = ctypes.CDLL("libcuda.so.1")
driver.double_get.restype = c_int64
driver.double_take_faults.restype = ctypes.c_char_p
pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Double:
    def __getitem__(self, name):
        return driver.double_get(name.encode())

    def __setitem__(self, name, value):
        driver.double_set(name.encode(), c_int64(value))

    def take_faults(self):
        return driver.double_take_faults().decode()


def call(function, *arguments):
    """Calls the driver in the context of device 0."""
    context = c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert getattr(driver, function)(*arguments) == 0
    assert driver.cuCtxPopCurrent_v2(byref(context)) == 0


def relabelled(capsule, device):
    ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = device
    return capsule


def on_the_host(capsule):
    """The memory of a device's capsule, for `from_dlpack`."""
    relabelled(capsule, CPU)
    methods = {"__dlpack__": lambda *_, **__: capsule, "__dlpack_device__": lambda _: (CPU, 0)}
    return type("OnTheHost", (), methods)()


class Stream:
    def __init__(self, is_default=False):
        handle = c_void_p()
        if not is_default:
            call("cuStreamCreateWithPriority", byref(handle), 1, 0)
        self.ptr = self.cuda_stream = handle.value or 0

    def take(self, array):
        """As another library's `from_dlpack` does."""
        return np.from_dlpack(on_the_host(array.__dlpack__(stream=self.ptr or 1)))

    def copy(self, view):
        """Queues a copy of device memory, which has its values once the stream is waited for."""
        copy = Array.empty(view.shape, view.dtype).view
        addresses = c_void_p(copy.ctypes.data), c_void_p(view.ctypes.data)
        call("cuMemcpyDtoDAsync_v2", *addresses, c_size_t(view.nbytes), c_void_p(self.ptr))
        return copy

    def synchronize(self):
        call("cuStreamSynchronize", c_void_p(self.ptr))

    def read(self, array):
        copy = self.copy(array.view)
        self.synchronize()
        return copy


class Array:
    """Another library's array, which offers DLPack and notes the streams that it is asked for."""

    requires_grad = False

    def __init__(self, view):
        self.view, self.streams = view, []

    @classmethod
    def empty(cls, shape, dtype):
        address, size = c_void_p(), int(np.prod(shape)) * np.dtype(dtype).itemsize
        call("cuMemAlloc_v2", byref(address), c_size_t(size + 1))
        memory = (ctypes.c_char * (size + 1)).from_address(address.value)
        return cls(np.ndarray(shape, dtype, memory))

    @classmethod
    def like(cls, arrays):
        return {name: cls.empty(array.shape, array.dtype) for name, array in arrays.items()}

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return relabelled(self.view.__dlpack__(), CUDA)

    def __dlpack_device__(self):
        return CUDA, 0

    def data_ptr(self):
        return self.view.ctypes.data

    def is_neg(self):
        return False


def torch_on(stream):
    """As much of torch as the package uses, whose current stream is `stream`."""

    class Tensor(Array):
        pass

    class Device:
        def __init__(self, type, index=None):
            self.type, self.index = type, index

    return SimpleNamespace(
        **{name: np.dtype(name) for name in ["bool", "uint8", "int64", "float32"]},
        Tensor=Tensor,
        device=Device,
        empty=lambda shape, dtype, device: Tensor.empty(shape, dtype),
        cuda=SimpleNamespace(current_stream=lambda _: stream, is_initialized=lambda: False),
        utils=SimpleNamespace(
            dlpack=SimpleNamespace(to_dlpack=lambda it: it.__dlpack__(stream=-1))
        ),
    )


def jax_on(ready, compute):
    """The same for JAX, which gives DLPack one stream and computes on another.

    Its results are ready once its `finish` has been called after they were made.
    """
    finishes = []

    def computation(_):
        before = len(finishes)
        return SimpleNamespace(is_ready=lambda: len(finishes) > before)

    def take(array):
        view = ready.take(array)
        ready.synchronize()
        return view

    return SimpleNamespace(
        from_dlpack=eval(
            "lambda array: take(array)", {"__name__": "jax._src.dlpack", "take": take}
        ),
        finish=lambda: finishes.append(compute.synchronize()),
        local_devices=lambda backend: [SimpleNamespace(local_hardware_id=0)],
        ensure_compile_time_eval=nullcontext,
        device_put=lambda value, device: value,
        jit=lambda _: computation,
        lax=SimpleNamespace(neg=None),
    )


def cupy_on(current):
    """The same for CuPy, whose current stream is what `current` returns."""
    cuda = SimpleNamespace(Device=nullcontext, get_current_stream=current)
    return SimpleNamespace(ndarray=type("ndarray", (Array,), {}), cuda=cuda)
