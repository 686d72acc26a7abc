"""Output SQNR of npuc's quantizer and of onnxruntime's, on the corpus's float vision models.

    .venv/bin/python benchmarks/quantization.py [--swap] [NAME...]

Both calibrate on the even photos and are scored on the odd ones, or with --swap the reverse.
onnxruntime runs both results.
The peer gets its own preprocessing, per-channel weights and every method, and keeps its best score.
"""

import contextlib
import io
import logging
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

from npuc.quantizer import optimize_model, quantize_model

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Each model's height and width, and the values that it expects for black and for white.
MODELS = {
    "mobilenet_v2_035_float.onnx": ((128, 128), (-1, 1)),
    "ultraface_rfb_float.onnx": ((240, 320), (-1, 1)),
    "yunet_float.onnx": ((320, 320), (0, 255)),
    "yolox_nano_float.onnx": ((416, 416), (0, 255)),
    "ppocr_det_float.onnx": ((224, 224), (-2.1, 2.4)),
    "mnist_float.onnx": ((28, 28), (0, 255)),
    "blazeface_float.tflite": ((128, 128), (-1, 1)),
    "ic_resnet8_float.tflite": ((32, 32), (0, 255)),
}
PEER_METHODS = ("MinMax", "Entropy", "Percentile")


def photos(name):
    (height, width), (black, white) = MODELS[name]
    images = np.load(SHARED / "data/photos224_x.npy") / 255
    if "ppocr" in name:  # A text detector answers 0 to a photo without text.
        digits = np.load(SHARED / "data/mnist_x.npy")[: 6 * len(images)].reshape(-1, 6, 28, 28)
        for number, (image, line) in enumerate(zip(images, digits, strict=True)):
            image[8 * number : 8 * number + 28, 28:196] = 1 - np.hstack(line)[..., None] / 255
    images = images[:, np.arange(height) * 224 // height][:, :, np.arange(width) * 224 // width]
    images = images[..., :1] if "mnist" in name else images
    images = images.transpose(0, 3, 1, 2) if name.endswith(".onnx") else images
    return np.ascontiguousarray(black + images * (white - black), np.float32)


def outputs(model, images):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options)
    runs = [session.run(None, {session.get_inputs()[0].name: image[None]}) for image in images]
    return [np.stack(output).astype(np.float64) for output in zip(*runs, strict=True)]


def sqnr(expected, actual):
    """In dB: the mean over the outputs."""
    pairs = zip(expected, actual, strict=True)
    return np.mean([10 * np.log10((x**2).sum() / ((x - y) ** 2).sum()) for x, y in pairs])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, name, images):
        self.feeds = iter({name: image[None]} for image in images)

    def get_next(self):
        return next(self.feeds, None)


def peer_models(model, images, folder):
    source, ready, result = (folder / f"{name}.onnx" for name in ("source", "ready", "result"))
    onnx.save(model, source)
    quantization.quant_pre_process(source, ready, skip_symbolic_shape=True)
    for method in PEER_METHODS:
        # It fails on a bias of rank 2, which only a file's own form has.
        with contextlib.suppress(ValueError), contextlib.redirect_stdout(io.StringIO()):
            quantization.quantize_static(
                ready,
                result,
                Reader(model.graph.input[0].name, images),
                per_channel=True,
                calibrate_method=getattr(quantization.CalibrationMethod, method),
            )
            yield method, result.read_bytes()


def forms_for_peer(path, shapes):
    """npuc's folded float form, which also serves for TFLite, and the file itself at opset 13."""
    yield optimize_model(path, shapes)
    if path.suffix == ".onnx":
        model = onnx.load(path)
        stored = {tensor.name for tensor in model.graph.initializer}
        ports = [port for port in model.graph.input if port.name not in stored]
        del model.graph.input[:]
        model.graph.input.extend(ports)
        model.ir_version = max(model.ir_version, 7)
        yield onnx.version_converter.convert_version(model, 13)


def main():
    logging.disable(logging.WARNING)
    ort.set_default_logger_severity(3)
    warnings.simplefilter("ignore")
    gains = []
    print(f"{'model':30}{'npuc':>8}{'peer':>8}{'gain':>8}  npuc's choice; the peer's")
    swap, parts = "--swap" in sys.argv, [word for word in sys.argv[1:] if word != "--swap"]
    for name in [x for x in MODELS if not parts or any(part in x for part in parts)]:
        path, images = SHARED / "models" / name, photos(name)
        calibration, test = images[swap::2], images[1 - swap :: 2]
        shapes = {"x": (1, *images.shape[1:])} if "ppocr" in name else {}
        plain = path if path.suffix == ".onnx" else optimize_model(path).SerializeToString()
        expected = outputs(plain, test)
        ours = quantize_model(path, calibration, input_shape=shapes)
        score, choice = sqnr(expected, outputs(ours.model, test)), ours.report.chosen
        with tempfile.TemporaryDirectory() as folder:
            best, method = max(
                (sqnr(expected, outputs(model, test)), method)
                for form in forms_for_peer(path, shapes)
                for method, model in peer_models(form, calibration, Path(folder))
            )
        gains.append(score - best)
        print(
            f"{name:30}{score:8.1f}{best:8.1f}{score - best:+8.1f}  "
            f"{choice.method}, equalised by {choice.equalization:g}; {method}",
            flush=True,
        )
    print(f"gain in dB: {np.mean(gains):+.1f} on average, {min(gains):+.1f} at least")


if __name__ == "__main__":
    main()
