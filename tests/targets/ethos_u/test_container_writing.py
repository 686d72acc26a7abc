"""The files that npuc writes for TFLite Micro."""

import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_micro.python.tflite_micro import runtime

from helpers.containers import Edited, in_micro, in_npuc, samples_for
from helpers.modules import streaming
from helpers.paths import DIGITS, FIXTURES, command
from helpers.reference import assert_same, build, invoke, litert
from helpers.single_operators import single_operator
from helpers.tflite_models import Model, lstm, weighted_layer
from helpers.vela import vela
from npuc.compiler import compile
from npuc.compiler.scan import scan
from npuc.dialects.text import print_module
from npuc.isa.formats import read_program
from npuc.isa.tflite.schema import read_metadata, read_schema
from npuc.runtime import estimate
from npuc.support.errors import MissingPackage, NpucError, NpucWarning, OutOfWorkingMemory
from npuc.targets.ethos_u.container.file import Container
from npuc.targets.ethos_u.selection.lstm import MOST_STEPS

TARGET = "ethos-u55-128"


def in_litert(model, samples):
    interpreter = litert(model)
    return [y for sample in samples for y in invoke(interpreter, sample)]


@cache
def mixed():
    """An input and a result that wait in the arena while the CPU and the NPU take turns."""
    m, rng = Model(), np.random.default_rng(0)
    image, late = (
        m.input((1, 6, 5, 8), "float32", name="image"),
        m.input((1, 6, 5, 8), "int8", 0.1, 3),
    )
    x = m.op("QUANTIZE", [image], m.tensor((1, 6, 5, 8), "int8", 0.01))
    early = weighted_layer(m, rng, x, "conv", 8, (3, 3))
    real = m.op("DEQUANTIZE", [early], m.tensor(m.shape(x), "float32"))
    real = m.op("ADD", [real, m.constant(rng.normal(size=8).astype("f"))], m.like(real), "Add")
    x = m.op("QUANTIZE", [real], m.tensor(m.shape(x), "int8", 0.05))
    x = weighted_layer(m, rng, m.op("ADD", [x, late], m.like(late), "Add"), "depthwise", 8, (3, 3))
    y = m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32", name="real"))
    m.signature("classify", {"pixels": image, "offset": late}, {"scores": y, "features": early})
    return m.build(y, early)


def with_stand_ins(file, scratch=1024):
    """For a Micro without the Ethos-U kernel. A section becomes a NEG of a spare number, which
    ignores its further tensors, after a RESHAPE for each plain copy that the section makes.

    Before each operator, one more fills `scratch` bytes where Micro's planner sees room."""
    edited, streams = Edited(file), Container(file).streams
    for position, (_, stream) in reversed(streams.items()):
        section, copies = edited.graph.operators[position], []
        for views in ((*work.inputs, *work.outputs) for work in stream):
            if [(x.memory, x.end - x.start) for x in views] == [("arena", views[0].bytes)] * 2:
                source, copy = (edited.tensor(x.bytes, offset=x.address) for x in views)
                copies.append(edited.operator("RESHAPE", [source], [copy]))
        a, b = (edited.tensor(1, "FLOAT32") for _ in range(2))
        outputs = () if section.outputs is None else section.outputs
        stand_in = edited.operator("NEG", [a, *section.inputs], [b, *outputs])
        edited.graph.operators[position : position + 1] = [*copies, stand_in]
    for position in reversed(range(1, len(edited.graph.operators))) if scratch else ():
        noise, filled = (edited.tensor(scratch // 4, "FLOAT32") for _ in range(2))
        edited.graph.operators.insert(position, edited.operator("NEG", [noise], [filled]))
    return edited.pack()


def micros_arena(file, capfd):
    runtime.Interpreter.from_bytes(file, arena_size=1 << 22).print_allocations()
    return int(re.search(r"allocation head (\d+) bytes", capfd.readouterr().err)[1])


def test_the_file_has_the_ports_and_the_values_of_its_model():
    file, source = build(mixed(), TARGET), read_schema(mixed())
    written = read_schema(file)

    def ports(model):
        (graph,), (signature,) = model.subgraphs, model.signatures
        numbers = (
            *graph.inputs,
            *graph.outputs,
            *signature.inputs.values(),
            *signature.outputs.values(),
        )
        tensors = (graph.tensors[n] for n in numbers)
        facts = [(x.name, x.shape, x.dtype, *x.scales, *x.zero_points) for x in tensors]
        return facts, signature.key, [*signature.inputs, *signature.outputs]

    assert ports(written) == ports(source)
    kinds = ["QUANTIZE", "ethos-u", "DEQUANTIZE", "ADD", "QUANTIZE", "ethos-u", "DEQUANTIZE"]
    assert [operator.name for operator in written.subgraphs[0].operators] == kinds
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_micro(mixed(), samples), tolerance=0)


@pytest.mark.parametrize("changes", [{}, {"npu.constants": "sram", "clock_mhz": 400}])
def test_reading_the_file_gives_the_program_back(changes, tmp_path):
    options = {"target_npu": TARGET, "machine": changes, "batch_size": 1}
    file, enf = (compile(mixed(), output=tmp_path / x, **options) for x in ("m.tflite", "m.enf"))
    ours, common = read_program(file), read_program(enf)
    for field in ("machine", "layers", "batch", "vendor_like", "working_bytes"):
        assert getattr(ours, field) == getattr(common, field)
    work = [[(x.name, x.instructions, x.macs) for x in estimate(y).layers] for y in (file, enf)]
    assert work[0] == work[1]
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_npuc(enf, samples), tolerance=0)
    assert len(read_metadata(file)["npuc.ethos-u"]) < 400


