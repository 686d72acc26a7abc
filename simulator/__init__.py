"""The cycle-level simulator. It sees a program's instructions and machine, and never its graph.

Its names are imported on first use, as most compilations need only its costs and limits.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .conflicts import overlap
    from .faults import Fault
    from .figures import Estimate
    from .simulation import Simulation
    from .values import Memories

__all__ = ["Estimate", "Fault", "Memories", "Simulation", "overlap"]
_MODULES = {
    "Estimate": ".figures",
    "Fault": ".faults",
    "Memories": ".values",
    "Simulation": ".simulation",
    "overlap": ".conflicts",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
