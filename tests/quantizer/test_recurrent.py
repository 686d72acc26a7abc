"""GRU and LSTM, from a float model through a quantised file to a program with repeats."""

from functools import cache

import numpy as np
import pytest

from helpers.onnx_models import Graph, assert_equals_onnxruntime, reals, session
from helpers.recurrent import layer, loop_steps, recurrent, sqnr, stacked
from helpers.reference import BUILDS, assert_equals_litert, assert_same, build, invoke, litert
from helpers.tflite_models import lstm
from npuc.compiler.scan import scan
from npuc.quantizer import quantize_model
from npuc.runtime import sync
from npuc.workflows.export import export


def _samples(model, count, seed=0):
    rng, ports = np.random.default_rng(seed), session(model).get_inputs()
    return [[rng.uniform(-1, 1, x.shape).astype("f") for x in ports] for _ in range(count)]


def _run(model, inputs, **options):
    reference = session(model, **options)
    return reference.run(
        None, {x.name: a for x, a in zip(reference.get_inputs(), inputs, strict=True)}
    )


@cache
def _quantised(model, form="onnx", **options):
    quick = {"method": "min-max", "equalize": False, "bias_correction": True}
    return quantize_model(model, _samples(model, 8), format=form, **quick, **options)


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_program_does_not_grow_with_the_steps(kind):
    short, long = (_quantised(recurrent(kind, steps)) for steps in (20, 200))
    assert (loop_steps(long.model), long.report.float_layers) == ([200], [])
    (inputs,) = _samples(recurrent(kind, 200), 1, seed=1)
    (exact,), (written,) = _run(recurrent(kind, 200), inputs), _run(long.model, inputs)
    assert sqnr(written, exact) > 25
    assert sqnr(_run(long.model, inputs, fused=True)[0], exact) > 25
    macs = 200 * (3 + (kind == "LSTM")) * 32 * (16 + 32)
    for target in ("warboy", "generic"):
        programs = [build(x.model, target) for x in (short, long)]
        assert len(programs[1]) < 1.1 * len(programs[0])
        runner = sync.create_runner(programs[1])
        assert (runner.estimate().macs, runner.estimate().npu_mac_share) == (macs, 1)
        assert sqnr(runner.run(inputs)[0], written) > 45
        assert scan(long.model, target_npu=target).npu_macs == macs


def test_a_float_gru_does_not_grow_with_the_steps():
    short, long = recurrent("GRU", 20), recurrent("GRU", 200)
    runner, (inputs,) = sync.create_runner(build(long)), _samples(long, 1)
    assert_same(runner.run(inputs), _run(long, inputs))
    assert runner.estimate().foreign_ops == 0
    assert len(build(long)) < 1.1 * len(build(short))


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_directions_stacks_and_states(form):
    model = stacked(6)
    quantised, (inputs,) = _quantised(model, form), _samples(model, 1, seed=1)
    assert (loop_steps(quantised.model), quantised.report.float_layers) == ([6] * 3, [])
    run = _run if form == "onnx" else lambda file, inputs: invoke(litert(file), inputs)
    for written, exact in zip(run(quantised.model, inputs), _run(model, inputs), strict=True):
        assert sqnr(written, exact) > 22


@pytest.mark.parametrize("options", BUILDS)
def test_every_build_equals_litert(options):
    model = _quantised(stacked(6), "tflite", input_type="int8", output_type="int8").model
    for target in ("warboy-2pe", "generic"):
        estimate = assert_equals_litert(model, targets=[target], **options)
        assert estimate.npu_mac_share == 1


@pytest.mark.parametrize("target", ["axon", "ethos-u55-128"])
@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_chips_without_loops_get_the_steps_written_out(kind, target):
    source = recurrent(kind, 5, 4, 8)
    model = _quantised(source, "tflite", input_type="int8", output_type="int8").model
    runner = sync.create_runner(build(model, target))
    codes = [np.random.default_rng(0).integers(-128, 128, (5, 1, 4), np.int8)]
    assert_same(runner.run(codes), invoke(litert(model), codes))
    assert runner.estimate().npu_mac_share == 1
    exported = export(model, "tflite", target_npu=target)
    assert any("has no loops" in x.reason for x in exported.before.layers)
    rejected = {x.operator for x in exported.after.layers if x.status == "rejected"}
    assert rejected == ({"sub"} if (kind, target) == ("GRU", "axon") else set())
    assert loop_steps(exported.model) == []
    assert_same(invoke(litert(exported.model), codes), invoke(litert(model), codes))


