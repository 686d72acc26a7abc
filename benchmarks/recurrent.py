"""How recurrent layers quantise and compile, by their number of steps.

python benchmarks/recurrent.py
python benchmarks/recurrent.py --targets axon ethos-u55-128
python benchmarks/recurrent.py --trained      needs the `keras` extra

Times are CPU seconds in this process, without start-up.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from npuc.compiler import compile
from npuc.quantizer import quantize_model
from npuc.runtime import estimate

T = TypeVar("T")
FEATURES, UNITS, SAMPLES = 16, 32, 32


def timed(work: Callable[..., T], *arguments: object, **options: object) -> tuple[T, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def untrained(kind: str, steps: int) -> bytes:
    """One layer, with the weights at which PyTorch starts training."""
    rng, rows, limit = np.random.default_rng(0), UNITS * (3 if kind == "GRU" else 4), UNITS**-0.5
    shapes = {"w": (1, rows, FEATURES), "r": (1, rows, UNITS), "b": (1, 2 * rows)}
    weights = [
        numpy_helper.from_array(rng.uniform(-limit, limit, shape).astype(np.float32), name)
        for name, shape in shapes.items()
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, (steps, 1, FEATURES))
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (steps, 1, 1, UNITS))
    node = helper.make_node(kind, ["x", *shapes], ["y"], hidden_size=UNITS)
    body = helper.make_graph([node], kind, [x], [y], weights)
    opsets = [helper.make_opsetid("", 13)]
    return helper.make_model(body, opset_imports=opsets, ir_version=7).SerializeToString()


def outputs(model: bytes, samples: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return np.stack([session.run(None, {session.get_inputs()[0].name: x})[0] for x in samples])


def sqnr(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(10 * np.log10(np.square(expected).sum() / np.square(actual - expected).sum()))


def by_steps(targets: Sequence[str]) -> None:
    print("| Layer | Steps | Quantise | SQNR | Target | Compile | Program | MACs on the NPU |")
    for kind, steps in ((kind, steps) for kind in ("GRU", "LSTM") for steps in (20, 200)):
        model, shape = untrained(kind, steps), (2, SAMPLES, steps, 1, FEATURES)
        seen, unseen = np.random.default_rng(1).normal(size=shape).astype(np.float32)
        result, seconds = timed(quantize_model, model, seen)
        db = sqnr(outputs(result.model, unseen), outputs(model, unseen))
        for target in targets:
            program, compiling = timed(compile, result.model, target_npu=target)
            share = estimate(program).npu_mac_share
            print(
                f"| {kind} | {steps} | {seconds:.1f} s | {db:.1f} dB | {target} "
                f"| {compiling:.2f} s | {len(program):,} B | {share:.0%} |",
                flush=True,
            )


def tones(count: int, steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sine waves of eight pitches, under noise of the same power, and each one's pitch."""
    rng = np.random.default_rng(seed)
    pitches = rng.integers(0, 8, count)
    angles = np.outer(0.3 + 0.15 * pitches, np.arange(steps)) + rng.uniform(0, 7, (count, 1))
    waves = np.sin(angles) + rng.normal(0, 0.5**0.5, angles.shape)
    return waves[..., None].astype(np.float32), pitches


def trained() -> None:
    import keras

    print("| Layer | Steps | Quantise | SQNR of the logits | Float accuracy | int8 accuracy |")
    for kind, units, steps in (("LSTM", 16, 32), ("GRU", 32, 200), ("LSTM", 32, 200)):
        keras.utils.set_random_seed(0)
        layers = getattr(keras.layers, kind)(units), keras.layers.Dense(8)
        network = keras.Sequential([keras.Input((steps, 1)), *layers])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        network.compile(keras.optimizers.Adam(0.01, clipnorm=1.0), loss)
        network.fit(*tones(4096, steps, 0), batch_size=64, epochs=5, verbose=0)
        with tempfile.TemporaryDirectory() as folder:
            network.save(path := Path(folder, "network.keras"))
            result, seconds = timed(quantize_model, path, tones(SAMPLES, steps, 1)[0])
        unseen, pitches = tones(500, steps, 2)
        exact, rounded = network(unseen).numpy(), outputs(result.model, unseen[:, None])[:, 0]
        shares = " | ".join(f"{(y.argmax(1) == pitches).mean():.1%}" for y in (exact, rounded))
        db = sqnr(rounded, exact)
        print(
            f"| {kind}({units}) | {steps} | {seconds:.1f} s | {db:.1f} dB | {shares} |", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["warboy", "generic"])
    parser.add_argument("--trained", action="store_true", help="train three Keras models instead")
    given = parser.parse_args()
    trained() if given.trained else by_steps(given.targets)
