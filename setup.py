"""Builds the native kernels. If that fails, npuc installs without them and computes in NumPy."""

from glob import glob

from setuptools import Extension, setup

C = "runtime/c"
native = Extension(
    "npuc.simulator.native._extension",
    [
        "simulator/native/extension.c",
        *sorted(glob(f"{C}/executor/*.c") + glob(f"{C}/sdk/host_*.c")),
    ],
    include_dirs=[f"{C}/include"],
    depends=sorted(glob(f"{C}/*/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030b0000")],
    # A fused multiplication and addition would round differently from NumPy.
    extra_compile_args=["-O2", "-g0", "-ffp-contract=off", "-fvisibility=hidden"],
    py_limited_api=True,
    optional=True,
)
setup(ext_modules=[native], options={"bdist_wheel": {"py_limited_api": "cp311"}})
