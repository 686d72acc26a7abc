"""Gathering the ranges of a float model's tensors from samples."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..analysis.interpreter import Interpreter
from ..dialects import graph
from ..dialects.structure import ops_of
from ..kernels import Array
from ..passes.quantize.concat_parts import head_tensors
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.ranges import Range, Ranges, tensor_names
from ..support.errors import InvalidInput, NpucError, UsageError, error_context
from .histogram import Observer
from .methods import (
    FORECAST,
    CalibrationMethod,
    Method,
    fit_to_grid,
    forecast_range,
    method_named,
    pick_range,
)
from .models import Model, inputs_of, prepared
from .samples import Samples
from .top_scores import TopScores

PERCENTAGE = 99.99


class NotCalibrated(NpucError, RuntimeError):
    """No data has been collected."""


def require_percentage(percentage: float) -> None:
    if not 0 < percentage <= 100:
        raise UsageError(f"the percentage {percentage:g} must be above 0 and at most 100")


class Calibration:
    """The statistics of one graph, from which any method can pick ranges."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.interpreter, self.samples = module, Interpreter.of_graph(module), 0
        self.names = tensor_names(self.interpreter.model)
        self._seen = {value: Observer() for value in self.names}
        self._inputs = set(map(port_value, ops_of(self.interpreter.model, graph.InputOp)))
        self.top_scores = TopScores(self.interpreter)
        self._head = head_tensors(self.interpreter.model)

    def add(self, inputs: Sequence[Array]) -> None:
        note_scores = self.top_scores.watcher(inputs)

        def watch(value: SSAValue, array: Array) -> None:
            note_scores(value, array)
            if value in self._seen:
                self._seen[value].add(array)

        self.interpreter.run(inputs, watch)
        self.samples += 1

    def ranges(self, method: Method, percentage: float = PERCENTAGE) -> Ranges:
        """The range of each tensor, except those that were ever infinite or NaN."""
        ranges = Ranges()
        ranges.symmetric = method != FORECAST and method.symmetric
        finite = {value: seen for value, seen in self._seen.items() if seen.finite}
        spans = {x: self._range(x, seen, method, percentage) for x, seen in finite.items()}
        if any(spans[x][0] > seen.low or spans[x][1] < seen.high for x, seen in finite.items()):
            self.top_scores.widen(spans)
        for value, (low, high) in spans.items():
            name, reach = self.names[value], max(-low, high)
            ranges[name] = (-reach, reach) if ranges.symmetric else (low, high)
            if channels := finite[value].channels():
                ranges.channels[name] = channels
        return ranges

    def _range(self, value: SSAValue, seen: Observer, method: Method, percentage: float) -> Range:
        """One tensor's range. The model's head is never clipped, as the top score matters most."""
        given, taken = value in self._inputs, value in self._head
        if method == FORECAST:
            span = forecast_range(seen, clips=not (given or taken))
            return fit_to_grid(seen, span) if given else span
        if taken:
            method = CalibrationMethod("min-max-sym" if method.symmetric else "min-max")
        return pick_range(seen, method, percentage)


class Calibrator:
    """Finds each tensor's range. Its memory does not grow with the data."""

    def __init__(
        self,
        model: Model,
        calibration_method: CalibrationMethod | str = CalibrationMethod.MIN_MAX_ASYM,
        *,
        percentage: float = PERCENTAGE,
    ) -> None:
        require_percentage(percentage)
        self._method: Method = method_named(calibration_method)
        self._percentage = percentage
        self._calibration = Calibration(prepared(model))

    def collect_data(self, calibration_dataset: Iterable[Sequence[Array]]) -> None:
        """Each item lists an array for each input, of one sample or a batch. Calls add up."""
        ports, before = inputs_of(self._calibration.module), self._calibration.samples
        for number, inputs in enumerate(calibration_dataset):
            with error_context(f"sample {number}"):
                for run in Samples([inputs], ports):
                    self._calibration.add(run)
        if self._calibration.samples == before:
            raise InvalidInput("the calibration data is empty")

    def compute_range(self, verbose: bool = False) -> Ranges:
        """`{tensor: (least, greatest)}`. `verbose` is accepted, and changes nothing."""
        if not self._calibration.samples:
            raise NotCalibrated("no data has been collected; call collect_data first")
        return self._calibration.ranges(self._method, self._percentage)
