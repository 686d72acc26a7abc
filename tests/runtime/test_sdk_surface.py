"""Code in the Warboy SDK's manner: descriptions, options, the older API and the profiler."""

import csv
import io
import json
import os
import warnings

import numpy as np
import pytest

from helpers.graphs import ECHO, program
from helpers.paths import DIGITS, command
from npuc import runtime
from npuc.isa.views import ITEM_BYTES
from npuc.runtime import Axis, DataType, TensorDesc, errors, session, sync, tensor
from npuc.runtime.profiler import RecordFormat, Resource, profile

IMAGE = np.arange(64, dtype=np.int8).reshape(1, 8, 8, 1)


def test_a_models_description():
    with sync.create_runner(DIGITS, batch_size=2) as runner:
        model = runner.model
    x, (y,) = model.input(0), model.outputs()
    assert (model.input_num, model.output_num, y.shape, y.format) == (1, 1, (2, 10), "??")
    assert (x.shape, x.ndim, x.size, x.length, x.format) == ((2, 8, 8, 1), 4, 128, 128, "NHWC")
    assert (x.dim(1), x.axis(3), x.stride(0), x.stride(-1)) == (8, Axis.CHANNEL, 64, 1)
    assert x.dtype is DataType.INT8 is DataType(np.int8) is DataType(IMAGE)
    assert x.numpy_dtype == np.int8
    assert [DataType(name).numpy for name in ITEM_BYTES] == list(ITEM_BYTES)
    assert "shape=(2, 10), dtype=INT8, format=??, size=20, len=20)}" in model.summary()
    shapes = (1, 3, 224, 224), (1, 1, 49, 10), (1, 49, 10, 1), (1, 1000, 1, 1), (1, 9, 10, 11)
    formats = [TensorDesc("", shape, DataType.INT8).format for shape in shapes]
    assert formats == ["NCHW", "NCHW", "NHWC", "NCHW", "????"]


def test_inputs_and_models_of_other_types():
    class Wrapped:
        __array_interface__ = IMAGE.__array_interface__

        def __bytes__(self):
            return program(DIGITS)

    with sync.create_runner(Wrapped(), batch_size=1) as runner:
        answers = [runner.run(x)[0] for x in (IMAGE, Wrapped(), {"x": IMAGE}.values())]
        assert (answers[0] == answers).all()
        with pytest.raises(errors.InvalidInput, match="as a list, in the order"):
            runner.run({"x": IMAGE})


def test_the_vendors_compiler_config():
    config = {"permute_input": [[0, 3, 1, 2]], "use_program_loading": True, "split_unit": 4}
    with sync.create_runner(DIGITS, compiler_config=config) as runner:
        assert runner.model.input(0).shape == (1, 1, 8, 8)
        (actual,) = runner.run(IMAGE.transpose(0, 3, 1, 2))
    assert (actual == sync.create_runner(program(DIGITS)).run(IMAGE)[0]).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"compiler_config": {"colour": 1}}, errors.InvalidCompilerConfig, "unknown option"),
        ({"compiler_config": {"remove_lower": 3}}, errors.InvalidCompilerConfig, "remove_lower"),
        ({"compiler_config": {"permute_input": [[1]]}}, errors.InvalidCompilerConfig, "2 axes"),
        ({"compiler_config": "fast"}, errors.InvalidCompilerConfig, "expected a mapping"),
        ({"compiler_config": {"output": "x"}}, errors.InvalidCompilerConfig, "unknown option"),
        ({"compiler_config": {"source": "x"}}, errors.InvalidCompilerConfig, "unknown option"),
        (
            {"compiler_config": {"target_ir": "dfg"}},
            errors.InvalidCompilerConfig,
            "whole program",
        ),
        ({"model": program(ECHO), "batch_size": 2}, errors.CompilationFailed, "compiled already"),
        ({"worker_num": 0}, errors.InvalidSessionOption, "worker_num is 0"),
        ({"batch_size": "2"}, errors.InvalidSessionOption, "batch_size is '2'"),
        ({"input_queue_size": -1}, errors.InvalidSessionOption, "input_queue_size is -1"),
        ({"model": b"junk"}, errors.CompilationFailed, "not a TFLite"),
    ],
)
def test_errors_have_types(options, error, message):
    with pytest.raises(error, match=message) as caught:
        sync.create_queue(**{"model": ECHO} | options)
    assert isinstance(caught.value, runtime.FuriosaRuntimeError)


