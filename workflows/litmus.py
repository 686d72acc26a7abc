"""A quick trial of a model: does it load, quantise, compile and run?"""

import io
import logging
import os
import platform
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from ..compiler import Options, compile
from ..dialects import graph
from ..dialects.structure import container_of, ops_of
from ..dialects.tensors import tensor_of
from ..frontends import read_module
from ..quantizer import quantize_model
from ..quantizer.models import inputs_of
from ..reports.summary import share_words, simulated_line, summarise
from ..runtime import full_version, profiler, sync
from ..runtime.loading import load_simulation
from ..simulator.inputs import first_that_runs, sample_sets
from ..simulator.limits import oversize
from ..support.errors import NpucError, NpucWarning, UsageError, error_context
from ..support.files import PathLike, read_source
from ..support.text import count, dimensions


@dataclass(frozen=True)
class Step:
    name: str
    status: Literal["passed", "skipped", "failed"]
    detail: str


@dataclass
class Litmus:
    steps: list[Step] = field(default_factory=list[Step])
    files: dict[str, bytes] = field(default_factory=dict[str, bytes])

    @property
    def passed(self) -> bool:
        return all(step.status != "failed" for step in self.steps)

    def archive(self) -> bytes:
        """The reports as a zip. It holds no weights, so it can be sent on."""
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in self.files.items():
                archive.writestr(name, data)
        return content.getvalue()


class _Skipped(Exception):
    pass


@dataclass
class _Port:
    name: str
    shape: tuple[int, ...]
    dtype: str
    scale: float = 0.0
    zero_point: int = 0


class _Trial:
    def __init__(self, model: PathLike, options: dict[str, Any], folder: Path) -> None:
        self.options, self.folder = options, folder
        self.model, self.data, self.files = model, b"", dict[str, bytes]()

    def load(self) -> str:
        self.name, self.data = read_source(self.model)
        rereadable = os.path.isfile(self.name) or os.path.isdir(self.name)
        self.source = self.name if rereadable else self.data
        with error_context(self.name):
            shapes, signature = self.options.get("input_shape"), self.options.get("signature")
            module = read_module(self.data, self.name, shapes, signature)
            layers = list(ops_of(container_of(module, graph.ModelOp), graph.ComputeOp))
        self.ports = [_Port(name, x.shape, x.dtype) for name, x in inputs_of(module).items()]
        self.quantised = any(tensor_of(x).quant for op in layers for x in op.results)
        shapes = ", ".join(f"{x.name} {x.dtype} {dimensions(x.shape)}" for x in self.ports)
        return f"{count(len(layers), 'operator')}; takes {shapes or 'nothing'}"

    def quantise(self) -> str:
        if self.quantised:
            raise _Skipped("the model is quantised already")
        if not any(np.dtype(port.dtype).kind == "f" for port in self.ports):
            raise _Skipped("the model has no float input")
        form = "tflite" if self.data[4:8] == b"TFL3" else "onnx"
        plain: dict[str, Any] = {"format": form, "method": "min-max"}
        plain |= {"equalize": False, "bias_correction": False}
        plain |= {name: self.options.pop(name, None) for name in ("input_shape", "signature")}
        with warnings.catch_warnings(action="ignore", category=NpucWarning):  # Of its accuracy.
            _, result = first_that_runs(
                sample_sets(self.ports), lambda data: quantize_model(self.source, data, **plain)
            )
        self.source = result.model
        return "on random data, which says nothing of accuracy"

    def compile(self) -> str:
        picture, memory = self.folder / "model.dot", self.folder / "memory-analysis.html"
        self.enf = compile(self.source, dot_graph=picture, analyze_memory=memory, **self.options)
        self.files |= {f"compiler/{path.name}": path.read_bytes() for path in (memory, picture)}
        simulation = load_simulation(self.enf, False)
        figures = simulation.estimate()
        self.files["runtime/estimate.txt"] = summarise(simulation, figures).encode()
        hosted = f"{count(figures.host_ops, 'layer')} on the host"
        share = f"{share_words(figures.npu_mac_share)} of the MACs on {figures.target}, {hosted}"
        excesses = oversize(simulation.program, figures.command_bytes)
        return share + "".join(f"; it would not fit the chip, as {x}" for x in excesses)

    def run(self) -> str:
        trace = self.folder / "trace.json"
        with sync.private_runner(self.enf) as runner, profiler.profile(file=trace):
            first_that_runs(sample_sets(runner.inputs), lambda samples: runner.run(samples[0]))
        self.files["runtime/trace.json"] = trace.read_bytes()
        return simulated_line(runner.estimate())


@contextmanager
def _logged(text: io.StringIO) -> Generator[None]:
    """All that `-v` would show goes into `text`, and is shown only if it was asked for."""
    log, handler = logging.getLogger("npuc"), logging.StreamHandler(text)
    level, floors = log.level, {other: other.level for other in log.handlers}
    for other in floors:
        other.setLevel(max(other.level, log.getEffectiveLevel()))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        for other, floor in floors.items():
            other.setLevel(floor)


def litmus(
    model: PathLike,
    *,
    skip_quantization: bool = False,
    watch: Callable[[Step], None] = lambda step: None,
    **options: Any,
) -> Litmus:
    """The steps stop at the first that fails. `options` are those of `compile`."""
    Options.of(options)
    result, log = Litmus(), io.StringIO()
    with tempfile.TemporaryDirectory(prefix="npuc-litmus-") as folder, _logged(log):
        trial = _Trial(model, options, Path(folder))
        for work in (trial.load, trial.quantise, trial.compile, trial.run):
            step = _attempt(work, skip_quantization and work == trial.quantise)
            log.write(f"{step.name}: {step.status}: {step.detail}\n")
            result.steps.append(step)
            watch(step)
            if step.status == "failed":
                break
    meta: Mapping[str, object] = {
        "version": 1,
        "npuc": full_version(),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "created": int(time.time()),
        "model": {"name": Path(model).name, "sha256": sha256(trial.data).hexdigest()},
        "steps": [asdict(step) for step in result.steps],
    }
    result.files["meta.yaml"] = yaml.safe_dump(meta, sort_keys=False).encode()
    result.files["compiler/compiler.log"] = log.getvalue().encode(errors="backslashreplace")
    result.files |= trial.files
    return result


def _attempt(work: Callable[[], str], skip: bool) -> Step:
    try:
        if skip:
            raise _Skipped("as asked")
        return Step(work.__name__, "passed", work())
    except _Skipped as reason:
        return Step(work.__name__, "skipped", str(reason))
    except UsageError:
        raise
    except NpucError as error:
        return Step(work.__name__, "failed", str(error))
