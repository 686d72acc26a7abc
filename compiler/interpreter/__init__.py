"""Runs IR of any stage, and keeps the values of every layer."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from ...dialects import lir
from ...dialects.structure import container_of
from ...kernels import Array
from .buffers import run_program
from .signature import signature_of
from .tensors import run_model
from .trace import Trace

__all__ = ["Trace", "interpret", "signature_of"]


def interpret(module: ModuleOp, samples: Sequence[Sequence[Array]]) -> list[Trace]:
    """One trace for each sample, which is a list of inputs. State lasts from each to the next."""
    model = container_of(module)
    return (
        run_program(model, samples)
        if isinstance(model, lir.ProgramOp)
        else run_model(model, samples)
    )
