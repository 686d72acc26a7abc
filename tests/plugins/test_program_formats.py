"""Program formats from outside the tree: one that is also valid TFLite, and faulty ones."""

import asyncio
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest

from helpers.paths import DIGITS, command
from helpers.reference import assert_same, invoke, litert, random_inputs
from npuc import analysis, plugins
from npuc.compiler import compile
from npuc.frontends import write_model
from npuc.isa import formats
from npuc.isa.enf import Enf, read_enf, write_enf
from npuc.isa.instructions import Repeat
from npuc.passes.target import load_target
from npuc.plugins import NpucError, ProgramFormat
from npuc.runtime import create_runner, estimate, sync
from npuc.runtime.loading import disassembly
from npuc.serving.discovery import ModelFinder
from npuc.support.errors import NpucWarning
from npuc.support.plugins import Scope, add_plugin

TRAILER = struct.Struct("<I8s")
QUICK = {"target_npu": "chip", "optimize_level": 0}


class Container(ProgramFormat):
    """The host's layers as a TFLite model, with the program behind them."""

    name, suffix = "container", ".tflite"

    def recognises(self, data):
        return data.endswith(b"CONTAINS")

    def emit(self, program, module):
        (host,) = analysis.host_subgraphs(module)
        model = write_model(host.module, "tflite")
        return model + zlib.compress(write_enf(program)) + TRAILER.pack(len(model), b"CONTAINS")

    def decode(self, data):
        start, _ = TRAILER.unpack(data[-TRAILER.size :])
        return read_enf(zlib.decompress(data[start : -TRAILER.size]))


@pytest.fixture
def chip():
    """Makes a target that emits a variant of the format."""

    def add(*emitters, **members):
        plugins.add_program_format(type("Variant", (Container,), members))
        plugins.add_target("chip", replace(load_target("axon"), emitters=emitters or ["container"]))

    with Scope():
        yield add


def test_a_tflite_file_is_told_from_a_model_by_its_content(chip, tmp_path):
    chip()
    data = compile(DIGITS, output=(file := tmp_path / "m.tflite"), **QUICK)
    assert [op["op_name"] for op in litert(data)._get_ops_details()] == ["SOFTMAX"]
    assert formats.detect_format(data).name == "container"
    assert formats.detect_format(DIGITS.read_bytes()) is None
    with sync.create_runner(file) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
        assert_same(runner.run(inputs), expected := invoke(litert(DIGITS.read_bytes()), inputs))

    async def run():
        async with await create_runner(file) as runner:
            return await runner.run(inputs)

    assert_same(asyncio.run(run()), expected)
    assert disassembly(file) == disassembly(DIGITS, **QUICK) != ""
    with pytest.raises(NpucError, match="it is a compiled program already"):
        compile(file)


def test_a_repository_holds_files_of_any_format(chip, tmp_path):
    chip(suffix=".chip")
    compile(DIGITS, output=tmp_path / "digits.chip", **QUICK)
    assert [name for name, _ in ModelFinder([], tmp_path, {}).read()] == ["digits"]


def test_the_machine_of_a_compiled_file_changes_only_if_its_format_says_so(chip):
    chip()
    data, fast = compile(DIGITS, **QUICK), {"clock_mhz": 1000}
    with pytest.raises(NpucError, match="compiled already, so machine cannot apply"):
        estimate(data, machine=fast)

    def decode_for(self, data, changes):
        return replace(x := self.decode(data), machine=x.machine.with_overrides(changes))

    chip(decode_for=decode_for)
    figures = estimate(data, machine=fast)
    assert figures.latency_us == figures.cycles / 1000


def test_a_format_must_record_changes_to_the_machine(chip):
    def decode(self, data):
        return replace(Container.decode(self, data), machine=load_target("axon").machine)

    chip(decode=decode)
    compile(DIGITS, **QUICK)
    with pytest.raises(NpucError, match=r"a \.tflite file cannot record these changes"):
        compile(DIGITS, machine={"clock_mhz": 1000}, **QUICK)


def test_the_cache_never_gives_one_format_for_another(chip, tmp_path, monkeypatch):
    monkeypatch.setenv("FC_CACHE_ENABLED", "1")
    monkeypatch.setenv("FC_CACHE_STORE_URL", str(tmp_path / "cache"))
    monkeypatch.setattr("npuc.compiler.cache.entry.code_digest", lambda: "as if built in")
    emitted = []

    def emit(self, program, module):
        emitted.append(program)
        return Container.emit(self, program, module)

    chip("container", "enf", emit=emit)
    for name in ("a.enf", "b.tflite", "c.enf", "d", "e.tflite"):
        data = compile(DIGITS, output=tmp_path / name, **QUICK)
        assert Enf().recognises(data) == name.endswith(".enf")
    assert len(emitted) == 1


def decoding(run):
    return lambda self, data: replace(x := Container.decode(self, data), run=run(x))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"emit": lambda *_: 1 / 0}, "the program format 'container' fails: ZeroDivisionError"),
        ({"emit": lambda *_: b"other"}, r"emit\(\) must return bytes that recognises\(\) accepts"),
        ({"decode": lambda *_: None}, r"decode\(\) must return a Program, not NoneType"),
        ({"decode": decoding(lambda x: x.run[0])}, "must be tuples of pieces"),
        ({"decode": decoding(lambda x: ((Repeat(0, ()),),))}, "a repeat is issued 0 times"),
        ({"check": lambda *_: {}["key"]}, "the program format 'container' fails: KeyError"),
        ({"suffix": "tflite"}, "needs a `suffix` in lower case"),
        ({"name": "enf"}, "npuc has a program format named 'enf' already"),
        ({"name": "other"}, "unknown program format 'container'; choose from enf, ethos-u, other"),
        ({"decode": ProgramFormat.decode}, "the program format 'container' does not define decode"),
    ],
)
def test_a_faulty_format_gets_one_clear_message(chip, members, message):
    with pytest.raises(NpucError, match=message):
        chip(**members)
        estimate(DIGITS, **QUICK)


@pytest.mark.parametrize(
    ("emitters", "published", "message"),
    [
        ("container", Container, "emitters must be a list of program formats"),
        ((), Container, "emitters must be a list of program formats"),
        (["other"], Container, "'other' has another `name`"),
        (["other"], Container(), "'other' is not a subclass of ProgramFormat"),
    ],
)
@pytest.mark.filterwarnings("ignore:the program format 'other'")
def test_wrong_emitters_are_refused(chip, emitters, published, message):
    add_plugin("program format", "other", published)  # Unchecked, as an entry point is.
    plugins.add_target("chip", replace(load_target("axon"), emitters=emitters))
    with pytest.raises(NpucError, match=message):
        compile(DIGITS, **QUICK)


def test_a_format_that_fails_to_recognise_stops_no_other_file(chip):
    chip(recognises=lambda *_: 1 / 0)
    with pytest.warns(NpucWarning, match="the program format 'container' fails"):
        assert Enf().recognises(compile(DIGITS, optimize_level=0))


def test_running_an_enf_reads_no_entry_points(tmp_path):
    compile(DIGITS, output=(enf := tmp_path / "m.enf"), optimize_level=0)
    script = "import sys; from npuc.runtime import estimate; estimate(sys.argv[1]); "
    script += "from npuc.support import plugins; print(plugins._entry_points.cache_info().misses)"
    done = command("python", "-c", script, enf)
    assert done.stdout == "0\n", done.stderr
