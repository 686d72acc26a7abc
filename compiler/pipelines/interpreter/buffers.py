"""Interprets `lir` in the order of its stream, with or without addresses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import lir
from ....dialects.structure import ops_of
from ....isa.instructions import Call, Instruction
from ....isa.views import View, specs
from ....kernels import Array, evaluate
from ....kernels.accumulating import Accumulating
from ....passes.lir.emit import emit
from ....passes.target import target_of
from ....simulator import Simulation
from ....simulator.limits import admit
from ....simulator.values import Window
from ....support.errors import error_context
from .signature import outer_shape
from .trace import LayerValues, Sources, Trace


def run_program(program: lir.ProgramOp, samples: Sequence[Sequence[Array]]) -> Iterator[Trace]:
    """If the program has its waits and they are right, every order gives the stream's values."""
    if program.synchronised:
        Simulation(emit(program))
    else:
        check_instructions(program)
    machine = _Machine(program)
    machine.run("load", Trace())
    for inputs in samples:
        trace = Trace(declared_layers=True)
        for port, array in zip(ops_of(program, lir.InputOp), inputs, strict=True):
            machine.window(port.buffer, port.view).write(array.reshape(port.view.shape))
        machine.run("run", trace)
        for port in ops_of(program, lir.OutputOp):
            array = machine.window(port.buffer, port.view).read().copy()
            array = array.reshape(outer_shape(port, array.shape))
            sources = machine.origins.get(port.buffer, Sources())
            trace.note_output(port.port, array, sources, sizes=port.sizes)
        yield trace


def check_instructions(program: lir.ProgramOp) -> None:
    """Each must be one that its engine runs. That much is known before addresses and waits."""
    machine = target_of(program).machine
    for op in ops_of(program, lir.InstructionOp):
        reads, writes = (
            tuple(view._replace(memory=lir.buffer_of(buffer).memory) for buffer, view in side)
            for side in op.accesses()
        )
        call = Call(op.kernel.name, op.kernel.parameters())
        with error_context(_name(op.source_layer)):
            admit(machine, Instruction(op.unit, op.engine, call, reads, writes, 0))


class _Tiles(NamedTuple):
    """What one layer's instructions have computed so far."""

    number: int
    pieces: list[Array]
    sources: set[int]


class _Machine:
    """Buffers with addresses share their memory's bytes, and the others each have their own."""

    def __init__(self, program: lir.ProgramOp) -> None:
        self.program = program
        buffers = list(ops_of(program, lir.BufferOp))
        sizes: dict[str, int] = {}
        for op in buffers:
            sizes[op.memory] = max(sizes.get(op.memory, 0), (op.address or 0) + op.size)
        memories = {name: np.zeros(size, np.uint8) for name, size in sizes.items()}
        self.origins: dict[SSAValue, Sources] = {}
        self.bytes: dict[SSAValue, Array] = {}
        for op in buffers:
            own = (
                np.zeros(op.size, np.uint8)
                if op.address is None
                else memories[op.memory][op.address :]
            )
            self.bytes[op.result] = own
            if op.data:
                own[: op.size] = op.data.array("uint8")

    def window(self, buffer: SSAValue, view: View) -> Window:
        return Window(self.bytes[buffer], view)

    def run(self, when: str, trace: Trace) -> None:
        self.origins.clear()
        tiles: dict[SSAValue, _Tiles] = {}
        for command in self.program.commands(when):
            body = list(ops_of(command, lir.InstructionOp))
            for iteration in range(lir.times_of(command)):
                for op in body:
                    with error_context(_name(op.source_layer)):
                        self._execute(op, iteration, trace, tiles)
        for layer, (_, pieces, sources) in tiles.items():
            values = np.concatenate(pieces) if pieces else np.empty(0)
            trace.layers.append(LayerValues(_name(layer), values, Sources(sources)))

    def _execute(
        self, op: lir.InstructionOp, iteration: int, trace: Trace, tiles: dict[SSAValue, _Tiles]
    ) -> None:
        reads, writes = op.accesses()
        inputs = [
            self.window(buffer, view.at_iteration(iteration)).read() for buffer, view in reads
        ]
        sources = Sources().union(*(self.origins.get(buffer, ()) for buffer, _ in reads))
        results = evaluate(op.kernel, inputs, specs(op.writes))
        trace.note_call(_name(op.source_layer), op.kernel, inputs, results[0], sources)
        if op.kernel.name != "copy":
            layer = tiles.setdefault(op.source_layer, _Tiles(len(tiles), [], set()))
            if not (isinstance(op.kernel, Accumulating) and not op.kernel.last):
                layer.pieces.append(results[0].reshape(-1))
            layer.sources.update(sources - {layer.number})
            sources = Sources([layer.number])
        for (buffer, view), result in zip(writes, results, strict=True):
            self.window(buffer, view.at_iteration(iteration)).write(result)
            self.origins[buffer] = self.origins.get(buffer, Sources()) | sources


def _name(layer: SSAValue) -> str:
    return layer.owner.layer if isinstance(layer.owner, lir.LayerOp) else ""
