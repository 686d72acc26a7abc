"""Fingerprint the programs that npuc makes of a folder of models, to see what a change did to them.

python benchmarks/programs.py MODELS > before.csv
python benchmarks/programs.py MODELS --against before.csv
"""

import argparse
import csv
import sys
import warnings
from hashlib import sha256
from pathlib import Path

import onnx

from npuc.compiler import compile
from npuc.runtime import NpucError, estimate

TARGETS = ("axon", "warboy", "warboy-2pe")
BUILDS = {
    "O0": {"optimize_level": 0},
    "O1": {"optimize_level": 1},
    "O2": {"optimize_level": 2},
    "memory": {"optimize_for": "memory"},
    "O3": {"optimize_level": 3},
}
KEYS, FIGURES = ("model", "target", "build"), ("sha256", "cycles", "bytes")


def input_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """An open dimension is 96 if it is an image's height or width, and otherwise 1."""
    if path.suffix != ".onnx":
        return {}
    ports = {x.name: x.type.tensor_type.shape.dim for x in onnx.load(path).graph.input}
    return {
        name: tuple(x.dim_value or (96 if axis > 1 else 1) for axis, x in enumerate(sizes))
        for name, sizes in ports.items()
        if not all(x.dim_value for x in sizes)
    }


def fingerprint(path: Path, target: str, build: str) -> tuple[str, str, str]:
    options = {"target_npu": target, "input_shape": input_shapes(path), **BUILDS[build]}
    try:
        program = compile(path, no_cache=True, **options)
    except NpucError:
        return "refused", "", ""
    figures = estimate(program)
    return sha256(program).hexdigest()[:16], str(figures.cycles), str(figures.peak_activation_bytes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("--against", type=Path, help="print only what differs from this record")
    parser.add_argument("--match", default="*", help="a pattern for the models' file names")
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    parser.add_argument("--builds", nargs="+", default=list(BUILDS), choices=BUILDS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = csv.reader(arguments.against.read_text().splitlines()) if arguments.against else ()
    before = {tuple(row[:3]): tuple(row[3:]) for row in rows}
    paths = [x for x in arguments.models.glob(arguments.match) if x.suffix in (".tflite", ".onnx")]
    jobs = [(x, t, b) for x in sorted(paths) for t in arguments.targets for b in arguments.builds]
    table, changed = csv.writer(sys.stdout), 0
    table.writerow([*KEYS, *FIGURES, *(f"{x} before" for x in FIGURES if arguments.against)])
    for path, target, build in jobs:
        key, now = (path.name, target, build), fingerprint(path, target, build)
        if before.get(key) != now:
            changed += 1
            table.writerow([*key, *now, *before.get(key, ())])
            sys.stdout.flush()
    if arguments.against:
        print(f"{changed} of {len(jobs)} programs differ", file=sys.stderr)
    return int(bool(arguments.against and changed))


if __name__ == "__main__":
    sys.exit(main())
