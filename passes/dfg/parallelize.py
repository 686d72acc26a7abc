"""Fix how a model's layers may be shared among engines."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import dfg
from ...dialects.structure import container_of
from ...support.errors import NpucError
from ...support.text import count
from ..target import target_of


@dataclass(frozen=True)
class Parallelize(ModulePass):
    """Divide the PEs into groups that take different samples, for `dfg-tile` to follow."""

    name = "dfg-parallelize"
    precedes = ("dfg-tile",)

    dp: int = 1
    """The number of groups."""
    tp: int = 0
    """The PEs of a group that share a layer. 0 for all."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        model = container_of(op, dfg.ModelOp)
        machine = target_of(model).machine
        pes = max(len(machine.processing_elements()), 1)
        if self.dp < 1 or self.tp < 0 or self.dp * max(self.tp, 1) > pes:
            raise NpucError(
                f"dp_size {self.dp} and tp_size {self.tp} do not divide "
                f"the {count(pes, 'PE')} of {model.target}"
            )
        model.dp, model.tp = self.dp, self.tp
