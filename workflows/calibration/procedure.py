"""The steps of a calibration."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from ...compiler.options import Options
from ...compiler.options.machine_text import format_machine
from ...isa.machine import Calibration, Machine
from ...isa.parameters import Parameter, with_parameters
from ...kernels import Array
from ...passes.target import load_target
from ...reports.calibration import Fit, FittedValue, Prediction
from ...support.errors import NpucError, NpucWarning, UsageError, error_context
from ...support.files import PathLike
from ...support.plugins import DEFAULT_TARGET
from ...support.progress import counted
from ...support.text import count, shorten
from .fitting import fit, folds, straight_line
from .measurements import Measurement, read_measurements
from .trials import Trial, model_digest

MOST_FOLDS = 10
_SUSPECT_FACTOR = 10


def calibrate(
    times: PathLike,
    *,
    free: Sequence[str] = (),
    from_priors: bool = False,
    note: str = "",
    **options: Any,
) -> Fit:
    """Fit to the CSV file `times`. `options` are those of `compile`, at level 1 by default.

    `free` names the target's parameters to fit, or dotted paths in the machine; by default all of
    the former. The fit starts from the machine's values, or with `from_priors` from the priors.
    Those that measure the error always start from the priors, as the machine may know the times.
    """
    settings = Options.of(options)
    rows = read_measurements(times)
    named = [row.target for row in rows if row.target]
    if not settings.target_npu and not named:
        raise UsageError("name the chip that was measured, with --target-npu or a target column")
    target = settings.target_npu or (DEFAULT_TARGET if DEFAULT_TARGET in named else named[0])
    rows = [replace(row, target=row.target or target) for row in rows]
    digests: dict[Measurement, str] = {}
    for row in rows:
        with error_context(f"{times}:{row.line}"):
            digests[row] = model_digest(row)
            _require_same_chip(row.target, target)
    if all(row.check for row in rows):
        raise NpucError(f"{times}: every time is only a check, so there is none to fit")
    machines = {
        name: load_target(name, settings.machine).machine
        for name in dict.fromkeys([target, *(row.target for row in rows)])
    }
    parameters = _parameters(target, machines[target], free)
    starts = [x.prior if from_priors else x.value_in(machines[target]) for x in parameters]
    own = {key: value for key, value in options.items() if key != "machine_file"}
    study = _Calibrator(str(times), digests, machines, parameters, {"optimize_level": 1} | own)
    level = f"measured at -O{study.options['optimize_level']}"
    return study.result(target, np.array(starts, float), "; ".join(filter(None, (level, note))))


def _require_same_chip(name: str, target: str) -> None:
    if load_target(name).free_parameters != load_target(target).free_parameters:
        raise NpucError(f"{name} and {target} are different chips; give each a file of its own")


def _parameters(target: str, machine: Machine, free: Sequence[str]) -> list[Parameter]:
    declared = {free.name: free for free in load_target(target).free_parameters}
    if not declared and not free:
        raise UsageError(f"{target} declares no free parameters; name each with --free PATH")
    chosen: list[Parameter] = []
    for name in dict.fromkeys(free or declared):
        parameter = declared.get(name) or Parameter(name, "", 0, [name])
        try:
            value = parameter.value_in(machine)
        except NpucError as error:
            others = f", or one of {', '.join(declared)}" * bool(declared)
            raise UsageError(f"{error}; --free takes a path from `npuc machine`{others}") from None
        if value <= 0:
            raise UsageError(f"{name} is 0; give it a first guess with --set")
        chosen.append(parameter if name in declared else replace(parameter, prior=value))
    return chosen


class _Calibrator:
    def __init__(
        self,
        source: str,
        digests: dict[Measurement, str],
        machines: Mapping[str, Machine],
        parameters: list[Parameter],
        options: Mapping[str, Any],
    ) -> None:
        self.source, self.digests, self.rows, self.base = source, digests, [*digests], machines
        self.parameters, self.options = parameters, options
        self.priors = np.array([parameter.prior for parameter in parameters], float)
        self.fitted = [row for row in self.rows if not row.check]
        start = self.machines(self.priors)
        self.trials = {
            row: self.trial(row, start)
            for row in counted(self.fitted, len(self.fitted), "compiling", "models")
        }

    def machines(self, values: Array) -> dict[str, Machine]:
        return {
            name: with_parameters(machine, self.parameters, values.tolist())
            for name, machine in self.base.items()
        }

    def trial(self, row: Measurement, machines: Mapping[str, Machine]) -> Trial:
        with error_context(f"{self.source}:{row.line}"):
            host_is_free = any(not parameter.meaning for parameter in self.parameters)
            return Trial(row, machines[row.target], self.options, host_is_free)

    def times(self, rows: Sequence[Measurement], values: Array) -> Array:
        machines, key = self.machines(values), tuple(values.tolist())
        return np.array([self.trials[x].microseconds(machines[x.target], key) for x in rows])

    def fit(self, rows: Sequence[Measurement], start: Array) -> Array:
        measured = np.array([row.microseconds for row in rows])
        values = fit(partial(self.times, rows), measured, start)
        return np.array([float(f"{value:.4g}") for value in values])

    def predict(self, row: Measurement, values: Array, seen: Sequence[Measurement]) -> Prediction:
        """The model is compiled afresh, as it would be for a user of that fit."""
        machines = self.machines(values)
        trial = self.trial(row, machines)
        alike = [other for other in seen if other.target == row.target]
        alike = alike if len(alike) > 1 else seen
        line = straight_line(
            np.array([self.trials[other].macs for other in alike], float),
            np.array([other.microseconds for other in alike]),
            trial.macs,
        )
        predicted = trial.microseconds(machines[row.target])
        in_sample = row in seen or row.use == "shaped"
        return Prediction(
            model=row.model,
            batch=row.batch or 1,
            target=row.target,
            scope=row.scope,
            group=row.group,
            use="check" if row.check else "in sample" if in_sample else "left out",
            macs=trial.macs,
            measured_us=row.microseconds,
            predicted_us=predicted,
            error=predicted / row.microseconds - 1,
            line_error=line / row.microseconds - 1,
        )

    def result(self, target: str, start: Array, note: str) -> Fit:
        values = self.fit(self.fitted, start)
        sources = dict.fromkeys(self.rows, (values, self.fitted))
        parts = folds([(row.group, self.digests[row]) for row in self.fitted], MOST_FOLDS)
        for part in counted(parts, len(parts), "fitting", "folds") if len(parts) > 1 else ():
            seen = [row for number, row in enumerate(self.fitted) if number not in part]
            own = self.fit(seen, self.priors), seen
            sources |= dict.fromkeys((self.fitted[number] for number in part), own)
        predictions = [
            self.predict(row, *sources[row])
            for row in counted(self.rows, len(self.rows), "predicting", "models")
        ]
        left_out = [x for x in predictions if x.use != "check"] if len(parts) > 1 else []
        # A machine's error is shown beside vendor-like programs, so it must be of such.
        vendor_like = all(trial.program.vendor_like for trial in self.trials.values())
        recorded = left_out if vendor_like else []
        machines = {
            name: replace(machine, calibration=_record(machine, name, recorded, predictions, note))
            for name, machine in self.machines(values).items()
        }
        self._warn(values, start, bool(left_out), vendor_like)
        return Fit(
            target=target,
            parameters=[
                FittedValue(free.name, free.meaning, first, value)
                for free, first, value in zip(
                    self.parameters, start.tolist(), values.tolist(), strict=True
                )
            ],
            predictions=predictions,
            mean_error=fmean(abs(x.error) for x in left_out) if left_out else None,
            line_error=fmean(abs(x.line_error) for x in left_out) if left_out else None,
            calibrations={name: machine.calibration for name, machine in machines.items()},
            machine_file=format_machine(target, machines[target]),
        )

    def _warn(self, values: Array, start: Array, tested: bool, vendor_like: bool) -> None:
        messages = ["one model or group cannot be left out, so the machine has no measured error"]
        messages *= not tested
        if not vendor_like:
            messages.append("the programs are not those of -O1, so the machine carries no error")
        for number, (parameter, factor) in enumerate(
            zip(self.parameters, values / start, strict=True)
        ):
            doubled = values * (1 + (np.arange(len(values)) == number))
            if not 1 / _SUSPECT_FACTOR < factor < _SUSPECT_FACTOR:
                messages.append(
                    f"{parameter.name} came out at {factor:.3g} times its start; "
                    "check the times' unit, scope and target"
                )
            elif (
                not parameter.meaning
                and (self.times(self.fitted, doubled) == self.times(self.fitted, values)).all()
            ):
                messages.append(f"{parameter.name} affects none of the times, so it is not fitted")
        for message in messages:
            warnings.warn(message, NpucWarning, stacklevel=1)


def _record(
    machine: Machine, target: str, left_out: list[Prediction], every: list[Prediction], note: str
) -> Calibration | None:
    """Each target has the errors of its own times."""
    errors = [abs(x.error) for x in left_out if x.target == target]
    if not errors:
        return None
    if shaped := [x.name for x in left_out if x.target == target and x.use == "in sample"]:
        note += f"; {shorten(', '.join(shaped), 80)} in sample"
    if checks := [abs(x.error) for x in every if x.target == target and x.use == "check"]:
        note += f"; {fmean(checks):.1%} on {count(len(checks), 'check')} that no fit used"
    mean, worst = round(fmean(errors), 4), round(max(errors), 4)
    return Calibration(
        mean_error=mean, worst_error=worst, times=len(errors), digest=machine.digest(), note=note
    )
