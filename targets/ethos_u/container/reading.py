"""From a container to the simulator's common program."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

from ....isa.instructions import Instruction, Wait
from ....isa.machine import Machine
from ....isa.program import Footprint, Layer, Port, Program
from ....isa.views import View, align
from ....kernels.base import require
from ....kernels.rounding import CODES
from ....support.errors import NpucWarning, error_context
from ..chip import ALIGNMENT
from ..machine import CPU, DMA, NPU, TABLES, TEMPORARIES, machine_of
from ..stream.decoding import Work, to_commands
from .arena import ARENA, PERSISTENT, Image
from .description import NO_LAYER
from .file import CONSTANTS, Container
from .format import DESCRIPTION
from .layers import Group, group_stream
from .variables import HOST_CONSTANTS, Variables

if TYPE_CHECKING:
    from .host import Host

_Command = Instruction | Wait
_BARRIER = [Wait(engine, on) for engine, on in product((CPU, NPU, DMA), repeat=2)]
"""TFLite Micro starts an operator only when the one before has ended."""
_APPROXIMATE = (
    "the program's values are approximate: it uses the chip's built-in tanh or sigmoid, "
    "whose exact results Arm does not publish"
)
_STATE = Layer("state", "state", "host")


def read_container(container: Container, changes: Mapping[str, object]) -> Program:
    """`changes` apply to the machine after those that the file records."""
    description = container.description
    machine = machine_of(container.chip).with_overrides(description.machine if description else {})
    reader = _Reader(container, machine.with_overrides(changes))
    kernels = (work.kernel for _, stream in container.streams.values() for work in stream)
    if any(getattr(kernel, "activation", "") in ("tanh", "sigmoid") for kernel in kernels):
        warnings.warn(_APPROXIMATE, NpucWarning, stacklevel=1)
    return reader.program()


class _Reader:
    def __init__(self, container: Container, machine: Machine) -> None:
        self.container, self.machine, self.description = container, machine, container.description
        self.layers = list(self.description.layers) if self.description else []
        self.variables, self.host_constants = Variables(container.arena), Image(HOST_CONSTANTS)
        self.host: Host | None = None
        self.bases: dict[str, tuple[str, int]] = {}
        """The memory and the address that each of the container's memories starts at."""

    def program(self) -> Program:
        container, description = self.container, self.description
        operators = container.main.operators
        matches = not description or len(description.owners) == len(operators)
        require(matches, f"its {DESCRIPTION} entry does not match its operators")
        run: list[_Command] = []
        for position in range(len(operators)):
            commands = self._section if position in container.sections else self._host_operator
            if new := list(commands(position)):
                run += [*_BARRIER, *new] if run else new
        inputs, outputs = self._ports("inputs"), self._ports("outputs")
        load = self._load()
        payloads = [len(section.payload) for section in container.sections.values()]
        footprints = self._lay_out(sum(align(size, ALIGNMENT) for size in payloads))
        images = container.constants, self.host_constants
        return Program(
            target=container.chip.target,
            machine=self.machine,
            inputs=tuple(port._replace(view=self._placed(port.view)) for port in inputs),
            outputs=tuple(port._replace(view=self._placed(port.view)) for port in outputs),
            footprints=footprints,
            segments=tuple(
                x for image in images for x in image.segments(*self.bases[image.memory])
            ),
            layers=tuple(self.layers),
            load=(tuple(map(self._relocated, load)),) if load else (),
            run=(tuple(map(self._relocated, run)),),
            batch=description.batch if description else 1,
            vendor_like=description.vendor_like if description else True,
            command_bytes=sum(payloads),
        )

    def _load(self) -> list[Instruction]:
        if not (instructions := self.variables.initialisation()):
            return []
        states = [n for n, layer in enumerate(self.layers) if layer.operator == _STATE.operator]
        layer = states[0] if states else self._new_layer(_STATE)
        return [instruction._replace(layer=layer) for instruction in instructions]

    def _new_layer(self, layer: Layer) -> int:
        self.layers.append(layer)
        return len(self.layers) - 1

    def _section(self, position: int) -> Iterator[_Command]:
        _, stream = self.container.streams[position]
        for work, layer in zip(stream, self._owners(position, stream), strict=True):
            yield from to_commands(work, layer, self.machine.npu.constants)

    def _owners(self, position: int, stream: Sequence[Work]) -> Sequence[int]:
        if self.description:
            owners = self.description.owners[position]
            matches = len(owners) == len(stream) and NO_LAYER not in owners
            require(matches, f"its {DESCRIPTION} entry does not match operator {position}")
            return owners
        groups, numbers = group_stream(stream), dict[Group, int]()
        # A transfer runs ahead of its layer, so it does not decide the order.
        pairs = zip(groups, stream, strict=True)
        for group in (x for x, work in pairs if x.operator == "copy" or work.kernel.name != "copy"):
            if group not in numbers:
                name = f"{group.operator} {len(self.layers)} ({group.shape})"
                numbers[group] = self._new_layer(Layer(name, group.operator, "npu"))
        return [numbers[group] for group in groups]

    def _host_operator(self, position: int) -> list[Instruction]:
        from .host import Host  # It imports xDSL.

        main = self.container.main
        self.host = self.host or Host(self.container, self.variables, self.host_constants)
        operator = main.operators[position]
        kind = operator.name.lower()
        name = "".join(main.tensors[n].name for n in operator.outputs[:1]) or f"{kind} {position}"
        with error_context(f"operator {position} ({operator.name})"):
            instructions = self.host.lower(0, position)
        layer = max(self.description.owners[position] if self.description else (), default=NO_LAYER)
        if instructions and layer == NO_LAYER:
            layer = self._new_layer(Layer(name, kind, "host", "the file leaves it to the CPU"))
        return [instruction._replace(layer=layer) for instruction in instructions]

    def _ports(self, side: str) -> list[Port]:
        container, ports = self.container, dict[str, Port]()
        signatures = [getattr(x, side) for x in container.model.signatures if x.subgraph == 0]
        second_names = {number: name for x in signatures[:1] for name, number in x.items()}
        for number in container.main.inputs if side == "inputs" else container.main.outputs:
            tensor, view = container.main.tensors[number], container.view(number)
            name = tensor.name or f"{side[:-1]}_{len(ports)}"
            while name in ports:
                name += f"_{len(ports)}"
            port = Port(name, tensor.shape, view)
            if tensor.dtype in CODES and len(tensor.scales):
                zero = int(tensor.zero_points[:1].sum())
                port = port._replace(scale=float(tensor.scales[0]), zero_point=zero)
            second = second_names.get(number, name)
            ports[name] = port._replace(signature_name="" if second == name else second)
        return list(ports.values())

    def _lay_out(self, command_bytes: int) -> tuple[Footprint, ...]:
        """Set `bases`. Each memory holds its constants and commands first, and then the arena."""
        machine, arena, persistent = self.machine, self.container.arena, self.variables.persistent
        resident = dict.fromkeys((machine.npu.constants, machine.host.constants), 0)
        for name, memory, size in (
            (CONSTANTS, machine.npu.constants, self.container.constants.size + command_bytes),
            (HOST_CONSTANTS, machine.host.constants, self.host_constants.size),
        ):
            self.bases[name] = memory, resident[memory]
            resident[memory] += size
        working = machine.npu.working
        below = resident.pop(working, 0)
        self.bases |= {PERSISTENT: (working, below), ARENA: (working, below + persistent)}
        state = persistent + arena.state_end
        views = (x for _, s in self.container.streams.values() for work in s for x in work.outputs)
        local = {
            TABLES: max((view.end for view in views if view.memory == TABLES), default=0),
            TEMPORARIES: self.host.temporary_bytes if self.host else 0,
        }
        return (
            Footprint(working, below, state, arena.size - arena.state_end),
            *(Footprint(memory, size, 0, 0) for memory, size in resident.items() if size),
            *(Footprint(memory, 0, 0, size) for memory, size in local.items() if size),
        )

    def _placed(self, view: View) -> View:
        memory, base = self.bases.get(view.memory, (view.memory, 0))
        return view._replace(memory=memory, address=base + view.address)

    def _relocated(self, command: _Command) -> _Command:
        if isinstance(command, Wait):
            return command
        inputs, outputs = (tuple(map(self._placed, x)) for x in (command.inputs, command.outputs))
        return command._replace(inputs=inputs, outputs=outputs)
