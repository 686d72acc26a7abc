"""How the cost of compiling and loading grows, from a chain of 1,000 layers to one of 10,000."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WORK = """
import sys, time
from npuc.compiler import compile
from npuc.runtime import sync
options = {"target_npu": sys.argv[3], "no_cache": True}
compile(sys.argv[1], **options)  # A short chain first, so that imports do not count.
start = time.process_time()
sync.create_runner(compile(sys.argv[2], **options))
print(time.process_time() - start)
"""


def chain(layers: int) -> bytes:
    """QDQ convolutions, each with weights of its own."""
    rng = np.random.default_rng(0)
    constants = {"s": np.float32(0.02), "z": np.int8(0)}
    nodes = []
    for n in range(layers):
        constants[f"w{n}"] = rng.integers(-127, 128, (4, 4, 1, 1), np.int8)
        nodes += [
            helper.make_node("DequantizeLinear", [f"x{n}", "s", "z"], [f"a{n}"]),
            helper.make_node("DequantizeLinear", [f"w{n}", "s", "z"], [f"b{n}"]),
            helper.make_node("Conv", [f"a{n}", f"b{n}"], [f"c{n}"]),
            helper.make_node("QuantizeLinear", [f"c{n}", "s", "z"], [f"x{n + 1}"]),
        ]
    first, last = (
        [helper.make_tensor_value_info(f"x{n}", TensorProto.INT8, [1, 4, 4, 4])]
        for n in (0, layers)
    )
    stored = [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "chain", first, last, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


def cost(folder: Path, layers: int, target: str) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    command = [sys.executable, "-Wignore", "-c", WORK, folder / "2", folder / str(layers), target]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    seconds = float(process.stdout.read())
    return seconds, os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        for layers in (2, 1_000, 10_000):
            Path(name, str(layers)).write_bytes(chain(layers))
        for target in sys.argv[1:] or ("warboy-2pe", "axon"):
            short, long = (cost(Path(name), layers, target) for layers in (1_000, 10_000))
            print(
                f"{target:11} {short[0]:.1f} s to {long[0]:.1f} s ({long[0] / short[0]:.1f}x), "
                f"{short[1]:.0f} MiB to {long[1]:.0f} MiB ({long[1] / short[1]:.1f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
