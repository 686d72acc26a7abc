"""The ranges of tensors that have 16 bits."""

from collections.abc import Iterable

from xdsl.ir import SSAValue

from ..dialects import graph
from ..dialects.structure import ops_of
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.plan import Scheme
from ..passes.quantize.ranges import Ranges

_HEADROOM = 2
"""One bit of the 16 is left for values beyond those seen."""


def widened(ranges: Ranges, extremes: Ranges, names: Iterable[str]) -> Ranges:
    """A copy in which these tensors have 16 bits. `extremes` has the least and greatest seen."""
    wider = Ranges(ranges)
    for name in names:
        if name in ranges and name in extremes and name not in ranges.types:
            wider[name] = _HEADROOM * extremes[name][0], _HEADROOM * extremes[name][1]
            wider.types[name] = "int16"
    return wider


def coded_ports(model: graph.ModelOp, scheme: Scheme) -> set[SSAValue]:
    """The tensors that must keep 8 bits, as the caller gives or takes their codes."""
    sides = (graph.InputOp, scheme.input_types), (graph.OutputOp, scheme.output_types)
    return {
        port_value(op)
        for kind, types in sides
        for op in ops_of(model, kind)
        if types.get(op.port, "float32") != "float32"
    }
