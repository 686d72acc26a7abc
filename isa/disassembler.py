"""A program as text, for people to read."""

from collections.abc import Iterable, Iterator

from ..support.text import count, dimensions, printable
from .instructions import Command, Instruction, Repeat, Wait
from .program import Program
from .strides import format_strides
from .views import View, packed_strides


def disassemble(program: Program) -> str:
    lines = [f"target {program.target}, {program.machine.clock_mhz:g} MHz"]
    lines += [
        f"memory {f.memory}: {f.resident:,} resident + {f.state:,} state + {f.working:,} working"
        for f in program.footprints
    ]
    lines += [f"data {s.memory}@{s.address:#x}: {len(s.data):,} bytes" for s in program.segments]
    for kind, ports in (("input", program.inputs), ("output", program.outputs)):
        lines += [f"{kind} {port.name}: {describe_view(port.view)}" for port in ports]
    for part, pieces in (("load", program.load), ("run", program.run)):
        for number, piece in enumerate(pieces):
            lines += ["", f"{part}, piece {number}: {count(len(piece), 'command')}"]
            lines += _commands(piece, program, "  ")
    return "".join(f"{printable(line)}\n" for line in lines)


def _commands(commands: Iterable[Command], program: Program, indent: str) -> Iterator[str]:
    layer = None
    for command in commands:
        if isinstance(command, Repeat):
            yield f"{indent}repeat {command.times}:"
            yield from _commands(command.body, program, indent + "  ")
        elif isinstance(command, Wait):
            yield f"{indent}{command.engine:8} wait on {command.on}, lag {command.lag}"
        else:
            if command.layer != layer and 0 <= command.layer < len(program.layers):
                layer = command.layer
                yield f"{indent}; {program.layers[layer].name}"
            yield f"{indent}{command.engine:8} {_instruction(command)}"


def _instruction(instruction: Instruction) -> str:
    parameters = ", ".join(f"{name}={value}" for name, value in instruction.call.parameters)
    inputs = ", ".join(map(describe_view, instruction.inputs))
    outputs = ", ".join(map(describe_view, instruction.outputs))
    return f"{instruction.unit}.{instruction.call.kernel}({parameters}) {inputs} -> {outputs}"


def describe_view(view: View) -> str:
    """As a listing or a message shows it."""
    text = f"{view.memory}@{view.address:#x} {view.dtype}[{dimensions(view.shape)}]"
    if view.strides != packed_strides(view.shape, view.dtype):
        text += f" strides {format_strides(view.strides)}"
    if view.step:
        text += f" step {view.step}"
    if ring := view.ring:
        text += f" ring of {ring.slots} on axis {ring.axis} from {ring.start} step {ring.step}"
    return text
