"""From tiled `dfg` to `lir` on virtual buffers."""

from dataclasses import dataclass, field
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import dfg, lir
from ...dialects.blobs import Blob
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import Tensor, tensor_of
from ...isa.instructions import Call, Command, Instruction
from ...isa.machine import Device, Machine
from ...isa.program import Layer
from ...isa.views import View, align, extent, packed_strides
from ...kernels import Box
from ...support.errors import NpucError, blame, unknown
from ..target import Target, target_of
from .rolling import roll
from .tiling import Tiling


@dataclass(frozen=True)
class Lower(ModulePass):
    """Write each kernel out as instructions, with transfers for the tiles that need staging."""

    name = "dfg-lower"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        if not model.tiled:
            raise NpucError("the model is not tiled; run dfg-tile first")
        Rewriter.replace_op(model, lower_model(model, target_of(model)))


def lower_model(model: dfg.ModelOp, target: Target) -> lir.ProgramOp:
    """A new program. The model stays as it is."""
    lowering = _Lowering(target)
    for op in model.walk():
        with blame(getattr(op, "layer", "")):
            lowering.visit(op)
    lowering.finish(model)
    buffers = {name: op.results[0] for name, op in lowering.buffers.items()}
    layers = [
        lir.LayerOp.assemble(
            (), [lir.LayerType()], layer=name, operator=kind, device=on, reason=why
        )
        for name, kind, on, why in lowering.layers
    ]
    tokens = [layer.results[0] for layer in layers]
    parts = [
        lir.PartOp.assemble((), (), lir.to_ops(commands, buffers, tokens), when=when)
        for when, commands in lowering.code.items()
        if commands
    ]
    body = [*lowering.buffers.values(), *lowering.ports, *layers, *parts]
    return lir.ProgramOp.assemble((), (), body, target=model.target, machine=model.machine)


def stored_bytes(tensor: Tensor, machine: Machine, memory: str) -> int:
    if memory not in machine.memories:
        raise NpucError(unknown("memory", memory, machine.memories))
    size = extent(tensor.shape, tensor.strides or (), tensor.dtype)
    return align(size, machine.memories[memory].alignment)


@dataclass
class _Stage:
    """The buffers through which one operand's tiles take turns."""

    slots: list[str] = field(default_factory=list[str])
    turns: int = 0
    holds: tuple[Box, View] | None = None


