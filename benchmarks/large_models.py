"""The onnx package's nine full-size networks: the memory that compiling takes, and Warboy's tiler.

Each is compiled as it is, in a process of its own. VGG-19 and ResNet-50 then get seeded weights,
are quantised by onnxruntime, and run on one PE, whose SRAM cannot hold them.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

from npuc.runtime import sync

NETWORKS = Path(onnx.__file__).parent / "backend/test/data/light"
NPUC = Path(sys.executable).with_name("npuc")


def compile_alone(model: Path, output: Path) -> str:
    start = time.perf_counter()
    command = [NPUC, "compile", model, "--no-cache", "-o", output]
    process = subprocess.Popen(command, stderr=subprocess.PIPE)
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(messages.decode())
    return f"{usage.ru_maxrss / 2**20:5.2f} GiB {time.perf_counter() - start:5.1f} s"


def with_seeded_weights(path: Path) -> onnx.ModelProto:
    """The files fill each weight with one value. This also folds each batch normalisation away."""
    model, rng = onnx.load(path), np.random.default_rng(0)
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        if node.op_type == "ConstantOfShape":
            shape = stored[node.input[0]]
            spread = np.sqrt(1.5 / np.prod(shape[1:])) if len(shape) > 1 else 0.01
            stored[node.output[0]] = rng.standard_normal(shape, np.float32) * np.float32(spread)
        elif node.op_type in ("BatchNormalization", "Dropout"):
            nodes[-1].output[0] = node.output[0]
        elif node.op_type != "Softmax":  # The logits show an error better.
            node.op_type = "Add" if node.op_type == "Sum" else node.op_type
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    inputs = [port for port in model.graph.input if port.name in used - set(stored)]
    weights = [onnx.numpy_helper.from_array(v, k) for k, v in stored.items() if k in used]
    logits = onnx.helper.make_tensor_value_info(nodes[-1].output[0], 1, [1, 1000])
    graph = onnx.helper.make_graph(nodes, path.stem, inputs, [logits], weights)
    return onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8
    )


class Samples(quantization.CalibrationDataReader):
    def __init__(self, name: str, images: np.ndarray) -> None:
        self.feeds = ({name: image} for image in images)

    def get_next(self):
        return next(self.feeds, None)


def run_quantised(name: str, folder: Path) -> str:
    model, quantised = with_seeded_weights(NETWORKS / f"light_{name}.onnx"), folder / "q.onnx"
    port = model.graph.input[0].name
    images = np.random.default_rng(1).random((3, 1, 3, 224, 224), np.float32)
    quantization.quantize_static(model, quantised, Samples(port, images), per_channel=True)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = ort.InferenceSession(quantised, options).run(None, {port: images[0]})
    with sync.create_runner(quantised, compiler_config={"target_npu": "warboy"}) as runner:
        (actual,), figures = runner.run([images[0]]), runner.estimate()
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    if error > 0.05:
        raise SystemExit(f"{name} differs from onnxruntime by {error:.1%}")
    return (
        f"{figures.npu_mac_share:.0%} of MACs on the NPU, {figures.instructions} "
        f"instructions, {figures.memories['dram'].traffic_bytes / 1e6:.0f} MB of DRAM traffic, "
        f"{error:.1%} from onnxruntime"
    )


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path in sorted(NETWORKS.glob("light_*.onnx")):
            print(f"{path.stem:22}{compile_alone(path, folder / 'm.enf')}", flush=True)
        for network in ("resnet50", "vgg19"):
            print(f"{network + ', int8':22}{run_quantised(network, folder)}", flush=True)


if __name__ == "__main__":
    main()
