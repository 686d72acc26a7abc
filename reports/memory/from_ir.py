"""The buffers of a `lir` program, which declares them."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from ...analysis.liveness import working_ranges
from ...dialects import lir
from ...dialects.structure import ops_of
from ...simulator import Simulation
from .allocations import Allocation, executions


def declared_buffers(program: lir.ProgramOp, simulation: Simulation) -> list[Allocation]:
    cycles, ranges = simulation.cycles, working_ranges(program, simulation.program.machine)
    found: dict[lir.BufferOp, Allocation] = {}

    def allocation(value: SSAValue, layer: str, start: int, end: int) -> Allocation:
        if (op := lir.buffer_of(value)) not in found:
            place = op.memory, op.address or 0, op.size, op.role
            live = ranges.get(op.memory, {}).get(value)
            found[op] = Allocation(*place, layer, start, end, live, op.tie is not None)
        return found[op]

    for op, (instruction, start, end) in zip(
        _instructions(program, "run"), executions(simulation), strict=True
    ):
        reads, writes = op.accesses()
        for value, view in (*writes, *reads):
            allocation(value, _layer(op), start, end).note_use(instruction, view, start, end)
        if op.kernel.name == "copy":
            source, sink = (found[lir.buffer_of(side[0][0])] for side in (reads, writes))
            sink.note_copy_from(source)
    for op in _instructions(program, "load"):
        for value in op.buffers:
            if lir.buffer_of(value).role != "working":
                allocation(value, _layer(op), 0, cycles)
    for port in ops_of(program, lir.InputOp):
        buffer = allocation(port.buffer, "", 0, cycles)
        buffer.port, buffer.layer, buffer.start = "input", port.port, 0
    for port in ops_of(program, lir.OutputOp):
        buffer = allocation(port.buffer, "", 0, cycles)
        buffer.port, buffer.layer, buffer.end = "output", buffer.layer or port.port, cycles
    return list(found.values())


def _instructions(program: lir.ProgramOp, when: str) -> Iterator[lir.InstructionOp]:
    for command in program.commands(when):
        yield from list(ops_of(command, lir.InstructionOp)) * lir.times_of(command)


def _layer(op: lir.InstructionOp) -> str:
    return getattr(op.source_layer.owner, "layer", "")
