"""Questions about IR. Each takes a module and changes nothing. Results are keyed by the IR itself.

The analyses are imported on first use, as a compilation needs only some of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..isa.program import Footprint as Footprint
    from ..planning.placement import LiveRange as LiveRange
    from .costs import OperationCost as OperationCost
    from .costs import cost as cost
    from .dependence_graph import Dependence as Dependence
    from .dependence_graph import dependences as dependences
    from .devices import Legality as Legality
    from .devices import legality as legality
    from .footprints import footprint as footprint
    from .liveness import live_ranges as live_ranges
    from .liveness import pressure as pressure
    from .liveness import steps as steps
    from .subgraphs import HostSubgraph as HostSubgraph
    from .subgraphs import host_subgraphs as host_subgraphs

_MODULES = {
    name: module
    for module, names in {
        ".costs": ("OperationCost", "cost"),
        ".dependence_graph": ("Dependence", "dependences"),
        ".devices": ("Legality", "legality"),
        ".footprints": ("Footprint", "footprint"),
        ".liveness": ("LiveRange", "live_ranges", "pressure", "steps"),
        ".subgraphs": ("HostSubgraph", "host_subgraphs"),
    }.items()
    for name in names
}
__all__ = sorted(_MODULES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
