"""The time of a repeated simulated run, as a ratio to LiteRT's reference kernels. One thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from npuc.compiler import compile
from npuc.runtime import sync

DEFAULT_MODEL = Path(__file__).parents[2] / "shared/models/mobilenet_v2_int8.tflite"


def timed(work):
    start = time.process_time()
    result = work()
    return result, (time.process_time() - start) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=DEFAULT_MODEL)
    parser.add_argument("--target-npu", default="warboy-2pe")
    parser.add_argument("--runs", type=int, default=21)
    args = parser.parse_args()

    resolver = OpResolverType.BUILTIN_REF
    peer = Interpreter(str(args.model), num_threads=1, experimental_op_resolver_type=resolver)
    peer.allocate_tensors()
    program = compile(args.model, target_npu=args.target_npu)
    runner, load = timed(lambda: sync.create_runner(program))
    rng = np.random.default_rng(0)

    def reference(inputs):
        for detail, array in zip(peer.get_input_details(), inputs, strict=True):
            peer.set_tensor(detail["index"], array)
        peer.invoke()
        return [peer.get_tensor(detail["index"]) for detail in peer.get_output_details()]

    ours, theirs = [], []
    for _ in range(args.runs):  # In turns, so that a busy machine slows both alike.
        inputs = [rng.integers(256, size=port.shape).astype(port.dtype) for port in runner.inputs]
        actual, our_time = timed(lambda inputs=inputs: runner.run(inputs))
        expected, their_time = timed(lambda inputs=inputs: reference(inputs))
        if not all(map(np.array_equal, actual, expected)):
            raise SystemExit("the outputs differ from LiteRT's")
        ours.append(our_time)
        theirs.append(their_time)
    run, peer_run = statistics.median(ours), statistics.median(theirs)
    print(f"{args.model.name} on {args.target_npu}, CPU time, median of {args.runs} runs")
    print(f"LiteRT BUILTIN_REF              {peer_run:7.1f} ms")
    print(f"npuc, each run                  {run:7.1f} ms  {run / peer_run:.2f}x")
    print(f"npuc, decode, time and check    {load:7.1f} ms  once for all runs")


if __name__ == "__main__":
    main()
