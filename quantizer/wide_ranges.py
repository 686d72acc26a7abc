"""The ranges of tensors that have 16 bits."""

from collections.abc import Iterable, Mapping

import numpy as np
from xdsl.ir import SSAValue

from ..dialects import graph
from ..dialects.structure import ops_of
from ..passes.quantize.float_casts import port_value
from ..passes.quantize.plan import Scheme
from ..passes.quantize.ranges import Channels, Ranges
from ..passes.quantize.scales import Coding

_HEADROOM, _LEAST_HEADROOM = 2.0, 1.2
"""One bit of the 16 is left for values beyond those seen, unless outliers leave none to spare."""
_OUTLYING = 128
"""How many times the middle channel's peak the greatest must be for that."""


def _headroom(channels: Channels | None) -> float:
    crowded = channels and channels.peak.max() > _OUTLYING * np.median(channels.peak)
    return _LEAST_HEADROOM if crowded else _HEADROOM


def widened(
    ranges: Ranges, extremes: Ranges, names: Iterable[str], steps: Mapping[str, float] = {}
) -> Ranges:
    """A copy in which these tensors have 16 bits. `extremes` has the least and greatest seen.

    A tensor in `steps` needs no step finer than that share of its 8-bit one, and so gets more room.
    """
    wider = Ranges(ranges)
    for name in names:
        if name in ranges and name in extremes and name not in ranges.int16:
            seen = max(map(abs, extremes[name])) * _headroom(extremes.channels.get(name))
            reach = max(seen, steps.get(name, 0) * Coding.covering(*ranges[name]).scale * 2**15)
            wider[name] = -reach, reach
            wider.int16.add(name)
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
