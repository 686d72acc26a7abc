"""From tiled `dfg` to `lir` on virtual buffers."""

from dataclasses import dataclass
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....analysis.liveness import users
from ....dialects import dfg, lir
from ....dialects.loops import Loop, in_execution_order
from ....dialects.structure import container_of, ops_of
from ....dialects.tensors import tensor_of
from ....isa.instructions import Instruction
from ....isa.views import View
from ....planning.tiling.rerolling import roll
from ....support.errors import NpucError, error_context
from ...context import PassContext
from ...target import Target, target_of
from .buffers import Buffers
from .cascades import lower_cascade
from .kernels import lower_kernel
from .loops import lower_loop


@dataclass(frozen=True)
class Lower(ModulePass):
    """Turn each kernel's mapping into instructions, with transfers for the staged tiles."""

    name = "dfg-lower"
    needs = ("dfg-tile",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(PassContext.of(ctx, op).take(lowered, op))
        program.detach()
        Rewriter.replace_op(container_of(op, dfg.ModelOp), program)


def lowered(module: ModuleOp) -> ModuleOp:
    """As an analysis, so that the program that `dfg-tile` checked need not be made again."""
    model = container_of(module, dfg.ModelOp)
    return ModuleOp([lower_model(model, target_of(model))])


def lower_model(model: dfg.ModelOp, target: Target) -> lir.ProgramOp:
    """The model as a new program. The model is not changed."""
    lowering = _Lowering(Buffers(model, target))
    steps = (op for op in model.walk() if not isinstance(op, dfg.ConstantOp | dfg.ViewOp))
    for cascade, ops in groupby(in_execution_order(model, steps), _cascade_of):
        if cascade:
            members = [op for op in ops if isinstance(op, dfg.KernelOp)]
            lowering.add(lower_cascade(members, cascade[1], lowering.buffers))
            continue
        for op in ops:
            with error_context(getattr(op, "layer", "")):
                lowering.visit(op)
    lowering.finish(model)
    body = _program_body(lowering.buffers, lowering.ports)
    params = {key: getattr(model, key) for key in ("target", "machine", "batch", "signature")}
    return lir.ProgramOp.assemble((), (), body, **params)


def _cascade_of(op: Operation | Loop) -> tuple[int, int] | None:
    return op.cascade if isinstance(op, dfg.KernelOp) else None


def _program_body(declared: Buffers, ports: list[Operation]) -> list[Operation]:
    """The buffers, ports, layers and code as `lir` operations."""
    buffers = {name: op.results[0] for name, op in declared.ops.items()}
    layers = [
        lir.LayerOp.assemble(
            (), [lir.LayerType()], layer=name, operator=kind, device=on, reason=why
        )
        for name, kind, on, why in declared.layers
    ]
    tokens = [layer.results[0] for layer in layers]
    parts: list[lir.PartOp] = []
    for when, commands in declared.code.items():
        ops = lir.to_ops(commands, buffers, tokens)
        for command, op in zip(commands, ops, strict=True):
            if isinstance(op, lir.HostOp) and command in declared.sources:
                op.source = declared.sources[command]
        parts += [lir.PartOp.assemble((), (), ops, when=when)] if ops else []
    # Partial sums that never leave their innermost buffer need none above it.
    used = (op for op in declared.ops.values() if op.result.uses)
    return [*used, *ports, *layers, *parts]


def _is_in_place_already(move: dfg.MoveOp) -> bool:
    """Whether its source, which nothing else uses, was spilled to where it would be copied."""
    maker, whole = dfg.owner(move.source), dfg.storage(move.source)
    if maker.memory != move.memory or not isinstance(maker, dfg.KernelOp) or maker.shares_bytes:
        return False
    readers = list(users(whole))
    while len(readers) == 1 and isinstance(readers[0], dfg.ViewOp):
        readers = list(users(readers[0].result))
    same = move.source.type == move.result.type and tensor_of(whole).bytes == move.tensor.bytes
    return same and readers == [move]


class _Lowering:
    """Lowers the operations outside cascades, and collects the ports."""

    def __init__(self, buffers: Buffers) -> None:
        self.buffers, self.run = buffers, buffers.code["run"]
        self.ports: list[Operation] = []

    def add(self, instructions: list[Instruction]) -> None:
        store = self.buffers.machine.instruction_memory
        self.run += roll(instructions, store.size if store else None)

    def visit(self, op: Operation | Loop) -> None:
        buffers = self.buffers
        match op:
            case dfg.InputOp():
                self._port(lir.InputOp, op, buffers.define(op.result))
            case dfg.StateOp():
                state = buffers.define(op.result, "state")
                layer = buffers.layer(op.port, "state", "npu")
                initial = buffers.constant(
                    op.data, op.tensor, buffers.machine.host.constants, layer
                )
                buffers.code["load"] += buffers.copy(initial, state, layer)
            case Loop():
                self.run += lower_loop(op, buffers, self.instructions)
            case dfg.MoveOp():
                self.run += self.instructions(op)
            case dfg.KernelOp():
                self.add(self.instructions(op))
            case _ if op.dialect_name() != "dfg":
                raise NpucError(f"{op.name} has no lowering")
            case _:
                pass

    def instructions(self, op: Operation) -> list[Instruction]:
        """Of a kernel, a move or a view, written out."""
        buffers = self.buffers
        match op:
            case dfg.KernelOp():
                return lower_kernel(op, buffers)
            case dfg.MoveOp() if _is_in_place_already(op):
                buffers.alias(op.result, buffers.view(op.source, None))
                return []
            case dfg.MoveOp():
                layer = buffers.layer(op.layer, "move", "npu")
                return buffers.copy(
                    buffers.view(op.source, layer), buffers.define(op.result), layer
                )
            case dfg.ViewOp():
                return []
            case _:
                raise NpucError(f"{op.name} has no lowering")

    def finish(self, model: dfg.ModelOp) -> None:
        """Declare the outputs, and update the states once all old values have been read."""
        updates: list[Instruction] = []
        for op in ops_of(model, dfg.OutputOp):
            self._port(lir.OutputOp, op, self._snapshot(op.value, op.port))
        for op in ops_of(model, dfg.UpdateOp):
            name = getattr(op.state.owner, "port", "")
            layer = self.buffers.layer(name, "state", "npu")
            state = self.buffers.view(op.state, layer)
            updates += self.buffers.copy(self._snapshot(op.value, name), state, layer)
        self.run += updates

    def _snapshot(self, value: SSAValue, name: str) -> View:
        """The view of `value`, or of a copy of it if an update of a state would overwrite it."""
        buffers = self.buffers
        if not isinstance(dfg.owner(value), dfg.StateOp):
            return buffers.view(value, None)
        layer = buffers.layer(name, "state", "npu")
        copy = buffers.scratch(buffers.view(value, layer), buffers.machine.host.working)
        self.run += buffers.copy(buffers.view(value, layer), copy, layer)
        return copy

    def _port(self, kind: type[lir.PortOp], op: dfg.PortOp, view: View) -> None:
        params = {key: op.params[key] for key in op.params.keys() - {"memory", "layer"}}
        buffer = self.buffers.ops[view.memory].result
        self.ports.append(kind.assemble([buffer], view=view._replace(memory=""), **params))
