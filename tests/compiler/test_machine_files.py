"""Machine files and settings: what they mean, and what a wrong one is told."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from helpers.paths import DIGITS, FIXTURES, TARGETS
from helpers.reference import assert_equals_litert, build
from helpers.tflite_models import Model, branching_network
from npuc import plugins
from npuc.analysis.machine_checks import builtin_kernels, limit_names
from npuc.compiler import compile
from npuc.compiler.options.machine_file import describe_machine, resolve_machine
from npuc.isa.enf import read_enf
from npuc.passes.target import Target, load_target
from npuc.support.errors import NpucError, UsageError
from npuc.support.parsing.documents import parse_setting
from npuc.support.plugins import Scope

SMALL = FIXTURES / "machine1/small.yaml"
TEXT = SMALL.read_text()
HEAD = "version: 1\ntarget: warboy\n"
MAC = "engines.pe0.units.mac"


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "m.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def machine_of(path, *settings):
    return load_target(*resolve_machine(None, path, dict(map(parse_setting, settings)))).machine


def refusal(path):
    with pytest.raises(NpucError) as caught:
        resolve_machine(None, path, {})
    assert "\n" not in str(caught.value)
    return str(caught.value).removeprefix(f"{path}:")


@pytest.mark.parametrize("target", TARGETS)
def test_an_unchanged_file_gives_the_same_bytes(target, file):
    path = file(describe_machine(target))
    assert resolve_machine(None, path, {}) == (target, {})
    assert compile(DIGITS, machine_file=path) == compile(DIGITS, target_npu=target)


def test_a_file_of_differences_can_be_written_out_whole(file):
    path = file(f"{HEAD}set:\n  clock_mhz: 500\n")
    whole = describe_machine(None, {"memories.sram.size": 4096}, path)
    assert whole == describe_machine("warboy", {"clock_mhz": 500, "memories.sram.size": 4096})
    assert "clock_mhz: 500" in whole


def test_a_setting_that_changes_nothing_gives_the_same_bytes():
    assert compile(DIGITS, machine={"clock_mhz": 2000}) == compile(DIGITS)


def test_one_edit_is_one_override(file):
    path = file(describe_machine("warboy").replace("size: 16MiB", "size: 32MiB"))
    assert resolve_machine("warboy", path, {}) == ("warboy", {"memories.sram.size": 32 << 20})


def test_a_file_of_version_1_opens_and_runs():
    machine = machine_of(SMALL)
    assert (machine.name, machine.clock_mhz) == ("Small", 500)
    assert {name: m.size for name, m in machine.memories.items()} == {
        "dram": 1 << 30,
        "sram": 32 << 10,
    }
    assert list(machine.engines) == ["array", "cpu", "dma"]
    limits = {"conv": {"filter height": 3, "stride": 2}, "dense": {}}
    assert machine.engines["array"].units["mac"].kernels == limits
    estimate = assert_equals_litert(branching_network(), targets=["warboy"], machine_file=SMALL)
    assert estimate.engines["array"]
    assert 0 < estimate.npu_mac_share < 1


@pytest.mark.parametrize("stage", ["dfg", "cdfg", "gir", "lir"])
def test_the_machine_survives_ir_text(stage):
    options = {"machine_file": SMALL, "machine": {"name": 'Sm"all 层', "clock_mhz": 1e-5}}
    enf = compile(DIGITS, **options)
    assert compile(compile(DIGITS, target_ir=stage, **options)) == enf
    assert read_enf(enf).machine == machine_of(SMALL, "name='Sm\"all 层'", "clock_mhz=1e-5")


@pytest.mark.parametrize("name", ["Small", "null", "12", "a: b #c", "1-D", "x ", "层 👩‍🔬"])
def test_a_changed_machine_is_described_as_it_is(name, file):
    target, overrides = resolve_machine(None, SMALL, {"name": name})
    path = file(describe_machine(target, overrides))
    assert resolve_machine(None, path, {}) == (target, overrides)


def test_settings_add_and_remove_every_kind_of_part():
    settings = [
        "memories.l2={size: 1MiB, bandwidth: 64}",
        "engines.shuffle=null",
        "engines.tables={device: npu, reads: [sram], writes: [sram], units: {}}",
        "engines.tables.units.table={cost: {kind: lanes, lanes: 4}, kernels: {lookup: {}}}",
        "engines.tables.units.table.kernels.lookup=null",
        f"{MAC}.kernels.matmul=null",
        f"{MAC}.kernels.conv.dilation=null",
        f"{MAC}.kernels.conv.filter height=3",
        f"{MAC}.cost={{kind: lanes, lanes: 9}}",
    ]
    enf = build(DIGITS, "warboy", machine=dict(map(parse_setting, settings)))
    machine = read_enf(enf).machine
    mac = machine.engines["pe0"].units["mac"]
    assert machine.memories["l2"].size == 1 << 20
    assert "shuffle" not in machine.engines
    assert machine.engines["tables"].units["table"].kernels == {}
    assert "matmul" not in mac.kernels
    assert mac.kernels["conv"] == {"group count": 128, "filter height": 3}
    assert (mac.cost.kind, mac.cost.lanes) == ("lanes", 9)


def test_settings_come_after_the_file_and_may_undo_it(file):
    path = file(HEAD + "set:\n  memories.l2: {size: 1, bandwidth: 1}\n  clock_mhz: 5\n")
    changes = resolve_machine(None, path, {"memories.l2": None, "clock_mhz": 7})
    assert changes == ("warboy", {"clock_mhz": 7})


def test_an_alias_copies_an_engine(file):
    text = TEXT.replace("    array:\n", "    array: &array\n")
    machine = machine_of(
        file(text.replace("  npu: {", "    a.2: {<<: *array, reads: *both}\n  npu: {"))
    )
    assert machine.engines["a.2"].units == machine.engines["array"].units
    assert machine.engines["a.2"].reads == ("dram", "sram")


@pytest.mark.parametrize("size", ["2MiB", 2.0**21, np.int64(1 << 21)])
def test_python_may_give_a_size_in_any_form(size):
    _, changes = resolve_machine("warboy", None, {"memories.sram.size": size})
    assert repr(changes) == "{'memories.sram.size': 2097152}"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e6", 1_000_000),
        ("1.5E+3", 1500),
        ("2.5e-1", 0.25),
        ("010", 10),
        ("0x100", 256),
        ("1_000", 1000),
        ("32MiB", 32 << 20),
        ("1.5 kib", 1536),
        ("64B", 64),
        ("1.000", 1.0),
        ("on", "on"),
        ("False", False),
        ("[a, b]", ["a", "b"]),
    ],
)
def test_values_read_as_people_mean_them(text, value):
    assert repr(parse_setting(f"a.b = {text}")) == repr(("a.b", value))


@pytest.mark.parametrize("text", ["a", "a=", "=1", "a=[1", "a=32MB", "a=1,024", 'a="\\U99999999"'])
def test_a_malformed_setting_is_bad_usage(text):
    with pytest.raises(UsageError, match="the setting"):
        parse_setting(text)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace(": ", ":\t").replace("\n", "\t\n"),
        TEXT.replace("  ", "\N{NO-BREAK SPACE} "),
        f"---\n{TEXT}...\n",
    ],
    ids=["bom", "utf-16", "crlf", "tabs between tokens", "no-break spaces", "markers"],
)
def test_a_file_means_the_same_however_it_is_saved(content, file):
    assert machine_of(file(content)) == machine_of(SMALL)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2", "version: it is 2; this npuc reads up to version 1"),
        ("version: 1", "version: '1'", "version: it must be a whole number"),
        ("warboy", "warbot", "target: unknown target 'warbot'; did you mean 'warboy'"),
        ("set:", "sett:", "sett: unknown key 'sett'; did you mean 'set'"),
        ("size: 1GiB", "sise: 1GiB", "memories.dram.sise: .*did you mean 'size'"),
        ("size: 1GiB, ", "", "memories.dram: size is missing"),
        ("1GiB", "1GB", "memories.dram.size: '1GB' could count in .*; write 1GiB"),
        ("1GiB", "1.024", "memories.dram.size: expected an integer, not 1.024"),
        ("1GiB", "-1", "memories.dram.size: size is -1; it must be positive"),
        ("5e2", "1,5", "clock_mhz: '1,5' is ambiguous"),
        ("5e2", "!!python/name:os.getcwd", "the tag .* has no meaning"),
        ("stride: 2", "strde: 2", "kernels.conv.strde: unknown limit .*did you mean 'stride'"),
        ("stride: 2", "stride: -2", "conv.stride: the limit is -2"),
        ("dense: {}", "dence: {}", "kernels.dence: unknown kernel .*did you mean 'dense'"),
        ("dense: {}", "dense: {stride: 1}", "unknown limit 'stride'; choose from batch, input"),
        ("dense: {}", "add: {}", "add runs on a vector unit, not on a mac unit"),
        ("dense: {}", "dense:", "kernels.dense: it has no value"),
        ("dense: {}", "conv: {}", "kernels.conv: it is given twice, first on line 34"),
        ("kind: array", "kind: aray", "cost.kind: unknown kind .*did you mean 'array'"),
        ("kind: array, ", "", "mac.cost: kind is missing"),
        ("[int8]", "[]", "types: it is empty"),
        ("        mac:", "        macs:", "units.macs: unknown unit .*did you mean 'mac'"),
        ("reads: [sram]", "reads: [srams]", "engines.array.reads: unknown memory .*'sram'"),
        ("reads: [sram]", "reads: [dram]", "engines.array.reads: it lacks the working memory"),
        ("spill: dram", "spill: sram", "npu.spill: it is the working memory"),
        ("    array:", "    a=b:", "engines.a=b: a name is"),
        ("  name: Small", "\tname: Small", "the line is indented with a tab"),
        ("name: Small", 'name: "Small', "not valid YAML"),
        ("name: Small", 'name: "a\\nb"', "name: it must be one line"),
        ("name: Small", "name: \0", "the character 0x0 is not text"),
        ("32KiB", "0", "memories.sram.size: size is 0"),
        ("memories.sram.size", "memories.srm.size", "memories.srm: unknown table .*'sram'"),
        ("memories.sram.size: 32KiB", "engines.dmx: null", "engines.dmx: cannot remove"),
        ("memories.sram.size", "clock_mhz.size", "clock_mhz: it is a value, not a table"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mistake_is_named_with_its_line(old, new, message, newline, file):
    line = TEXT[: TEXT.index(old)].count("\n") + 1
    path = file(TEXT.replace(old, new, 1).replace("\n", newline))
    assert re.match(f"{line}: .*{message}", refusal(path))


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a machine file"),
        (HEAD, "neither machine nor set"),
        (HEAD + "set: [1]", "set: it must be a table"),
        ("set: {}", "version is missing"),
        (HEAD + "machine: {clock_mhz: 1}", "3: machine: name is missing"),
        (TEXT + "---\n" + TEXT, "expected a single document"),
        (b"a: 1\n# caf\xe9\n", "2: this is not UTF-8"),
        (BOMB, "with its aliases it has more than 50,000 values"),
        ("a: &a [*a]", "aliases nest values more than 32 deep"),
        ("a: &a {<<: *a}", "aliases nest values more than 32 deep"),
        ("[" * 100_000, "nested more than 32 deep"),
        ("#" * 300_000, "above the limit of 262,144 bytes"),
        ("[a]: 1", "a key must be a name"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_machine_file_is_refused(content, message, file):
    assert message in refusal(file(content))


def test_a_file_for_another_target_is_refused():
    with pytest.raises(NpucError, match=r"small\.yaml:2: target: the file is for warboy, not axon"):
        resolve_machine("axon", SMALL, {})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (f"{MAC}.kernels.conv.strde=1", "conv.strde: unknown limit 'strde'; did you mean 'stride'"),
        ("engines.load=null", "no engine of Warboy moves data from host to sram, as inputs must"),
        ("engines.download=null", "from sram to host, as outputs must move"),
        ("engines.load.units.transfer.kernels={}", "it needs copy, to move inputs"),
        ("engines.host=null", "the machine needs a host engine"),
        ("engines.host.units.host.types=[int8]", "any layer may fall back here"),
        ("engines.pe0.device=host", "an engine of the host cannot have a mac unit"),
        ("engines.pe0.units.table.kernels.lookup={}", "the unit takes every kernel"),
        ("memories.l2.size=1", "to add one, set it to a whole table"),
        ("memories.dram=null", "unknown memory 'dram'"),
    ],
)
@pytest.mark.parametrize("target", [None, "warboy"])
def test_a_machine_that_cannot_work_is_refused(setting, message, target):
    with pytest.raises(NpucError, match=message):
        compile(DIGITS, target_npu=target, machine=dict([parse_setting(setting)]))


def test_the_names_of_limits_are_those_that_kernels_measure(monkeypatch):
    """A new `measures` needs its row in the table, and a row must hold what is measured."""
    assert all(limit_names(kernel) for kernel in builtin_kernels().values())
    measured = {}
    for kind in builtin_kernels().values():

        def spy(self, inputs, output, original=kind.measures):
            sizes = original(self, inputs, output)
            measured.setdefault(type(self), set()).update(sizes)
            return sizes

        monkeypatch.setattr(kind, "measures", spy, raising=False)
    build(branching_network(), "axon")
    monkeypatch.undo()
    assert len(measured) >= 5
    for kind, names in measured.items():
        assert names <= set(limit_names(kind)), kind.name


@pytest.mark.parametrize("kind", ["none", "own", "listed"])
def test_the_limits_of_a_custom_operator_are_spelt_right(kind, file):
    @dataclass(frozen=True)
    class Twice(plugins.CustomOperator):
        name, unit = "acme.Twice", "vector"
        limit_names = ("length",) * (kind == "listed")

        def infer(self, inputs):
            return inputs[0]

        if kind != "none":

            def measures(self, inputs, output):
                return {"length": output.shape[2]}

    m = Model()
    x = m.input((1, 1, 9, 1), "int8", 0.5)
    y = m.op("CUSTOM", [x], m.like(x))
    m.model.operatorCodes[-1].customCode = Twice.name
    right = "width" if kind == "none" else "length"

    def reason(limit, most):
        path = "engines.pe0.units.vector.kernels.acme\\.Twice"
        machine = file(f"version: 1\ntarget: open\nset:\n  {path}: {{{limit}: {most}}}\n")
        return read_enf(build(m.build(y), None, machine_file=machine)).layers[0].reason

    with Scope():
        plugins.add_operator(Twice)
        plugins.add_target("open", Target(machine=load_target("warboy").machine))
        assert f"{right} 9 is above" in reason(right, 8)
        assert reason(right, 9) == ""
        assert "width 9 is above" in reason("width", 8)
        with pytest.raises(NpucError, match=f"unknown limit '{right}s'; did you mean '{right}'"):
            reason(f"{right}s", 8)
