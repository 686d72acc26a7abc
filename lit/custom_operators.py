"""The custom operator of the tests of `graph.custom`. `%custom` loads it."""

from dataclasses import dataclass

import numpy as np

from npuc.plugins import CustomOperator, Spec, add_operator


@add_operator
@dataclass(frozen=True)
class Repeat(CustomOperator):
    name = "lit.Repeat"

    times: int = 2

    def infer(self, inputs):
        (*outer, last), dtype = inputs[0]
        return Spec((*outer, last * self.times), dtype)

    def run(self, inputs, output):
        return np.repeat(inputs[0], self.times, axis=-1)
