"""A custom operator: a running median along the last axis."""

from dataclasses import dataclass

import numpy as np

from npuc import plugins


@plugins.add_operator
@dataclass(frozen=True)
class Median(plugins.CustomOperator):
    name = "acme.Median"
    arity = 1

    size: int = 3

    def infer(self, inputs):
        shape, dtype = inputs[0]
        if self.size % 2 == 0 or not shape or not 0 < self.size <= shape[-1]:
            raise plugins.NpucError(f"size {self.size} must be odd, and fit the last axis")
        return plugins.Spec((*shape[:-1], shape[-1] - self.size + 1), dtype)

    def run(self, inputs, output):
        windows = np.lib.stride_tricks.sliding_window_view(inputs[0], self.size, axis=-1)
        return np.sort(windows)[..., self.size // 2]

    def work(self, inputs, output):
        return plugins.Work(operations=output.size * self.size**2)  # An insertion sort.
