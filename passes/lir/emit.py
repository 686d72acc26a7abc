"""From `lir` to the program that an ENF file holds. No decision is made here."""

from xdsl.ir import SSAValue

from ...dialects import lir
from ...dialects.structure import ops_of
from ...isa.machine import Machine
from ...isa.program import Footprint, Layer, Piece, Port, Program, Segment
from ...isa.views import align
from ...support.errors import NpucError, unknown
from ..target import target_of


def emit(program: lir.ProgramOp, constants: bool = True) -> Program:
    """Without `constants` it can be timed but not run, and the weights may be elided."""
    machine = target_of(program).machine
    buffers = list(ops_of(program, lir.BufferOp))
    layers = list(ops_of(program, lir.LayerOp))
    numbers: dict[SSAValue, int] = {layer.result: n for n, layer in enumerate(layers)}

    def pieces(when: str) -> tuple[Piece, ...]:
        parts = [part for part in ops_of(program, lir.PartOp) if part.when == when]
        return tuple(tuple(lir.to_command(op, numbers) for op in p.block.ops) for p in parts)

    return Program(
        target=program.target,
        machine=machine,
        inputs=tuple(map(_port, ops_of(program, lir.InputOp))),
        outputs=tuple(map(_port, ops_of(program, lir.OutputOp))),
        footprints=_footprints(buffers, machine),
        segments=tuple(
            Segment(b.memory, b.address or 0, b.data.data) for b in buffers if b.data and constants
        ),
        layers=tuple(Layer(op.layer, op.operator, op.device, op.reason) for op in layers),
        load=pieces("load"),
        run=pieces("run"),
        batch=program.batch,
        vendor_like=program.vendor_like,
    )


def _port(op: lir.PortOp) -> Port:
    shape = op.view.shape if op.shape is None else op.shape
    view, sizes = lir.placed_view(op.buffer, op.view), isinstance(op, lir.OutputOp) and op.sizes
    return Port(op.port, shape, view, op.scale, op.zero_point, sizes, op.signature_name)


def _footprints(buffers: list[lir.BufferOp], machine: Machine) -> tuple[Footprint, ...]:
    ends: dict[str, dict[lir.Role, int]] = {}
    for buffer in buffers:
        if buffer.memory not in machine.memories:
            raise NpucError(unknown("memory", buffer.memory, machine.memories))
        address, alignment = buffer.address or 0, machine.memories[buffer.memory].alignment
        if address % alignment:
            raise NpucError(
                f"a buffer at {address:,} in {buffer.memory} is misaligned; "
                f"it must start at a multiple of {alignment}"
            )
        end = align(address + buffer.size, alignment)
        areas = ends.setdefault(buffer.memory, {"resident": 0, "state": 0, "working": 0})
        areas[buffer.role] = max(areas[buffer.role], end)
    footprints: list[Footprint] = []
    for memory, areas in ends.items():
        resident = areas["resident"]
        lasting = max(resident, areas["state"])
        working = max(areas["working"] - lasting, 0)
        footprints.append(Footprint(memory, resident, lasting - resident, working))
    return tuple(footprints)
