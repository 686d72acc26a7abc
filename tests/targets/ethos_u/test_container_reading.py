"""The files that Vela compiles, as programs."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import ModelT

from helpers.containers import PLAN, Edited, in_micro, in_npuc, samples_for
from helpers.modules import handle
from helpers.paths import DIGITS, command, shared
from helpers.reference import assert_same, invoke, litert
from helpers.tflite_models import Model, branching_network, lstm, weighted_layer
from helpers.vela import vela
from npuc.compiler import compile
from npuc.isa.formats import detect_format, read_program
from npuc.runtime import estimate, sync
from npuc.runtime.loading import disassembly, load_simulation
from npuc.simulator import Fault
from npuc.support.errors import NpucError, NpucWarning
from npuc.targets.ethos_u.container.file import Container
from npuc.targets.ethos_u.stream.commands import ACTIONS, REGISTERS

LEGACY = "--debug-force-legacy-core"


@cache
def mixed():
    """Sections with tables, and float operators before, between and after them."""
    m, rng = Model(), np.random.default_rng(0)
    x = m.op("QUANTIZE", [m.input((1, 6, 5, 8), "float32")], m.tensor((1, 6, 5, 8), "int8", 0.01))
    for _ in range(2):
        x = weighted_layer(m, rng, x, "conv", 8, (3, 3))
        skipped = x = m.op("TANH", [x], m.tensor(m.shape(x), "int8", 1 / 128))
        real = m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32"))
        x = m.op(
            "QUANTIZE", [m.op("NEG", [real], m.like(real))], m.tensor(m.shape(x), "int8", 0.02)
        )
        x = m.op("ADD", [x, skipped], m.tensor(m.shape(x), "int8", 0.001), "Add")
    y = m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32", name="real"))
    m.signature("key", {"image": 0}, {"result": y})
    return m.build(y)


def assert_gives_micros_values(file, model, **options):
    samples = samples_for(file)
    assert_same(in_npuc(file, samples, **options), in_micro(model, samples), tolerance=0)


@pytest.mark.parametrize("flags", [(), (LEGACY,)])
def test_sections_and_cpu_operators_share_one_arena(flags):
    file = vela(mixed(), *flags)
    assert len(Edited(file).sections()) == 3
    assert_gives_micros_values(file, mixed())
    program = read_program(file)
    second_name = "" if flags else "result"  # The older Vela drops signatures.
    assert (program.outputs[0].name, program.outputs[0].signature_name) == ("real", second_name)
    assert program.vendor_like


@pytest.mark.parametrize(
    ("name", "macs", "goal", "arena", "flash"),
    [
        ("kws_int8", 128, "Size", 16_000, 31_104),
        ("ic_resnet8_int8", 256, "Performance", 51_840, 79_264),
        ("kws_dscnn_int16", 256, "Size", 32_000, 34_304),
        ("rnnoise_int8", 128, "Size", 960, 108_528),
        ("mcunet_vww_int8", 128, "Performance", 104_448, 474_976),
        ("wakeword_stream_int8", 256, "Size", 5_648, 30_944 + 3_472),  # With the first state.
    ],
)
def test_models_of_the_corpus(name, macs, goal, arena, flash):
    model = shared(f"models/{name}.tflite").read_bytes()
    assert_gives_micros_values(file := vela(model, macs=macs, optimise=goal), model)
    figures, edited = estimate(file), Edited(file)
    assert (figures.peak_activation_bytes, figures.constant_bytes) == (arena, flash)
    payloads = [edited.payload(n).nbytes for n in range(len(edited.sections()))]
    assert figures.command_bytes == sum(payloads)
    assert figures.memories["flash"].resident_bytes >= flash + sum(payloads)


def test_the_cpu_and_the_npu_take_turns():
    spans = load_simulation(vela(mixed())).run.spans
    host, npu = ([x for x in spans if (x.step.engine == "cpu") == side] for side in (True, False))
    assert host and npu
    assert all(a.end <= b.start or b.end <= a.start for a in host for b in npu)


def test_a_dense_layer_on_the_cpu_rounds_as_micro_does():
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((500, 4), "int8", 0.1)
    weights = m.constant(rng.integers(-3, 4, (30, 4), "int8"), 0.1)
    y = m.op(
        "FULLY_CONNECTED", [x, weights, -1], m.tensor((500, 30), "int8", 0.047), "FullyConnected"
    )
    model = m.build(m.op("ADD", [y, y], m.like(y), "Add"))
    file = vela(model, "--ignore-ops=FULLY_CONNECTED")
    assert estimate(file).host_ops == 1
    assert_gives_micros_values(file, model)
    (sample,) = samples_for(file, 1)
    assert (invoke(litert(model), sample)[0] != in_npuc(file, [sample])[0]).any()


def test_an_operator_without_a_kernel_runs_in_litert():
    m = Model()
    x = weighted_layer(m, np.random.default_rng(0), m.input((1, 4, 4, 8), "int8", 0.1), "conv", 8)
    real = m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32"))
    model = m.build(m.op("MATRIX_DIAG", [real], m.like(real, (1, 4, 4, 8, 8))))
    (sample,) = samples_for(file := vela(model), 1)
    assert estimate(file).foreign_ops == 1
    assert_same(in_npuc(file, [sample]), invoke(litert(model), sample))


def assert_resets(file):
    with sync.create_runner(file) as runner:
        (sample,) = samples_for(file, 1)
        first, second = ([y.copy() for y in runner.run(sample)] for _ in range(2))
        assert (first[0] != second[0]).any()
        runner.reset()
        assert_same(runner.run(sample), first)


def running_sum(first):
    m = Model()
    main, m.graph = m.graph, m.new_subgraph()
    m.op("ASSIGN_VARIABLE", [handle(m, "sum"), m.constant(np.int8([first]), 0.1, 5)], [])
    m.graph = main
    m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    x, variable = m.input((1, 4), "int8", 0.02), handle(m, "sum")
    old = m.op("READ_VARIABLE", [variable], m.tensor((1, 4), "int8", 0.1, 5))
    m.op("ASSIGN_VARIABLE", [variable, new := m.op("ADD", [old, x], m.like(old), "Add")], [])
    return m.build(new)


def test_resource_variables_last_until_a_reset():
    model = running_sum([1, -20, 3, 40])
    assert_gives_micros_values(file := vela(model, LEGACY), model)
    assert_resets(file)


def test_decoding_a_file_again_gives_the_same_memory():
    form = detect_format(file := vela(running_sum([1, -20, 3, 40]), LEGACY))
    assert form.decode(file).footprints == form.decode(file).footprints


def test_a_variable_that_is_read_before_its_initialiser_holds_its_zero_point():
    file = vela(running_sum([1, -20, 3, 40]))
    kinds = [operator.kind for operator in Container(file).main.operators]
    assert kinds.index("READ_VARIABLE") < kinds.index("CALL_ONCE")
    assert_gives_micros_values(file, running_sum([5] * 4))


@pytest.mark.filterwarnings("ignore:.*values are approximate")
def test_variable_tensors_last_until_a_reset():
    model = lstm("int8", batch=1)
    with pytest.warns(NpucWarning, match="values are approximate"):
        samples = samples_for(file := vela(model))
    ours, micros = (np.array(x, int) for x in (in_npuc(file, samples), in_micro(model, samples)))
    assert np.abs(ours - micros).max() <= 2
    assert_resets(file)
    memory = estimate(file).memories["sram"]
    edited = Edited(file)
    (scratch,) = edited.graph.tensors[edited.sections()[0].inputs[2]].shape
    assert memory.state_bytes > 0 and memory.state_bytes + memory.working_bytes == scratch


@pytest.mark.parametrize("planned", [True, False])
def test_an_lstm_on_the_cpu_updates_its_variables(planned):
    m = Model()
    m.model = ModelT.InitFromPackedBuf(lstm("int8", batch=1), 0)
    m.graph = m.model.subgraphs[0]
    (x,) = m.graph.outputs
    model = m.build(m.op("ADD", [x, x], m.like(x), "Add"))
    edited = Edited(vela(model, "--ignore-ops=UNIDIRECTIONAL_SEQUENCE_LSTM"))
    given = iter(edited.graph.operators[0].inputs)  # Vela drops the inputs that are left out.
    edited.graph.operators[0].inputs = [
        -1 if n < 0 else next(given) for n in m.graph.operators[0].inputs
    ]
    for number, tensor in enumerate(edited.graph.tensors):
        if tensor.isVariable and not planned:
            edited.offsets[number] = -1
    samples, interpreter = samples_for(file := edited.pack()), litert(model)
    assert_same(in_npuc(file, samples), [invoke(interpreter, x)[0] for x in samples])
    assert_resets(file)


def test_temporaries_lie_outside_the_arena():
    m = Model()
    x = m.input((1, 32, 16), "int8", 0.1)
    x = m.op("ADD", [x, x], m.like(x), "Add")
    y = m.op("BATCH_MATMUL", [x, x], m.tensor((1, 32, 32), "int8", 4.0), "BatchMatMul", adjY=True)
    file = vela(model := m.build(y), "--ignore-ops=BATCH_MATMUL")
    assert_gives_micros_values(file, model)
    figures = estimate(file)
    assert figures.peak_activation_bytes == 512 + 1024
    assert figures.memories["temporaries"].working_bytes == 512


def test_tensors_without_an_offset_keep_clear_of_the_scratch_tensor():
    edited = Edited(vela(mixed()))
    arena = estimate(vela(mixed())).peak_activation_bytes
    for number, tensor in enumerate(edited.graph.tensors):
        if tensor.type == 0:  # float32, which only the CPU touches.
            edited.offsets[number] = -1
    assert_gives_micros_values(file := edited.pack(), mixed())
    assert estimate(file).peak_activation_bytes == arena + 2 * 960


def test_without_a_plan_the_ports_are_regions_of_their_own():
    m = Model()
    x = m.input((1, 4, 4, 16), "int8", 0.1)
    model = m.build(weighted_layer(m, np.random.default_rng(0), x, "conv", 16))
    edited = Edited(vela(model, optimise="Size"))
    edited.model.metadata = [x for x in edited.model.metadata if x.name != PLAN]
    with pytest.raises(Fault, match="not all of which has been written"):
        load_simulation(edited.pack())
    words = edited.payload()
    for name, region in (("IFM", 3), ("OFM", 4)):
        words[position(words, f"{name}_REGION")] = REGISTERS[f"{name}_REGION"] | region << 16
        words[position(words, f"{name}_BASE0") + 1] = 0
    assert_gives_micros_values(edited.pack(), model)


def position(words, register):
    """Of its first write."""
    at = 8
    while words[at] & 0xFFFF != REGISTERS[register]:
        at += 2 if words[at] & 1 << 14 else 1
    return at


def test_the_constants_may_move_to_sram(tmp_path):
    file, changes = vela(DIGITS, mode="Sram_Only"), {"npu.constants": "sram"}
    slow, fast = estimate(file), estimate(file, machine=changes)
    assert fast.memories["sram"].resident_bytes == slow.memories["flash"].resident_bytes
    assert "flash" not in fast.memories and fast.cycles < slow.cycles
    assert fast.peak_activation_bytes == slow.peak_activation_bytes
    memories = load_simulation(file, machine=changes).memories()
    (sample,) = samples_for(file, 1)
    assert_same(memories.infer(sample), in_micro(DIGITS.read_bytes(), [sample]))
    text = "version: 1\ntarget: ethos-u55-{}\nset:\n  npu.constants: sram\n"
    (path := tmp_path / "board.yaml").write_text(text.format(128))
    assert estimate(file, machine_file=path).cycles == fast.cycles
    path.write_text(text.format(256))
    with pytest.raises(NpucError, match="compiled for ethos-u55-128, not ethos-u55-256"):
        estimate(file, machine_file=path)


@pytest.mark.parametrize("goal", ["Performance", "Size"])
def test_stripes_and_slices_of_depth_make_one_layer(goal):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 40, 30, 3), "int8", 0.1)
    for kind, channels, stride in (("conv", 64, 1), ("depthwise", 64, 2), ("conv", 96, 3)):
        x = weighted_layer(m, rng, x, kind, channels, (3, 3), stride=(stride, stride))
    figures = estimate(vela(m.build(x), optimise=goal))
    names = ["conv 0 (40x30x64)", "depthwise_conv 1 (20x15x64)", "conv 2 (7x5x96)"]
    assert [layer.name for layer in figures.layers] == names
    assert figures.layers[0 if goal == "Size" else 2].instructions > 2


def test_only_an_operator_of_that_name_makes_a_program():
    m = Model()
    x = m.input((1, 4), "float32", name="ethos-u")
    assert detect_format(m.build(m.op("NEG", [x], m.like(x)))) is None
    assert detect_format(vela(DIGITS)).name == "ethos-u"
    with pytest.raises(NpucError, match="it is a compiled program already"):
        compile(vela(DIGITS))


def test_commands_take_the_file_or_say_why_not(tmp_path):
    (file := tmp_path / "v.tflite").write_bytes(vela(DIGITS))
    done = command("npuc", "estimate", file, "--json", "--set", "clock_mhz=250")
    figures = json.loads(done.stdout)
    assert figures["latency_us"] == figures["cycles"] / 250
    for name, *flags in (("scan",), ("export", "-o", tmp_path / "m.onnx")):
        done = command("npuc", name, file, *flags)
        assert done.returncode and "compiled program already; give the model" in done.stderr


def test_running_imports_no_compiler(tmp_path):
    (file := tmp_path / "v.tflite").write_bytes(vela(DIGITS))
    script = f"""
