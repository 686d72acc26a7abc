"""The names, calls and kinds of error that programs for the Warboy SDK rely on."""

import asyncio
import json
from importlib.metadata import version

import numpy as np
import onnx
import pytest

from helpers.graphs import ECHO, program
from helpers.onnx_models import Graph
from npuc import optimizer, runtime
from npuc.runtime import DataType, Tensor, TensorArray, TensorDesc, errors, session, sync
from npuc.runtime.profiler import profile
from npuc.runtime.version import Version

X = np.array([[1, 2]], np.int32)
TWO_PORTS = b"""graph.model do {
  %a = graph.input "a" : tensor<1x2xi32>
  %b = graph.input "b" : tensor<1x2xi32>
  graph.output "p" %a
  graph.output "q" %b
}"""


@pytest.fixture(params=["sync", "asyncio", "session"])
def call(request):
    """Calls a method of a runner of `TWO_PORTS`."""

    async def awaited(method, *arguments):
        async with runtime.create_runner(program(TWO_PORTS)) as runner:
            return await getattr(runner, method)(*arguments)

    def call(method, *arguments):
        if request.param == "asyncio":
            return asyncio.run(awaited(method, *arguments))
        create = sync.create_runner if request.param == "sync" else session.create
        with create(program(TWO_PORTS)) as runner:
            return getattr(runner, method)(*arguments)

    return call


def test_the_version_and_the_names_for_annotations():
    from npuc.runtime import ModelSource, __full_version__, __version__, is_legacy

    assert __version__ == __version__.version == version("npuc")
    assert __version__ in __full_version__ and "\n" not in __full_version__
    assert int(__version__.hash, 16)
    assert [Version(x).stage for x in ("1.0", "1.1.dev2")] == ["release", "dev"]
    assert is_legacy is False and ModelSource
    assert sync.FuriosaRuntimeError is runtime.FuriosaRuntimeError


def test_run_with_answers_in_the_order_asked(call):
    outputs = call("run_with", ["q", "p", "q"], {"b": X * 10, "a": X})
    assert [y.item(0) for y in outputs] == [10, 1, 10]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (("run", [X, np.zeros(5)]), TypeError, "'b' must be int32, not float64"),
        (("run", [X, [1, 2]]), TypeError, "must be a NumPy array"),
        (("run", [X, X.T]), ValueError, "'b' must have shape 1x2"),
        (("run", [X + 0.5]), ValueError, "takes 2 inputs"),
        (("run_with", ["z"], {"a": X, "b": X}), ValueError, "unknown output 'z'"),
        (("run_with", ["p"], {"a": X, "z": X}), ValueError, "unknown input 'z'"),
        (("run_with", ["p"], {"a": X}), ValueError, "input 'b' is missing"),
        (("run_with", None, {"a": X, "b": X}), TypeError, "as a list, not NoneType"),
        (("run_with", "pq", {"a": X, "b": X}), TypeError, "as a list, not str"),
        (("run_with", ["p"], [X, X]), TypeError, "as a dict by name, not list"),
    ],
)
def test_a_wrong_input_is_also_one_of_pythons_own_errors(call, arguments, kind, message):
    with pytest.raises(errors.InvalidInput, match=message) as caught:
        call(*arguments)
    assert [x for x in (TypeError, ValueError) if isinstance(caught.value, x)] == [kind]


def test_a_flag_of_the_vendors_takes_no_number():
    with pytest.raises(errors.InvalidCompilerConfig, match=r"remove_unlower: .* True or False"):
        sync.create_runner(program(ECHO), compiler_config={"remove_unlower": 0})


def test_a_description_quotes_its_name_doubly_and_equals_numpys_type():
    assert repr(TensorDesc('é"', (1,), DataType.INT8)).startswith('TensorDesc(name="é\\"", shape')
    int8 = np.dtype("int8")
    assert [x for x in DataType if x == int8] == [x for x in DataType if int8 == x]
    assert [x for x in DataType if x == int8] == [DataType.INT8]
    assert int8 in {DataType.INT8}