def test_tosa_gets_the_steps_written_out():
    model = _quantised(recurrent("GRU", 3, 4, 8), "tflite", input_type="int8", output_type="int8")
    exported = export(model.model, "tosa", target_npu="generic")
    assert (exported.deviation.differing, loop_steps(exported.model)) == (0, [])


@pytest.mark.parametrize("kept", ["*/cell", "*/gates", "*"])
def test_a_step_may_be_partly_float(kept):
    source = recurrent("LSTM", 7, 4, 8)
    quantised = _quantised(source, keep_float=(kept,))
    assert quantised.report.float_layers
    (inputs,) = _samples(source, 1, seed=1)
    for target in ("warboy", "generic"):
        (actual,) = sync.create_runner(build(quantised.model, target)).run(inputs)
        assert sqnr(actual, _run(quantised.model, inputs)[0]) > 45


@pytest.mark.parametrize("target", ["warboy-2pe", "generic"])
def test_a_batch_goes_through_one_loop(target):
    model, samples = _quantised(stacked(6)).model, _samples(stacked(6), 3)
    single, wide = (sync.create_runner(build(model, target, batch_size=n)) for n in (1, 3))
    apart = map(np.concatenate, zip(*map(single.run, samples), strict=True))
    assert_same(wide.run(list(map(np.concatenate, zip(*samples, strict=True)))), list(apart))


@pytest.mark.parametrize(
    ("target", "machine"),
    [
        ("warboy", {"memories.sram.size": 8192}),
        ("warboy", {"memories.sram.size": 8192, "instruction_memory.size": 4096}),
        ("generic", {"memories.scratchpad.size": 8192, "memories.weights.size": 1024}),
    ],
)
def test_weights_and_sequences_that_do_not_fit(target, machine):
    model = _quantised(recurrent("LSTM", 30, 16, 64), "tflite").model
    assert_equals_litert(model, targets=[target], machine=machine)


def test_an_encoder_hands_its_state_to_a_decoder():
    g = Graph()
    _, state = layer(g, "GRU", g.input((9, 1, 4)), 4, 8)
    model = g.build(layer(g, "GRU", g.input((5, 1, 3)), 3, 8, seed=3, first=[state])[0])
    assert assert_equals_onnxruntime(model).foreign_ops == 0
    written, (inputs,) = _quantised(model).model, _samples(model, 1, seed=1)
    assert loop_steps(written) == [9, 5]
    (actual,) = sync.create_runner(build(written, "warboy")).run(inputs)
    assert sqnr(actual, _run(model, inputs)[0]) > 25


def test_the_report_ranks_the_layers_of_a_step():
    source = recurrent("LSTM", 7, 4, 8)
    layers = _quantised(source, rank=True).report.layers
    roles = {x.name.rpartition("/")[2] for x in layers}
    assert {"input", "gates", "candidate", "cell", "hidden"} <= roles
    assert all(25 < x.sqnr_db < 90 for x in layers)


@pytest.mark.parametrize("clip", [0.0, 0.8])
def test_a_tflite_lstm_keeps_its_state_between_runs(clip):
    source = lstm("float32", clip=clip)
    samples = [[reals(n, 3, 9, 10) / 2] for n in range(11)]
    quantised = quantize_model(source, samples[:8], format="tflite", method="min-max")
    assert (loop_steps(quantised.model), quantised.report.float_layers) == ([9], [])
    exact, rounded = litert(source), litert(quantised.model)
    for inputs in samples[8:]:
        assert sqnr(invoke(rounded, inputs)[0], invoke(exact, inputs)[0]) > 20
    assert assert_equals_litert(quantised.model, samples[8:], ["warboy"]).npu_mac_share == 1
