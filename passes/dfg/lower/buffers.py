"""The buffers and layers of a program that is being lowered, and copies between buffers."""

from functools import cache
from typing import Literal

from xdsl.ir import SSAValue

from ....analysis.liveness import joined_pieces, stored_bytes
from ....dialects import dfg, graph, lir
from ....dialects.blobs import Blob
from ....dialects.tensors import Tensor, tensor_of
from ....isa.instructions import Call, Command, Instruction
from ....isa.machine import Device
from ....isa.program import Layer
from ....isa.views import DType, Ring, View, align, packed_strides
from ....kernels import Shape
from ...target import Target

TRANSIT_SHARE = 4
"""A copy takes at most one part in so many of a memory that it passes through."""
_COPY = Call("copy")


class Buffers:
    """Until the program is assembled, a view's `memory` is the name of a virtual buffer."""

    def __init__(self, model: dfg.ModelOp, target: Target) -> None:
        self.target, self.machine = target, target.machine
        self.ops: dict[str, lir.BufferOp] = {}
        self.layers: dict[Layer, int] = {}
        self.code: dict[Literal["load", "run"], list[Command]] = {"load": [], "run": []}
        self.sources: dict[Command, graph.OperatorAttr] = {}
        """The `graph` operator of each host instruction that is a whole kernel."""
        self._views: dict[SSAValue, View] = {}
        self._constants: dict[tuple[Blob, str], str] = {}
        self._joined = joined_pieces(model)
        self._route = cache(self._find_route)

    def layer(self, name: str, operator: str, device: Device, reason: str = "") -> int:
        return self.layers.setdefault(Layer(name, operator, device, reason), len(self.layers))

    def memory(self, view: View) -> str:
        return self.ops[view.memory].memory

    def new(self, memory: str, size: int, role: lir.Role, data: Blob | None = None) -> str:
        name = str(len(self.ops))
        self.ops[name] = lir.BufferOp.assemble(
            (), [lir.BufferType()], memory=memory, size=size, role=role, data=data
        )
        return name

    def define(self, value: SSAValue, role: lir.Role = "working") -> View:
        """The view of a new result. A concatenation's buffer is created for its first piece."""
        if value in self._views:
            return self._views[value]
        tensor, op = tensor_of(value), dfg.owner(value)
        if value in self._joined:
            whole, offset = self._joined[value]
            home = self.define(whole)
            address, strides = home.address + offset, tensor.strides or ()
            view = home._replace(address=address, shape=tensor.shape, strides=strides)
        else:
            buffer = self.new(op.memory, stored_bytes(value, self.machine, op.memory), role)
            view = View(buffer, 0, tensor.dtype, tensor.shape, tensor.strides or ())
        if isinstance(op, dfg.KernelOp) and op.slots and op.cascade:
            view = view._replace(ring=Ring(op.cascade[1], op.slots))
        self._views[value] = view
        return view

    def alias(self, value: SSAValue, view: View) -> None:
        self._views[value] = view

    def overlay(self, result: View, source: View, head_start: int = 0) -> None:
        """Tie `result` to start `head_start` bytes before `source`, if they share a memory."""
        new, old = self.ops[result.memory], self.ops[source.memory]
        if new.memory != old.memory:
            return
        group, shift = old.tie or (int(source.memory), 0)
        old.tie, new.tie = (group, shift), (group, shift - head_start)
        for op in self.ops.values() if head_start > shift else ():  # No offset may be negative.
            if op.tie and op.tie[0] == group:
                op.tie = group, op.tie[1] + head_start - shift

    def scratch(self, like: View, memory: str) -> View:
        strides = packed_strides(like.shape, like.dtype)
        return View(self.new(memory, like.bytes, "working"), 0, like.dtype, like.shape, strides)

    def fit(self, buffer: str, shape: Shape, dtype: DType) -> View:
        """A tile in the target's layout, at the start of a staging buffer that grows to fit."""
        op, view = self.ops[buffer], View(buffer, 0, dtype, shape, self.target.layout(shape, dtype))
        if view.end > op.size:
            op.size = align(view.end, self.machine.memories[op.memory].alignment)
        return view

    def view(self, value: SSAValue, layer: int | None) -> View:
        """The view of an operand. A constant gets its buffer when `layer` first reads it."""
        value = dfg.definition(value)
        op, tensor = value.owner, tensor_of(value)
        if isinstance(op, dfg.ConstantOp):
            return self.constant(op.data, tensor, op.memory, layer)
        if isinstance(op, dfg.ViewOp):
            source = self.view(op.source, layer)
            address, strides = source.address + op.offset, tensor.strides or ()
            return source._replace(
                address=address, dtype=tensor.dtype, shape=tensor.shape, strides=strides
            )
        return self._views[value]

    def constant(self, data: Blob, tensor: Tensor, memory: str, layer: int | None) -> View:
        """One buffer for equal data in a memory. Outside the image it is filled at load time."""
        images = (self.machine.host.constants, self.machine.npu.constants)
        fresh = (data, memory) not in self._constants
        if fresh:
            content = data if memory in images else None
            self._constants[data, memory] = self.new(memory, tensor.bytes, "resident", content)
        strides = packed_strides(tensor.shape, tensor.dtype)
        view = View(self._constants[data, memory], 0, tensor.dtype, tensor.shape, strides)
        if fresh and memory not in images:
            layer = self.layer("", "constant", "npu") if layer is None else layer
            image = self.constant(data, tensor, self.machine.npu.constants, layer)
            self.code["load"] += self.copy(image, view, layer)
        return view

    def copy(self, source: View, destination: View, layer: int) -> list[Instruction]:
        """The transfers along the machine's route, with a scratch buffer after each hop.

        It goes in parts if it would take too much of a memory on the way.
        """
        hops, largest = self._route(self.memory(source), self.memory(destination))
        if largest and source.bytes > largest and source.shape == destination.shape:
            axis, size = next((n, x) for n, x in enumerate(source.shape) if x > 1)
            whole = source.spec.whole
            halves = (
                (*whole[:axis], x, *whole[axis + 1 :])
                for x in (range(size // 2), range(size // 2, size))
            )
            parts = ((source.window(box), destination.window(box)) for box in halves)
            return [copy for part in parts for copy in self.copy(*part, layer)]
        copies: list[Instruction] = []
        for number, (unit, engine, memory) in enumerate(hops, 1):
            landing = destination if number == len(hops) else self.scratch(source, memory)
            copies.append(Instruction(unit, engine, _COPY, (source,), (landing,), layer))
            source = landing
        return copies

    def _find_route(self, source: str, destination: str) -> tuple[list[tuple[str, str, str]], int]:
        """Each hop's unit, engine and memory, and the most bytes in one copy, or 0 for any."""
        machine, hops = self.machine, self.machine.route(source, destination)
        room = min((machine.memories[x].size for _, x in hops[:-1]), default=0)
        units = ("transfer" if "transfer" in machine.engines[x].units else "host" for x, _ in hops)
        route = [(unit, *hop) for unit, hop in zip(units, hops, strict=True)]
        return route, room and max(room // TRANSIT_SHARE, 8)
