"""From a float graph to integers, by the ranges that calibration found."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.graph.base import DropRedundantClamp
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import Element, Quant, Tensor, tensor_of
from ...kernels.rounding import Clamp
from ...support.errors import NpucError, UsageError, error_context, unknown
from ..graph.canonicalize import RemoveIdentity
from ..graph.fuse_qdq import params_on_codes
from ..graph.rewriting import apply_patterns
from .equalize import apply_gains
from .float_casts import Port, drop_port_casts, port_value
from .integer_forms import data_of, fixed_coding
from .loops import carry_codes, with_tied_ranges
from .plan import Plan, PortType, Scheme
from .ranges import Ranges
from .scale_sharing import require_one_scale
from .scales import Coding
from .trained_scales import CancelConversions


def _element(coding: Coding, dtype: PortType | None = None) -> Element:
    zero_point = coding.zero_point + 128 * (dtype == "uint8")
    return Element(dtype or coding.dtype, Quant.of(coding.scale, zero_point))


def _gated_by_sigmoid(
    builder: graph.GraphBuilder, x: SSAValue, result: Coding, clamp: Clamp
) -> SSAValue:
    """TFLite has no SiLU."""
    gate = _element(fixed_coding("sigmoid", result.dtype) or result)
    y = builder.add(graph.UnaryOp, x, function="sigmoid", element=gate, arithmetic="real")
    return builder.add(graph.MulOp, x, y, element=_element(result), clamp=clamp, arithmetic="real")


class _Converter:
    """Inserts each integer operator before its float one, which then becomes a dequantise."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.made: dict[SSAValue, SSAValue] = {}
        self.forms: dict[tuple[SSAValue, Element], SSAValue] = {}
        self.replaced: list[graph.InputOp] = []
        """The float16 and float64 inputs, which are erased after their casts."""

    def codes(self, value: SSAValue, element: Element, user: Operation) -> SSAValue:
        source = self.made.get(value, value)
        if tensor_of(source).element == element:
            return source
        if (value, element) not in self.forms:
            layer = f"{self.plan.names.get(value, '').rpartition(';')[2]}/quantize"
            builder = graph.GraphBuilder(user, layer, eager=False)
            if (array := graph.constant_array(value)) is not None:
                assert element.quant and element.dtype in ("int8", "int16")
                codes = Coding(element.quant.scale, element.quant.zero_point, element.dtype).codes(
                    array
                )
                form = builder.constant(np.asarray(codes), element.quant)
            elif value in self.made:
                form = builder.add(graph.RequantizeOp, source, element=element, arithmetic="real")
            else:
                form = builder.add(graph.QuantizeOp, value, element=element, ties="even")
            self.forms[value, element] = form
        return self.forms[value, element]

    def convert(self, op: graph.LayerOp) -> None:
        plan, data = self.plan, data_of(op)
        operands = [
            self.codes(x, _element(plan.read(op, x)), op) if x in data else x for x in op.operands
        ]
        real, builder = op.tensor.dtype == "float32", graph.GraphBuilder(op, op.layer, eager=False)
        element = _element(plan.codings[op.result]) if real else op.tensor.element
        params = params_on_codes(op, element)
        if isinstance(op, graph.WeightedOp):
            codes, scales, bias = plan.weights(op)
            quant = Quant.of(scales, 0, op.CHANNEL_AXIS)
            filters = builder.constant(np.moveaxis(codes, 0, op.CHANNEL_AXIS), quant)
            wide = plan.scheme.format == "tflite" and element.dtype == "int16"
            operands[1:] = filters, builder.constant(bias.astype(np.int64) if wide else bias)
        if isinstance(op, graph.WeightedOp | graph.MatMulOp):
            params["rounding"] = "even"
        if isinstance(op, graph.RealOp):
            params["arithmetic"] = "real"
        if op.title == "silu" and plan.scheme.format == "tflite":
            made = _gated_by_sigmoid(builder, operands[0], plan.codings[op.result], params["clamp"])
        else:
            made = builder.remake(op, *operands, element=element, **params)
        if real:
            self.made[op.result] = made
        else:
            op.result.replace_all_uses_with(made)

    def take_codes(self, op: graph.InputOp, dtype: PortType) -> None:
        element = _element(self.plan.coding(value := port_value(op), "int8"), dtype)
        port = graph.InputOp.assemble((), [Tensor(op.tensor.shape, *element)], **op.params)
        self.made[value] = graph.GraphBuilder(op).insert(port).result
        if value is not op.result:
            self.replaced.append(op)

    def give_codes(self, op: graph.OutputOp, dtype: PortType) -> None:
        plan, value = self.plan, port_value(op)
        if span := plan.scheme.output_ranges.get(op.port):
            coding = Coding.covering(*span)
        else:
            coding = plan.coding(value, "int8")
            with error_context(f"output {op.port!r} cannot be {dtype}"):
                require_one_scale(plan.part_ranges, value, coding.span, plan.names)
        op.operands = [self.codes(value, _element(coding, dtype), op)]

    def finish(self) -> None:
        for old, codes in self.made.items():
            assert isinstance(old.owner, Operation)
            layer = f"{self.plan.names[old].rpartition(';')[2]}/dequantize"
            Rewriter.replace_op(old.owner, graph.DequantizeOp.make(codes, layer=layer))
        for op in self.replaced:
            Rewriter.erase_op(op)


