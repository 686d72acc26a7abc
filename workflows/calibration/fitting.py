"""Fitting mathematics: positive parameters to measured times, on relative error."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from ...kernels import Array

PRIOR_WEIGHT = 0.05
"""A parameter that is off its prior by a factor of e costs as much as a time that is 5% off.

So what the times cannot tell stays at its prior, however few they are.
"""
_ROUNDS = 12
_PROBE = 0.1
_LONGEST_STEP = 1.0
_SETTLED = 0.005
_REACH = 7.0
"""No parameter moves further than this from its prior, in natural logarithms."""


def fit(predict: Callable[[Array], Array], measured: Array, priors: Array) -> Array:
    """Gauss-Newton on logarithms. `predict` is slow, so it is probed only at every third step."""

    def misses(at: Array) -> Array:
        errors = np.log(predict(priors * np.exp(at)) / measured)
        return np.concatenate([errors, PRIOR_WEIGHT * at])

    at = np.zeros(len(priors))
    missed, slopes = misses(at), np.zeros(0)
    for number in range(_ROUNDS):
        if number % 3 == 0:
            probes = _PROBE * np.eye(len(at))
            slopes = np.stack([(misses(at + probe) - missed) / _PROBE for probe in probes], axis=1)
        step = np.linalg.lstsq(slopes, -missed)[0]
        step *= min(1, _LONGEST_STEP / max(np.abs(step).max(), 1e-12))
        if np.abs(slopes @ step).max() < _SETTLED / 10:
            break
        for length in (1, 0.5, 0.2):
            trial = np.clip(at + length * step, -_REACH, _REACH)
            after = misses(trial)
            if after @ after < missed @ missed:
                gain, at, missed = 1 - after @ after / (missed @ missed), trial, after
                break
        else:
            gain = 0
        if gain < _SETTLED and number % 3 == 0:
            break
    return priors * np.exp(at)


def straight_line(macs: Array, measured: Array, at: float) -> float:
    """The time at `at` MACs on the line that has the least squared relative error."""
    unit = max(macs.max(), 1)
    if len(set(macs.tolist())) < 2:
        return float(measured.mean() * (at / unit if macs.max() else 1))
    terms = np.stack([np.ones(len(macs)), macs / unit], axis=1) / measured[:, None]
    base, slope = np.linalg.lstsq(terms, np.ones(len(macs)))[0]
    return float(base + slope * at / unit)


def folds(labels: Sequence[Sequence[str]], most: int) -> list[list[int]]:
    """The rows to leave out in turn. Rows that share a label, or are linked so, go out together.

    With more than `most` such sets, several go out at once.
    """
    sets: list[tuple[set[str], list[int]]] = []
    for row, own in enumerate(labels):
        linked = [found for found in sets if found[0] & set(own)]
        sets = [found for found in sets if found not in linked]
        members = [*(member for _, rows in linked for member in rows), row]
        sets.append((set(own).union(*(names for names, _ in linked)), members))
    ordered = sorted(sorted(rows) for _, rows in sets)
    return [sorted(chain(*ordered[start::most])) for start in range(min(most, len(ordered)))]
