"""`--min-snr 20` on the models that export_models.py wrote, beside onnxruntime's quantizer.

Every SQNR is measured in onnxruntime, on the test samples, which no quantizer has seen.
"""

import argparse
import logging
import tempfile
import time
import warnings
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

from npuc.quantizer import quantize_model
from npuc.runtime import estimate

NAMES = "mobilenet_v3_small", "efficientnet_b0", "dinov2_small", "minilm_l6", "whisper_tiny_encoder"
PRODUCTS = {"op_types_to_quantize": ["Conv", "Gemm", "MatMul"]}
PEERS = {
    "int8": {},
    "int8 products only": PRODUCTS,
    "int16 products only": PRODUCTS | {"activation_type": quantization.QuantType.QInt16},
}


def feeds(path):
    with np.load(path) as data:
        stacks = dict(data)
    return [
        dict(zip(stacks, rows, strict=True))
        for rows in zip(*(x[:, None] for x in stacks.values()), strict=True)
    ]


def outputs(model, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, feed)[0] for feed in samples]).astype(np.float64)


def decibels(exact, found):
    return 10 * np.log10((exact**2).sum() / ((exact - found) ** 2).sum())


def cosines(exact, found, samples):
    """Of the sentence embeddings, which are the means over the tokens that are not padding."""
    mask = np.concatenate([feed["attention_mask"] for feed in samples])[..., None]
    a, b = ((x * mask).sum(1) for x in (exact, found))
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(self._samples, None)


def by_onnxruntime(model, data, options):
    """QDQ, with a scale for each channel of the weights."""
    with tempfile.TemporaryDirectory() as folder:
        result, reader = Path(folder, "model.onnx"), Reader(feeds(data))
        extra = {"UseQDQContribOps": True}
        quantization.quantize_static(
            model, result, reader, per_channel=True, extra_options=extra, **options
        )
        return result.read_bytes()


def on_target(model, target):
    figures = estimate(model, target_npu=target)
    trips = sum(device == "host" for device, _ in groupby(x.device for x in figures.layers))
    shares = f"{figures.npu_mac_share:.1%} of MACs and {figures.npu_us / figures.latency_us:.1%}"
    return f"{figures.cycles:,} cycles, {shares} of time on the NPU, {trips} trips to the host"


def measure(folder, name, arguments):
    model, data = folder / f"{name}.onnx", folder / f"{name}.calibration.npz"
    tests = feeds(folder / f"{name}.test.npz")
    exact = outputs(str(model), tests)

    def row(title, quantize):
        start = time.perf_counter()
        result = quantize()
        seconds, written = time.perf_counter() - start, getattr(result, "model", result)
        found = outputs(written, tests)
        line = f"{name}, {title}: {decibels(exact, found):.1f} dB in {seconds:.0f} s"
        if "attention_mask" in tests[0]:
            each = cosines(exact, found, tests)
            line += f", cosine {each.mean():.4f} (least {each.min():.4f})"
        if report := getattr(result, "report", None):
            line += f", {report.integer_mac_share:.1%} of MACs in integers, "
            line += f"{len(report.raised)} raised; {on_target(written, arguments.target_npu)}"
        print(line, flush=True)

    for title, options in PEERS.items() if "onnxruntime" in arguments.only else ():
        row(f"onnxruntime, {title}", partial(by_onnxruntime, model, data, options))
    if "default" in arguments.only:
        row("npuc", lambda: quantize_model(model, data))
    if "min-snr" in arguments.only:
        options = {"min_snr": 20, "target_npu": arguments.target_npu}
        row("npuc --min-snr 20", lambda: quantize_model(model, data, **options))


def main():
    parser, kinds = (
        argparse.ArgumentParser(description=__doc__),
        ("onnxruntime", "default", "min-snr"),
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--target-npu", default="generic")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in arguments.models:
        measure(arguments.folder, name, arguments)


if __name__ == "__main__":
    main()
