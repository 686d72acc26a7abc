"""From a `lir` program to the container that TFLite Micro and Arm's driver load."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from xdsl.dialects.builtin import ModuleOp

from ....dialects import lir
from ....dialects.structure import DEFAULT_SIGNATURE, container_of, ops_of
from ....dialects.tensors import Quant, Tensor, as_dtype
from ....frontends.tflite.writing import OperatorEntry, beyond_micro, pack
from ....isa.instructions import Instruction, Wait, unroll
from ....isa.program import Port, Program
from ....isa.tflite.schema import Signature
from ....kernels.base import require
from ....passes.lir.emit import emit
from ....support.compilation_record import muted, warn
from ....support.errors import NpucError, error_context
from ..chip import CHIPS
from ..stream.encoding import encode_stream
from .arena import OFFLINE_PLAN, UNPLANNED, pack_plan
from .description import NO_LAYER, Description
from .file import OPTIONS, Container
from .format import DESCRIPTION, OPERATOR
from .host_writing import HostWriter
from .regions import Regions
from .state import State
from .tensors import Tensors

_Command = Instruction | Wait


def write_container(program: Program, module: ModuleOp) -> bytes:
    file = _Writer(program, module).write()
    if forms := [form for form in beyond_micro(file) if form != OPERATOR]:
        warn(f"the file leaves to the CPU what TFLite Micro cannot run: {', '.join(forms)}")
    return file


def extra_arena_bytes(module: ModuleOp) -> int:
    """For the temporaries of CPU operators, and for copies of resource variables and of constant
    outputs. A program that no container can hold needs none, as it can only become an ENF."""
    program_op = container_of(module, lir.ProgramOp)
    on_host = any(ops_of(program_op, lir.HostOp))
    outputs = (lir.buffer_of(port.buffer) for port in ops_of(program_op, lir.OutputOp))
    if not (on_host or program_op.commands("load") or any(x.data for x in outputs)):
        return 0
    try:
        with muted():
            arena = Container(write_container(program := emit(program_op), module)).arena
    except NpucError:
        return 0
    return max(arena.size - arena.state_end - program.working_bytes, 0)


def _instructions(commands: Sequence[_Command]) -> list[Instruction]:
    return [command for command in commands if isinstance(command, Instruction)]


def _on_host(command: _Command) -> bool:
    return isinstance(command, Instruction) and command.unit == "host"


def _tensor_of(port: Port) -> Tensor:
    quant = Quant.of(port.scale, port.zero_point) if port.scale else None
    return Tensor(port.shape, as_dtype(port.dtype), quant)


class _Writer:
    def __init__(self, program: Program, module: ModuleOp) -> None:
        chips = [chip for chip in CHIPS.values() if chip.target == program.target]
        require(chips, f"an Ethos-U container cannot hold a program for {program.target}")
        self.program, self.module, self.chip = program, module, chips[0]
        self.run = list(unroll(chain(*program.run)))
        on_npu = (x for x in _instructions(self.run) if not _on_host(x))
        self.regions = Regions(program, (view for x in on_npu for view in x.inputs))
        self.tensors = Tensors(self.regions)
        self.main = self.tensors.main
        self.subgraphs = [self.main]
        self.owners: dict[int, tuple[int, ...]] = {}
        """The layers of each operator, by its position."""
        self.region_tensors: list[int] = []

    def write(self) -> bytes:
        program, main, tensors = self.program, self.main, self.tensors
        state = State(tensors, _instructions(list(unroll(chain(*program.load)))))
        self.subgraphs += [state.initialiser] if state.initialiser.operators else []
        for port in program.inputs:
            with error_context(f"input {port.name}"):
                main.inputs.append(tensors.add(_tensor_of(port), port.view))
            tensors.written(port.view, main.inputs[-1])
        self._operators()
        for port in program.outputs:
            with error_context(f"output {port.name}"):
                require(not port.sizes, "TFLite Micro has no open shapes; write an .enf")
                main.outputs.append(tensors.output(port.view, _tensor_of(port)))
        state.finish(any(x.custom_code == OPERATOR for x in main.operators[-1:]))
        for tensor in main.tensors:  # The description names the layers.
            tensor.name = ""
        for port, number in self._ports():
            main.tensors[number].name = port.name
        return pack(self.subgraphs, self._signature(), self._metadata())

    def _ports(self) -> Iterator[tuple[Port, int]]:
        yield from zip(self.program.inputs, self.main.inputs, strict=True)
        yield from zip(self.program.outputs, self.main.outputs, strict=True)

    def _signature(self) -> Signature:
        names = [(port.signature_name or port.name, number) for port, number in self._ports()]
        key = container_of(self.module, lir.ProgramOp).signature or DEFAULT_SIGNATURE
        inputs = len(self.program.inputs)
        return Signature(key, 0, dict(names[:inputs]), dict(names[inputs:]))

    def _metadata(self) -> dict[str, bytes]:
        program = self.program
        others = ([UNPLANNED] * len(subgraph.tensors) for subgraph in self.subgraphs[1:])
        description = Description(
            macs=self.chip.macs,
            machine=dict(container_of(self.module, lir.ProgramOp).machine),
            batch=program.batch,
            vendor_like=program.vendor_like,
            layers=program.layers,
            owners=tuple(self.owners.get(n, (NO_LAYER,)) for n in range(len(self.main.operators))),
        )
        return {
            OFFLINE_PLAN: pack_plan([self.tensors.plan(), *others]),
            DESCRIPTION: description.pack(),
        }

    def _operators(self) -> None:
        """Micro runs one operator at a time, so only the waits inside a section remain."""
        host = HostWriter(self.module, self.tensors, self.subgraphs)
        commands: list[_Command] = []
        for command in self.run:
            if isinstance(command, Instruction) or (commands and not _on_host(commands[-1])):
                commands.append(command)
        for on_host, group in groupby(commands, _on_host):
            if not on_host:
                self._section(list(group))
                continue
            waiting = _instructions(list(group))
            while waiting:
                length, owners = host.write_next()
                self.owners |= {position: (waiting[n].layer,) for position, n in owners.items()}
                del waiting[:length]
        host.warn_of_rounding()

    def _section(self, commands: Sequence[_Command]) -> None:
        regions, tensors, layers = self.regions, self.tensors, self.program.layers
        payload = encode_stream(self.chip, commands, regions.locate, lambda n: layers[n].name)
        if not self.region_tensors:
            scratch = tensors.add(Tensor((regions.arena_bytes,), "uint8"))
            tensors.offsets[scratch] = 0
            self.region_tensors = [self._bytes(bytes(regions.constants)), scratch, scratch]
        section = OperatorEntry("CUSTOM", [self._bytes(payload), *self.region_tensors], [])
        section.custom_code, section.custom_options = OPERATOR, OPTIONS
        instructions, arena = _instructions(commands), self.program.machine.npu.working
        for instruction in instructions:
            for view in (x for x in instruction.inputs if x.memory == arena):
                tensors.section_reads(section, view)
            for view in (x for x in instruction.outputs if x.memory == arena):
                tensors.section_writes(section, view)
        self.owners[len(self.main.operators)] = tuple(x.layer for x in instructions)
        self.main.operators.append(section)

    def _bytes(self, data: bytes) -> int:
        return self.tensors.add(Tensor((len(data),), "uint8"), data=data)
