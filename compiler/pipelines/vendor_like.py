"""Whether passes schedule a model as the vendors' compilers do, which is what -O1 imitates.

The chips' times were measured on such programs, so the measured error holds for no other.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.structure import ContainerOp, TargetedOp
from ...passes.graph.batch import Batch
from ...passes.graph.quantized_ports import QuantizedPorts
from ...passes.legalize.legalize import Legalize
from ...support.errors import NpucError
from ..options import STAGES, Options
from .defaults import TargetSpec, default_pipeline, stage_of

_RESHAPING = (Batch, QuantizedPorts)
"""These choose the model that a vendor's compiler would be given, and not its schedule."""
_VENDOR_LEVEL = Options(optimize_level=1)


def vendor_like_steps(module: ModuleOp, passes: Sequence[ModulePass]) -> set[int]:
    """The passes, counted from 1, that end a stage of -O1 with nothing added or left out so far."""
    model = module.body.block.first_op
    if not isinstance(model, ContainerOp) or model.next_op is not None:
        return set()
    if isinstance(model, TargetedOp) and not model.vendor_like:
        return set()
    try:
        target = TargetSpec.find(module, passes)
        stages = default_pipeline(target, _VENDOR_LEVEL) if target and passes else {}
    except NpucError:  # The pass that needs the target will say what is wrong with it.
        return set()
    first = STAGES.index(stage_of(module)) + isinstance(model, TargetedOp)
    given = ((n, step) for n, step in enumerate(passes, 1) if type(step) not in _RESHAPING)
    ends, number = set[int](), 0
    for stage in list(stages.values())[first:]:
        for expected in stage:
            number, step = next(given, (0, None))
            if (replace(step, inexact=False) if type(step) is Legalize else step) != expected:
                return ends
        ends.add(number)
    return ends


def mark(module: ModuleOp, vendor_like: bool) -> None:
    model = module.body.block.first_op
    if isinstance(model, TargetedOp) and model.vendor_like != vendor_like:
        model.vendor_like = vendor_like
