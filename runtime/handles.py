"""What the blocking and the asyncio classes have in common."""

import warnings
import weakref
from collections.abc import Sequence

import numpy as np

from ..isa.program import Port
from ..kernels import Array
from ..simulator import Estimate
from ..support.errors import NpucWarning
from .devices.schedule import PS_PER_US
from .errors import SessionClosed
from .executor import Executor
from .model import Model
from .queues import Queues


class Handle:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    @property
    def model(self) -> Model:
        return self._executor.signature.model

    @property
    def inputs(self) -> Sequence[Port]:
        """Each has `name`, `shape`, `dtype`, `scale` (0 if not quantised) and `zero_point`."""
        return tuple(self._executor.signature.inputs)

    @property
    def outputs(self) -> Sequence[Port]:
        """For an output whose shape depends on values, `shape` is the most that it can hold."""
        return list(self._executor.signature.outputs)

    @property
    def devices(self) -> list[str]:
        return [device.name for device in self._executor.simulations]

    @property
    def worker_num(self) -> int:
        return self._executor.workers

    @property
    def simulated_us(self) -> float:
        """The runtime's simulated time: the end of the latest answer that has been handed out."""
        return self._executor.clock.now / PS_PER_US

    def estimate(self) -> Estimate:
        """The cycles and memory of a lone run, as `npuc estimate` reports them for its ENF."""
        return self._executor.first.estimate()


class SubmitterBase(Handle):
    def __init__(self, queues: Queues) -> None:
        super().__init__(queues.executor)
        self._queues = queues
        weakref.finalize(self, queues.close_submitter).atexit = False

    def allocate(self) -> list[Array]:
        """Zeroed arrays for one request."""
        return [np.zeros(port.shape, port.dtype) for port in self.inputs]


class ReceiverBase(Handle):
    def __init__(self, queues: Queues) -> None:
        super().__init__(queues.executor)
        self._queues = queues
        weakref.finalize(self, queues.close_receiver, 0).atexit = False

    def _raise_unless_the_end(self, error: Exception) -> None:
        """End an iteration quietly, unless the runtime was closed while answers were due."""
        if isinstance(error, SessionClosed) and not self._queues.receiver_closed:
            raise error


def warn_unless_closed(closed: bool) -> None:
    if not closed:
        warnings.warn("an inference is still being computed", NpucWarning, stacklevel=3)
