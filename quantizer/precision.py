"""The types that the user asks for beyond int8: int16, int4, or whatever reaches an SQNR."""

from dataclasses import dataclass, replace
from typing import Literal

from ..analysis.interpreter import Interpreter
from ..dialects import graph
from ..passes.quantize.equalize import apply_gains
from ..passes.quantize.plan import Scheme
from ..passes.quantize.ranges import Ranges, tensor_names
from ..passes.quantize.scales import RoundedFilters
from ..passes.target import load_target
from ..support.errors import UsageError
from ..support.plugins import DEFAULT_TARGET
from ..support.progress import counted
from .gptq import FilterRounder
from .methods import CalibrationMethod
from .mix_search import Mix, MixSearch
from .search import Search
from .sqnr import BEST_DB
from .wide_ranges import coded_ports, widened

LEAST_SAMPLES = 8
"""For a search, which must hold out two to learn how much they differ."""
_GREATEST_INT4 = 7
_Filters = dict[str, RoundedFilters]


@dataclass(frozen=True, kw_only=True)
class Precision:
    """docs/precision.md describes the options."""

    min_snr: float | None = None
    target_npu: str | None = None
    activations: Literal["int8", "int16"] = "int8"
    weights: Literal["int8", "int4"] = "int8"
    gptq: bool | None = None

    @property
    def uses_gptq(self) -> bool:
        needed = self.min_snr is not None or self.weights == "int4"
        return needed if self.gptq is None else self.gptq

    @property
    def is_plain(self) -> bool:
        return self.min_snr is None and not self.uses_gptq and self.activations == self.weights

    def check(self, search: Search | None, ranges_given: bool) -> None:
        if self.target_npu:
            if self.min_snr is None:
                raise UsageError("--target-npu only gives --min-snr its costs; give both")
            load_target(self.target_npu)
        if self.min_snr is not None and not 0 <= self.min_snr < BEST_DB:
            raise UsageError(f"--min-snr {self.min_snr:g} must be at least 0 and below {BEST_DB:g}")
        if ranges_given and (self.min_snr is not None or self.activations != "int8"):
            raise UsageError("--ranges settles the types, so give no --min-snr or --activations")
        if search is None and not self.is_plain:
            raise UsageError("--weights int4 and --gptq need --calibration-data")
        if search and self.min_snr is not None and len(search.samples) < LEAST_SAMPLES:
            raise UsageError(
                f"--min-snr holds some samples out, so it needs {LEAST_SAMPLES} or more"
            )


def _rounded_filters(
    search: Search, ranges: Ranges, scheme: Scheme, precision: Precision
) -> tuple[_Filters, _Filters]:
    """The filters to start from, and in 8 bits those of them that have 4."""
    if not precision.uses_gptq and precision.weights == "int8":
        return {}, {}
    apply_gains(module := search.module.clone(), ranges.gains)
    total = len(search.samples) - len(search.held_out)
    samples = counted(search.part(False), total, "watching the layers' inputs")
    rounder = FilterRounder(Interpreter.of_graph(module), samples)
    options, narrow, wide = (scheme.per_channel, precision.uses_gptq), _Filters(), _Filters()
    for name, op in counted(
        rounder.layers.items(), len(rounder.layers), "rounding weights", "layers"
    ):
        # A depthwise layer has too few weights to be worth the error.
        if precision.weights == "int4" and not isinstance(op, graph.DepthwiseConvOp):
            narrow[name] = rounder.rounded(name, _GREATEST_INT4, *options)
        trained = graph.constant_array(op.filter) is None
        if not trained and (name not in narrow or precision.min_snr is not None):
            wide[name] = rounder.rounded(name, scheme.greatest_weight, *options)
    return wide | narrow, {name: wide[name] for name in narrow if name in wide}


def choose_types(
    search: Search, ranges: Ranges, scheme: Scheme, precision: Precision, strength: float | None
) -> Mix:
    """`strength` is that of the ranges' equalisation, or None if the user gave the ranges."""
    extremes = ranges
    if strength is not None:
        extremes = search.calibration(strength).ranges(CalibrationMethod.MIN_MAX_ASYM)
    if precision.activations == "int16":
        names = tensor_names(search.model)
        ports = {names.get(value) for value in coded_ports(search.model, scheme)}
        ranges = widened(ranges, extremes, (name for name in ranges if name not in ports))
    filters, in_int8 = _rounded_filters(search, ranges, scheme, precision)
    scheme, target = replace(scheme, filters=filters), precision.target_npu or DEFAULT_TARGET
    mixes = MixSearch(search, ranges, extremes, scheme, in_int8, target)
    return mixes.mix([]) if precision.min_snr is None else mixes.cheapest(precision.min_snr)