def test_a_closed_session_describes_nothing():
    blocking, (submitter, queue) = session.create(ECHO), session.create_async(ECHO)
    for closed in (blocking, submitter):
        assert closed.input_num == 1 and closed.close()
        for name in ("inputs", "outputs", "summary", "input_num", "output_num"):
            with pytest.raises(errors.SessionClosed):
                getattr(closed, name)()
    for run in (lambda: blocking.run(None), lambda: blocking.run_with(None, None)):
        with pytest.raises(errors.SessionClosed):
            run()
    queue.close()


def test_allocated_inputs_are_copied_into_and_compared_whole():
    with session.create(program(TWO_PORTS)) as old:
        inputs, others = old.allocate_inputs(), old.allocate_inputs()
        first, source = inputs[0], X.copy()
        inputs[0] = source
        source += 1
        assert inputs[0] is first and first.tolist() == [[1, 2]]
        assert (first == others[0], first != others[0]) == (False, True)
        others[:] = [X, X * 2]
        assert (first == others[0]) is True
        assert (first == X).tolist() == [[True, True]]
        assert (type(others[1:]), type(others[1]), len(others[1:])) == (TensorArray, Tensor, 1)
        assert old.run(others) == others
    for wrong, kind in ((X + 0.0, TypeError), (X[0], ValueError)):
        with pytest.raises(kind, match="the data must"):
            inputs[0] = wrong
    with pytest.raises(ValueError, match="length 2, not 1"):
        inputs[:] = [X]


def test_what_numpy_derives_from_a_tensor_compares_by_element():
    with session.create(program(TWO_PORTS)) as old:
        y = old.allocate_inputs()[0]
    y.copy_from(X)
    assert (y == y.max()).tolist() == [[False, True]]
    assert ((y > 0) != (y > 1)).tolist() == [[True, False]]
    assert np.unique(y).tolist() == [1, 2]


def test_a_completion_queue_is_an_iterator():
    submitter, queue = session.create_async(program(ECHO))
    with submitter:
        submitter.submit(X, "mine")
    context, outputs = next(queue)
    assert (context, outputs[0].numpy().tolist()) == ("mine", [[1, 2, 1, 2]])
    assert next(queue, "the end") == "the end"


def test_the_optimizer_fixes_a_models_shapes():
    g = Graph()
    model = onnx.load_from_string(g.build(g.op("Relu", g.input((1, 4)))))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    fixed = optimizer.optimize_model(model, {model.graph.input[0].name: [3, 4]}, opset_version=13)
    assert [x.dim_value for x in fixed.graph.output[0].type.tensor_type.shape.dim] == [3, 4]


def test_the_spans_of_asyncio_tasks_share_a_track_only_with_their_own_children(tmp_path):
    async def task(name, runner, barrier):
        with profiler.record(name):
            await barrier.wait()
            with profiler.record(f"{name}/run"):
                await runner.run(X)
            await barrier.wait()

    async def main():
        async with runtime.create_runner(program(ECHO)) as runner:
            for names in ("abc", "de"):
                barrier = asyncio.Barrier(len(names))
                await asyncio.gather(*(task(name, runner, barrier) for name in names))

    with profile(file=tmp_path / "trace.json") as profiler:
        asyncio.run(main())
    events = [x for x in json.loads((tmp_path / "trace.json").read_text()) if x["ph"] == "X"]
    track = {event["name"]: event["tid"] for event in events}
    assert [track[f"{name}/run"] for name in "abcde"] == [track[name] for name in "abcde"]
    assert [len({track[name] for name in names}) for names in ("abc", "de", "abcde")] == [3, 2, 3]
    ends = {event["tid"]: [] for event in events}
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        start, end = event["ts"] + 1e-6, event["ts"] + event["dur"]
        around = [x for x in ends[event["tid"]] if x > start]
        assert all(end <= x + 1e-6 for x in around)
        ends[event["tid"]] = [*around, end]
