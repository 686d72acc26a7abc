"""Models by options by machine parameters: every combination, compiled and timed."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from ...compiler.options import DECLARED, Options
from ...isa.formats import detect_format
from ...isa.machine import Calibration
from ...passes.target import load_target
from ...runtime.on_chip import vendor_like_options
from ...simulator.accuracy import why_unmeasured
from ...simulator.interval import Interval
from ...support.errors import NpucError, UsageError, error_context
from ...support.files import read_source
from ...support.parsing.documents import parse_setting
from ...support.plugins import DEFAULT_TARGET
from ...support.progress import counted
from .space import as_options, describe, flattened, searchable
from .sweep_figures import TABLED
from .trial import ModelBundle, Pending, Result, Start, Task

MAX_POINTS = 100_000
_IN_FLIGHT = 256
_UNDECLARED = ("target_npu", "batch_size")
Axes = Mapping[str, Sequence[Any]]
"""Names that change together are joined by colons, and each of their values is a tuple."""


@dataclass(frozen=True)
class Row:
    model: str
    point: dict[str, Any]
    result: Result
    on_chip_us: float | None = None
    """The prediction for the vendor's compiler on the real chip."""
    on_chip_mean_error: float | None = None
    on_chip_interval: Interval | None = None
    vendor_working_bytes: int | None = None
    figures: Mapping[str, float | str | None] = field(default_factory=dict[str, Any])
    """Those of the estimate that were asked for."""

    def value(self, name: str) -> float | None:
        """A varied number, or a figure."""
        own = asdict(self.result.figures) if self.result.figures else {}
        found = {**self.figures, **own, "on_chip_us": self.on_chip_us, **self.point}.get(name)
        return found if isinstance(found, int | float) else None


def parse_axes(texts: Sequence[str]) -> dict[str, list[Any]]:
    """Parse each `NAME=A,B,C`. A name that is not an option is a path in the machine."""
    axes: dict[str, list[Any]] = {}
    options = searchable()
    spellings = {name.replace("_", "-"): name for name in (*options, *DECLARED, *_UNDECLARED)}
    spellings |= {"device": "target_npu", "target": "target_npu", "batch": "batch_size"}

    def parsed(name: str, listed: str) -> list[Any]:
        values: Any = parse_setting(f"{name}=[{listed}]")[1]
        try:
            return list(map(options[name].parse, values)) if name in options else values
        except NpucError as error:
            raise UsageError(f"--vary: {error}") from None

    for text in texts:
        joined, _, listed = (part.strip() for part in text.partition("="))
        names = [spellings.get(x.strip().replace("_", "-"), x.strip()) for x in joined.split(":")]
        if (
            not all(names)
            or not listed
            or len({*names, *names_of(axes)}) < len(names + names_of(axes))
        ):
            raise UsageError(f"--vary {text!r}: write each name once, as NAME=A,B,C")
        if len(names) == 1:
            axes[names[0]] = parsed(names[0], listed)
            continue
        groups = [group.split(":") for group in listed.split(",")]
        if any(len(group) != len(names) or not all(map(str.strip, group)) for group in groups):
            raise UsageError(
                f"--vary {text!r}: give {len(names)} values at a time, as in A:B=1:2,3:4"
            )
        columns = (parsed(x, ",".join(group[n] for group in groups)) for n, x in enumerate(names))
        axes[":".join(names)] = list(zip(*columns, strict=True))
    return axes


def names_of(axes: Axes) -> list[str]:
    return [name for joined in axes for name in joined.split(":")]


def settings_of(joined: str, value: Any) -> dict[str, Any]:
    """What one value of an axis sets."""
    return dict(zip(joined.split(":"), value, strict=True)) if ":" in joined else {joined: value}


def _options(fixed: Mapping[str, Any], point: Mapping[str, Any], named: set[str]) -> dict[str, Any]:
    machine = {**fixed.get("machine", {}), **{k: x for k, x in point.items() if k not in named}}
    chosen = flattened(fixed) | {name: x for name, x in point.items() if name in named}
    return as_options({"target_npu": DEFAULT_TARGET} | chosen | {"machine": machine})


def _check(fixed: Mapping[str, Any], axes: Axes, named: set[str]) -> None:
    """A value that no target takes is a mistake. One that only some take gives failed rows."""
    targets = axes.get("target_npu") or [fixed.get("target_npu", DEFAULT_TARGET)]
    for name, value in ((name, value) for name, values in axes.items() for value in values):
        errors: list[NpucError] = []
        for target in targets:
            try:
                options = Options.of(
                    _options(fixed, {"target_npu": target} | settings_of(name, value), named)
                )
                load_target(str(options.target_npu))
            except NpucError as error:
                errors.append(error)
        if len(errors) == len(targets):
            with error_context(f"--vary {describe(settings_of(name, value))}"):
                raise UsageError(str(errors[0]))


def sweep(
    models: Sequence[Path],
    axes: Axes,
    fixed: Mapping[str, Any],
    start: Start,
    figures: Sequence[str] = (),
) -> Iterator[Row]:
    """Each row also has `figures`, as `figure_name` gives them."""
    named = {*searchable(), *DECLARED, *_UNDECLARED}
    if (total := len(models) * prod(map(len, axes.values()))) > MAX_POINTS:
        raise UsageError(f"the sweep has {total:,} points; the limit is {MAX_POINTS:,}")
    for model in models:  # A misspelt name should not wait for the models before it.
        if detect_format(read_source(model)[1]):
            way_out = "give the model, or time it on another machine with `npuc estimate --set`"
            raise NpucError(f"{model}: it is a compiled program already; {way_out}")
    _check(fixed, axes, named)

    def rows() -> Iterator[Row]:
        running = deque[Callable[[], Row]]()
        for model in models:
            bundle = ModelBundle.of(model, fixed.get("signature"))
            predictions: dict[str, Pending] = {}
            for values in product(*axes.values()):
                settings = map(settings_of, axes, values)
                point = {name: x for own in settings for name, x in own.items()}
                options = _options(fixed, point, named)
                own, chip = start(bundle, Task(options, figures=(*TABLED, *figures))), None
                if fit := _calibration(options):
                    # Points that differ only in their schedules share one prediction.
                    chosen = vendor_like_options(options)
                    if (key := json.dumps(chosen, sort_keys=True)) not in predictions:
                        predictions[key] = cache(start(bundle, Task(chosen)))
                    chip = predictions[key], fit
                running.append(partial(_finished, model, point, own, chip))
                if len(running) > _IN_FLIGHT:
                    yield running.popleft()()
        while running:
            yield running.popleft()()

    return counted(rows(), total, "sweeping", "points")


def _calibration(options: Mapping[str, Any]) -> Calibration | None:
    """The calibration of the options' machine, or None if it has no measurements."""
    try:
        settings = Options.of(options)
        machine = load_target(str(settings.target_npu), settings.machine).machine
    except NpucError:
        return None  # The point's own row will say why.
    return None if why_unmeasured(machine) else machine.calibration


def _finished(
    model: Path, point: dict[str, Any], wait: Pending, chip: tuple[Pending, Calibration] | None
) -> Row:
    result, own = (outcome := wait()).result, outcome.figures
    figures = chip[0]().result.figures if chip and result.figures else None
    if not (chip and figures and figures.vendor_like):
        return Row(str(model), point, result, figures=own)
    error = chip[1].mean_error if figures.calibrated else None
    predicted = chip[0]().interval, chip[0]().vendor_working_bytes
    return Row(str(model), point, result, figures.latency_us, error, *predicted, own)
