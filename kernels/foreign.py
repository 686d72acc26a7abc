"""The kernel that hands a piece of the source model to the source format's own runtime."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, Literal

import numpy as np

from ..support.errors import MissingPackage, NpucError
from ..support.limits import MAX_RANK
from .base import Array, Kernel, Spec, Work, require, spec_of

Runtime = Literal["onnxruntime", "litert"]
SIZES = Spec((MAX_RANK + 1,), "int64")
"""Holds the real shape of an open result: its rank, then its sizes."""


def import_runtime(runtime: Runtime) -> Any:
    module = "onnxruntime" if runtime == "onnxruntime" else "ai_edge_litert.interpreter"
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise MissingPackage(
            f"it runs as a foreign operator, which needs {package}: "
            f"install npuc with its `foreign` extra, or `pip install {package}`"
        ) from None


def runtime_error(runtime: Runtime, error: Exception) -> NpucError:
    said = " ".join(str(error).split())
    lacking = "unresolved custom op" in said or "not a registered function" in said
    way_out = "; for a custom operator, install its plugin or give it with --load" * lacking
    return NpucError(f"{runtime} refuses it: {said[:300]}{way_out}")


def onnx_session(model: bytes) -> Any:
    ort = import_runtime("onnxruntime")
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise runtime_error("onnxruntime", error) from None


def litert_interpreter(model: bytes) -> Any:
    litert = import_runtime("litert")
    resolver = litert.OpResolverType.BUILTIN_REF
    try:
        interpreter = litert.Interpreter(
            model_content=model, experimental_op_resolver_type=resolver
        )
        interpreter.allocate_tensors()
    except Exception as error:
        raise runtime_error("litert", error) from None
    return interpreter


@lru_cache(maxsize=256)
def _load(runtime: Runtime, model: bytes) -> Callable[[Sequence[Array]], list[Array]]:
    if runtime == "onnxruntime":
        session = onnx_session(model)
        names = [port.name for port in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))
    interpreter, lock = litert_interpreter(model), Lock()

    def invoke(inputs: Sequence[Array]) -> list[Array]:
        with lock:
            for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.set_tensor(detail["index"], array)
            interpreter.invoke()
            return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    return invoke


def call_runtime(runtime: Runtime, model: bytes, inputs: Sequence[Array]) -> list[Array]:
    function = _load(runtime, model)
    try:
        return function([np.array(x, order="C") for x in inputs])
    except Exception as error:
        raise runtime_error(runtime, error) from None


@dataclass(frozen=True, kw_only=True)
class Foreign(Kernel):
    """The last input holds the bytes of a model, which takes the other inputs."""

    name = "foreign"
    unit = "host"

    runtime: Runtime
    open_results: tuple[int, ...] = ()
    """The model's results whose shapes depend on values. Each fills two outputs: a flat buffer that
    is large enough, and then `SIZES`."""
    macs: int | None = None
    """The multiply-accumulates, or None if they are unknown."""
    operations: int = 0
    """The element operations other than multiply-accumulates."""

    def verify(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
        require(inputs and inputs[-1].dtype == "uint8", "its last input must be a model's bytes")
        require(outputs, "it needs an output")
        require(min(self.macs or 0, self.operations) >= 0, "its work is negative")
        for earlier, result in enumerate(self.open_results):
            pair = outputs[result + earlier : result + earlier + 2]
            require(result >= 0 and pair[1:] and pair[1] == SIZES, f"result {result} has no sizes")

    def execute(self, inputs: Sequence[Array], outputs: Sequence[Spec]) -> Sequence[Array]:
        results = call_runtime(self.runtime, inputs[-1].tobytes(), inputs[:-1])
        expected = len(outputs) - len(self.open_results)
        require(len(results) == expected, f"{self.runtime} gave {len(results)} results")
        arrays: list[Array] = []
        for number, result in enumerate(map(np.asarray, results)):
            spec = outputs[len(arrays)]
            if number not in self.open_results:
                require(
                    spec_of(result) == spec, f"{self.runtime} gave {spec_of(result)}, not {spec}"
                )
                arrays.append(result)
                continue
            fits = result.size <= spec.size and result.ndim <= MAX_RANK
            require(fits, f"{self.runtime} gave {spec_of(result)}; there is room for {spec.size:,}")
            arrays.append(np.pad(result.reshape(-1), (0, spec.size - result.size)))
            arrays.append(np.pad([result.ndim, *result.shape], (0, MAX_RANK - result.ndim)))
        return arrays

    def work(self, inputs: Sequence[Spec], output: Spec) -> Work:
        """If the work is unknown, the kernel is charged only for reading its inputs."""
        if self.macs is None:
            return Work(operations=sum(spec.size for spec in inputs[:-1]))
        # The last input holds its constants as bytes, of which an element has up to 8.
        picked = 8 * (self.macs + self.operations)
        return Work(operations=self.operations, other_macs=self.macs, picked=picked)
