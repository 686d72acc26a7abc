"""From `graph` to `dfg`: choose each operator's device, and group them into regions."""

from dataclasses import dataclass
from operator import is_
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.devices import choose_devices
from ...analysis.islands import layers_before
from ...dialects import dfg, graph
from ...dialects.structure import container_of
from ...dialects.tensors import Tensor, tensor_of
from ...isa.machine import Device
from ...kernels import Array, Shape
from ...planning.regions import group_into_regions
from ...support.errors import NpucError
from ...support.plugins import DEFAULT_TARGET
from ..target import Target, configured_target

_Sink = graph.OutputOp | graph.UpdateOp


@dataclass(frozen=True)
class Partition(ModulePass):
    """Turn operators into kernels, in as few NPU and host regions as the target's rules allow."""

    name = "dfg-partition"

    target: str = DEFAULT_TARGET
    """The NPU: `warboy-2pe`, `warboy`, `axon` or a plugin."""
    machine: tuple[str, ...] = ()
    """Changes to the machine description, each as `"memories.sram.size=65536"`."""
    keep_islands: bool = False
    """Whether layers stay on the NPU where moving their data there costs more than it saves."""
    threshold: float = 0.0
    """The percentage of the model's MACs below which an island of NPU layers goes to the host."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, graph.ModelOp)
        target, overrides = configured_target(self.target, self.machine)
        body = _Converter(model, target, self).convert()
        params = {**model.params, "target": self.target, "machine": tuple(overrides.items())}
        Rewriter.replace_op(model, dfg.ModelOp.assemble((), (), body, **params))


def peel_reshapes(model: graph.ModelOp) -> dict[Operation, Shape]:
    """Remove the reshapes next to inputs and outputs, as the runtime's copy can reshape.

    Returns the shape that the caller sees, for each port that lost a reshape.
    """
    shapes: dict[Operation, Shape] = {}
    for op in list(model.block.ops):
        if isinstance(op, graph.OutputOp) and isinstance(last := op.value.owner, graph.ReshapeOp):
            shapes[op], op.operands = last.tensor.shape, [last.input]
            if not last.result.uses:
                Rewriter.erase_op(last)
    for op in list(model.block.ops):
        if isinstance(op, graph.InputOp):
            first = op.result.get_user_of_unique_use()
            if isinstance(first, graph.ReshapeOp):
                shapes[op] = op.tensor.shape
                reshaped = Rewriter.replace_value_with_new_type(op.result, first.result.type)
                Rewriter.replace_op(first, [], [reshaped])
    return shapes


def _plain(value: SSAValue) -> Tensor:
    """The type without its quantisation, which moves into the kernels."""
    return tensor_of(value)._replace(quant=None)


class _Converter:
    """Builds the body of the `dfg.model`: inputs and states, regions, then outputs and updates."""

    def __init__(self, model: graph.ModelOp, target: Target, options: Partition) -> None:
        self.model = model
        self.outer_shapes = peel_reshapes(model)
        self.choices = choose_devices(model, target, options.keep_islands, options.threshold)
        self.values: dict[SSAValue, SSAValue] = {}
        """The `dfg` value for each `graph` value."""
        self.body: list[Operation] = []

    def convert(self) -> list[Operation]:
        ops = list(self.model.block.ops)
        for op in ops:
            if isinstance(op, graph.InputOp):
                self._define(op, dfg.InputOp.assemble((), [_plain(op.result)], **self._port(op)))
            elif isinstance(op, graph.StateOp):
                self._define(op, dfg.StateOp.assemble((), [_plain(op.result)], **op.params))
            elif not isinstance(op, graph.ComputeOp | graph.ConstantOp | _Sink):
                raise NpucError(f"{op.name} has no lowering")
        devices: dict[graph.ComputeOp, Device] = {op: x.device for op, x in self.choices.items()}
        for members in group_into_regions(devices, layers_before):
            self._region(members, devices[members[0]])
        constants: dict[object, SSAValue] = {}
        for op in ops:
            if isinstance(op, _Sink):
                operands = [self._operand(x, self.body, constants) for x in op.operands]
                if isinstance(op, graph.OutputOp):
                    self.body.append(dfg.OutputOp.assemble(operands, **self._port(op)))
                else:
                    self.body.append(dfg.UpdateOp.assemble(operands))
        return self.body

    def _define(self, old: Operation, new: Operation) -> None:
        self.body.append(new)
        self.values[old.results[0]] = new.results[0]

    def _port(self, op: graph.InputOp | graph.OutputOp) -> dict[str, Any]:
        port: dict[str, Any] = {**op.params, "shape": self.outer_shapes.get(op)}
        quant = tensor_of((*op.results, *op.operands)[0]).quant
        if quant and quant.axis is None:
            port |= {"scale": quant.scale, "zero_point": quant.zero_point}
        return port

    def _region(self, members: list[graph.ComputeOp], device: Device) -> None:
        body: list[Operation] = []
        constants: dict[object, SSAValue] = {}
        for op in members:
            inputs = [
                self._operand(x, body, constants) for x in self.choices[op].invocation.operands
            ]
            call = self._call(op, inputs)
            body.append(call)
            self.values.update(zip(op.results, call.results, strict=True))
        inside, results = set(members), (x for op in members for x in op.results)
        escaping = [x for x in results if any(use.operation not in inside for use in x.uses)]
        body.append(dfg.YieldOp.assemble([self.values[value] for value in escaping]))
        region = dfg.RegionOp.assemble((), map(_plain, escaping), body, device=device)
        self.body.append(region)
        self.values.update(zip(escaping, region.results, strict=True))

    def _call(self, op: graph.ComputeOp, inputs: list[SSAValue]) -> Operation:
        (kernel, operands), device, refusal = self.choices[op]
        if isinstance(op, graph.LoopBoundaryOp):
            kind = dfg.LoopOp if isinstance(op, graph.LoopOp) else dfg.EndLoopOp
            return kind.assemble(inputs, map(_plain, op.results), **op.params)
        # A source needs its operands to be the kernel's first, which a folded one's are not.
        keeps = device == "host" and all(map(is_, op.operands, [*operands, None]))
        data = [x.owner.data if isinstance(x.owner, dfg.ConstantOp) else None for x in inputs]
        return dfg.KernelOp.assemble(
            inputs,
            map(_plain, op.results),
            kernel=kernel,
            operator="" if op.title == kernel.name else op.title,
            reason=refusal.reason if refusal else "",
            source=graph.OperatorAttr.of(op, data) if keeps else None,
            layer=op.layer,
        )

    def _operand(
        self, operand: SSAValue | Array, body: list[Operation], constants: dict[object, SSAValue]
    ) -> SSAValue:
        """Each region gets its own constants, as the devices keep theirs in different memories."""
        source = graph.ConstantOp.of(operand) if isinstance(operand, np.ndarray) else operand.owner
        if not isinstance(source, graph.ConstantOp):
            assert not isinstance(operand, np.ndarray)
            return self.values[operand]
        key = source.data, source.tensor.spec
        if key not in constants:
            body.append(dfg.ConstantOp.assemble((), [_plain(source.result)], data=source.data))
            constants[key] = body[-1].results[0]
        return constants[key]
