"""Which operators of a float graph go to integers, and with which scales."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...support.errors import NpucError, UsageError, unknown
from ..graph.pointwise_chains import chain_from, exits
from .concat_parts import Parts
from .equalization_groups import input_channels
from .int16_rounding import within_clamp
from .integer_forms import data_of, fixed_coding, has_integer_form, only_selects, side_layers
from .ranges import REARRANGING, Range, Ranges, tensor_names
from .scale_sharing import PartRanges, layers_to_keep_float, width
from .scales import CodeType, Coding, RoundedFilters, Weights, quantize_weights, weight_scales
from .trained_scales import trained_coding, trained_weights

PortType = Literal["float32", "int8", "uint8"]


@dataclass(frozen=True, kw_only=True)
class Scheme:
    format: Literal["onnx", "tflite"] = "onnx"
    """TFLite has fewer int8 operators, and ties the scales of some."""
    per_channel: bool = True
    reduce_range: bool = False
    """Whether weights keep to 7 bits."""
    bias_correction: bool = True
    keep_float: tuple[str, ...] = ()
    """Layers, by name or by a pattern with `*`."""
    input_types: Mapping[str, PortType] = field(default_factory=dict[str, PortType])
    output_types: Mapping[str, PortType] = field(default_factory=dict[str, PortType])
    output_ranges: Mapping[str, Range] = field(default_factory=dict[str, Range])
    """The exact range of each 8-bit output for which the user gave one."""
    filters: Mapping[str, RoundedFilters] = field(default_factory=dict[str, RoundedFilters])
    """By the name of the layer's result. Other filters are rounded to the nearest codes."""

    @property
    def greatest_weight(self) -> int:
        return 63 if self.reduce_range else 127


def matches(op: graph.ComputeOp, pattern: str) -> bool:
    names = (op.layer, *op.layer.split(";"))
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


