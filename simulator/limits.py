"""What a machine can execute. The compiler asks the same questions before it emits anything."""

from collections.abc import Sequence
from typing import NamedTuple

from ..isa.encoding import Encoder
from ..isa.engines import suits
from ..isa.instructions import Instruction
from ..isa.machine import Machine, Unit
from ..isa.program import Program
from ..isa.views import View, specs
from ..kernels import Kernel, Spec, build_kernel
from ..kernels.accumulating import Accumulating
from ..kernels.convolution import Weighted
from ..kernels.reduction import ArgExtreme
from ..support.errors import NpucError, unknown
from ..support.limits import MAX_MEMORY_BYTES, MAX_RANK, MAX_TENSOR_BYTES
from .faults import Fault


class Refusal(NamedTuple):
    """Why an NPU does not take a layer."""

    reason: str
    """The rule and the offending value."""
    remedy: str = ""


def unit_refusal(
    chip: str, unit: Unit, kernel: Kernel, inputs: Sequence[Spec], outputs: Sequence[Spec]
) -> Refusal | None:
    if unit.types is not None:
        sums = isinstance(kernel, Accumulating) and not kernel.last
        if isinstance(kernel, Weighted) and kernel.rounding == "up":
            sums |= outputs[0].dtype == "int32"  # They are scaled, but not narrowed.
        activations = () if sums or isinstance(kernel, ArgExtreme) else outputs
        for spec in (*inputs[:1], *activations):
            if spec.dtype not in unit.types:
                return Refusal(
                    f"{chip} computes in {' and '.join(unit.types)}, not {spec.dtype}",
                    f"quantise the layer to {unit.types[0]}",
                )
    if unit.kernels is None:
        return None
    if kernel.name not in unit.kernels:
        return Refusal(f"{chip} has no {kernel.name} instruction")
    limits = unit.kernels[kernel.name]
    for measure, value in kernel.measures(inputs, outputs[0]).items() if limits else ():
        if value > limits.get(measure, value):
            return Refusal(
                f"{measure} {value} is above {chip}'s limit of {limits[measure]}",
                f"bring the {measure} down to {limits[measure]}",
            )
    return None


def check_view(view: View) -> None:
    if fault := view.fault():
        raise Fault("malformed", fault)
    if len(view.shape) > MAX_RANK or view.bytes > MAX_TENSOR_BYTES:
        raise Fault("past limits", f"a view of shape {list(view.shape)} is too large to simulate")


def admit(machine: Machine, instruction: Instruction) -> Kernel:
    """Check that the instruction's engine can execute it, and return its kernel."""
    name = instruction.engine
    if name not in machine.engines:
        raise Fault("malformed", unknown("engine", name, machine.engines))
    engine = machine.engines[name]
    for verb, views, reach in (
        ("read", instruction.inputs, engine.reads),
        ("write", instruction.outputs, engine.writes),
    ):
        for view in views:
            check_view(view)
            if view.memory not in reach:
                only = " and ".join(reach)
                raise Fault("past limits", f"{name} cannot {verb} {view.memory}, only {only}")
    inputs, outputs = specs(instruction.inputs), specs(instruction.outputs)
    try:
        kernel = build_kernel(*instruction.call)
        kernel.verify(inputs, outputs)
    except NpucError as error:
        raise Fault("malformed", f"{instruction.call.kernel}: {error}") from None
    if instruction.unit not in engine.units or not suits(instruction.unit, kernel):
        raise Fault("past limits", f"{name} has no {instruction.unit} unit that runs {kernel.name}")
    unit = engine.units[instruction.unit]
    if refusal := unit_refusal(machine.name, unit, kernel, inputs, outputs):
        raise Fault("past limits", refusal.reason)
    return kernel


def check_footprints(program: Program) -> None:
    machine = program.machine
    if len({footprint.memory for footprint in program.footprints}) != len(program.footprints):
        raise Fault("malformed", "a memory has two footprints")
    for footprint in program.footprints:
        if footprint.memory not in machine.memories:
            raise Fault("malformed", unknown("memory", footprint.memory, machine.memories))
        if min(footprint[1:]) < 0:
            raise Fault("malformed", f"the footprint in {footprint.memory} is negative")
        memory = machine.memories[footprint.memory]
        if footprint.size > memory.size and not memory.elastic:
            raise Fault("past limits", _excess(machine, footprint.memory, footprint.size))
    total = sum(footprint.size for footprint in program.footprints)
    if total > MAX_MEMORY_BYTES:
        message = f"it needs {total:,} bytes of memory; npuc simulates {MAX_MEMORY_BYTES:,}"
        raise Fault("past limits", message)


def check_parts(program: Program) -> None:
    if (store := program.machine.instruction_memory) is None:
        return
    encoder = Encoder()
    for piece in (*program.load, *program.run):
        if (size := len(encoder.piece(piece))) > store.size:
            message = f"a part of {size:,} bytes overflows the instruction memory of {store.size:,}"
            raise Fault("past limits", message)


def oversize(program: Program, command_bytes: int) -> list[str]:
    """A line for each memory that is smaller on the real chip than the program needs."""
    return list(oversize_by_memory(program, command_bytes).values())


def oversize_by_memory(program: Program, command_bytes: int) -> dict[str, str]:
    machine = program.machine
    needs = program.memory_sizes
    for store in {engine.fetches_from for engine in machine.engines.values()}:
        if store is not None:
            needs[store] = needs.get(store, 0) + command_bytes
    return {
        name: _excess(machine, name, size)
        for name, size in needs.items()
        if size > machine.memories[name].size
    }


def _excess(machine: Machine, memory: str, size: int) -> str:
    capacity = machine.memories[memory].size
    return f"the program needs {size:,} bytes of {memory}, and {machine.name} has {capacity:,}"