def test_region_0_holds_only_what_the_npu_reads():
    container = Container(build(mixed(), TARGET))
    (size,) = {section.regions[0].size for section in container.sections.values()}
    read = np.zeros(size, bool)
    for _, stream in container.streams.values():
        for view in (x for work in stream for x in work.inputs if x.memory == "constants"):
            read[view.start : view.end] = True
    assert read[::16].all()


def test_micro_plans_the_arena_as_the_file_says(capfd):
    file = build(mixed(), TARGET)
    spare = 3 * 16  # The numbers that the stand-ins negate.
    assert (
        micros_arena(with_stand_ins(file, 0), capfd) == estimate(file).peak_activation_bytes + spare
    )


def test_vela_reads_the_file():
    assert vela(build(mixed(), TARGET)) is not None


def floats():
    """Its power becomes several operators, with temporaries between them."""
    m = Model()
    x, other = m.input((1, 300), "float32"), m.input((1, 100), "float32")
    kept = m.op("NEG", [other], m.like(other))
    power = m.op("POW", [x, m.constant(np.float32(7))], m.like(x))
    return m.build(m.op("ABS", [power], m.like(x)), kept, other, kept)


def test_a_file_for_the_cpu_alone_runs_in_micro(capfd):
    file = build(floats(), TARGET)
    assert not Edited(file).sections()
    samples = samples_for(file)
    assert_same(in_micro(file, samples), in_litert(floats(), samples))
    assert_same(in_npuc(file, samples), in_micro(file, samples), tolerance=0)
    assert micros_arena(file, capfd) == estimate(file).peak_activation_bytes


def test_temporaries_fill_the_arenas_gaps_and_count_against_a_limit(tmp_path):
    m = Model()
    x = m.input((1, 8, 8, 64), "int8", 0.02)
    x = weighted_layer(m, np.random.default_rng(0), x, "conv", 2)
    real = m.op("DEQUANTIZE", [x], m.tensor(m.shape(x), "float32"))
    power = m.op("POW", [real, m.constant(np.float32(7))], m.like(real))
    x = m.op("QUANTIZE", [power], m.like(x))
    model = m.build(m.op("ADD", [x, x], m.like(x), "Add"))
    file, enf = (compile(model, output=tmp_path / x, target_npu=TARGET) for x in ("m", "m.enf"))
    assert estimate(file).peak_activation_bytes == estimate(enf).peak_activation_bytes
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_npuc(enf, samples))
    limit = read_program(build(floats(), TARGET, output=tmp_path / "m.enf")).working_bytes
    with pytest.raises(OutOfWorkingMemory):
        build(floats(), TARGET, memory_limit=limit)


def test_each_slice_is_written_in_its_turn():
    """A later slice may take the room of an earlier one, so they must not become one SPLIT_V."""
    m = Model()
    x, sums = m.input((4, 64), "float32"), []
    for row in range(4):
        part = m.op(
            "SLICE", [x, m.integers([0, 16 * row]), m.integers([4, 16])], m.like(x, (4, 16))
        )
        sums.append(m.op("SUM", [part, m.integers([1])], m.like(x, (4,)), "Reducer"))
    samples = samples_for(file := build(model := m.build(*sums), TARGET))
    assert_same(in_micro(file, samples), in_litert(model, samples))


def test_micros_planner_spares_what_a_section_leaves_for_the_caller():
    m = Model()
    x = m.input((1, 1, 8, 16), "int8", 0.02)
    joined = m.op("CONCATENATION", [x, x, x], m.like(x, (1, 3, 8, 16)), "Concatenation", axis=1)
    rest = m.op(
        "SLICE",
        [joined, m.integers([0, 1, 0, 0]), m.integers([1, 1, 2, 16])],
        m.like(x, (1, 1, 2, 16)),
    )
    real = m.op("DEQUANTIZE", [rest], m.tensor(m.shape(rest), "float32"))
    model = m.build(joined, m.op("POW", [real, m.constant(np.float32(7))], m.like(real)))
    samples = samples_for(file := build(model, TARGET))
    assert Edited(file).sections()
    assert_same(in_micro(with_stand_ins(file), samples), in_litert(model, samples))


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (lstm("float32"), "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        (lstm("int8", batch=1, steps=MOST_STEPS + 1), "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        (streaming("float32"), "READ_VARIABLE"),
    ],
    ids=["float lstm", "int8 lstm", "uneven first state"],
)
def test_state_lasts_in_micro(model, kind):
    file = build(model, TARGET)
    assert kind in [operator.kind for operator in read_schema(file).subgraphs[0].operators]
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_litert(model, samples))
    assert_same(in_micro(with_stand_ins(file), samples), in_micro(model, samples), tolerance=0)


