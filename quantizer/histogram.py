"""What calibration keeps of a tensor, in memory that does not grow with the samples."""

from math import frexp, inf

import numpy as np

from ..kernels import Array
from ..passes.quantize.ranges import Channels

BINS = 1 << 14
_MOST_CHANNELS = 1 << 14
_RECORDS = 6


class Observer:
    """A histogram over [-reach, reach), which doubles its reach by merging bins."""

    def __init__(self) -> None:
        self.low, self.high, self.reach = inf, -inf, 0.0
        self.finite = True
        self.counts = np.zeros(BINS, np.int64)
        """The bins. Exact zeros are left out, as every quantisation represents them."""
        self._rows = 0
        self._sums: Array | float = 0.0
        self._peaks: Array | float = 0.0
        self._runners_up: Array | float = 0.0
        """For each channel, the second highest peak of any sample."""
        self._records: tuple[list[float], list[float]] = [], []
        """The few lowest minima and highest maxima of the samples."""

    def add(self, values: Array) -> None:
        low, high = float(values.min()), float(values.max())
        self.finite &= -1e37 < low <= high < 1e37
        if not self.finite:
            return
        self.low, self.high = min(self.low, low), max(self.high, high)
        if values.ndim and values.shape[-1] <= _MOST_CHANNELS:
            rows = values.reshape(-1, values.shape[-1])
            self._rows += len(rows)
            self._sums = self._sums + rows.sum(0, np.float64)
            peaks = np.abs(rows).max(0)
            self._runners_up = np.maximum(self._runners_up, np.minimum(self._peaks, peaks))
            self._peaks = np.maximum(self._peaks, peaks)
        for records, reach in zip(self._records, (-low, high), strict=True):
            records[:] = sorted([*records, max(reach, 0.0)], reverse=True)[:_RECORDS]
        if peak := max(-low, high):
            self._widen(max(2.0 ** frexp(peak)[1], 2.0**-100))
            bins = values.reshape(-1) * np.float32(BINS / 2 / self.reach) + BINS // 2
            self.counts += np.bincount(np.minimum(bins.astype(np.intp), BINS - 1), minlength=BINS)
            self.counts[BINS // 2] -= values.size - np.count_nonzero(values)

    def _widen(self, reach: float) -> None:
        while 0 < self.reach < reach:
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(1), BINS // 4)
            self.reach *= 2
        self.reach = max(self.reach, reach)

    def bins(self) -> tuple[Array, Array]:
        """The centres and counts of the bins between the least and the greatest value."""
        filled = np.flatnonzero(self.counts)
        span = np.arange(int(filled.min(initial=BINS)), int(filled.max(initial=0)) + 1)
        centres = (span + 0.5 - BINS / 2) * (2 * self.reach / BINS)
        return centres.clip(self.low, self.high), self.counts[span].astype(np.float64)

    def growth(self) -> tuple[float, float]:
        """By what share a sample that sets a new record, below or above, can be expected to do so.

        If the samples' extremes have an exponential tail, that is the records' mean excess.
        """
        low, high = (
            (float(np.mean(x[:-1])) - x[-1]) / x[0] if len(x) > 1 and x[0] else 0.0
            for x in self._records
        )
        return low, high

    def channels(self) -> Channels | None:
        if not self._rows:
            return None
        peaks = np.asarray(self._peaks, np.float64)
        # Where two samples agree on the peaks, others will too. Elsewhere they may go far past.
        doubt = peaks / np.maximum(self._runners_up, peaks / 8 + 1e-30)
        doubt = np.maximum(doubt, np.quantile(doubt, 0.9))
        return Channels(
            np.asarray(self._sums) / self._rows, np.minimum(peaks * doubt**2, peaks.max())
        )
