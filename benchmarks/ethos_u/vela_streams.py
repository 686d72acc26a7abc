"""Vela's output for each integer model of the corpus, checked, timed and run by npuc.

Each row is one build. Its values are compared, on two runs in a row, with TFLite Micro's for the
source model, or with those of LiteRT's reference kernels if Micro refuses the model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from npuc.kernels.foreign import litert_interpreter
from npuc.runtime.loading import load_simulation
from npuc.simulator.inputs import random_inputs
from npuc.support.errors import NpucError

MODELS = Path(__file__).parents[3] / "shared/models"
VELA = Path(sys.executable).with_name("vela")
SYSTEM = "--config Arm/vela.ini --system-config Ethos_U55_High_End_Embedded"
MACS, GOALS = (128, 256), ("Performance", "Size")
RUNS = 2


def vela(model: Path, macs: int, goal: str, mode: str, cache: Path) -> Path:
    folder = cache / f"{mode}-{macs}-{goal}"
    if not (result := folder / f"{model.stem}_vela.tflite").exists():
        flags = f"{SYSTEM} --accelerator-config ethos-u55-{macs} --memory-mode {mode}".split()
        command = [VELA, model, *flags, "--optimise", goal, "--output-dir", folder]
        subprocess.run(command, check=True, capture_output=True)
    return result


def in_micro(model: Path, samples: list, outputs: int) -> list:
    from tflite_micro.python.tflite_micro import runtime

    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    interpreter, results = runtime.Interpreter.from_file(str(model), arena_size=1 << 26), []
    for sample in samples:
        for number, array in enumerate(sample):
            interpreter.set_input(array, number)
        interpreter.invoke()
        results.append([interpreter.get_output(number) for number in range(outputs)])
    return results


def in_litert(model: Path, samples: list) -> list:
    interpreter, results = litert_interpreter(model.read_bytes()), []
    for sample in samples:
        for detail, array in zip(interpreter.get_input_details(), sample, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        results.append(
            [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]
        )
    return results


def reference(model: Path, samples: list, outputs: int) -> tuple[str, list]:
    with ProcessPoolExecutor(1) as child:  # Micro aborts on some models.
        try:
            return "Micro", child.submit(in_micro, model, samples, outputs).result()
        except RuntimeError:
            return "LiteRT", in_litert(model, samples)


def build_parser(description: str, goals: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", type=Path, help="by default, from the corpus")
    parser.add_argument("--macs", type=int, choices=MACS, help="by default, both")
    parser.add_argument("--goal", choices=goals, help="by default, both")
    parser.add_argument("--mode", choices=["Shared_Sram", "Sram_Only"], default="Shared_Sram")
    parser.add_argument("--keep", type=Path, help="keep Vela's files here, and reuse them")
    return parser


def main() -> int:
    options = build_parser(__doc__, GOALS).parse_args()
    builds = [
        (macs, goal)
        for macs, goal in product(MACS, GOALS)
        if options.macs in (None, macs) and options.goal in (None, goal)
    ]
    machine = {"npu.constants": "sram"} if options.mode == "Sram_Only" else {}
    print("| Model | MACs | Goal | Arena | Constants | Commands | Cycles | Reference | Values |")
    print("|---|--:|---|--:|--:|--:|--:|---|---|")
    failures = 0
    with tempfile.TemporaryDirectory() as temporary:
        for model in options.models or sorted(MODELS.glob("*int*.tflite")):
            samples, runtime, expected = [], "", []
            for macs, goal in builds:
                file = vela(model, macs, goal, options.mode, options.keep or Path(temporary))
                try:
                    with warnings.catch_warnings(record=True, action="always") as caught:
                        simulation = load_simulation(file, machine=machine)
                except NpucError as error:
                    print(f"| {model.stem} | {macs} | {goal} | | | | | | FAILS: {error} |")
                    failures += 1
                    continue
                program, figures = simulation.program, simulation.estimate()
                if not samples:
                    samples = [random_inputs(program.inputs, seed) for seed in range(RUNS)]
                    runtime, expected = reference(model, samples, len(program.outputs))
                memories = simulation.memories()
                worst = max(
                    np.abs(ours.astype(float).ravel() - theirs.ravel()).max()
                    for sample, results in zip(samples, expected, strict=True)
                    for ours, theirs in zip(memories.infer(sample), results, strict=True)
                )
                approximate = any("approximate" in str(x.message) for x in caught)
                verdict = f"off by {worst:g}" if worst else "equal"
                verdict += ", approximate" * approximate
                failures += bool(worst) and not approximate
                print(
                    f"| {model.stem} | {macs} | {goal} | {figures.peak_activation_bytes:,} "
                    f"| {figures.constant_bytes:,} | {figures.command_bytes:,} "
                    f"| {figures.cycles:,} | {runtime} | {verdict} |",
                    flush=True,
                )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
