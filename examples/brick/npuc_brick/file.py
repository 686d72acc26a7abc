"""The `.brick` file: a header, a description in JSON, the flash image, and two command streams.

The description is for the driver. It holds the ports, and the functions that CALL runs on the CPU.
"""

import json
import struct
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from npuc.isa.instructions import Call, Instruction, Wait, unroll
from npuc.isa.program import Footprint, Layer, Port, Program, Segment
from npuc.kernels import build_kernel
from npuc.plugins import NpucError, ProgramFormat

from . import registers as r
from .machine import ACCUMULATORS, DEPTH, MACHINE

MAGIC = b"\x89BRICK\x00\x01"
HEADER = struct.Struct("<8s4I")
"""The magic number, and the length of each section."""
UNITS = {"COPY": "transfer", "POOL": "vector", "CONV": "array", "CALL": "host"}


class Sections(NamedTuple):
    description: bytes
    flash: bytes
    load: bytes
    """The commands that run once."""
    run: bytes

    def join(self) -> bytes:
        return b"".join([HEADER.pack(MAGIC, *map(len, self)), *self])

    @staticmethod
    def split(data: bytes) -> "Sections":
        lengths = HEADER.unpack_from(data.ljust(HEADER.size))[1:]
        edges = list(accumulate(lengths, initial=HEADER.size))
        if edges[-1] != len(data):
            raise NpucError(f"the Brick file has {len(data):,} bytes, not what its header says")
        return Sections(*(data[start:end] for start, end in pairwise(edges)))


class BrickFile(ProgramFormat):
    name = "brick"
    suffix = ".brick"

    def recognises(self, data: bytes) -> bool:
        return data.startswith(MAGIC)

    def emit(self, program: Program, module: Any) -> bytes:
        if {*program.machine.engines, *program.machine.memories} - {*r.ENGINES, *r.MEMORIES}:
            raise NpucError("a .brick file cannot name a new engine or memory; write an .enf")
        flash = bytearray(max((x.address + len(x.data) for x in program.segments), default=0))
        for _, address, data in program.segments:
            flash[address : address + len(data)] = data
        functions: list[Any] = []
        load, run = (
            r.assemble([_operation(x, functions) for piece in part for x in unroll(piece)])
            for part in (program.load, program.run)  # Brick has no loops, so repeats are unrolled.
        )
        description = {
            "machine": dict(module.ops.first.machine),  # The lir.program has what --set changed.
            "batch": program.batch,
            "footprints": program.footprints,
            "inputs": [x._replace(view=r.view_registers(0, x.view)) for x in program.inputs],
            "outputs": [x._replace(view=r.view_registers(0, x.view)) for x in program.outputs],
            "layers": program.layers,
            "functions": functions,
        }
        return Sections(json.dumps(description).encode(), bytes(flash), load, run).join()

    def decode(self, data: bytes) -> Program:
        sections = Sections.split(data)
        description = json.loads(sections.description)
        load, run = (
            tuple(_command(x, description["functions"]) for x in r.execute(stream))
            for stream in (sections.load, sections.run)
        )
        return Program(
            target="brick",
            machine=MACHINE.with_overrides(description["machine"]),
            inputs=tuple(_port(*x) for x in description["inputs"]),
            outputs=tuple(_port(*x) for x in description["outputs"]),
            footprints=tuple(Footprint(*x) for x in description["footprints"]),
            segments=(Segment("flash", 0, sections.flash),) if sections.flash else (),
            layers=tuple(Layer(*x) for x in description["layers"]),
            load=(load,),
            run=(run,),
            batch=description["batch"],
            command_bytes=len(sections.load) + len(sections.run),
        )

    def check(self, data: bytes) -> None:
        """The simulator computes a convolution in one piece, so it cannot see a block overflow."""
        sections = Sections.split(data)
        for opcode, registers in (*r.execute(sections.load), *r.execute(sections.run)):
            rows, columns = registers["BLOCK_ROWS"], registers["BLOCK_COLUMNS"]
            if opcode == "CONV" and rows * columns * DEPTH > ACCUMULATORS:
                layer = json.loads(sections.description)["layers"][registers["LAYER"]][0]
                raise NpucError(
                    f"{layer}: a block of {rows}x{columns} needs {rows * columns * DEPTH} "
                    f"accumulators, and Brick has {ACCUMULATORS}"
                )

    def disassemble(self, data: bytes) -> str:
        sections, lines = Sections.split(data), []
        for title, stream in (("load", sections.load), ("run", sections.run)):
            lines.append(f"{title}:")
            for opcode, register, value in r.words(stream):
                lines.append(f"    {register} = {value}" if opcode == "SET" else f"  {opcode}")
        return "\n".join([*lines, ""])


def _operation(command: Instruction | Wait, functions: list[Any]) -> r.Operation:
    registers = {"ENGINE": r.ENGINES.index(command.engine)}
    if isinstance(command, Wait):
        registers |= {"WAIT_ON": r.ENGINES.index(command.on), "WAIT_LAG": command.lag}
        return r.Operation("WAIT", registers)
    registers["LAYER"] = command.layer
    for slot, view in enumerate(command.inputs + command.outputs):
        registers |= r.view_registers(slot, view)
    if command.unit == "host":
        functions.append([*command.call, len(command.inputs), len(command.outputs)])
        return r.Operation("CALL", registers | {"FUNCTION": len(functions) - 1})
    opcode, settings = r.kernel_registers(build_kernel(*command.call))
    return r.Operation(opcode, registers | settings)


def _command(operation: r.Operation, functions: list[Any]) -> Instruction | Wait:
    opcode, registers = operation
    engine = r.ENGINES[registers["ENGINE"]]
    if opcode == "WAIT":
        return Wait(engine, r.ENGINES[registers["WAIT_ON"]], registers["WAIT_LAG"])
    if opcode == "CALL":
        name, parameters, inputs, outputs = functions[registers["FUNCTION"]]
        kernel = build_kernel(name, parameters)
    else:
        kernel, inputs, outputs = r.read_kernel(opcode, registers), 4 if opcode == "CONV" else 1, 1
    views = tuple(r.read_view(slot, registers) for slot in range(inputs + outputs))
    call, layer = Call(kernel.name, kernel.parameters()), registers["LAYER"]
    return Instruction(UNITS[opcode], engine, call, views[:inputs], views[inputs:], layer)


def _port(name: str, shape: list[int], registers: r.Registers, *rest: Any) -> Port:
    return Port(name, tuple(shape), r.read_view(0, registers), *rest)
