"""How often --check-values catches a pass that moves one channel's bias by 1.

    python benchmarks/bias_check.py [--trials N] MODEL...

Each trial takes a seeded layer, channel and sign.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xdsl.passes import ModulePass

from npuc.compiler.pipelines.defaults import parse_passes
from npuc.compiler.pipelines.manager import run_passes
from npuc.compiler.pipelines.value_check import ValueCheck, ValuesChanged
from npuc.dialects import graph
from npuc.dialects.blobs import Blob
from npuc.dialects.structure import ops_of
from npuc.frontends import read_module


def biases(module):
    layers = (op for op in ops_of(module, graph.WeightedOp) if op.tensor.quant)
    return [op.operands[2].owner for op in layers]


@dataclass(frozen=True)
class Nudge(ModulePass):
    name = "nudge"
    seed: int

    def apply(self, ctx, op):
        rng, constants = np.random.default_rng(self.seed), biases(op)
        constant = constants[rng.integers(len(constants))]
        bias = constant.array.copy()
        bias[rng.integers(len(bias))] += rng.choice([-1, 1])
        constant.data = Blob.of(bias)


def verdict(module, seed):
    try:
        run_passes(module.clone(), [Nudge(seed)], [ValueCheck()])
    except ValuesChanged as error:
        return "boundaries" if "rounding boundaries" in str(error) else "seeded inputs"
    return "missed"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=40)
    arguments = parser.parse_args()
    print("| Model | By seeded inputs | Only on boundaries | Missed |\n|---|--:|--:|--:|")
    for path in arguments.models:
        module = read_module(path.read_bytes(), str(path))
        run_passes(module, parse_passes("graph-pipeline"))
        found = [verdict(module, seed) for seed in range(arguments.trials)]
        counts = (found.count(kind) for kind in ("seeded inputs", "boundaries", "missed"))
        print(f"| {path.stem} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
