"""The instrument that logs each pass of a compilation, and gathers its warnings."""

import logging
import time
from collections import Counter
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.refusals import FLOAT
from ...dialects import dfg
from ...dialects.structure import container_of, ops_of
from ...dialects.text import print_module
from ...passes.dfg.partition import Partition
from ...passes.legalize.legalize import Legalize
from .manager import Instrument, run_passes

log = logging.getLogger("npuc")


class Diagnostics(Instrument):
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.started = 0.0
        self.exact: ModuleOp | None = None

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        if isinstance(step, Legalize) and step.inexact:
            self.exact = module.clone()
            run_passes(self.exact, [replace(step, inexact=False)])
        self.started = time.perf_counter()

    def after(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        log.info("%-20s %7.1f ms", step.name, (time.perf_counter() - self.started) * 1e3)
        exact, self.exact = self.exact, None
        if exact is not None and print_module(exact) != print_module(module):
            from .deviation import deviation

            self.warnings.append(f"inexact rewrites were used: {deviation(exact, module)}")
        if isinstance(step, Partition):
            self.warnings += _offload_warnings(container_of(module, dfg.ModelOp))


def _offload_warnings(model: dfg.ModelOp) -> list[str]:
    """A model is float if most MACs are, as a quantised one may have float layers at its ends."""
    kernels = list(ops_of(model, dfg.KernelOp))
    reasons = Counter[str]()
    for op in kernels:
        reasons[op.reason] += _macs(op)
    total, hosted = reasons.total(), all(op.device == "host" for op in kernels)
    if 2 * reasons[FLOAT.reason] > total or (hosted and not total and FLOAT.reason in reasons):
        way_out = f"it must be quantised to run on {model.target}"
        return [f"the model is float, so it runs on the host; {way_out}"]
    if total and not reasons[""]:
        return [f"none of its MACs run on the NPU, mostly as {reasons.most_common(1)[0][0]}"]
    return []


def _macs(op: dfg.KernelOp) -> int:
    inputs, outputs = op.specs
    return op.kernel.count_macs(inputs, outputs[0])
