"""The blocking API."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

from ..isa.program import Port
from ..kernels import Array
from ..simulator import Estimate, Memories, Simulation
from ..support.files import Source
from ..support.samples import check_inputs
from .errors import SessionClosed
from .loading import load_simulation

__all__ = ["Runner", "create_runner"]


class Runner:
    """A program, loaded on a simulated machine of its own. Threads may share it."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._memories: Memories | None = simulation.memories()
        self._lock = threading.Lock()

    @property
    def inputs(self) -> Sequence[Port]:
        """Each has `name`, `shape`, `dtype`, `scale` (0 if not quantised) and `zero_point`."""
        return self._simulation.program.inputs

    @property
    def outputs(self) -> Sequence[Port]:
        """For an output whose shape depends on values, `shape` is the most that it can hold."""
        return [port for port in self._simulation.program.outputs if not port.sizes]

    def run(self, inputs: Array | Sequence[Array]) -> list[Array]:
        """One inference. Arrays have the source model's order, shape, layout and dtype."""
        arrays = check_inputs(self.inputs, inputs)
        with self._lock:
            return self._open().infer(arrays)

    def reset(self) -> None:
        """Return a stateful model to its initial state."""
        with self._lock:
            self._open().reset()

    def estimate(self) -> Estimate:
        """The cycles and memory of each run, as `npuc estimate` reports them."""
        return self._simulation.estimate()

    def close(self) -> None:
        with self._lock:
            self._memories = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> Memories:
        if self._memories is None:
            raise SessionClosed("the runner is closed")
        return self._memories


def create_runner(model: Source, *, compiler_config: Mapping[str, Any] | None = None) -> Runner:
    """Load an ENF, or compile a model with the options in `compiler_config` and load that.

    `model` is a path or bytes. The program is checked for hazards here, once for all runs.
    """
    return Runner(load_simulation(model, **(compiler_config or {})))
