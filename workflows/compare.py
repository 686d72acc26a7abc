"""Two sets of compiler options over a set of models: cycles, memory, offload and agreement."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from ..kernels import Array
from ..reports.comparison import Comparison, Measurement, ModelComparison
from ..runtime.sync import create_runner
from ..support.errors import NpucError, NpucWarning, UsageError
from ..support.files import PathLike
from ..support.samples import difference, random_inputs

log = logging.getLogger("npuc.progress")

SAMPLES = 2
_MODEL_SUFFIXES = (".tflite", ".lite", ".onnx")


def compare(
    models: Sequence[PathLike], a: Mapping[str, Any], b: Mapping[str, Any], *, values: bool = True
) -> Comparison:
    """`a` and `b` are options of `compile`. A folder stands for the models in it.

    A model that fails is reported in its row, and stops no other.
    """
    rows: list[ModelComparison] = []
    paths = [model for path in models for model in _expand(Path(path))]
    for number, path in enumerate(paths, 1):
        log.info("[%d/%d] %s", number, len(paths), path)
        rows.append(_compare_one(path, a, b, values))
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


def _compare_one(
    path: Path, a: Mapping[str, Any], b: Mapping[str, Any], values: bool
) -> ModelComparison:
    measured: list[Measurement | None] = []
    results: list[list[tuple[str, Array]]] = []
    errors: list[str] = []
    for side, options in (("A", a), ("B", b)):
        try:
            measurement, outputs = _measure(path, options, SAMPLES if values else 0)
        except UsageError:
            raise
        except NpucError as error:
            measurement, outputs = None, list[tuple[str, Array]]()
            errors.append(f"{side}: {str(error).removeprefix(f'{path}: ')}")
        measured.append(measurement)
        results.append(outputs)
    if errors or not values:
        return ModelComparison(str(path), measured[0], measured[1], None, "; ".join(errors))
    if len(results[0]) != len(results[1]):
        return ModelComparison(str(path), measured[0], measured[1], False, "the outputs differ")
    pairs = zip(*results, strict=True)
    changes = [
        f"output {name!r} {x}" for (name, old), (_, new) in pairs if (x := difference(new, old))
    ]
    return ModelComparison(str(path), measured[0], measured[1], not changes, "".join(changes[:1]))


def _measure(
    path: Path, options: Mapping[str, Any], samples: int
) -> tuple[Measurement, list[tuple[str, Array]]]:
    with warnings.catch_warnings():  # The table shows what these would say.
        warnings.simplefilter("ignore", NpucWarning)
        runner = create_runner(path, compiler_config=options)
    outputs: list[tuple[str, Array]] = []
    for seed in range(samples):
        arrays = runner.run(random_inputs(runner.inputs, seed))
        outputs += zip((port.name for port in runner.outputs), arrays, strict=True)
    figures = runner.estimate()
    return Measurement(*(getattr(figures, name) for name in Measurement.__annotations__)), outputs
