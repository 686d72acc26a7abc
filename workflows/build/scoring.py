"""Running a test set, and scoring the answers."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ...compiler import compile
from ...frontends.tflite.signatures import choose_signature
from ...isa.program import Port
from ...isa.tflite.schema import read_schema
from ...kernels import Array, spec_of
from ...kernels.normalization import RealSoftmax
from ...runtime import estimate, sync
from ...runtime.devices.context import MAX_WORKERS
from ...support.errors import NpucError, NpucWarning
from ...support.progress import counted

INCONCLUSIVE = -1
_BATCH_BYTES = 1 << 20
_LARGEST_BATCH = 50
_COMPARED = 16


def run_samples(
    source: bytes, target: str, samples: Array, title: str, stateful: bool
) -> tuple[Array, Port]:
    """The first output for each sample, and its port. A model with state takes them one by one."""
    with warnings.catch_warnings(action="ignore", category=NpucWarning):
        program, size = compile(source, target_npu=target, optimize_level=1), 1
        single = sync.private_runner(program)
        room = _BATCH_BYTES // max(estimate(program).peak_activation_bytes, 1)
        if not stateful and samples.shape[1:2] == (1,) and min(room, len(samples)) > 1:
            try:
                batches = -(-len(samples) // min(room, _LARGEST_BATCH))
                wanted = -(-len(samples) // batches)
                program = compile(source, target_npu=target, optimize_level=1, batch_size=wanted)
                size = wanted
            except NpucError:
                pass  # Some operators mix samples, and such a model cannot be batched.
    threads = 1 if stateful else os.cpu_count() or 1
    runner = sync.private_runner(program, worker_num=min(threads, MAX_WORKERS))

    def run(start: int) -> Array:
        batch = samples.take(range(start, start + size), axis=0, mode="clip")
        return runner.run(batch.reshape(runner.inputs[0].shape))[0].reshape(size, -1)

    with ThreadPoolExecutor(threads) as pool:
        rows = chain.from_iterable(pool.map(run, range(0, len(samples), size)))
        results = list(counted(islice(rows, len(samples)), len(samples), title))
    return np.stack(results), single.outputs[0]


class Score(NamedTuple):
    predictions: Array
    correct: int
    conclusive: int

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.predictions)

    @property
    def precision(self) -> float | None:
        return self.correct / self.conclusive if self.conclusive else None


def real_values(outputs: Array, port: Port) -> Array:
    return (outputs.astype(np.float64) - port.zero_point) * (port.scale or 1)


def probabilities(logits: Array, classes: int, beta: float) -> Array:
    """The softmax that a variant skips. It spans `classes` values of a sample at a time."""
    rows = logits.reshape(len(logits), -1, classes)
    return RealSoftmax(beta=beta).run([rows], spec_of(rows)).reshape(logits.shape)


def score(reals: Array, labels: Array | None, threshold: float = 0, margin: float = 0) -> Score:
    """The first index wins a tie. An inconclusive answer is wrong for accuracy, and not counted
    for precision. A lone output is the probability of class 1."""
    if reals.shape[1] == 1:
        reals = np.concatenate([1 - reals, reals], axis=1)
    second, first = np.sort(reals, axis=1)[:, -2:].T
    unsure = (first < threshold if threshold else False) | (first - second < margin)
    predictions = np.where(unsure, INCONCLUSIVE, reals.argmax(axis=1))
    correct = 0 if labels is None else int((predictions == labels).sum())
    return Score(predictions, correct, int((predictions != INCONCLUSIVE).sum()))


def compare_with_litert(
    model: bytes, signature: str | None, codes: Array, outputs: Sequence[Array]
) -> str:
    """A histogram of the differences on the first few samples, or why there is none."""
    try:
        litert: Any = import_module("ai_edge_litert.interpreter")
    except ImportError:
        return "no comparison with LiteRT, as npuc's `foreign` extra is not installed"
    steps = Counter[int]()
    try:
        resolver = litert.OpResolverType.BUILTIN_REF
        peer = litert.Interpreter(model_content=model, experimental_op_resolver_type=resolver)
        if choose_signature(read_schema(model), signature).subgraph:
            return "no comparison with LiteRT, as the signature is not of the first subgraph"
        peer.allocate_tensors()
        taken, given = peer.get_input_details()[0], peer.get_output_details()[0]
        if (taken["dtype"], given["dtype"]) != (codes.dtype, outputs[0].dtype):
            return "no comparison with LiteRT, as the model's own input or output is float"
        for sample, output in zip(codes[:_COMPARED], outputs, strict=False):
            peer.set_tensor(taken["index"], sample)
            peer.invoke()
            steps.update(
                np.abs(peer.get_tensor(given["index"]).reshape(-1).astype(int) - output).tolist()
            )
    except (ValueError, RuntimeError) as error:
        return f"no comparison with LiteRT, which failed: {error}"
    histogram = ", ".join(f"{number:,} by {step}" for step, number in sorted(steps.items()))
    return f"on {min(len(codes), _COMPARED)} samples, outputs differ from LiteRT's: {histogram}"
