"""From `lir` to the program that an ENF file holds. No decision is made here."""

from xdsl.ir import SSAValue

from ...analysis.footprints import placed_footprints
from ...dialects import lir
from ...dialects.structure import ops_of
from ...isa.program import Layer, Piece, Port, Program, Segment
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
        footprints=placed_footprints(buffers, machine),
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
