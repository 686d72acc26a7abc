"""What the cache gives back, and when a compilation must not use it."""

import json
import os
import shutil
import sys

import pytest

from helpers.graphs import IDENTITY
from helpers.onnx_models import scaling_model
from helpers.paths import DIGITS, ROOT, command
from npuc.compiler import Options, compile
from npuc.compiler.cache import CacheEntry
from npuc.quantizer import Ranges
from npuc.support import plugins
from npuc.support.errors import NpucError, NpucWarning


def test_a_hit_gives_the_same_bytes_and_imports_no_compiler(tmp_path):
    model = scaling_model(tmp_path / "m.onnx", 2)
    with pytest.warns(NpucWarning, match="the model is float"):
        expected = compile(model, machine={"clock_mhz": 500})
    line = ["-X", "importtime", shutil.which("npuc", path=os.path.dirname(sys.executable))]
    line += ["compile", model, "-v", "--set", "clock_mhz=500"]
    result = command("python", *line, cwd=tmp_path)
    assert (tmp_path / "output.enf").read_bytes() == expected
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "npuc.compiler.cache" in imported
    assert not imported & {"xdsl", "onnx", "numpy"}
    assert "warning: the model is float" in result.stderr
    assert "; it runs on the host" in result.stderr


def test_reports_are_written_when_the_program_is_cached(tmp_path, hits):
    assert [hits(DIGITS), hits(DIGITS, target_npu="warboy-2pe")] == [False, True]
    compile(DIGITS, dot_graph=tmp_path / "g.dot", analyze_memory=tmp_path / "m.json")
    assert "digraph" in (tmp_path / "g.dot").read_text()
    assert json.loads((tmp_path / "m.json").read_text())


def test_the_key_covers_the_model_the_options_and_the_machine(tmp_path, hits):
    machine = tmp_path / "machine.yaml"
    assert [hits(), hits(), hits(IDENTITY.replace(b"1x4", b"1x5"))] == [False, True, False]
    for options in ({"target_npu": "axon"}, {"batch_size": 2}, {"machine": {"clock_mhz": 9}}):
        assert [hits(**options), hits(**options)] == [False, True]
    for clock in (100, 200):
        machine.write_text(f"version: 1\ntarget: axon\nset:\n  clock_mhz: {clock}\n")
        assert [hits(machine_file=machine), hits(machine_file=machine)] == [False, True]


@pytest.mark.filterwarnings("ignore:the model is float")
def test_the_key_covers_external_data(tmp_path, hits):
    model = scaling_model(tmp_path / "m.onnx", 2)
    assert [hits(model), hits(model)] == [False, True]
    before = model.read_bytes()
    assert scaling_model(model, 3).read_bytes() == before
    assert [hits(model), hits(model)] == [False, True]
    with pytest.raises(NpucError, match="must be given by its path"):
        compile(before)


def test_the_key_covers_a_saved_models_variables(tmp_path):
    def key():
        return CacheEntry(str(tmp_path), b"saved model", Options())._key

    (tmp_path / "variables").mkdir()
    keys = []
    for content in "aab":
        (tmp_path / "variables/variables.data-00000-of-00001").write_text(content)
        keys.append(key())
    assert keys[0] == keys[1] != keys[2]


def test_the_key_covers_a_file_that_a_pass_reads(tmp_path, hits):
    model = b"""graph.model do {
      %x = graph.input "x" : tensor<1x4xf32>
      %y = graph.add %x, %x {layer = "y"} : tensor<1x4xf32>
      graph.output "y" %y
    }"""
    passes = f'graph-quantize{{ranges="{tmp_path}/r.json"}}'
    for most in (1, 5):
        Ranges({"x": (0, most), "y": (0, 2 * most)}).save(tmp_path / "r.json")
        assert [hits(model, passes=passes, target_ir="graph") for _ in "ab"] == [False, True]


def test_edited_source_never_meets_a_stale_entry(tmp_path):
    """In a pass, in a target's data, in a new folder, and while the process runs."""
    site = tmp_path / "site"
    for name in os.listdir(ROOT):
        if (ROOT / name / "__init__.py").exists():
            shutil.copytree(ROOT / name, site / "npuc" / name, ignore=shutil.ignore_patterns("c"))
    (site / "npuc/__init__.py").touch()
    (site / "npuc/novel").mkdir()
    script = (
        "import sys; from npuc.compiler.cache.code import code_digest\n"
        "[open(name, 'a').write(' ') for name in sys.argv[1:]]; print(code_digest())"
    )

    def digest(*edited_meanwhile):
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
        return command("python", "-c", script, *edited_meanwhile, cwd=tmp_path, env=environment)

    digests = [digest().stdout]
    assert digest().stdout == digests[0] != ""
    edits = "passes/graph/fuse.py targets/axon/fitted.json novel/__init__.py novel/more.py"
    for name in edits.split():
        with open(site / "npuc" / name, "a") as file:
            file.write("\n")
        digests.append(digest().stdout)
    assert len(set(digests)) == len(digests)
    assert "fuse.py has changed since" in digest(site / "npuc/passes/graph/fuse.py").stderr


@pytest.mark.parametrize("published", [False, True])
def test_a_compilation_that_uses_a_plugin_is_not_cached(tmp_path, published):
    """The pass reads an environment variable, which no key could cover."""
    (tmp_path / "m.mlir").write_bytes(IDENTITY)
    (tmp_path / "mine.py").write_text(
        "import dataclasses, os, xdsl.passes, npuc.plugins\n"
        + "@npuc.plugins.add_pass\n" * (not published)
        + "@dataclasses.dataclass(frozen=True)\n"
        "class Note(xdsl.passes.ModulePass):\n"
        "    name = 'note'\n"
        "    def apply(self, ctx, op):\n"
        "        open('log', 'a').write(os.environ['NOTE'])"
    )
    if published:
        (tmp_path / "mine-1.dist-info").mkdir()
        (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[npuc.passes]\nnote=mine:Note")

    def run(flags, note=""):
        environment = os.environ | {"NOTE": note, "PYTHONPATH": str(tmp_path)}
        result = command("npuc", "compile", "m.mlir", "-v", *flags, cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stderr
        return result.stderr

    flags = ["--insert-after=graph-fuse=note", *["--load=mine.py"] * (not published)]
    assert all("the plugin mine.py is in use" in run(flags, note) for note in "12")
    assert (tmp_path / "log").read_text() == "12"
    assert ["found in the cache" in run([]) for _ in "12"] == [False, True]


def test_a_plugin_without_a_file_turns_the_cache_off(hits, folder):
    plugins.add_plugin("pass", "from-a-notebook", object())
    assert [hits(), hits(), folder.exists()] == [False, False, False]


def test_the_cache_can_be_turned_off(hits, folder, monkeypatch):
    assert [hits(no_cache=True), folder.exists()] == [False, False]
    assert [hits(), hits(no_cache=True)] == [False, False]
    monkeypatch.setenv("FC_CACHE_ENABLED", "0")
    assert not hits()
