"""Runs IR of any stage, and keeps the values of every layer."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from ...dialects import dfg, lir
from ...dialects.structure import container_of
from ...kernels import Array
from ...passes.dfg.lower import lower_model
from ...passes.lir.allocate import allocate
from ...passes.target import target_of
from .buffers import check_instructions, run_program
from .signature import codings_of, signature_of
from .tensors import run_model
from .trace import Trace, Uninterpretable

__all__ = ["Trace", "Uninterpretable", "interpret", "signature_of"]


def interpret(module: ModuleOp, samples: Sequence[Sequence[Array]]) -> list[Trace]:
    """One trace for each sample, which is a list of inputs. State lasts from each to the next."""
    model = container_of(module)
    if isinstance(model, lir.ProgramOp):
        traces = run_program(model, samples)
    else:
        traces = run_model(model, samples)
    if isinstance(model, dfg.ModelOp) and model.tiled:
        _check_plan(model)
    codings = codings_of(module)
    for trace in traces:
        trace.codings = codings
    return traces


def _check_plan(model: dfg.ModelOp) -> None:
    """Tiles and engines have no part in a whole tensor's values, but they can be impossible."""
    target = target_of(model)
    check_instructions(program := lower_model(model, target))
    if target.machine.npu.spill:  # Otherwise no choice of tiles would make it fit.
        allocate(program, target.machine)
