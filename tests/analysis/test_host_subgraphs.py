"""Host instructions can be given back as `graph` models, which LiteRT runs in their place."""

import re
from dataclasses import replace

import numpy as np
import pytest

from helpers.paths import FIXTURES
from helpers.reference import assert_same, build, invoke, litert, random_inputs
from helpers.tflite_models import RELU, SAME, Model, weighted_layer
from npuc import analysis
from npuc.dialects import dfg, graph, lir
from npuc.dialects.structure import ops_of
from npuc.dialects.tensors import tensor_of
from npuc.dialects.text import parse_module, print_module, verify_module
from npuc.frontends import read_module, write_model
from npuc.isa.instructions import unroll
from npuc.kernels import Spec, build_kernel
from npuc.runtime import sync
from npuc.simulator.values import Window
from npuc.support.errors import NpucError


def without_conv(target):
    """Changes to the machine, so that layers with a scale for each channel run on the host."""
    engine = {"warboy": "pe0", "axon": "npu"}[target]
    return {f"engines.{engine}.units.mac.kernels": {"depthwise_conv": {}, "dense": {}}}


def mixed_network():
    """Quantised and float layers, a state, and reshapes and transposes that become views."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 12, 7, 3), "int8", 0.05, 3)
    y = weighted_layer(m, rng, x, "conv", 20, (3, 3), act=RELU)
    y = m.op("ADD", [y, weighted_layer(m, rng, y, "conv", 20)], m.like(y), "Add")
    features = weighted_layer(m, rng, y, "depthwise", 20, (3, 3))
    y = m.op("DEQUANTIZE", [features], m.tensor(m.shape(y), "float32"))
    y = m.pool("MAX_POOL_2D", y, (2, 2), (2, 2), SAME)
    y = m.op("TRANSPOSE", [y, m.integers([0, 2, 1, 3])], m.like(y, (1, 4, 6, 20)))
    y = m.op("ADD", [y, m.constant(rng.normal(size=20).astype("float32"))], m.like(y), "Add")
    y = m.op("RESHAPE", [y, m.integers([24, 20])], m.like(y, (24, 20)))
    y = m.op("CUMSUM", [y, m.integers(1)], m.like(y), "Cumsum")  # npuc has no kernel for it.
    y = m.op("QUANTIZE", [y], m.tensor((24, 20), "int8", 0.9, -7))
    return m.build(features, weighted_layer(m, rng, y, "dense", 9))


def module_of(model, target, stage="lir", **options):
    return read_module(build(model, target, target_ir=stage, **options))


def run_with_litert(module, inputs):
    """Execute the program on plain memories, with LiteRT in place of every host instruction."""
    memories = {}
    for op in ops_of(module, lir.BufferOp):
        memory = memories.setdefault(op.memory, np.zeros(1 << 20, np.uint8))
        if op.data:
            memory[op.address : op.address + op.size] = op.data.array("uint8")

    def window(view):
        return Window(memories[view.memory], view)

    def ports(kind):
        return [window(lir.placed_view(op.buffer, op.view)) for op in ops_of(module, kind)]

    subgraphs = {x.instructions[0]: x for x in analysis.host_subgraphs(module)}
    covered = [op for x in subgraphs.values() for op in x.instructions]
    for part in ops_of(module, lir.PartOp):
        if part.when == "run" and inputs:
            for port, array in zip(ports(lir.InputOp), inputs, strict=True):
                port.write(array.reshape(port.read().shape))
            inputs = None
        for op in part.block.ops:
            if subgraph := subgraphs.get(op):
                verify_module(subgraph.module)
                for layer in ops_of(subgraph.module, graph.ComputeOp):
                    for value in layer.results:
                        assert subgraph.tensors[value][1].shape == tensor_of(value).shape
                given = [window(lir.placed_view(*x)).read().copy() for x in subgraph.inputs]
                results = invoke(litert(write_model(subgraph.module, "tflite")), given)
                for output, result in zip(subgraph.outputs, results, strict=True):
                    window(lir.placed_view(*output)).write(result)
            elif op not in covered:
                for step in unroll([lir.to_command(op, {})]):
                    if hasattr(step, "call"):
                        assert step.unit != "host" or part.when == "load"
                        arrays = [window(view).read() for view in step.inputs]
                        specs = [Spec(view.shape, view.dtype) for view in step.outputs]
                        (result,) = build_kernel(*step.call).execute(arrays, specs)
                        window(step.outputs[0]).write(result)
    return [port.read() for port in ports(lir.OutputOp)]


def assert_litert_can_stand_in(module):
    with sync.create_runner(print_module(module, weights=True).encode()) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
        expected = runner.run(inputs)
    actual = run_with_litert(module, inputs)
    assert_same([a.reshape(e.shape) for a, e in zip(actual, expected, strict=True)], expected)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("warboy", {"optimize_level": 0}),
        ("warboy", {"machine": without_conv("warboy")}),
        ("axon", {}),
        ("axon", {"machine": without_conv("axon"), "preferred_data_storage": "vectorized"}),
        ("axon", {"machine": without_conv("axon"), "optimize_level": 1, "batch_size": 2}),
    ],
)
def test_litert_gives_the_simulators_values(target, options):
    assert_litert_can_stand_in(module_of(mixed_network(), target, **options))


@pytest.mark.parametrize("target", ["warboy", "axon"])
def test_operators_stay_true_when_kernels_are_batched(target):
    kernels = build(mixed_network(), target, target_ir="dfg", machine=without_conv(target))
    module = module_of(kernels, target, batch_size=3)
    inserted = {op.kernel.name for op in ops_of(module, lir.HostOp) if not op.source}
    assert inserted >= {"slice", "concat"}
    assert_litert_can_stand_in(module)


def test_a_run_of_host_instructions_is_one_model_with_quantised_types():
    first, second = analysis.host_subgraphs(
        module_of(mixed_network(), "axon", machine=without_conv("axon"))
    )[:2]
    titles = [[op.title for op in ops_of(x.module, graph.ComputeOp)] for x in (first, second)]
    assert titles[0] == ["conv", "conv"]
    assert titles[1] == ["dequantize", "add", "transpose", "reshape", "CUMSUM", "quantize"]
    conv = next(ops_of(first.module, graph.ConvOp))
    assert conv.x.quant.zero_point == 3
    assert len(tensor_of(conv.filter).quant.scales) == 20
    assert len(second.inputs) == len(second.outputs) == 1


@pytest.mark.parametrize("stage", ["dfg", "cdfg", "gir", "lir"])
def test_operators_print_and_parse_and_add_no_weights(stage):
    module = module_of(mixed_network(), "axon", stage, machine=without_conv("axon"))
    text = print_module(module, weights=True)
    for form in (text, print_module(module)):
        assert "graph.conv" in form and "graph.foreign" in form
        assert print_module(parse_module(form), weights=form is text) == form
    contents = re.findall(r'"([A-Za-z0-9+/=]{60,})"', text)
    assert len(contents) == len(set(contents)) > 3


def test_a_pass_may_change_a_host_kernel_which_then_has_no_subgraph():
    def changed(edit):
        module = module_of(mixed_network(), "axon", "dfg", machine=without_conv("axon"))
        edit(next(op for op in ops_of(module, dfg.KernelOp) if op.kernel.name == "conv"))
        return module_of(print_module(module, weights=True).encode(), "axon")

    def reverse_scales(conv):
        scales = conv.operands[3].owner
        scales.data = type(scales.data).of(scales.array[::-1])

    def move_zero(conv):
        conv.kernel = replace(conv.kernel, input_zero=4)

    with pytest.raises(NpucError, match=r"its source gives conv<.*> with other constants"):
        analysis.host_subgraphs(changed(reverse_scales))
    with pytest.raises(NpucError, match=r"gives conv<input_zero = 3.*, not conv<input_zero = 4"):
        analysis.host_subgraphs(changed(move_zero))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("graph.reshape (f32) -> (f32)", "its source has other element types than its kernel"),
        ("graph.clamp {clamp = [0, 6]} (i32) -> (i32)", r"gives clip<clamp = \[0, 6\]>, not clip"),
        ("graph.select (i32) -> (i32)", "its source: graph.select: "),
    ],
)
def test_a_wrong_source_is_refused(source, message):
    text = f"""dfg.model "warboy" do {{
      %x = dfg.input "x" : tensor<4xi32>
      %out = dfg.region "host" : tensor<4xi32> do {{
        %y = dfg.kernel clip<clamp = [0, 5]> %x {{source = #graph.operator<{source}>}}
            : tensor<4xi32>
        dfg.yield %y
      }}
      dfg.output "y" %out
    }}"""
    module = module_of(text.encode(), "warboy")
    with pytest.raises(NpucError, match=message):
        analysis.host_subgraphs(module)


def test_the_memory_planner_can_leave_host_kernels_whole():
    m, rng = Model(), np.random.default_rng(0)
    y = m.input((1, 24, 8, 2), "int8", 0.05, 3)
    for channels in (32, 2):
        y = weighted_layer(m, rng, y, "conv", channels, (3, 3))
    model, options = m.build(y), {"machine": without_conv("axon"), "optimize_for": "memory"}
    with pytest.raises(NpucError, match=r"runs in tiles; .* dfg-plan-memory\{host=false\}"):
        analysis.host_subgraphs(module_of(model, "axon", **options))
    whole = {"dfg-plan-memory": "dfg-plan-memory{goal=memory host=false}"}
    assert_litert_can_stand_in(module_of(model, "axon", replace_pass=whole, **options))


def test_free_reshapes_and_transposes_come_back_as_operators():
    m = Model()
    y = m.apply("SOFTMAX", [m.input((1, 3, 4, 5), "float32")], "Softmax", beta=1.0)
    y = m.apply("TRANSPOSE", [y, m.integers([0, 3, 1, 2])])
    y = m.apply("RESHAPE", [m.apply("SOFTMAX", [y], "Softmax", beta=1.0), m.integers([10, 6])])
    module = module_of(m.build(m.apply("SOFTMAX", [y], "Softmax", beta=1.0)), "warboy")
    (subgraph,) = analysis.host_subgraphs(module)
    assert len(subgraph.instructions) == 3
    assert len(list(ops_of(subgraph.module, graph.MovementOp))) == 2
    assert_litert_can_stand_in(module)


def test_ir_of_version_1_compiles_and_has_no_operators():
    text = (FIXTURES / "version1/model.dfg").read_text().replace('region "npu"', 'region "host"')
    text = re.sub(r'memory = "\w+"', 'memory = "host"', text).encode()
    with sync.create_runner(build(text, "warboy")) as runner:
        (output,) = runner.run([np.load(FIXTURES / "version1/input.npy")])
    np.testing.assert_array_equal(output, np.load(FIXTURES / "version1/expected.npy"))
    with pytest.raises(NpucError, match=r"t3: the host's conv has no graph operator, .* version 1"):
        analysis.host_subgraphs(module_of(text, "warboy"))
