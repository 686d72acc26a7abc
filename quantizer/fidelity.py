"""How far a quantised model's outputs are from the float one's."""

from collections.abc import Sequence

import numpy as np

from ..kernels import Array

BEST_DB = 100.0
"""Stands for no error at all."""


class Fidelity:
    """The signal to quantisation noise ratio of each output, over all samples so far."""

    def __init__(self) -> None:
        self._signal: Array | float = 0.0
        self._noise: Array | float = 0.0

    def add(self, expected: Sequence[Array], actual: Sequence[Array]) -> None:
        powers = np.array([_powers(*pair) for pair in zip(expected, actual, strict=True)])
        self._signal, self._noise = self._signal + powers[:, 0], self._noise + powers[:, 1]

    @property
    def by_output(self) -> list[float]:
        ratios = np.maximum(self._signal, 1e-30) / np.maximum(self._noise, 1e-300)
        return np.atleast_1d(10 * np.log10(ratios.clip(1e-10, 10 ** (BEST_DB / 10)))).tolist()

    @property
    def decibels(self) -> float:
        """The mean over the outputs that have any error, so that each counts alike."""
        return float(np.mean([x for x in self.by_output if x < BEST_DB] or [BEST_DB]))


def _powers(expected: Array, actual: Array) -> tuple[float, float]:
    """Indices and other integers are right or wrong, and have no distance."""
    if expected.dtype.kind != "f":
        return expected.size, int(np.count_nonzero(expected != actual))
    known = np.isfinite(expected)
    signal = expected[known].astype(np.float64)
    noise = np.nan_to_num(actual[known], nan=1e30, posinf=1e30, neginf=-1e30) - signal
    return float(signal @ signal), float(noise @ noise)
