"""The simulator on the native kernels: what runs there, and that nothing else changes."""

import sys
import threading

import numpy as np
import pytest

from helpers.c_programs import kernels
from helpers.paths import DIGITS, command
from helpers.reference import build, invoke, litert, random_inputs
from helpers.tflite_models import Model, branching_network, weighted_layer
from npuc.isa.enf import read_enf
from npuc.isa.instructions import Call, Instruction
from npuc.isa.views import View, packed_strides
from npuc.kernels import Spec, evaluate
from npuc.kernels.convolution import Dense
from npuc.kernels.rounding import fixed_point
from npuc.simulator import Simulation
from npuc.simulator.native import instruction_sets
from npuc.simulator.native.program import NativeProgram
from npuc.simulator.values import Window

SMALL_SRAM = {"machine": {"memories.sram.size": 4096}}


@pytest.mark.parametrize(
    ("target", "options"),
    [("warboy-2pe", {}), ("warboy", SMALL_SRAM), ("axon", {}), ("generic", {})],
)
def test_an_integer_network_never_returns_to_python(target, options):
    model, rng = branching_network(), np.random.default_rng(0)
    simulation = Simulation(program := read_enf(build(model, target, **options)))
    samples = [random_inputs(program.inputs, rng) for _ in range(3)]
    assert not simulation.memories().numpy_steps
    for name in (*instruction_sets(), "numpy"):
        with kernels(name):
            memories = simulation.memories()
        for inputs in samples:
            np.testing.assert_equal(memories.infer(inputs), invoke(litert(model), inputs))
    assert len(memories.numpy_steps) == len(simulation.run.spans)


def test_a_watcher_sees_the_same_operands_on_both_paths():
    simulation, seen = Simulation(program := read_enf(build(DIGITS))), []
    inputs = random_inputs(program.inputs, np.random.default_rng(0))
    for name in (instruction_sets()[0], "numpy"):
        seen.append([])
        with kernels(name):
            simulation.memories().infer(
                inputs, lambda kernel, operands: seen[-1].append((kernel, operands[0].tobytes()))
            )
    assert seen[0] == seen[1] and len(seen[0]) == len(simulation.run.spans)


def test_weights_outside_the_constants_are_read_at_each_use():
    """Two instructions share packed weights, until those of one change."""
    rng, memory = np.random.default_rng(0), np.zeros(4096, np.uint8)

    def view(address, dtype, *shape):
        return View("m", address, dtype, shape, packed_strides(shape, dtype))

    x, bias, scales = view(0, "int8", 2, 24), view(64, "int32", 20), view(256, "int32", 1, 2)
    filters, outputs = (
        [view(at, "int8", *shape) for at in places]
        for places, shape in (((1024, 2048), (20, 24)), ((3000, 3100), (2, 20)))
    )
    instructions = [
        Instruction("mac", "npu", Call("dense"), (x, weights, bias, scales), (y,), 0)
        for weights, y in zip(filters, outputs, strict=True)
    ]
    program = NativeProgram(instructions, {"m": memory}, {"m": 1024}, instruction_sets()[0])
    Window(memory, x).write(rng.integers(-128, 128, x.shape))
    Window(memory, scales).write(fixed_point(np.array(1 / 400)))
    for changed in (filters, filters[:1], filters[:1], filters[1:]):
        values = rng.integers(-128, 128, (20, 24))
        for weights in changed:
            Window(memory, weights).write(values)
        assert program.run(0, 2) == 2
        for instruction in instructions:
            operands = [Window(memory, operand).read() for operand in instruction.inputs]
            (expected,) = evaluate(Dense(), operands, [Spec((2, 20), "int8")])
            np.testing.assert_array_equal(Window(memory, instruction.outputs[0]).read(), expected)


@pytest.mark.parametrize("name", instruction_sets())
def test_a_step_that_overflows_in_place_leaves_its_input(name):
    def view(address, dtype, *shape):
        return View("m", address, dtype, shape, packed_strides(shape, dtype))

    memory, x = np.zeros(256, np.uint8), view(0, "int8", 1, 2, 1, 1)
    inputs = x, view(16, "int8", 1, 1, 1, 1), view(32, "int32", 1), view(64, "float64", 1)
    for operand, values in zip(inputs, ([0, 100], 1, 1, 2.0**25), strict=True):
        Window(memory, operand).write(np.reshape(values, operand.shape))
    call = Call("conv", (("rounding", "away"),))
    program = NativeProgram(
        [Instruction("mac", "npu", call, inputs, (x,), 0)], {"m": memory}, {}, name
    )
    assert program.run(0, 1) == 0
    assert memory[:2].tolist() == [0, 100]


def test_another_thread_runs_during_an_inference():
    m, rng = Model(), np.random.default_rng(0)
    y = weighted_layer(m, rng, m.input((1, 64, 64, 64), "int8", 0.05, 3), "conv", 64, (3, 3))
    program = read_enf(build(m.build(y)))
    memories, inputs = Simulation(program).memories(), random_inputs(program.inputs, rng)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    (work,), interval = memories._run, sys.getswitchinterval()
    other.start()
    sys.setswitchinterval(1000)  # So a thread keeps the GIL until it lets go of it.
    try:
        memories.infer(inputs)
        go.set()
        for _ in range(2000):
            if not ran:
                memories._execute_natively(work)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_version_names_the_kernels_and_a_wrong_name_is_refused():
    assert f"kernels: native, {instruction_sets()[0]}\n" in command("npuc", "--version").stdout
    with kernels("numpy"):
        assert command("npuc", "--version").stdout.endswith("kernels: numpy\n")
    with kernels("avx3"):
        for arguments in (["--version"], ["run", DIGITS]):
            result = command("npuc", *arguments)
            assert result.returncode and result.stderr.count("\n") == 1
            assert "NPUC_KERNELS" in result.stderr and "'avx3'" in result.stderr
