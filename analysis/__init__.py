"""Questions about IR. Each takes a module and changes nothing. Results are keyed by the IR itself.

The analyses are imported on first use, as a compilation needs only some of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .costs import OperationCost, cost
    from .dependence_graph import Dependence, dependences
    from .devices import Legality, legality
    from .footprints import Footprint, footprint
    from .liveness import LiveRange, live_ranges, pressure, steps
    from .subgraphs import HostSubgraph, host_subgraphs

__all__ = [
    "Dependence", "Footprint", "HostSubgraph", "Legality", "LiveRange", "OperationCost",
    "cost", "dependences", "footprint", "host_subgraphs", "legality", "live_ranges", "pressure",
    "steps",
]  # fmt: skip


def __getattr__(name: str) -> object:
    homes = "liveness", "footprints", "dependence_graph", "devices", "costs", "subgraphs"
    for home in homes if name in __all__ else ():
        if found := getattr(import_module(f".{home}", __name__), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
