"""The text of a view of a buffer:

    %buffer[OFFSET] 1x8x8x16xi8 strides [...] step BYTES ring [AXIS, SLOTS, START, STEP]

A zero offset, packed strides, a zero step and the absence of a ring go unwritten. An alias of a
`#dfg.strides` may stand for `strides [...]`. A stride may be negative, and that of a blocked axis
is a list: `[SIZE, STRIDE, BLOCK_STRIDE]`, then `START` if the view begins inside a block.
"""

from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from ...isa.views import View, packed_strides
from ...support.parsing.values import convert
from ..ops import parse_operand
from ..syntax import parse_value, style_of
from ..tensors import SCALAR_TYPES, StridesAttr, dtype_of


def print_view(printer: Printer, buffer: SSAValue, view: View) -> None:
    printer.print_operand(buffer)
    offset = f"[{view.address}]" if view.address else ""
    printer.print_string(f"{offset} {''.join(f'{size}x' for size in view.shape)}")
    printer.print_attribute(SCALAR_TYPES[view.dtype])
    if view.strides != packed_strides(view.shape, view.dtype):
        printer.print_string(f" {style_of(printer).format_strides(view.strides)}")
    if view.step:
        printer.print_string(f" step {view.step}")
    if view.ring:
        printer.print_string(f" ring {list(view.ring)}")


def parse_view(parser: Parser) -> tuple[SSAValue, View]:
    buffer = parse_operand(parser)
    offset = 0
    if parser.parse_optional_punctuation("["):
        offset = parser.parse_integer()
        parser.parse_punctuation("]")
    sizes, scalar = parser.parse_ranked_shape()
    shape, dtype = tuple(sizes), dtype_of(scalar)
    strides = packed_strides(shape, dtype)
    if parser.lexer.input.at(start := parser.pos) == "#":
        if not isinstance(layout := parser.parse_attribute(), StridesAttr):
            parser.raise_error("expected an alias of #dfg.strides", start)
        strides = layout.data
    defaults = {"strides": strides, "step": 0, "ring": None}
    rest = [
        parse_value(parser) if parser.parse_optional_keyword(k) else v for k, v in defaults.items()
    ]
    return buffer, convert(View, ("", offset, dtype, shape, *rest))