import sys
from npuc.isa.formats import detect_format
detect_format(open({str(DIGITS)!r}, "rb").read())
assert "npuc.targets.ethos_u.container.file" not in sys.modules
from npuc.runtime import sync
from npuc.simulator.inputs import random_inputs
with sync.create_runner({str(file)!r}) as runner:
    runner.run(random_inputs(runner.inputs))
assert not {{"xdsl", "onnx", "ethosu"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_listing_shows_a_stream_that_fails_the_check():
    edited = Edited(vela(branching_network()))
    words = edited.payload()
    words[at := position(words, "AB_START")] = REGISTERS["AB_START"] | 3 << 16
    with pytest.raises(Fault, match=r"operator 0 \(ethos-u\): .*SHRAM regions overlap"):
        read_program(file := edited.pack())
    lines = [" ".join(line.split()) for line in disassembly(file).splitlines()]
    assert "operator 0: ethos-u" in lines and f"{at - 8} AB_START 3" in lines
    assert any("OFM_PRECISION" in line and "int8, NHCWB16" in line for line in lines)
    assert any(x.startswith("; conv") and "int8[1x29x23x5]" in x and "->" in x for x in lines)
    words[position(words, "IFM_REGION")] = REGISTERS["IFM_REGION"] | 7 << 16
    listing = disassembly(edited.pack())
    assert "cannot be decoded" in listing and "STOP" in listing


def test_a_section_cannot_use_the_tables_of_the_one_before():
    edited = Edited(vela(mixed(), optimise="Size"))
    transfers = (
        x for x in Container(edited.pack()).streams[5][1] if x.outputs[0].memory == "shram"
    )
    edited.payload(1)[8 + next(transfers).command.position] = ACTIONS["DMA_WAIT"]
    with pytest.raises(Fault, match="which this section has not loaded"):
        read_program(edited.pack())


def _short_plan(edited):
    edited.offsets.pop()


def _no_payload(edited):
    edited.graph.tensors[edited.sections()[0].inputs[0]].buffer = 0


def _unaligned_region(edited):
    edited.offsets[edited.sections()[0].inputs[4]] += 4


def _other_options(edited):
    edited.sections()[0].customOptions = [2, 4, 1]


def _open_shape(edited):
    edited.graph.tensors[edited.graph.inputs[0]].shape = [-1, 8]


def _other_chip(edited):
    edited.payload(2)[2] = 8 | 48 << 8


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_short_plan, "OfflineMemoryAllocation does not give an offset"),
        (_no_payload, "holds no command stream"),
        (_unaligned_region, "region 3 starts at byte"),
        (_other_options, "custom options are not 01 04 01"),
        (_open_shape, "cannot hold the tensor"),
        (_other_chip, "compiled for different chips"),
        (None, "the payload starts at byte"),
    ],
)
def test_a_damaged_container_gets_a_clear_message(damage, message):
    edited = Edited(vela(mixed()))
    if damage:
        damage(edited)
    with pytest.raises(NpucError, match=message):
        read_program(edited.pack(misaligned=not damage))


