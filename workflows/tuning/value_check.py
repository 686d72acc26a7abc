"""Whether a candidate computes what the baseline does."""

import io
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...compiler.pipelines.interpreter.trace import Sources, Trace
from ...isa.program import Port
from ...kernels import Array, Spec, evaluate
from ...kernels.elementwise import Quantize
from ...reports.findings import ScannedPort
from ...simulator import Simulation
from ...simulator.inputs import Samples, difference, first_that_runs, sample_sets
from ...support.errors import NpucError
from ...support.files import read_file, write_atomically

Values = Mapping[str, Array]


def seeded_results(simulation: Simulation, ports: Sequence[ScannedPort]) -> dict[str, Array] | str:
    """Outputs by description, or why there are none. They are dequantised, for `quantized-io`."""
    try:
        return first_that_runs(sample_sets(ports), partial(_run, simulation))[1]  # pyright: ignore[reportArgumentType]
    except NpucError as error:
        return f"it does not run on seeded inputs: {error}"


def _run(simulation: Simulation, samples: Samples) -> dict[str, Array]:
    program, memories, values = simulation.program, simulation.memories(), dict[str, Array]()
    outputs = [port for port in program.outputs if not port.sizes]
    for number, sample in enumerate(samples, 1):
        inputs, trace = list(map(_as_taken, program.inputs, sample)), Trace()
        results = memories.infer(inputs, partial(trace.note_scores, sources=Sources()))
        for index, (port, array) in enumerate(zip(outputs, results, strict=True)):
            coded = port.scale and array.dtype.kind in "iu"
            reals = (array.astype(np.float32) - port.zero_point) * port.scale if coded else array
            values[f"output {index} of sample {number}"] = reals
        if trace.scores:  # A softmax hides most changes.
            scores = np.concatenate([x.reshape(-1) for x in trace.scores])
            values[f"the input of a softmax for sample {number}"] = np.sort(scores)
    return values


def _as_taken(port: Port, array: Array) -> Array:
    if array.dtype == port.dtype:
        return array
    kernel = Quantize(scale=port.scale, zero_point=port.zero_point, ties="even")
    return evaluate(kernel, [array], [Spec(array.shape, port.dtype)])[0]


def first_difference(values: Values, reference: Values) -> str:
    """Empty if there is none. A softmax's input is skipped if its shape or type has changed."""
    for name, expected in reference.items():
        actual = values.get(name)
        if not name.startswith("output") and (
            actual is None or (actual.shape, actual.dtype) != (expected.shape, expected.dtype)
        ):
            continue
        if change := "is missing" if actual is None else difference(actual, expected):
            return f"{name} {change}"
    return ""


def save_values(path: Path, values: Values) -> None:
    np.savez(content := io.BytesIO(), allow_pickle=False, **values)
    write_atomically(path, content.getvalue())


def load_values(path: Path) -> Values:
    data = read_file(path, own=True)
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception:  # NumPy and zipfile raise many kinds.
        raise NpucError(f"{path}: the file is damaged") from None
