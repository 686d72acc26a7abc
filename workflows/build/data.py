"""A job's test data, its labels, and the user's handlers."""

import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from ...dialects.tensors import Tensor
from ...kernels import Array, Spec, evaluate
from ...kernels.elementwise import Quantize
from ...runtime.arrays import read_array
from ...support.errors import NpucError
from ...support.files import read_file
from ...support.plugins import describe
from ...support.text import dimensions
from .journal import BuildError, Code, coded
from .settings import Settings


@dataclass(frozen=True)
class TestSet:
    indices: list[int]
    given: Array
    """The chosen samples as the file has them, each in the shape of the model's input."""
    codes: Array
    labels: Array | None


def load_test_set(settings: Settings, port: Tensor) -> TestSet | None:
    if settings.test_data is None:
        return None
    with coded(Code.PREPROCESSING):
        samples = _shaped(read_array(settings.test_data), port, settings)
        chosen = settings.test_vectors or (range(len(samples)),)
        if (end := max(span.stop for span in chosen)) > len(samples):
            raise NpucError(
                f"test_vectors names {end - 1}, and the last of test_data is {len(samples) - 1}"
            )
        indices = list(dict.fromkeys(index for span in chosen for index in span))
        labels = _labels(settings, len(samples))
        given = samples[indices]
        return TestSet(
            indices, given, _quantised(given, port), None if labels is None else labels[indices]
        )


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


def _quantised(samples: Array, port: Tensor) -> Array:
    """Samples of the input's own type are codes already, and any others are real values."""
    if samples.dtype.name == port.dtype or port.quant is None:
        return samples.astype(port.dtype)
    if not np.isfinite(samples).all():
        raise NpucError("test_data holds NaN or infinity")
    kernel = Quantize(scale=port.quant.scale, zero_point=port.quant.zero_point)
    return evaluate(kernel, [samples.astype(np.float32)], [Spec(samples.shape, port.dtype)])[0]


def _labels(settings: Settings, count: int) -> Array | None:
    path, form = settings.test_labels, settings.test_labels_format
    if path is None:
        return None
    if form == "custom":
        if not settings.user_handle_test_labels:
            raise BuildError(Code.LABELS_FORMAT, "the format custom needs user_handle_test_labels")
        returned = call_handler(settings, settings.user_handle_test_labels, str(path))
        try:
            table = np.asarray(returned)
        except ValueError:
            table = np.array(None)
    else:
        table = read_array(path)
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


def load_handler(settings: Settings, name: str) -> Callable[..., Any]:
    """`module.function`, from the workspace if the module is there."""
    module_name, _, function = name.rpartition(".")
    module_name = module_name or "user_handler_functions"
    path = settings.workspace.joinpath(*module_name.split(".")).with_suffix(".py")
    try:
        if path.is_file():
            module = types.ModuleType(f"npuc_handlers_{module_name}")
            module.__file__, sys.modules[module.__name__] = str(path), module
            exec(compile(read_file(path), path, "exec"), vars(module))
        else:
            module = import_module(module_name)
        return getattr(module, function)
    except (Exception, SystemExit) as error:
        where = f"; put {path.name} beside the YAML file" * (not path.is_file())
        raise BuildError(
            Code.HANDLER, f"the handler {name} does not load: {describe(error)}{where}"
        ) from None


def call_handler(settings: Settings, name: str, *arguments: Any) -> Any:
    handler = load_handler(settings, name)
    try:
        return handler(*arguments)
    except (Exception, SystemExit) as error:
        raise BuildError(Code.HANDLER, f"the handler {name} failed: {describe(error)}") from None
