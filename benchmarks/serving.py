"""`npuc serve` beside the bare runtime, in samples a second of wall time.

The clients are tritonclient's, in this process, so they share the cores with the server.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

from npuc.runtime import sync, tensor

MODEL = Path(__file__).parents[2] / "shared/models/vww_int8.tflite"
NPUC = Path(sys.executable).with_name("npuc")


def rate(connect, threads: int, seconds: float) -> float:
    """`connect` gives each thread its call."""

    def loop(_: int) -> int:
        call, done = connect(), 0
        while time.perf_counter() < began + seconds:
            call()
            done += 1
        return done

    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(loop, range(threads))) / (time.perf_counter() - began)


def bare(model: Path, batch: int, threads: int, seconds: float) -> float:
    with sync.create_runner(model, batch_size=batch) as runner:
        call = partial(runner.run, [tensor.rand(x) for x in runner.model.inputs()])
        call()
        return batch * rate(lambda: call, threads, seconds)


def client(library, address: str, descriptions: list):
    inputs = [
        library.InferInput(x.name, x.shape, np_to_triton_dtype(x.numpy_dtype)).set_data_from_numpy(
            tensor.rand(x)
        )
        for x in descriptions
    ]
    return partial(library.InferenceServerClient(address).infer, "m", inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=MODEL)
    parser.add_argument("--seconds", type=float, default=2.5)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--clients", type=int, default=16)
    args = parser.parse_args()
    descriptions = sync.create_runner(args.model).model.inputs()
    print(f"{'batch':>5}{'bare':>8}{'HTTP':>8}  ratio{'gRPC':>8}  ratio")
    for batch in (1, 4):
        line = [NPUC, "serve", "--model-path", args.model, "--model-name=m", "--http-port=0"]
        with subprocess.Popen([*line, f"-b{batch}"], stderr=subprocess.PIPE, text=True) as server:
            said = "".join(iter(server.stderr.readline, "ready\n"))
            addresses = re.search(r"http://(\S+), and for gRPC on (\S+)", said).groups()
            sides = [
                partial(rate, partial(client, library, address, descriptions), args.clients)
                for library, address in zip(
                    (tritonclient.http, tritonclient.grpc), addresses, strict=True
                )
            ]
            sides += [partial(bare, args.model, batch, threads) for threads in (1, 2)]
            turns = [[side(args.seconds) for side in sides] for _ in range(args.turns)]
            server.terminate()
        medians = list(map(statistics.median, zip(*turns, strict=True)))
        ours, theirs = medians[:2], max(medians[2:])
        print(f"{batch:5}{theirs:8.1f}" + "".join(f"{x:8.1f}{x / theirs:7.2f}" for x in ours))


if __name__ == "__main__":
    main()
