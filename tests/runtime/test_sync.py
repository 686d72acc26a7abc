import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from helpers.onnx_models import Graph
from helpers.paths import DIGITS, TARGETS, command
from helpers.reference import build, invoke, litert
from helpers.tflite_models import random_codes
from npuc.runtime import InvalidInput, SessionClosed, sync

IMAGES = random_codes(np.random.default_rng(0), (32, 1, 8, 8, 1), "int8")

STATEFUL = b"""
graph.model do {
  %x = graph.input "x" : tensor<1x2x1x3xi8>
  %near = graph.state "near" 1 : tensor<1x2x1x3xi8>
  %far = graph.state "far" 2 : tensor<1x2x1x3xi8>
  %all = graph.concat %far, %near, %x {axis = 1} : tensor<1x6x1x3xi8>
  graph.update %near, %x
  graph.update %far, %near
  graph.output "all" %all
  graph.output "far" %far
  graph.output "x" %x
}
"""


def test_a_model_or_an_enf_by_path_or_as_bytes(tmp_path):
    (expected,) = invoke(litert(DIGITS.read_bytes()), [IMAGES[0]])
    enf = build(DIGITS, "axon", output=tmp_path / "m.enf")
    for source in (DIGITS, str(DIGITS), DIGITS.read_bytes(), enf, tmp_path / "m.enf"):
        with sync.create_runner(source) as runner:
            assert (runner.run([IMAGES[0]])[0] == expected).all()
            assert (runner.run(np.asfortranarray(IMAGES[0]))[0] == expected).all()


def test_threads_share_a_runner_and_keep_their_outputs():
    interpreter = litert(DIGITS.read_bytes())
    with sync.create_runner(DIGITS) as runner, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(runner.run, IMAGES))
    np.testing.assert_array_equal(results, [invoke(interpreter, [x]) for x in IMAGES])


def test_threads_that_call_in_a_loop_take_turns():
    def loop(me):
        start.wait()
        while len(order) < 400:
            runner.run([IMAGES[0]])
            order.append(me)

    order, start = [], threading.Barrier(4)
    with sync.create_runner(DIGITS, worker_num=1) as runner, ThreadPoolExecutor(4) as pool:
        list(pool.map(loop, range(4)))
    assert sum(a != b for a, b in pairwise(order)) > 200


@pytest.mark.parametrize("target", TARGETS)
def test_state_lasts_until_a_reset(target):
    def step(value):
        history, far, x = runner.run([np.full((1, 2, 1, 3), value, np.int8)])
        assert (far == history[:, :2]).all()
        assert (x == value).all()
        return history[0, ::2, 0, 0].tolist()

    runner = sync.create_runner(build(STATEFUL, target))
    assert [step(5), step(6), step(7)] == [[2, 1, 5], [1, 5, 6], [5, 6, 7]]
    runner.reset()
    assert step(8) == [2, 1, 8]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "takes 1 input .*, not 0"),
        ([IMAGES[0, 0]], "must have shape 1x8x8x1, not 8x8x1; add the batch axis"),
        ([IMAGES[0].transpose(0, 3, 1, 2)], "not 1x1x8x8; transpose it"),
        ([IMAGES[0].astype(float)], r"must be int8, not float64; quantise it as round\(x / 0.0039"),
        ([IMAGES[0].tolist()], "must be a NumPy array, not list"),
    ],
)
def test_wrong_inputs_are_named(inputs, message):
    with pytest.raises(InvalidInput, match=message):
        sync.create_runner(DIGITS).run(inputs)


def test_a_scalar_input_takes_a_python_number_that_it_can_hold():
    g = Graph()
    runner = sync.create_runner(g.build(g.op("Identity", g.input((), "int32"))))
    assert runner.run([16000]) == runner.run(16000) == [16000]
    for wrong in (1.5, 1 << 40, True):
        with pytest.raises(InvalidInput, match="must be int32, which cannot hold"):
            runner.run([wrong])


def test_a_closed_runner_refuses():
    with sync.create_runner(DIGITS) as runner:
        pass
    with pytest.raises(SessionClosed):
        runner.run([IMAGES[0]])


def test_running_an_enf_imports_no_compiler(tmp_path):
    build(DIGITS, output=tmp_path / "m.enf")
    script = (
        "import sys, numpy; from npuc.runtime import sync\n"
        "sync.create_runner('m.enf').run(numpy.zeros((1, 8, 8, 1), 'int8'))\n"
        "print({'xdsl', 'onnx', 'tflite', 'npuc.targets', 'npuc.passes'} & set(sys.modules))"
    )
    assert command("python", "-c", script, cwd=tmp_path).stdout == "set()\n"
