"""How far a rewritten graph's outputs lie from those of the graph that it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...analysis.islands import macs_of
from ...dialects import graph
from ...dialects.loops import repetitions
from ...dialects.structure import ops_of
from ...dialects.tensors import tensor_of
from ...kernels import Array
from ...simulator.inputs import Samples, first_that_runs, mismatches, sample_sets
from ...support.errors import NpucError
from ...support.text import count
from .interpreter import interpret, signature_of

_MOST_ROUNDS, _MACS_TO_SPEND = 32, 200_000_000


@dataclass(frozen=True)
class Deviation:
    samples: int
    values: int
    differing: int
    largest: float
    """In the outputs' own units, which for codes are steps."""

    def __str__(self) -> str:
        share = f"{self.differing:,} of {self.values:,} output values differ"
        size = f", by up to {self.largest:.3g}" * bool(self.differing)
        return f"on {count(self.samples, 'input')}, {share}{size}"


def _seeded(module: ModuleOp) -> Iterable[Samples]:
    """Sets of seeded inputs. A difference of rounding is rare, so a small model gets many."""
    ops = list(ops_of(module, graph.ComputeOp))
    times = repetitions(module)
    work = sum(
        (macs_of(op, op.invocation()) + 100 * tensor_of(op.results[0]).spec.size) * times.get(op, 1)
        for op in ops
    )
    ports = signature_of(module)
    usable, _ = first_that_runs(sample_sets(ports), partial(interpret, module))
    rounds = min(max(_MACS_TO_SPEND // (work + 1_000_000), 1), _MOST_ROUNDS)
    return (sample_sets(ports, seed)[usable] for seed in range(rounds))


def deviation(
    old: ModuleOp, new: ModuleOp, given: Iterable[Sequence[Array]] | None = None
) -> Deviation:
    samples = values = differing = 0
    largest = 0.0
    for batch in _seeded(old) if given is None else ([inputs] for inputs in given):
        for before, after in zip(interpret(old, batch), interpret(new, batch), strict=True):
            samples += 1
            for (name, expected), actual in zip(
                before.outputs.items(), after.outputs.values(), strict=True
            ):
                if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                    raise NpucError(f"output {name!r} changed its shape or type")
                errors = mismatches(actual, expected)
                values, differing = values + expected.size, differing + errors.size
                largest = float(np.max(errors, initial=largest))
    return Deviation(samples, values, differing, largest)
