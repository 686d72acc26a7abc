"""Interprets `lir` in the order of its stream, with or without addresses."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import lir
from ...dialects.structure import ops_of
from ...isa.views import View
from ...kernels import Array, evaluate
from ...simulator import Simulation
from ...simulator.limits import specs
from ...simulator.values import Window
from ...support.errors import blame
from ..emit import emit
from .signature import outer_shape
from .trace import Trace


def run_program(program: lir.ProgramOp, samples: Sequence[Sequence[Array]]) -> list[Trace]:
    """If the program has its waits and they are right, every order gives the stream's values."""
    if program.synchronised:
        Simulation(emit(program))
    machine = _Machine(program)
    machine.run("load", Trace())
    traces: list[Trace] = []
    for inputs in samples:
        traces.append(trace := Trace())
        for port, array in zip(ops_of(program, lir.InputOp), inputs, strict=True):
            machine.window(port.buffer, port.view).write(array.reshape(port.view.shape))
        machine.run("run", trace)
        for port in ops_of(program, lir.OutputOp):
            array = machine.window(port.buffer, port.view).read().copy()
            trace.note_output(
                port.port, array.reshape(outer_shape(port, array.shape)), sizes=port.sizes
            )
    return traces


class _Machine:
    """Buffers with addresses share their memory's bytes, and the others each have their own."""

    def __init__(self, program: lir.ProgramOp) -> None:
        self.program = program
        buffers = list(ops_of(program, lir.BufferOp))
        sizes: dict[str, int] = {}
        for op in buffers:
            sizes[op.memory] = max(sizes.get(op.memory, 0), (op.address or 0) + op.size)
        memories = {name: np.zeros(size, np.uint8) for name, size in sizes.items()}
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
        tiles: dict[lir.LayerOp, list[Array]] = {}
        parts = [part for part in ops_of(self.program, lir.PartOp) if part.when == when]
        for command in (op for part in parts for op in part.block.ops):
            body = list(ops_of(command, lir.InstructionOp))
            for iteration in range(command.times if isinstance(command, lir.RepeatOp) else 1):
                for op in body:
                    layer = op.source_layer.owner
                    with blame(getattr(layer, "layer", "")):
                        results = self._execute(op, iteration, trace)
                    if isinstance(layer, lir.LayerOp) and op.kernel.name != "copy":
                        tiles.setdefault(layer, []).extend(x.reshape(-1) for x in results[:1])
        trace.layers += [(layer.layer, np.concatenate(parts)) for layer, parts in tiles.items()]

    def _execute(self, op: lir.InstructionOp, iteration: int, trace: Trace) -> list[Array]:
        reads, writes = (
            [self.window(buffer, view.at_iteration(iteration)) for buffer, view in side]
            for side in op.accesses()
        )
        inputs = [window.read() for window in reads]
        trace.note_call(op.kernel, inputs)
        results = evaluate(op.kernel, inputs, specs(op.writes))
        for window, result in zip(writes, results, strict=True):
            window.write(result)
        return results
