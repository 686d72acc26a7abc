"""The `graph` operator that a host kernel came from, kept as an attribute of the later stages."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ...kernels import Kernel, Spec, build_kernel
from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ..blobs import Blob
from ..ops import tensors_of
from ..syntax import format_entries, format_value, parse_entries
from ..tensors import Element, Tensor, tensor_of
from .base import ComputeOp


class Operator(NamedTuple):
    """An operator without shapes or weights, which are those of the kernel's operands.

    So it stays true when a pass batches the kernel, lays its tensors out or moves them. The
    kernel's operands start with the operator's, and end with the constants that it derives.
    """

    kind: type[ComputeOp]
    params: tuple[tuple[str, Any], ...]
    """A blob that is also a constant operand of the kernel has only its digest here."""
    inputs: tuple[Element, ...]
    outputs: tuple[Element, ...]

    def build(
        self, operands: Sequence[SSAValue], results: Sequence[Spec], data: Sequence[Blob | None]
    ) -> ComputeOp:
        """The operation. `data` has the content of each of the kernel's constant operands."""
        params = {
            key: data[data.index(value)] if isinstance(value, Blob) and value in data else value
            for key, value in self.params
        }
        types = (Tensor(x.shape, *y) for x, y in zip(results, self.outputs, strict=True))
        return self.kind.assemble(operands, types, **params)

    def check(
        self,
        kernel: Kernel,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
        data: Sequence[Blob | None],
    ) -> None:
        """Raise `NpucError` unless the operator becomes exactly this call of `kernel`."""
        given = [[x.dtype for x in side] for side in (inputs[: len(self.inputs)], outputs)]
        expected = [[x.dtype for x in side] for side in (self.inputs, self.outputs)]
        require(given == expected, "its source has other element types than its kernel")
        types = [Tensor(x.shape, *y).type for x, y in zip(inputs, self.inputs, strict=False)]
        op = self.build(Block(arg_types=types).args, outputs, data)
        blobs = [x.quant.scale_data for x in (*self.inputs, *self.outputs) if x.quant]
        blobs += (x for x in op.params.values() if isinstance(x, Blob))
        if any(blob.payload is None for blob in blobs):
            return  # A dump elides what the kernel would be derived from.
        with error_context(f"its source, {op.name}"):
            try:
                op.get_irdl_definition().verify(op)
            except VerifyException as error:
                raise NpucError(" ".join(str(error).split())) from None
            op.check()
            derived, operands = op.invocation()
        same = len(operands) == len(inputs) and all(
            blob is None or not isinstance(x, np.ndarray) or Blob.of(x) == blob
            for x, blob in zip(operands, data, strict=True)
        )
        if not (same and (derived == kernel or _normalised(derived) == _normalised(kernel))):
            raise NpucError(
                f"its source gives {format_value(derived, Printer())}"
                f"{'' if same else ' with other constants'}; "
                "a pass that changes a host kernel must change its source or set it to None"
            )


def _normalised(kernel: Kernel) -> str:
    """A form in which parameters that are NaN compare equal."""
    return repr(build_kernel(kernel.name, kernel.parameters()))


@irdl_attr_definition
class OperatorAttr(Data[Operator]):
    """`#graph.operator<graph.softmax {beta = 2} (f32) -> (f32)>`, with element types only."""

    name = "graph.operator"

    @classmethod
    def of(cls, op: ComputeOp, data: Sequence[Blob | None]) -> Self:
        """`data` has the content of each constant operand of the operator's kernel."""
        params = tuple(
            (key, Blob(value.digest) if isinstance(value, Blob) and value in data else value)
            for key, value in op.params.items()
            if key != "layer"
        )
        sides = (tuple(x.element for x in tensors_of(side)) for side in (op.operands, op.results))
        return cls(Operator(type(op), params, *sides))

    def print_parameter(self, printer: Printer) -> None:
        kind, params, inputs, outputs = self.data
        entries = f" {{{format_entries(params, printer)}}}" if params else ""
        printer.print_string(f"<{kind.name}{entries}")
        for opening, elements in ((" (", inputs), (") -> (", outputs)):
            printer.print_string(opening)
            scalars = (Tensor((), *element).type.element_type for element in elements)
            printer.print_list(scalars, printer.print_attribute)
        printer.print_string(")>")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Operator:
        def elements() -> tuple[Element, ...]:
            scalars = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
            return tuple(tensor_of(TensorType[Attribute](x, ())).element for x in scalars)

        with parser.in_angle_brackets():
            name = parser.parse_identifier()
            kind = parser.ctx.get_optional_op(name)
            if kind is None or not issubclass(kind, ComputeOp):
                raise NpucError(f"{name} is not a computing operator")
            params = kind.pack(parse_entries(parser, parser.Delimiter.BRACES)).data
            inputs = elements()
            parser.parse_punctuation("->")
            return Operator(kind, tuple(params.items()), inputs, elements())
