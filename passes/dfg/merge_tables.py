"""Replace element-wise kernels that all depend on one 8-bit tensor by one lookup table."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import dfg
from ...dialects.blobs import Blob
from ...dialects.ops import joined_layers
from ...dialects.structure import container_of
from ...dialects.tensors import Tensor, tensor_of
from ...kernels import Array, Spec, evaluate
from ...kernels.elementwise import Elementwise, Lookup, all_codes
from ..rewriting import apply_once

_CODES = ("int8", "uint8")


def _variables(op: dfg.KernelOp) -> list[SSAValue] | None:
    """Its operands that are not constant. None if an element's place can affect its result."""
    if not isinstance(op.kernel, Elementwise) or op.tensor.dtype not in _CODES:
        return None
    variables: list[SSAValue] = []
    for value in op.operands[: 1 if isinstance(op.kernel, Lookup) else None]:
        shape, constant = tensor_of(value).shape, isinstance(value.owner, dfg.ConstantOp)
        if not constant and shape == op.tensor.shape and tensor_of(value).dtype in _CODES:
            variables.append(value)
        elif not constant or tensor_of(value).spec.size != 1:
            return None
    fixed = not isinstance(op.kernel, Lookup) or isinstance(op.operands[1].owner, dfg.ConstantOp)
    return variables if fixed else None


def _tables_before(op: dfg.KernelOp) -> tuple[SSAValue, list[dfg.KernelOp]] | None:
    """The one tensor that `op` depends on, and the tables between, if only `op` reads those."""
    variables = dict.fromkeys(_variables(op) or ())
    tables = [
        source
        for value in variables
        if isinstance(source := value.owner, dfg.KernelOp)
        and isinstance(source.kernel, Lookup)
        and _variables(source)
        and all(use.operation is op for use in value.uses)
    ]
    roots = {table.operands[0] for table in tables}
    roots |= {value for value in variables if value.owner not in tables}
    return (roots.pop(), tables) if tables and len(roots) == 1 else None


class MergeIntoTable(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: dfg.KernelOp, rewriter: PatternRewriter, /) -> None:
        if op.device != "npu" or not (found := _tables_before(op)):
            return
        root, tables = found
        members = [*tables, op]
        values: dict[SSAValue, Array] = {root: all_codes(tensor_of(root).dtype)}
        constants: dict[dfg.ConstantOp, None] = {}
        for member in members:
            for value in member.operands:
                if isinstance(value.owner, dfg.ConstantOp):
                    values[value], constants[value.owner] = value.owner.array.reshape(-1), None
            operands = [values[value] for value in member.operands]
            spec = Spec(values[root].shape, member.tensor.dtype)
            (values[member.results[0]],) = evaluate(member.kernel, operands, [spec])
        entries = values[op.results[0]]
        table = dfg.ConstantOp.assemble(
            (), [Tensor(entries.shape, op.tensor.dtype)], data=Blob.of(entries)
        )
        lookup = dfg.KernelOp.assemble(
            [root, table.result],
            op.result_types,
            kernel=Lookup(),
            operator="+".join(member.operator or member.kernel.name for member in members),
            layer=joined_layers(*members),
        )
        rewriter.replace(op, [table, lookup])
        for dead in (*tables, *constants):
            if not dead.results[0].uses:
                rewriter.erase(dead)


@dataclass(frozen=True)
class MergeTables(ModulePass):
    """Merge a table with the element-wise kernels after it that read nothing else.

    A quantised `x * sigmoid(x)` becomes one lookup. The new table holds what the kernels give for
    each code, so it is exact.
    """

    name = "dfg-merge-tables"
    precedes = ("dfg-assign-layouts",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_once(container_of(op, dfg.ModelOp), MergeIntoTable())
