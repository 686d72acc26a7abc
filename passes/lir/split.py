"""Cut a program into parts that each fit the instruction memory."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import lir
from ...dialects.structure import container_of, ops_of
from ...isa.encoding import Encoder
from ...support.errors import NpucError
from ..target import target_of

_HEADER_BYTES = 4
"""An upper bound on the bytes that hold a part's number of commands."""


@dataclass(frozen=True)
class Split(ModulePass):
    """Start a new part wherever the encoded commands would overflow the instruction memory."""

    name = "lir-split"
    needs = ("lir-insert-waits",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = container_of(op, lir.ProgramOp)
        store = target_of(program).machine.instruction_memory
        if store is None:
            return
        layers: dict[SSAValue, int] = {
            layer.result: number for number, layer in enumerate(ops_of(program, lir.LayerOp))
        }
        encoder = Encoder()  # Names get the same indices, and so the same sizes, as in the ENF.
        for part in sorted(ops_of(program, lir.PartOp), key=lambda part: part.when):
            pieces: list[list[Operation]] = [[]]
            room = store.size - _HEADER_BYTES
            for command in part.block.ops:
                size = encoder.size(lir.to_command(command, layers))
                if size > store.size - _HEADER_BYTES:
                    memory = f"the instruction memory of {store.size:,}"
                    raise NpucError(f"a command of {size:,} bytes overflows {memory}")
                if size > room:
                    pieces.append([])
                    room = store.size - _HEADER_BYTES
                pieces[-1].append(command)
                room -= size
            later = [
                lir.PartOp.assemble((), (), map(part.block.detach_op, piece), when=part.when)
                for piece in pieces[1:]
            ]
            Rewriter.insert_op(later, InsertPoint.after(part))

    @staticmethod
    def has_run(module: ModuleOp) -> bool | None:
        """None for a program of one part, which the pass leaves unchanged."""
        return sum(part.when == "run" for part in ops_of(module, lir.PartOp)) > 1 or None