class _Lowering:
    """Until the program is assembled, a view's `memory` is the name of a virtual buffer."""

    def __init__(self, target: Target) -> None:
        self.target, self.machine = target, target.machine
        self.buffers: dict[str, lir.BufferOp] = {}
        self.layers: dict[Layer, int] = {}
        self.ports: list[Operation] = []
        self.code: dict[Literal["load", "run"], list[Command]] = {"load": [], "run": []}
        self.views: dict[SSAValue, View] = {}
        self.constants: dict[tuple[Blob, str], str] = {}

    def visit(self, op: Operation) -> None:
        match op:
            case dfg.InputOp():
                self._port(lir.InputOp, op, self._define(op.result, op.memory))
            case dfg.StateOp():
                state = self._define(op.result, op.memory, "state")
                layer = self._layer(op.port, "state", "npu")
                initial = self._constant(op.data, op.tensor, self.machine.host.constants, layer)
                self.code["load"] += self._copy(initial, state, layer)
            case dfg.MoveOp():
                layer = self._layer(op.layer, "move", "npu")
                source = self._view(op.source, layer)
                self.code["run"] += self._copy(source, self._define(op.result, op.memory), layer)
            case dfg.KernelOp():
                self._kernel(op)
            case _ if op.dialect_name() != "dfg":
                raise NpucError(f"{op.name} has no lowering")
            case _:
                pass

    def finish(self, model: dfg.ModelOp) -> None:
        """Everything that reads a state's old value comes before the first update."""
        updates: list[Instruction] = []
        for op in ops_of(model, dfg.OutputOp):
            self._port(lir.OutputOp, op, self._settled(op.value, op.port))
        for op in ops_of(model, dfg.UpdateOp):
            name = getattr(op.state.owner, "port", "")
            layer = self._layer(name, "state", "npu")
            updates += self._copy(self._settled(op.value, name), self.views[op.state], layer)
        self.code["run"] += updates

    def _settled(self, value: SSAValue, name: str) -> View:
        """A view of `value` that no update of a state can change."""
        if not isinstance(dfg.owner(value), dfg.StateOp):
            return self._view(value, None)
        layer = self._layer(name, "state", "npu")
        copy = self._scratch(self._view(value, layer), self.machine.host.working)
        self.code["run"] += self._copy(self._view(value, layer), copy, layer)
        return copy

    def _port(self, kind: type[lir.PortOp], op: dfg.PortOp, view: View) -> None:
        params = {key: op.params[key] for key in op.params.keys() - {"memory", "layer"}}
        buffer = self.buffers[view.memory].result
        self.ports.append(kind.assemble([buffer], view=view._replace(memory=""), **params))

    def _layer(self, name: str, operator: str, device: Device, reason: str = "") -> int:
        return self.layers.setdefault(Layer(name, operator, device, reason), len(self.layers))

    def _buffer(self, memory: str, size: int, role: lir.Role, data: Blob | None = None) -> str:
        name = str(len(self.buffers))
        self.buffers[name] = lir.BufferOp.assemble(
            (), [lir.BufferType()], memory=memory, size=size, role=role, data=data
        )
        return name

    def _define(self, value: SSAValue, memory: str, role: lir.Role = "working") -> View:
        tensor = tensor_of(value)
        buffer = self._buffer(memory, stored_bytes(tensor, self.machine, memory), role)
        self.views[value] = View(buffer, 0, tensor.dtype, tensor.shape, tensor.strides or ())
        return self.views[value]

    def _scratch(self, like: View, memory: str) -> View:
        strides = packed_strides(like.shape, like.dtype)
        return View(self._buffer(memory, like.bytes, "working"), 0, like.dtype, like.shape, strides)

    def _view(self, value: SSAValue, layer: int | None) -> View:
        """Constants and views come into being when they are first read, by `layer`."""
        value = dfg.definition(value)
        op, tensor = value.owner, tensor_of(value)
        if isinstance(op, dfg.ConstantOp):
            return self._constant(op.data, tensor, op.memory, layer)
        if isinstance(op, dfg.ViewOp):
            source = self._view(op.source, layer)
            address, strides = source.address + op.offset, tensor.strides or ()
            return source._replace(address=address, shape=tensor.shape, strides=strides)
        return self.views[value]

    def _constant(self, data: Blob, tensor: Tensor, memory: str, layer: int | None) -> View:
        images = (self.machine.host.constants, self.machine.npu.constants)
        fresh = (data, memory) not in self.constants
        if fresh:
            content = data if memory in images else None
            self.constants[data, memory] = self._buffer(memory, tensor.bytes, "resident", content)
        strides = packed_strides(tensor.shape, tensor.dtype)
        view = View(self.constants[data, memory], 0, tensor.dtype, tensor.shape, strides)
        if fresh and memory not in images:
            layer = self._layer("", "constant", "npu") if layer is None else layer
            image = self._constant(data, tensor, self.machine.npu.constants, layer)
            self.code["load"] += self._copy(image, view, layer)
        return view

    def _copy(self, source: View, destination: View, layer: int) -> list[Instruction]:
        ends = self.buffers[source.memory].memory, self.buffers[destination.memory].memory
        hops = self.machine.route(*ends)
        copies: list[Instruction] = []
        for number, (engine, memory) in enumerate(hops, 1):
            landing = destination if number == len(hops) else self._scratch(source, memory)
            unit = "transfer" if "transfer" in self.machine.engines[engine].units else "host"
            copies.append(Instruction(unit, engine, Call("copy"), (source,), (landing,), layer))
            source = landing
        return copies

    def _kernel(self, op: dfg.KernelOp) -> None:
        unit = "host" if op.device == "host" else op.kernel.unit
        for name in op.engines:
            if name not in self.machine.engines:
                raise NpucError(unknown("engine", name, self.machine.engines))
            if name not in self.machine.workers(op.device, unit):
                raise NpucError(
                    f"{name} cannot run {op.kernel.name} in a region of the {op.device}"
                )
        layer = self._layer(op.layer, op.operator or op.kernel.name, op.device, op.reason)
        homes = [self._view(operand, layer) for operand in op.operands]
        homes += [self._define(result, op.memory) for result in op.results]
        inputs, outputs = op.specs
        split = len(inputs)
        reads, writes = self.machine.reach(op.engines)
        reach = [reads] * split + [writes] * len(outputs)
        stages = [
            None if self.buffers[home.memory].memory in memories else _Stage()
            for home, memories in zip(homes, reach, strict=True)
        ]
        working = self.machine.storage(op.device).working
        tiling = Tiling(op.tile or outputs[0].shape, op.channels_outer)
        code: list[Instruction] = []
        for number, box in enumerate(tiling.boxes(outputs[0].shape)):
            kernel, boxes = op.kernel, [spec.whole for spec in (*inputs, *outputs)]
            if op.tile or (
                any(stages) and len(outputs) == 1
            ):  # Even one tile may read just a part.
                kernel, boxes = op.kernel.tile(box, inputs, outputs[0])
                boxes = [*boxes, box]
            views: list[View] = []
            stores: list[Instruction] = []
            for position, (home, part, stage) in enumerate(zip(homes, boxes, stages, strict=True)):
                view = far = home.window(part)
                if stage and stage.holds and stage.holds[0] == part:
                    view = stage.holds[1]
                elif stage:
                    view = self._take_turn(stage, far, working, op.buffers * len(op.engines))
                    stage.holds = part, view
                    if position >= split:
                        stores += self._copy(view, far, layer)
                    elif far.bytes:
                        code += self._copy(far, view, layer)
                views.append(view)
            worker = op.engines[number % len(op.engines)]
            call = Call(kernel.name, kernel.parameters())
            operands = tuple(views[:split]), tuple(views[split:])
            code += [Instruction(unit, worker, call, *operands, layer), *stores]
        self.code["run"] += roll(code)

    def _take_turn(self, stage: _Stage, part: View, memory: str, slots: int) -> View:
        if len(stage.slots) < slots:
            stage.slots.append(self._buffer(memory, 0, "working"))
        slot = stage.slots[stage.turns % slots]
        stage.turns += 1
        view = View(slot, 0, part.dtype, part.shape, self.target.layout(part.shape, part.dtype))
        if view.end > self.buffers[slot].size:
            self.buffers[slot].size = align(view.end, self.machine.memories[memory].alignment)
        return view
