"""The cycle-level simulator. It sees a program's instructions and machine, and never its graph."""

from .conflicts import overlap
from .faults import Fault
from .figures import Estimate
from .simulation import Simulation
from .values import Memories

__all__ = ["Estimate", "Fault", "Memories", "Simulation", "overlap"]
