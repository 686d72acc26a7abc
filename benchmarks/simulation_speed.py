"""Repeated simulated runs on one thread, as ratios to LiteRT with XNNPACK.

Every output is first compared with that of LiteRT's reference kernels.
"""

import argparse
import os
import statistics
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from npuc.compiler import compile
from npuc.runtime import sync
from npuc.simulator.native import chosen_kernels

MODELS = Path(__file__).parents[2] / "shared/models"
NAMES = "kws_int8", "vww_int8", "ic_resnet8_int8", "mobilenet_v2_int8", "yolo_fastest_int8"


def litert(model, resolver):
    """A function from inputs to outputs, as a runner's `run` is."""
    peer = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=resolver)
    peer.allocate_tensors()
    given = [x["index"] for x in peer.get_input_details()]
    taken = [x["index"] for x in peer.get_output_details()]

    def run(inputs):
        for index, array in zip(given, inputs, strict=True):
            peer.set_tensor(index, array)
        peer.invoke()
        return [peer.get_tensor(index) for index in taken]

    return run


def samples_for(runner, count):
    rng = np.random.default_rng(0)
    ports = runner.inputs
    return [[rng.integers(256, size=x.shape).astype(x.dtype) for x in ports] for _ in range(count)]


def milliseconds(run, samples, seconds):
    """The mean wall time of runs that go on for that long, so that waits count."""
    start, count = time.perf_counter(), 0
    while (taken := time.perf_counter() - start) < seconds:
        run(samples[count % len(samples)])
        count += 1
    return taken / count * 1e3


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def measure(model, target, rounds):
    """npuc's time, XNNPACK's, and npuc's beside a busy process. They take turns."""
    reference, peer = (litert(model, x) for x in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO))
    with sync.create_runner(compile(model, target_npu=target)) as runner:
        samples, times = samples_for(runner, 3), []
        for inputs in samples:
            if not all(map(np.array_equal, runner.run(inputs), reference(inputs))):
                raise SystemExit(f"{model.name}: the outputs differ from LiteRT's")
        for _ in range(rounds):
            alone = [milliseconds(run, samples, 0.05) for run in (runner.run, peer)]
            with busy_process():
                times.append([*alone, milliseconds(runner.run, samples, 0.1)])
    return map(statistics.median, zip(*times, strict=True))


def throughput(runner, threads):
    rates, samples = [], samples_for(runner, 3)
    workers = [
        threading.Thread(target=lambda: rates.append(1e3 / milliseconds(runner.run, samples, 0.3)))
        for _ in range(threads)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return sum(rates)


def report_times(models, target, rounds):
    print(f"\n{target:28} npuc, ms  XNNPACK, ms  ratio  beside a busy process")
    ratios = []
    for model in models:
        ours, theirs, disturbed = measure(model, target, rounds)
        ratios.append((ours / theirs, disturbed / ours))
        print(f"{model.stem:28} {ours:8.3f} {theirs:12.3f}", *(f"{x:6.2f}" for x in ratios[-1]))
    to_peer, to_alone = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':50} {to_peer:6.2f} {to_alone:6.2f}")


def report_threads(model, rounds):
    with sync.create_runner(model, worker_num=2) as runner:
        rates = [[throughput(runner, threads) for threads in (1, 2)] for _ in range(rounds)]
    one, two = map(statistics.median, zip(*rates, strict=True))
    print(
        f"\n{model.stem}: {one:.0f} runs a second on one thread, {two:.0f} on two: {two / one:.2f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="TFLite files; by default five")
    parser.add_argument("--targets", nargs="+", default=["warboy-2pe", "axon"])
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    models = args.models or [MODELS / f"{name}.tflite" for name in NAMES]
    warnings.simplefilter("ignore")  # MobileNetV2 simulates on Axon, but would not fit the chip.
    print(f"kernels: {chosen_kernels()}; cores: {os.cpu_count()}")
    for target in args.targets:
        report_times(models, target, args.rounds)
    report_threads(max(models, key=lambda path: path.stat().st_size), args.rounds)


if __name__ == "__main__":
    main()
