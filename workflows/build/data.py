"""A job's test data, its labels, and the user's handlers."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ...dialects.tensors import Tensor
from ...kernels import Array, Spec, evaluate
from ...kernels.elementwise import Quantize
from ...runtime.arrays import read_array
from ...support.errors import NpucError
from ...support.text import dimensions
from .handlers import call_handler
from .input_scale import read_scale
from .log import BuildError, Code, JobLog, error_code
from .settings import Settings


@dataclass(frozen=True)
class TestSet:
    indices: list[int]
    reals: Array
    """The chosen samples, each in the shape of the model's input."""
    codes: Array
    labels: Array | None
    """Class numbers. None without labels, or if a handler scores the results."""
    whole: tuple[Array, Any]
    """All the data and labels as they were read, for a handler that scores the results."""


def load_test_set(settings: Settings, port: Tensor, log: JobLog) -> TestSet | None:
    if settings.test_data is None:
        return None
    with error_code(Code.PREPROCESSING):
        samples = _shaped(data := read_array(settings.test_data), port, settings)
        count = len(samples)
        chosen = settings.test_vectors or (range(count),)
        for span in (span for span in chosen if span.stop > count):
            problem = f"test_vectors names {span[-1]}, and the last of test_data is {count - 1}"
            # Files for the vendor's tool, whose ranges leave their end out, go one too far.
            if span[-1] > count or span[0] == count:
                raise NpucError(problem)
            log.add("warn", f"{problem}; a range includes its end")
        indices = list(dict.fromkeys(index for span in chosen for index in span if index < count))
        read, labels = _read_labels(settings), None
        if settings.test_labels and not settings.user_handle_accuracy_results:
            labels = _classes(settings, read, count)[indices]
        reading = read_scale(samples, port)
        if reading.refused and (settings.test_labels or settings.user_handle_accuracy_results):
            raise NpucError(reading.warning)
        if reading.warning:
            log.add("warn", reading.warning)
        reals, codes = _both_forms(samples[indices], port, reading.as_codes)
        return TestSet(indices, reals, codes, labels, (data, read))


def _shaped(data: Array, port: Tensor, settings: Settings) -> Array:
    if data.dtype.kind not in "fiu" or not data.ndim or not len(data):
        raise NpucError(f"{settings.test_data}: it must hold samples of numbers")
    each, fits = data.shape[1:], prod(data.shape[1:]) == port.spec.size
    if fits and (
        settings.reshape_input or [n for n in each if n != 1] == [n for n in port.shape if n != 1]
    ):
        return data.reshape(len(data), *port.shape)
    raise NpucError(
        f"{settings.test_data}: a sample is {dimensions(each)}, and the model takes "
        f"{dimensions(port.shape)}{'; set reshape_input: true if it only needs reshaping' * fits}"
    )


def _both_forms(samples: Array, port: Tensor, as_codes: bool) -> tuple[Array, Array]:
    """As real values, and as codes."""
    largest = np.finfo(np.float32).max
    reals = samples.astype(np.float64).clip(-largest, largest).astype(np.float32)
    if port.quant is None:
        return reals, samples.astype(port.dtype)
    scale, zero = port.quant.scale, port.quant.zero_point
    if as_codes:
        return (reals - zero) * np.float32(scale), samples.astype(port.dtype)
    kernel = Quantize(scale=scale, zero_point=zero)
    return reals, evaluate(kernel, [reals], [Spec(samples.shape, port.dtype)])[0]


def _read_labels(settings: Settings) -> Any:
    if settings.test_labels is None:
        return None
    if settings.test_labels_format != "custom":
        return read_array(settings.test_labels)
    if not settings.user_handle_test_labels:
        raise BuildError(Code.LABELS_FORMAT, "the format custom needs user_handle_test_labels")
    return call_handler(settings, settings.user_handle_test_labels, str(settings.test_labels))


def _classes(settings: Settings, read: Any, count: int) -> Array:
    path, form = settings.test_labels, settings.test_labels_format
    try:
        table = np.asarray(read)
    except ValueError:
        table = np.array(None)
    if table.dtype.kind not in "fiub" or not table.ndim or not table.size:
        raise BuildError(Code.LABELS_FORMAT, f"{path}: the labels must be an array of numbers")
    if len(table) != count:
        raise NpucError(f"{path}: it has {len(table):,} labels for {count:,} samples")
    rows = table.reshape(count, -1)
    if form == "last_layer_vector" and rows.shape[1] > 1:
        return rows.argmax(axis=1)
    if form == "last_layer_vector" or (rows.shape[1] > 1 and form != "edge_impulse_labels"):
        problem = f"a label has {rows.shape[1]} values, which is not test_labels_format {form}"
        raise BuildError(Code.LABELS_FORMAT, f"{path}: {problem}")
    labels = rows[:, 0].astype(np.float64) - (form == "edge_impulse_labels")
    wrong = labels[(labels != np.rint(labels)) | (labels < 0) | (labels > 1 << 31)]
    if len(wrong):
        raise BuildError(Code.LABELS_FORMAT, f"{path}: as {form}, it gives the class {wrong[0]:g}")
    return labels.astype(np.int64)