@pytest.mark.parametrize(
    "model", [streaming("int8"), lstm("float32", peepholes=True)], ids=["npu", "foreign"]
)
def test_other_state_lasts(model):
    samples = samples_for(file := build(model, TARGET))
    assert_same(in_npuc(file, samples), in_litert(model, samples))


def test_a_layer_that_rounds_otherwise_on_the_cpu_gets_a_warning():
    module, *_ = single_operator("average_pool dilated", "qint8")
    with pytest.warns(NpucWarning, match="on the CPU it rounds as TFLite Micro does"):
        compile(print_module(module).encode(), target_npu=TARGET)


def arg_max(depth):
    m = Model()
    x, y = m.input((1, 5, depth), "int8", 0.1), m.tensor((1, 5), "int64")
    return m.build(m.op("ARG_MAX", [x, m.integers(2)], y, "ArgMax", outputType=4))


def test_indices_of_int64_leave_nothing_to_the_cpu():
    edited = Edited(file := compile(arg_max(21), target_npu=TARGET))
    assert edited.sections() == edited.graph.operators
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_litert(arg_max(21), samples))


def test_an_operator_that_micro_lacks_gets_a_warning():
    with pytest.warns(NpucWarning, match="Micro cannot run: ARG_MAX from int8 to int64"):
        compile(arg_max(200), target_npu=TARGET)


def test_outputs_that_litert_would_resize_get_their_shapes():
    m, rng = Model(), np.random.default_rng(0)
    anchors = m.constant(rng.uniform(0.2, 0.8, (6, 4)).astype(np.float32))
    inputs = [m.input((1, 6, 4), "float32"), m.input((1, 6, 3), "float32"), anchors]
    outputs = [m.tensor((), "float32") for _ in range(4)]
    m.custom("TFLite_Detection_PostProcess", inputs, outputs)
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 5.0 for axis in "xywh"}
    m.graph.operators[0].customOptions = list(flexbuffers.Dumps(options))
    file = compile(model := m.build(*outputs), target_npu=TARGET)
    samples = samples_for(file)
    assert_same(in_npuc(file, samples), in_litert(model, samples))
    assert_same(in_micro(file, samples), in_litert(model, samples), tolerance=1e-5)


def test_the_command_writes_a_tflite_file_and_spares_its_source(tmp_path):
    (source := tmp_path / "output.tflite").write_bytes(DIGITS.read_bytes())
    done = command("npuc", "compile", source, "--target-npu", TARGET, "-O0", cwd=tmp_path)
    assert done.returncode and "would be overwritten" in done.stderr
    assert source.read_bytes() == DIGITS.read_bytes()
    source.unlink()
    command("npuc", "compile", DIGITS, "--target-npu", TARGET, "-O0", cwd=tmp_path, check=True)
    assert read_program(source.read_bytes()).target == TARGET


def test_a_file_of_version_1_still_opens():
    folder = FIXTURES / "ethos-u1"
    file = (folder / "model.tflite").read_bytes()
    program = read_program(file)
    assert (program.target, program.machine.clock_mhz, program.batch) == ("ethos-u55-256", 400, 1)
    assert [x[:3] for x in program.layers] == [
        ("t1", "quantize", "host"),
        ("t4", "conv", "npu"),
        ("scores", "dequantize", "host"),
    ]
    outputs = in_npuc(file, [[np.load(folder / "input.npy")]])
    assert_same(outputs, [np.load(folder / "expected.npy")], tolerance=0)


@pytest.mark.parametrize(
    ("entry", "message"),
    [(b"\x02", "has version 2; this npuc reads up to version 1"), (b"\x01abc", "entry is damaged")],
)
def test_a_description_that_cannot_be_read_says_so(entry, message):
    edited = Edited((FIXTURES / "ethos-u1/model.tflite").read_bytes())
    edited.metadata(b"npuc.ethos-u").data = np.frombuffer(entry, np.uint8)
    with pytest.raises(NpucError, match=message):
        read_program(edited.pack())


def test_compiling_imports_only_the_weight_encoder_of_velas_package():
    script = f"""
import sys
from npuc.compiler import compile
compile({str(DIGITS)!r}, target_npu={TARGET!r}, optimize_level=0, no_cache=True)
assert {{x for x in sys.modules if x.startswith("ethosu.")}} == {{"ethosu.mlw_codec"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("step", [compile, scan])
def test_a_missing_weight_encoder_names_the_extra(step, monkeypatch):
    m = Model()  # With weights of its own, which no other test has encoded.
    x = m.input((1, 3, 3, 7), "int8", 0.1)
    y = weighted_layer(m, np.random.default_rng(404), x, "conv", 11, (1, 1))
    monkeypatch.setitem(sys.modules, "ethosu.mlw_codec", None)
    with pytest.raises(MissingPackage, match="install npuc with its `ethos-u` extra"):
        step(m.build(y), target_npu=TARGET)
