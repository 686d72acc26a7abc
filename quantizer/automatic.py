"""The whole job: from a float model and samples to a quantised file with the least error."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.structure import container_of, ops_of
from ..dialects.tensors import tensor_of
from ..frontends import Format, write_model
from ..frontends.shapes import InputShapes
from ..passes.quantize.float_casts import Port, port_value
from ..passes.quantize.plan import Plan, PortType, Scheme
from ..passes.quantize.quantize import quantize_module
from ..passes.quantize.ranges import Ranges
from ..passes.quantize.scales import CodeType
from ..reports.quantization import (
    LayerError,
    QuantizationReport,
    channels_name,
    output_name,
)
from ..simulator.images import Numbers, Preprocessing, Size
from ..support.errors import NpucWarning, UsageError
from ..support.files import PathLike
from ..support.parsing.values import convert
from ..support.progress import counted
from .calibrator import PERCENTAGE, require_percentage
from .draft import Draft
from .editing import snap_to_pixels
from .methods import FORECAST, CalibrationMethod, Method, method_named
from .models import Model, inputs_of, prepared
from .precision import Precision
from .samples import Data, Samples
from .search import Choice, Search
from .sensitivity import rank_layers
from .sqnr import POOR_DB
from .type_counts import count_types

_RANKED_ON = 4
_STRENGTHS = (0.8, 0.5, 0.0)
"""The strengths of equalisation to try. The first is used if nothing can be measured."""
_LOST_DB = 3.0
"""Below this SQNR the error is at least half of the signal."""
_METHODS = [method for method in CalibrationMethod if not method.symmetric]


@dataclass(frozen=True)
class Quantized:
    model: bytes
    report: QuantizationReport
    ranges: Ranges
    scheme: Scheme


def _float_ports(module: ModuleOp, kind: type[Port], dtype: PortType) -> dict[str, PortType]:
    ports = ops_of(container_of(module), kind)
    return {op.port: dtype for op in ports if tensor_of(port_value(op)).dtype == "float32"}


def _warn_of(
    report: QuantizationReport, ranges: Ranges, inputs: Iterable[str], final_db: float | None
) -> None:
    """Warn of a poor result. `final_db` is the SQNR after calibrating on the held-out samples."""
    spans = [ranges.get(name) for name in inputs]
    if spans and all(span and span[0] == span[1] for span in spans):
        message = "the calibration data has one value throughout, so the ranges fit no other"
    elif report.outputs and (worst := report.outputs[0]).sqnr_db < POOR_DB:
        message = f"the outputs' SQNR is only {worst.sqnr_db:.1f} dB, in {output_name(worst)}"
        if final_db is not None and final_db >= POOR_DB:
            message += (
                ", on samples left out of calibration. The written model is calibrated on those "
                f"too and gives {final_db:.1f} dB on them, but new data may exceed its ranges: "
                "give more samples"
            )
        else:
            message += "; --min-snr widens types, and --report finds the layers to blame"
    elif report.lost_channels and report.lost_channels[0].sqnr_db < _LOST_DB:
        worst, others = report.lost_channels[0], len(report.lost_channels) - 1
        message = (
            f"the channels {channels_name(worst)}{' and others' * bool(others)} are lost, at "
            f"{worst.sqnr_db:.1f} dB, beside far larger ones; give them an output of their own, "
            "or use a float32 output and --keep-float on the last layers"
        )
    else:
        return
    warnings.warn(message, NpucWarning, stacklevel=3)


def _choices(
    method: Method | None,
    equalize: bool | None,
    bias_correction: bool | None,
    precision: Precision,
) -> tuple[Choice, dict[str, Sequence[Any]]]:
    """The first choice, and the other values to try for each option that the user left open."""
    strengths = [x for x in _STRENGTHS if equalize in (None, bool(x))]
    first = Choice(strengths[0], method or FORECAST, bias_correction is not False)
    if precision.activations == "int16":  # Trials in 8 bits would say nothing of it.
        return first._replace(method=CalibrationMethod.MIN_MAX_ASYM), {}
    return first, {
        "equalization": strengths,
        # A method that clips more may win a poor trial, and then fail on new data.
        "method": [] if method or precision.min_snr is not None else _METHODS,
        "bias_correction": [False] * (bias_correction is None),
    }


def _ranked(search: Search, draft: Draft) -> list[LayerError]:
    some = islice(search.part(bool(search.held_out)), _RANKED_ON)
    samples = counted(some, min(len(search.held_out) or 1, _RANKED_ON), "ranking layers")
    return rank_layers(search.module.clone(), draft.ranges, draft.scheme, samples)


def _report(
    search: Search | None, draft: Draft, plan: Plan, layers: list[LayerError]
) -> QuantizationReport:
    trials, measured = search.trials if search else {}, draft.measured
    return QuantizationReport(
        samples=len(search.samples) if search else 0,
        held_out=len(search.held_out) if search and measured else 0,
        chosen=draft.choice.as_trial(trials.get(draft.choice)) if draft.choice else None,
        trials=[tried.as_trial(meter) for tried, meter in trials.items()],
        **count_types(plan)._asdict(),
        raised=draft.raised,
        float_layers=plan.float_layers,
        layers=layers,
        outputs=sorted(measured.by_part if measured else (), key=lambda x: x.sqnr_db),
        kept_apart=[op.layer or op.title for op in plan.apart if isinstance(op, graph.ConcatOp)],
        lost_channels=draft.lost,
    )


def quantize_model(
    model: Model,
    calibration_data: Data | None = None,
    *,
    format: Format = "onnx",
    method: CalibrationMethod | str = "auto",
    percentage: float = PERCENTAGE,
    per_channel: bool = True,
    reduce_range: bool = False,
    signed_weights: bool = False,
    equalize: bool | None = None,
    bias_correction: bool | None = None,
    min_snr: float | None = None,
    target_npu: str | None = None,
    activations: CodeType = "int8",
    weights: Literal["int8", "int4"] = "int8",
    gptq: bool | None = None,
    keep_float: Iterable[str] = (),
    input_type: PortType = "float32",
    output_type: PortType = "float32",
    input_shape: InputShapes | None = None,
    signature: str | None = None,
    samples: int | None = None,
    mean: Numbers | None = None,
    scale: Numbers | None = None,
    size: Size | None = None,
    crop: bool = False,
    bgr: bool = False,
    ranges: Ranges | PathLike | None = None,
    rank: bool = False,
) -> Quantized:
    """docs/quantizer.md describes the options. Those that are None are chosen by measuring."""
    require_percentage(percentage)
    named = None if str(method).lower() == "auto" else method_named(method)
    if named and activations == "int16":
        raise UsageError("16-bit activations are never clipped, so give no --method")
    if calibration_data is None and (ranges is None or rank):
        raise UsageError("give calibration data" + ", or ranges" * (not rank))
    kept = [keep_float] if isinstance(keep_float, str) else list(keep_float)
    scales = {"per_channel": per_channel, "reduce_range": reduce_range}
    scheme = convert(Scheme, {"format": format, "keep_float": kept, **scales})
    types = {"activations": activations, "weights": weights, "gptq": gptq}
    precision = convert(Precision, {"min_snr": min_snr, "target_npu": target_npu, **types})
    input_type, output_type = convert(tuple[PortType, PortType], (input_type, output_type))
    if ranges is not None:
        ranges = Ranges(ranges) if isinstance(ranges, dict) else Ranges.load(ranges)
    images = Preprocessing.of(mean, scale, size, crop, bgr)
    module = images.read_sized(
        partial(prepared, model, signature=signature, ranges=ranges), input_shape
    )
    scheme = replace(scheme, output_types=_float_ports(module, graph.OutputOp, output_type))
    Plan(container_of(module, graph.ModelOp), Ranges(), scheme)  # A misspelt layer should not wait.
    if any(isinstance(op, graph.ForeignOp | graph.StateOp) for op in module.walk()):
        with warnings.catch_warnings(action="ignore"):  # Nor should what the format cannot hold.
            write_model(module, format)
    search = None
    if calibration_data is not None:
        search = Search(
            module,
            Samples(calibration_data, inputs_of(module), samples, images),
            scheme,
            percentage,
            wide=activations == "int16",
        )
    precision.check(search, ranges is not None)
    first, options = _choices(named, equalize, bias_correction, precision)
    if ranges is not None:
        draft = Draft(ranges, replace(scheme, bias_correction=first.bias_correction))
    else:
        assert search is not None
        draft = Draft.calibrated(search, first, options, on_all=precision.is_plain)
    if search and precision.is_plain and input_type == "float32":
        draft.keep_front_float(search)
    if search and activations == "int8" and min_snr is None:
        draft.find_lost_channels(search, rescue=output_type == "float32")
    inputs = _float_ports(module, graph.InputOp, input_type)
    draft.scheme = replace(draft.scheme, input_types=inputs)
    snap_to_pixels(draft.ranges, inputs)
    if search and not precision.is_plain:
        draft.choose_types(search, precision)
    layers = _ranked(search, draft) if search and rank else []
    report = _report(search, draft, quantize_module(module, draft.ranges, draft.scheme), layers)
    _warn_of(report, draft.ranges, inputs_of(module), draft.final_db)
    written = write_model(module, format, signed_weights, weights == "int4")
    return Quantized(written, report, draft.ranges, draft.scheme)
