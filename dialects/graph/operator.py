"""The `graph` operator that a host kernel came from, kept as an attribute of the later stages."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...kernels import Spec
from ...support.errors import NpucError
from ..blobs import Blob
from ..ops import tensors_of
from ..syntax import format_entries, parse_entries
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
