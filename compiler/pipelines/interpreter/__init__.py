"""Runs IR of any stage, and keeps the values of every layer."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from ....analysis.first_fit import check_pressure
from ....analysis.interpreter import Uninterpretable
from ....dialects import dfg, lir
from ....dialects.structure import container_of
from ....kernels import Array
from ....passes.dfg.lower import lower_model
from ....passes.target import target_of
from .buffers import check_instructions, run_program
from .signature import codings_of, signature_of
from .tensors import run_model
from .trace import Trace

__all__ = ["Trace", "Uninterpretable", "interpret", "signature_of"]

_LAYER_BYTES = 1 << 29
"""Once the traces hold this much of the layers' values, further ones keep only their outputs."""


def interpret(module: ModuleOp, samples: Sequence[Sequence[Array]]) -> list[Trace]:
    """One trace for each sample, which is a list of inputs. State lasts from each to the next."""
    model = container_of(module)
    is_program = isinstance(model, lir.ProgramOp)
    codings, traces, room = codings_of(module), list[Trace](), _LAYER_BYTES
    for trace in run_program(model, samples) if is_program else run_model(model, samples):
        if traces:
            trace.weighted.clear()
            if room < 0:
                trace.layers.clear()
        room -= sum(layer.values.nbytes for layer in trace.layers)
        trace.codings = codings
        traces.append(trace)
    if isinstance(model, dfg.ModelOp) and model.tiled:
        _check_plan(model)
    return traces


def _check_plan(model: dfg.ModelOp) -> None:
    """Tiles and engines have no part in a whole tensor's values, but they can be impossible."""
    check_instructions(program := lower_model(model, target_of(model)))
    check_pressure(ModuleOp([program]))