def test_what_vela_must_not_be_asked_for():
    two_arenas = vela(mixed(), mode="Dedicated_Sram", system="Ethos_U65_High_End")
    ours = compile(classifier(), target_npu="ethos-u55-128")
    moved = Edited(ours)
    moved.offsets[moved.sections()[0].inputs[2]] = -1
    for file, message in (
        (two_arenas, "run Vela with --memory-mode Shared_Sram"),
        (vela(mixed(), "--cop-format=COP2"), "run Vela without --cop-format COP2"),
        (vela(ours), "a file that is compiled already"),
        (moved.pack(), "does not fit its tensors"),
    ):
        with pytest.raises(NpucError, match=message):
            read_program(file)


def classifier():
    m, rng = Model(), np.random.default_rng(0)
    x = weighted_layer(m, rng, m.input((1, 1, 1, 8), "int8", 0.01), "conv", 7, (1, 1))
    index = m.tensor((1, 1, 1), "int64")
    return m.build(m.op("ARG_MAX", [x, m.integers(3)], index, "ArgMax", outputType=4))


def test_vela_widens_one_index_in_place():
    samples = samples_for(file := vela(classifier()), 8)
    expected = [invoke(litert(classifier()), sample)[0] for sample in samples]
    assert_same(in_npuc(file, samples), expected)


def test_no_damage_gives_an_unexpected_exception():
    file, rng = vela(mixed()), np.random.default_rng(0)
    for trial in range(150):
        data = bytearray(file[: rng.integers(8, len(file))] if trial < 20 else file)
        data[rng.integers(8, len(data) + 1) - 1] ^= 1 << rng.integers(8)
        try:
            read_program(bytes(data))
        except NpucError as error:
            assert "fails" not in str(error)
