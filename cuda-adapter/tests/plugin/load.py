"""`load.py PLUGIN` loads the adapter after the double, whose symbols every library can see."""

import ctypes
import sys

driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
plugin = ctypes.CDLL(sys.argv[1])
driver.double_fail.argtypes = [ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int]

assert plugin.sum_or_code() == 3
for function in [b"cuLaunchKernel", b"cuMemcpyHtoDAsync_v2", b"cuMemAlloc_v2"]:
    driver.double_fail(function, 0, 1, 4321)
    result = plugin.sum_or_code()
    assert result == -4321, f"{function.decode()} failed, and the adapter gave {result}"
assert not hasattr(plugin, "cuInit"), "other libraries can link to the adapter's forwarders"
print("a shared library hears of the driver's failures")
