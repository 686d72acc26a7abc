"""The time of a whole `npuc build` on 1,000 samples, as a ratio to a loop of LiteRT's reference
kernels. One thread."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SHARED = Path(__file__).resolve().parents[2] / "shared"


def with_litert(model, samples, labels):
    start = time.process_time()
    resolver = OpResolverType.BUILTIN_REF
    peer = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=resolver)
    peer.allocate_tensors()
    taken, given = peer.get_input_details()[0]["index"], peer.get_output_details()[0]["index"]
    codes, correct = np.load(samples), 0
    if codes.dtype != np.int8:
        scale, zero = peer.get_input_details()[0]["quantization"]
        codes = np.clip(np.rint(codes / scale) + zero, -128, 127).astype(np.int8)
    for sample, label in zip(codes, np.load(labels), strict=True):
        peer.set_tensor(taken, sample[None])
        peer.invoke()
        correct += peer.get_tensor(given).argmax() == label
    return correct, time.process_time() - start


def with_npuc(model, samples, labels):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    job = {"tflite_model": str(model), "test_data": str(samples), "test_labels": str(labels)}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.yaml").write_text(json.dumps({"job": job}))
        start, line = spent(), [Path(sys.executable).with_name("npuc"), "build", "--json"]
        printed = subprocess.run([*line, "input.yaml"], cwd=folder, check=True, capture_output=True)
    return json.loads(printed.stdout)[0]["variants"][0]["correct"], spent() - start


def main() -> None:
    for model, data in (("kws_int8", "kws"), ("ic_resnet8_int8", "cifar10")):
        files = SHARED / f"models/{model}.tflite", *(SHARED / f"data/{data}_{x}.npy" for x in "xy")
        (theirs, peer), (ours, own) = with_litert(*files), with_npuc(*files)
        print(f"{model}: LiteRT {theirs} correct in {peer:.2f} s of CPU, ", end="")
        print(f"npuc build {ours} in {own:.2f} s, {own / peer:.2f}x")


if __name__ == "__main__":
    main()
