"""Replace each kernel on the NPU by the chip's operations."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from .... import kernels
from ....dialects import dfg
from ....dialects.blobs import Blob
from ....dialects.structure import DataOp, StateBase, container_of, ops_of
from ....dialects.tensors import Tensor, as_dtype, tensor_of
from ....support.errors import error_context
from .. import operations
from ..selection import select
from ..selection.values import Value, call, constant, in_order


def value_of(operand: SSAValue) -> Value:
    """An operand in `graph` or `dfg`, as an input of an expression."""
    source = operand.owner
    if isinstance(source, DataOp) and not isinstance(source, StateBase):
        return constant(source.array)
    return Value(*tensor_of(operand).spec)


@dataclass(frozen=True)
class Select(ModulePass):
    """Turn the NPU's kernels into Ethos-U operations and movements of data, keeping every value."""

    name = "ethos-u-select"
    needs = ("dfg-partition",)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for region in list(ops_of(container_of(op, dfg.ModelOp), dfg.RegionOp)):
            if region.device == "npu":
                _Selector(region).run()


class _Selector:
    """Selects a whole region before it writes any, so that a layer can look through the reshapes
    and pads before it, which then vanish."""

    def __init__(self, region: dfg.RegionOp) -> None:
        *self.old, self.end = region.block.ops
        self.values: dict[SSAValue, Value] = {}
        self.written: dict[Value, SSAValue] = {}
        self.origins: dict[Value, dfg.KernelOp | None] = {}
        """In the order of computing, each value and the kernel that it was selected for."""
        self.constants: dict[tuple[Blob, Tensor], SSAValue] = {}

    def run(self) -> None:
        for op in self.old:
            if isinstance(op, dfg.KernelOp):
                with error_context(op.layer):
                    self._select(op)
        results = [self._value(operand) for operand in self.end.operands]
        live = set(in_order(results))
        for value, origin in self.origins.items():
            if value in live and value.kernel and origin:
                self._write(value, origin)
        self.end.operands = [self._operand(value) for value in results]
        for op in reversed(self.old):
            Rewriter.erase_op(op)

    def _value(self, operand: SSAValue) -> Value:
        if operand not in self.values:
            value = self.values[operand] = value_of(operand)
            if value.array is None:
                self.written[value] = operand
        return self.values[operand]

    def _select(self, op: dfg.KernelOp) -> None:
        inputs, output = [self._value(operand) for operand in op.operands], op.tensor.spec
        if isinstance(op.kernel, operations.Operation):
            results = [call(op.kernel, inputs, *output)]
        else:
            results = select(op.kernel, inputs, output)
        for old, value in zip(op.results, results, strict=True):
            # What a region yields must be a kernel's result, and no other of its results.
            shared = not value.kernel or any(self.values.get(x) is value for x in self.end.operands)
            if shared and old in self.end.operands:
                value = call(kernels.movement.Copy(), [value], *value.spec)
            self.origins |= dict.fromkeys(in_order([value], self.origins), op)
            self.values[old] = value

    def _write(self, value: Value, origin: dfg.KernelOp) -> None:
        op = dfg.KernelOp.assemble(
            [self._operand(x) for x in value.inputs],
            [Tensor(value.shape, as_dtype(value.dtype))],
            kernel=value.kernel,
            operator=origin.operator or origin.kernel.name,
            layer=origin.layer,
        )
        self.written[value] = self._insert(op)

    def _operand(self, value: Value) -> SSAValue:
        if value.array is None:
            return self.written[value]
        key = data, tensor = Blob.of(value.array), Tensor(value.shape, as_dtype(value.dtype))
        if key not in self.constants:
            self.constants[key] = self._insert(dfg.ConstantOp.assemble((), [tensor], data=data))
        return self.constants[key]

    def _insert(self, op: Operation) -> SSAValue:
        Rewriter.insert_op(op, InsertPoint.before(self.end))
        return op.results[0]