def _coded_ports(plan: Plan, kind: type[Port]) -> list[tuple[Any, PortType]]:
    role = "input" if kind is graph.InputOp else "output"
    wanted = plan.scheme.input_types if kind is graph.InputOp else plan.scheme.output_types
    ports = {op.port: op for op in ops_of(plan.model, kind)}
    for name, dtype in wanted.items():
        if name not in ports:
            raise UsageError(unknown(role, name, ports))
        if dtype != "float32" and plan.names.get(port_value(ports[name])) not in plan.ranges:
            raise NpucError(f"{role} {name!r} cannot be {dtype}, as it is no float with a range")
    return [(ports[name], dtype) for name, dtype in wanted.items() if dtype != "float32"]


def quantize_module(module: ModuleOp, ranges: Ranges, scheme: Scheme) -> Plan:
    model = container_of(module, graph.ModelOp)
    apply_gains(module, ranges.gains)
    ranges = with_tied_ranges(model, ranges)
    converter = _Converter(plan := Plan(model, ranges, scheme))
    inputs, outputs = (_coded_ports(plan, kind) for kind in (graph.InputOp, graph.OutputOp))
    for op, dtype in inputs:
        converter.take_codes(op, dtype)
    for op in plan.layers:
        with error_context(op.layer):
            converter.convert(op)
    for op, dtype in outputs:
        converter.give_codes(op, dtype)
    converter.finish()
    carry_codes(module)
    if scheme.format == "tflite":  # Neither TFLite Micro nor Axon takes other floats.
        drop_port_casts(model)
    apply_patterns(module, [CancelConversions(), DropRedundantClamp(), RemoveIdentity()])
    return plan


@dataclass(frozen=True)
class Quantize(ModulePass):
    """Turn a float graph to int8, or where the ranges say so to int16.

    Run `graph-prepare-quantize` first, as calibration does.
    """

    name = "graph-quantize"
    changes_values = True

    ranges: str
    """The file of ranges. A tensor without one stays float, with the layers around it."""
    format: Literal["onnx", "tflite"] = "onnx"
    """TFLite has fewer int8 operators, and ties the scales of some."""
    per_channel: bool = True
    """Whether each output channel's weights have a scale of their own."""
    reduce_range: bool = False
    """Whether weights keep to 7 bits."""
    bias_correction: bool = True
    """Whether biases make up for the mean error of the weights, where the file has channels."""
    keep_float: tuple[str, ...] = ()
    """Layers, by name or by a pattern with `*`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        options = {key: value for key, value in vars(self).items() if key != "ranges"}
        quantize_module(op, Ranges.load(self.ranges), Scheme(**options))
