"""Two sets of compiler options over a set of models: cycles, memory, offload and agreement."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from ..compiler.pipelines.interpreter.changes import outputs_change
from ..compiler.pipelines.interpreter.trace import Sources, Trace
from ..reports.comparison import Comparison, Measurement, ModelComparison
from ..runtime.on_chip import load_estimate
from ..simulator import Simulation
from ..simulator.inputs import Samples, first_that_runs, sample_sets
from ..support import plugins
from ..support.errors import NpucError, NpucWarning, UsageError
from ..support.files import PathLike
from ..support.text import count

log = logging.getLogger("npuc.progress")

_MODEL_SUFFIXES = (".tflite", ".lite", ".onnx")


def compare(
    models: Sequence[PathLike],
    a: Mapping[str, Any],
    b: Mapping[str, Any],
    *,
    values: bool = True,
    baselines: Sequence[PathLike] = (),
) -> Comparison:
    """`a` and `b` are options of `compile`, and under `load` plugin files for that side alone.

    A folder stands for the models in it. One that fails gets its row, and stops no other.
    `baselines` has a compiled program for each model, which side A takes in the model's place.
    """
    rows: list[ModelComparison] = []
    sides = _Side(a), _Side(b)
    paths = [model for path in models for model in _expand(Path(path))]
    if baselines and len(baselines) != len(paths):
        given = f"{count(len(baselines), 'baseline')} for {count(len(paths), 'model')}"
        raise UsageError(f"it has {given}; give one for each model, in the same order")
    for number, (baseline, path) in enumerate(zip(baselines or paths, paths, strict=True), 1):
        log.info("[%d/%d] %s", number, len(paths), path)
        rows.append(_compare_one(Path(baseline), path, sides, values))
    pairs = [(row.a, row.b) for row in rows if row.a and row.b]

    def mean_ratio(figure: str) -> float | None:
        both = [(getattr(a, figure), getattr(b, figure)) for a, b in pairs]
        ratios = [new / old for old, new in both if old and new]
        return geometric_mean(ratios) if ratios else None

    return Comparison(rows, mean_ratio("cycles"), mean_ratio("peak_activation_bytes"))


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.iterdir() if file.suffix.lower() in _MODEL_SUFFIXES)
    if not found:
        raise NpucError(f"{path}: the folder holds no .tflite or .onnx file")
    return found


class _Side:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options, self.plugins = dict(options), plugins.Scope()
        with self.plugins:
            plugins.load_files(self.options.pop("load", ()))


def _compare_one(
    baseline: Path, path: Path, sides: Sequence[_Side], values: bool
) -> ModelComparison:
    measured: list[Measurement | None] = []
    traces: list[list[Trace]] = []
    errors: list[str] = []
    usable = slice(None)
    for letter, source, side in zip("AB", (baseline, path), sides, strict=True):
        try:
            # The table shows what the warnings would say.
            with side.plugins, warnings.catch_warnings(action="ignore", category=NpucWarning):
                simulation, figures = load_estimate(source, True, **side.options)
                if values:
                    sets = sample_sets(simulation.program.inputs)
                    chosen, runs = first_that_runs(sets[usable] or sets, partial(_run, simulation))
                    usable = slice(chosen, chosen + 1)
                    traces.append(runs)
            measured.append(Measurement(*(getattr(figures, f.name) for f in fields(Measurement))))
        except UsageError:
            raise
        except NpucError as error:
            measured.append(None)
            errors.append(f"{letter}: {str(error).removeprefix(f'{path}: ')}")
    if errors or not values:
        return ModelComparison(str(path), measured[0], measured[1], None, "; ".join(errors))
    changes = (outputs_change(old, new)[0] for old, new in zip(*traces, strict=False))
    change = next(filter(None, changes), "")
    return ModelComparison(str(path), measured[0], measured[1], not change, change)


def _run(simulation: Simulation, samples: Samples) -> list[Trace]:
    program, memories = simulation.program, simulation.memories()
    outputs = [port for port in program.outputs if not port.sizes]
    codings = {
        f"{role} {port.name!r}": (port.scale, port.zero_point)
        for role, ports in (("input", program.inputs), ("output", outputs))
        for port in ports
    }
    traces = [Trace(codings=codings) for _ in samples]
    for trace, inputs in zip(traces, samples, strict=True):
        arrays = memories.infer(inputs, partial(trace.note_scores, sources=Sources()))
        for port, array in zip(outputs, arrays, strict=True):
            trace.note_output(port.name, array, Sources(), sizes=False)
    return traces
