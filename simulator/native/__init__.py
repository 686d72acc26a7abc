"""Which kernels compute the values: the C runtime's on some instruction set, or NumPy's."""

import os
import warnings
from functools import cache

from ...support.errors import NpucError, NpucWarning, unknown

NUMPY = "numpy"
_NOT_BUILT = (
    "npuc was installed without its native kernels, so simulation is 20 to 100 times slower; "
    "install a C compiler and Python's headers, and then npuc again"
)


@cache
def instruction_sets() -> list[str]:
    """Those that this CPU has, fastest first. Empty if the extension was not built."""
    try:
        from ._extension import instruction_sets  # pyright: ignore[reportMissingModuleSource]
    except ImportError:
        return []
    return instruction_sets()


def chosen_kernels() -> str:
    """The fastest, unless NPUC_KERNELS names others."""
    known = [*instruction_sets(), NUMPY]
    name = os.environ.get("NPUC_KERNELS") or known[0]
    if name not in known:
        raise NpucError(f"NPUC_KERNELS: {unknown('kernels', name, known)}")
    return name


def describe_kernels() -> str:
    if (name := chosen_kernels()) != NUMPY:
        return f"native, {name}"
    return name if instruction_sets() else f"{name}, the slow path: the native ones were not built"


@cache
def warn_if_not_built() -> None:
    if not instruction_sets() and not os.environ.get("NPUC_KERNELS"):
        warnings.warn(_NOT_BUILT, NpucWarning, stacklevel=1)