class Plan:
    def __init__(self, model: graph.ModelOp, ranges: Ranges, scheme: Scheme) -> None:
        self.model, self.ranges, self.scheme = model, ranges, scheme
        self.names = tensor_names(model)
        self._greatest = scheme.greatest_weight
        self._check_names()
        self._wide = self._wide_tensors()
        self._chosen = set(self._choose_layers())
        self.part_ranges = PartRanges(Parts(model), self._needed)
        self.apart = layers_to_keep_float(self.part_ranges, self._resolved, self._float_consumers())
        """The layers that stay float because their parts have different ranges."""
        self.layers = self._choose_layers(set(self.apart))
        """The layers that go to integers, in order."""
        self._chosen = set(self.layers)
        self.float_layers = [
            op.layer or op.title
            for op in ops_of(model, graph.ComputeOp)
            if op not in self._chosen and not isinstance(op, graph.MovementOp | graph.DequantizeOp)
            if not isinstance(op, graph.LoopBoundaryOp)
            if any(tensor_of(result).dtype.startswith("float") for result in op.results)
            if not (isinstance(op, graph.CastOp) and op.x.dtype.startswith("float"))
        ]
        self.codings: dict[SSAValue, Coding] = {}
        """The quantisation of each tensor that those layers read or write."""
        self.reads: dict[graph.LayerOp, Coding] = {}
        """The shared quantisation of each layer whose operands must all have the same."""
        for op in self.layers:
            self._assign(op)

    def _check_names(self) -> None:
        for name in {*self.ranges, *self.ranges.int16, *self.ranges.floats} - {
            *self.names.values()
        }:
            if re.search(r"/(reshape|transpose)(_\d+)?$", name):
                continue  # Each form of a model has its own of these.
            problem = unknown("tensor", name, self.names.values())
            raise NpucError(f"the ranges are not this model's: {problem}")
        layers = list(ops_of(self.model, graph.ComputeOp))
        for pattern in self.scheme.keep_float:
            if not any(matches(op, pattern) for op in layers):
                parts = {part for op in layers for part in op.layer.split(";")}
                raise UsageError(f"no layer to keep in float: {unknown('layer', pattern, parts)}")

    def _wide_tensors(self) -> set[SSAValue]:
        """Those that are to have 16 bits, with the tensors that take their codes from them."""
        wide = {x for x, name in self.names.items() if name in self.ranges.int16}
        for op in ops_of(self.model, graph.LayerOp):
            if self._ties_scales(op) and not wide.isdisjoint(data_of(op)):
                wide.add(op.result)
        return wide

    def layer_type(self, op: graph.LayerOp) -> CodeType:
        """The widest type among the layer's activations."""
        return "int8" if self._wide.isdisjoint([*data_of(op), op.result]) else "int16"

    def _range(self, value: SSAValue) -> Range | None:
        """The calibrated range. None for a tensor that is not finite, or that the user left out."""
        if (array := graph.constant_array(value)) is not None:
            return (float(array.min()), float(array.max())) if np.isfinite(array).all() else None
        if own := self.ranges.get(self.names.get(value, "")):
            return own
        return self._range(value.owner.input) if isinstance(value.owner, REARRANGING) else None

    def _float_consumers(self) -> set[Operation]:
        """The operations that read floats. An output with a given range counts as one."""
        consumers = set[Operation](ops_of(self.model, graph.ForeignOp))
        for op in ops_of(self.model, graph.OutputOp):
            real = self.scheme.output_types.get(op.port, "float32") == "float32"
            if real or op.port in self.scheme.output_ranges:
                cast = op.value.owner
                consumers |= {op, cast} if isinstance(cast, graph.CastOp) else {op}
        return consumers

    def _choose_layers(self, apart: Collection[graph.LayerOp] = ()) -> list[graph.LayerOp]:
        """The layers to quantise. One that only selects elements follows its neighbours."""
        floats = {x for x, name in self.names.items() if name in self.ranges.floats}
        apart = {*apart, *side_layers(self.model)}
        able = [
            op
            for op in ops_of(self.model, graph.LayerOp)
            if data_of(op) and op not in apart and op.result not in floats
            if has_integer_form(op, self.scheme.format, self.layer_type(op))
            if all(map(self._range, data_of(op)))
            if op.tensor.dtype != "float32" or self._range(op.result)
            if not any(matches(op, pattern) for pattern in self.scheme.keep_float)
        ]
        chosen: set[Operation] = {op for op in able if not only_selects(op)}
        chosen.update(ops_of(self.model, graph.LoopBoundaryOp))  # They will carry codes.
        for op in able:
            sources = [x.owner for x in data_of(op) if not isinstance(x.owner, graph.ConstantOp)]
            if all(source in chosen for source in sources):
                chosen.add(op)
        for op in reversed(able):
            # What is appended to an input is a cache, which its caller gives back as it got it.
            cache = isinstance(op, graph.ConcatOp) and isinstance(op.inputs[0].owner, graph.InputOp)
            users = (use.operation for use in op.result.uses)
            readers = [x for x in users if not (cache and isinstance(x, graph.OutputOp))]
            if readers and chosen.issuperset(readers):
                chosen.add(op)
        return [op for op in able if op in chosen]

    def _ties_scales(self, op: graph.LayerOp) -> bool:
        """Whether its operands and its result must have one quantisation."""
        if self.scheme.format == "tflite" and isinstance(op, graph.PoolOp | graph.ResizeOp):
            return True
        return only_selects(op) or op.title in ("max", "min")

    def _needed(self, value: SSAValue) -> Range:
        """The tensor's range, without the ends at which all its consumers have saturated."""
        low, high = self._range(value) or (0.0, 0.0)
        if isinstance(producer := value.owner, graph.ClampingOp):
            low, high = np.clip((low, high), *producer.clamp).tolist()
        chain = chain_from(value)
        ends = exits(chain)
        if not ends or value in {*ends, *self._wide} or graph.constant_array(value) is not None:
            return low, high
        points = np.linspace(low, high, 1025)
        curves = chain.values(points)
        first, last = len(points) - 1, 0
        for end, curve in ((end, curves[end]) for end in ends):
            if not np.isfinite(curve).all():
                return low, high
            # The result's own codes may be much finer, as for scores that all stay near zero.
            reach = float(np.ptp(np.append(curve, 0)))
            slack = min(reach, width(self._range(end) or (0, 0)) or reach) / 255 / 4
            first = min(first, int(np.argmax(np.abs(curve - curve[0]) > slack)) - 1)
            last = max(last, len(points) - int(np.argmax(np.abs(curve - curve[-1])[::-1] > slack)))
        if first >= last:
            return low, high
        return float(points[max(first, 0)]), float(points[min(last, 1024)])

    def _wanted(self, value: SSAValue) -> Range:
        """The range to quantise for. If the one consumer shares the scale, its range counts."""
        (low, high), user = self._needed(value), value.get_user_of_unique_use()
        if not isinstance(user, graph.LayerOp) or user not in self._chosen or value in self._wide:
            return low, high
        if not self._ties_scales(user) or user.tensor.dtype != "float32":
            return low, high
        least, most = self._wanted(user.result)
        # What a maximum or a slice drops may be clipped, but a mean needs all that goes into it.
        return (least, most) if only_selects(user) else (min(low, least), max(high, most))

    def _resolved(self, value: SSAValue) -> Range:
        """The range that would have the tensor's step in 8 bits."""
        (low, high), finer = self._wanted(value), 128 if value in self._wide else 1
        return low / finer, high / finer

    def _covering(self, value: SSAValue, dtype: CodeType) -> Coding:
        wanted = within_clamp(value, self._wanted(value))
        trained = trained_coding(value, wanted) if dtype == "int8" else None
        return trained or Coding.covering(*wanted, self.ranges.symmetric, dtype)

    def coding(self, value: SSAValue, dtype: CodeType | None = None) -> Coding:
        """The tensor's quantisation, or another if that is not of `dtype`."""
        if value not in self.codings:
            own = "int16" if value in self._wide else "int8"
            self.codings[value] = self._covering(value, dtype or own)
        own = self.codings[value]
        return own if dtype in (None, own.dtype) else self._covering(value, dtype)

    def read(self, op: graph.LayerOp, value: SSAValue) -> Coding:
        """The quantisation in which a layer takes an operand. TFLite's layers have one type."""
        alike = self.scheme.format == "tflite" or isinstance(value.owner, graph.ConstantOp)
        return self.reads.get(op) or self.coding(value, self.layer_type(op) if alike else None)

    def _assign(self, op: graph.LayerOp) -> None:
        sources, dtype = data_of(op), self.layer_type(op)
        if self._ties_scales(op):
            shared = self.read(op, sources[0])
            if len(sources) > 1 or (isinstance(op, graph.PadOp) and not _holds(shared, op.value)):
                spans = map(self._wanted, (op.result, *sources))
                reach = max(abs(end) for span in spans for end in span)
                wide = Coding.covering(0, reach, dtype=dtype)
                shared = wide if dtype == "int16" else self.coding(op.result)
            self.reads[op] = self.codings[op.result] = shared
            return
        inputs = [self.read(op, value).scale for value in sources]
        tflite = self.scheme.format == "tflite"
        if tflite and (fixed := fixed_coding(op.title, dtype)):
            self.codings[op.result] = fixed
            return
        own = self.coding(op.result, dtype if tflite else None)
        self.codings[op.result] = own._replace(scale=max(own.scale, self._finest(op, inputs)))

    def rounded_tensors(self) -> list[SSAValue]:
        """The tensors with a quantisation of their own, and not that of a layer's one operand."""
        taken = {
            op.result
            for op, shared in self.reads.items()
            if any(x in self.names and self.codings.get(x) == shared for x in data_of(op))
        }
        return [x for x in self.names if x in self.codings and x not in taken]

    def _finest(self, op: graph.LayerOp, inputs: Sequence[float]) -> float:
        """The least useful result scale. A smaller one would overflow TFLite's multipliers."""
        if isinstance(op, graph.WeightedOp):
            finest = inputs[0] * float(weight_scales(filters_of(op), False, self._greatest)[0])
        elif op.title in ("mul", "matmul", "squared_difference", "prelu"):
            finest = inputs[0] * inputs[-1]
        elif op.title in ("hard_swish", "silu"):
            finest = inputs[0] / 64
        else:
            rescales = isinstance(
                op, graph.ArithmeticOp | graph.ClampOp | graph.MeanOp | graph.ReduceOp
            )
            finest = max(inputs) / 1024 * (rescales or op.title in ("leaky_relu", "abs"))
        return float(np.float32(finest))

    def weights(self, op: graph.WeightedOp) -> Weights:
        filters, means = filters_of(op), None
        known = self.ranges.channels.get(self.names.get(op.input, ""))
        if known and self.scheme.bias_correction and known.mean.shape == op.x.shape[-1:]:
            means = np.moveaxis(known.mean[input_channels(op)], op.CHANNEL_AXIS, 0)
            if isinstance(op, graph.ConvTransposeOp):
                means = means / np.prod(op.stride)  # Each result meets only so many of the taps.
        # ONNX's grouped ConvTranspose has no axis of output channels for the scales.
        grouped = isinstance(op, graph.ConvTransposeOp) and op.groups > 1
        per_channel = self.scheme.per_channel and not (grouped and self.scheme.format == "onnx")
        bias = np.asarray(graph.constant_array(op.bias), np.float64)
        around = self.read(op, op.input), self.codings[op.result].scale
        rounded = self.scheme.filters.get(self.names[op.result])
        own = None if rounded else trained_weights(op, around[0].scale, per_channel, self._greatest)
        if own:
            return own
        return quantize_weights(filters, bias, *around, per_channel, means, self._greatest, rounded)


def filters_of(op: graph.WeightedOp) -> Array:
    """With the output channels first."""
    return np.moveaxis(np.asarray(graph.real_constant(op.filter)), op.CHANNEL_AXIS, 0)


def _holds(coding: Coding, real: float) -> bool:
    return coding.span[0] <= real <= coding.span[1]