def test_the_older_api():
    x = np.array([[1, 2]], np.int32)
    with session.create(program(ECHO)) as old:
        outputs = old.run([x])
        assert type(outputs[0].numpy()) is type(outputs.view()[0]) is np.ndarray
        assert old.run_with(["y"], {"x": x}).numpy()[0].tolist() == [[1, 2, 1, 2]]
        assert old.run(tensor.rand(old.input(0)))[0].shape == tensor.zeros(old.output(0)).shape
        with pytest.raises(errors.TensorNameNotFound, match="unknown output 'z'"):
            old.run_with(["z"], {"x": x})
    submitter, queue = session.create_async(program(ECHO), worker_num=1)
    with pytest.raises(errors.QueueWaitTimeout, match=r"0\.02 s"):
        queue.recv(20)
    with submitter:
        for number in range(3):
            submitter.submit(x * number, context=number)
    assert [(n, y[0].view().item(0)) for n, y in queue] == [(0, 0), (1, 1), (2, 2)]


def test_the_profiler_keeps_the_two_clocks_apart(capsys):
    with profile(format=RecordFormat.PandasDataFrame, file=(text := io.StringIO())) as profiler:
        runner = sync.create_runner(program(DIGITS))
        with profiler.record("warm", warm_up=True):
            runner.run(IMAGE)
        with profiler.record("=mine"):
            runner.run(IMAGE)
            profiler.pause()
            runner.run(IMAGE)
            profiler.resume()
            runner.run(IMAGE)
    frame, figures = profiler.get_pandas_dataframe(), runner.estimate()
    wall = frame[frame.clock == "wall"]
    assert list(wall.name) == ["Load", "=mine", "Simulate", "Simulate"]
    assert list(wall.parent_span_id[2:]) == [wall.span_id.iloc[1]] * 2
    inferences = frame[frame.name == "Inference"]
    assert list(inferences.dur) == pytest.approx([figures.latency_us * 1e3] * 2)
    assert frame[frame.name == "Run"].dur.sum() == pytest.approx(2e3 * figures.npu_us)
    assert frame.instruction_index.count() == 2 * figures.instructions
    assert set(profiler.get_npu_pandas_dataframe().clock) == {"simulated"}
    rows = list(csv.DictReader(io.StringIO(text.getvalue())))
    assert (len(rows), rows[1]["name"], rows[0]["thread.id"].isdigit()) == (len(frame), "'=mine", 1)
    for name in ("summary", "inferences", "npu_executions", "npu_operators", "external_operators"):
        getattr(profiler, f"print_{name}")()
    printed = capsys.readouterr().out
    assert all(x in printed for x in ("Inferences: 2", "IoWait", "conv", "convert inputs"))


def test_overlapping_requests_never_share_a_track_of_the_trace(tmp_path):
    with (
        profile(Resource.Npu, file=tmp_path / "trace.json"),
        sync.create_queue(program(DIGITS), worker_num=64) as (submitter, receiver),
    ):
        for _ in range(64):
            submitter.submit(IMAGE)
        submitter.close()
        list(receiver)
    events = [x for x in json.loads((tmp_path / "trace.json").read_text()) if x["ph"] == "X"]
    assert {event["cat"] for event in events} == {"NPU"}
    ends = {}
    for event in sorted(events, key=lambda event: event["ts"]):
        assert event["ts"] >= ends.get(event["tid"], 0) - 1e-6
        ends[event["tid"]] = event["ts"] + event["dur"]


def test_the_environment_asks_for_a_trace_and_a_log(tmp_path):
    (tmp_path / "m.mlir").write_bytes(ECHO)
    script = "from npuc.runtime import sync, tensor; r = sync.create_runner('m.mlir'); "
    script += "r.run(tensor.zeros(r.model.input(0)))"
    asked = {"FURIOSA_PROFILER_OUTPUT_PATH": "t.json", "FURIOSA_LOG_LEVEL": "info"}
    result = command("python", "-c", script, cwd=tmp_path, env=os.environ | asked)
    assert "dfg-partition" in result.stderr
    assert "Inference" in {x["name"] for x in json.loads((tmp_path / "t.json").read_text())}


def test_the_environment_silences_warnings(monkeypatch):
    def warned():
        with warnings.catch_warnings(record=True, action="always") as caught:
            sync.create_runner(program(ECHO), compiler_config={"remove_lower": True})
        return len(caught)

    before = warned()
    monkeypatch.setenv("FURIOSA_LOG_LEVEL", "off")
    assert (before, warned()) == (1, 0)
