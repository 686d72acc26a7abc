import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from helpers.paths import DIGITS, command
from helpers.reference import build
from helpers.tflite_models import Model, branching_network
from npuc.frontends import read_module
from npuc.reports.dot import to_dot, write_picture
from npuc.runtime import sync
from npuc.support.errors import NpucError, UsageError

STAGES = ["graph", "dfg", "cdfg", "gir", "lir", "enf"]
HOTTEST = "#f5694d"
pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def draw(dot):
    result = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    assert not result.stderr
    return ElementTree.fromstring(result.stdout)


def drawn(model, stage, folder, target="warboy-2pe", **options):
    build(model, target, target_ir=stage, dot_graph=folder / "g.dot", **options)
    return draw((folder / "g.dot").read_text(encoding="utf-8"))


def lines(element):
    return [node.text.strip() for node in element.findall(".//{*}text")]


def parts(svg, kind):
    return svg.findall(f".//{{*}}g[@class='{kind}']")


def module_of(model, stage="graph"):
    return read_module(build(model, target_ir=stage), "", {})


def relu(name):
    m = Model()
    y = m.op("RELU", [m.input((4,), "int8", 1.0)], m.tensor((4,), "int8", 0.5, name=name))
    return m.build(y)


@pytest.mark.parametrize("stage", STAGES)
def test_graphviz_draws_every_stage(stage, tmp_path):
    svg = drawn(branching_network(), stage, tmp_path, "axon")
    boxes = [lines(box) for box in parts(svg, "node")]
    for kernel in ("depthwise_conv", "max_pool", "softmax", "input", "output"):
        assert any(re.match(rf"(#\d+ )?{kernel}", box[0]) for box in boxes)
    devices = {lines(cluster)[0] for cluster in parts(svg, "cluster")}
    assert devices == (set() if stage == "graph" else {"NPU", "host"})
    assert ("why: Axon leaves softmax to its CPU" in lines(svg)) == (stage != "graph")
    assert all(lines(edge)[0].endswith(" int8") for edge in parts(svg, "edge"))
    layers = sync.create_runner(build(branching_network(), "axon")).estimate().layers
    cycles = sum(layer.cycles for layer in layers)
    assert any(line.startswith(f"Share of the layers' {cycles:,} cycles") for line in lines(svg))
    assert any("no chip has run" in line for line in lines(svg))


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_instructions_pass_the_same_tensors_as_their_kernels(target, tmp_path):
    """`lir` has only tiles, from which the picture works out each whole shape."""
    small = {"memories.sram.size": 2048} if target != "axon" else {}
    kernels, program = (
        drawn(DIGITS, stage, tmp_path, target, machine=small) for stage in ("cdfg", "lir")
    )
    tensors = [{lines(edge)[0] for edge in parts(svg, "edge")} for svg in (kernels, program)]
    assert tensors[1] == tensors[0]
    assert not small or any("tiles of" in line for line in lines(kernels))


@pytest.mark.parametrize(
    ("cycles", "line", "colour"),
    [
        ({"a": 900, "z": 100}, "900 cycles, 90.0%", HOTTEST),
        ({"a": 30, "z": 970}, "30 cycles, 3.0%", "#fed976"),
        ({"b;a": 1, "z": 3}, "1 cycles, 25.0%, once fused", HOTTEST),
        ({"ab": 1}, "a", "white"),
        ({"a": 0}, "a", "white"),
        (None, "a", "white"),
    ],
)
def test_a_layer_is_coloured_by_its_share(cycles, line, colour):
    svg = draw(to_dot(module_of(relu("a")), cycles))
    (box,) = (box for box in parts(svg, "node") if lines(box)[0] not in ("input", "output"))
    assert (lines(box)[-1], box.find(".//{*}path").get("fill")) == (line, colour)
    assert ("15% or more" in lines(svg)) == any((cycles or {}).values())


@pytest.mark.parametrize("stage", ["dfg", "lir"])
def test_a_move_does_not_count_its_layers_cycles_again(stage):
    timed = [x for x in lines(draw(to_dot(module_of(relu("a"), stage), {"a": 5}))) if "100.0" in x]
    assert timed == ["5 cycles, 100.0%, with its move"]


@pytest.mark.parametrize("stage", ["graph", "cdfg", "lir"])
def test_state_flows_to_the_next_run(stage, tmp_path):
    text = b"""graph.model do {
      %x = graph.input "x" : tensor<4xf32>
      %s = graph.state "s" 0.0 : tensor<4xf32>
      %y = graph.add %x, %s : tensor<4xf32> from "sum"
      graph.update %s, %y
      graph.output "y" %y
    }"""
    assert lines(drawn(text, stage, tmp_path, "axon")).count("next run") == 1


@pytest.mark.parametrize("name", ['a"];x[label="b', "<b>&amp;</b>", "\\N\\l\\", '\\"', "层{a|b}"])
@pytest.mark.parametrize("stage", ["graph", "lir"])
def test_layer_names_stay_text(name, stage, tmp_path):
    assert name in lines(drawn(relu(name), stage, tmp_path))


def test_a_fused_name_is_short_in_its_box_and_whole_in_its_tooltip():
    svg = draw(to_dot(module_of(relu(f"first;{'x' * 44};<third>&"))))
    assert "first +2" in lines(svg)
    titles = [a.get("{http://www.w3.org/1999/xlink}title") for a in svg.findall(".//{*}a")]
    assert ["first", "x" * 44, "<third>&"] in [title.split() for title in titles]


@pytest.mark.parametrize(
    ("name", "start"),
    [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")],
)
def test_the_extension_chooses_the_format(name, start, tmp_path):
    write_picture(tmp_path / name, module_of(relu("a")))
    assert (tmp_path / name).read_bytes().startswith(start)


def test_only_rendering_needs_graphviz(tmp_path, monkeypatch):
    module = module_of(relu("a"))
    monkeypatch.setenv("PATH", str(tmp_path))
    write_picture(tmp_path / "g.dot", module)
    with pytest.raises(NpucError, match=r"g\.svg: drawing it needs Graphviz's `dot`"):
        write_picture(tmp_path / "g.svg", module)
    assert [path.name for path in tmp_path.iterdir()] == ["g.dot"]


def test_a_failure_of_graphviz_leaves_the_old_picture(tmp_path, monkeypatch):
    (tmp_path / "dot").write_text("#!/bin/sh\necho half; echo 'no memory' >&2; exit 1\n")
    (tmp_path / "dot").chmod(0o755)
    (tmp_path / "g.png").write_text("old")
    module = module_of(relu("a"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NpucError, match="`dot` failed: no memory"):
        write_picture(tmp_path / "g.png", module)
    assert (tmp_path / "g.png").read_text() == "old"


def ladder(*names):
    """Each layer adds the two tensors before it, so two edges cross any cut."""
    values, steps = ["%x", "%x"], []
    for number, name in enumerate(names):
        steps.append(
            f'%v{number} = graph.add {values[-1]}, {values[-2]} : tensor<4xf32> from "{name}"'
        )
        values.append(f"%v{number}")
    body = '%x = graph.input "x" : tensor<4xf32>', *steps, f'graph.output "y" {values[-1]}'
    return "\n".join(["graph.model do {", *body, "}"]).encode()


def heads(svg):
    return sorted(lines(box)[0] for box in parts(svg, "node"))


@pytest.mark.parametrize("stage", STAGES)
def test_a_range_has_stubs_for_the_edges_that_cross_it(stage, tmp_path):
    svg = drawn(ladder(*"abcdef"), stage, tmp_path, "axon", dot_layers="c:d")
    assert heads(svg) == ["#2 add", "#3 add", "from #0", "from #1", "to #4", "to #5"]
    assert len(parts(svg, "edge")) == 7
    assert lines(svg)[0].endswith("layers #2 to #3 of 6")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1:2", "12"), (":1", "01"), ("5:", "5"), (":", "012345"), ("1", "1"),
        ("call:0", "1"), ("call:0:call:1", "12"), ("call:1:", "2345"), ("bn:p", "34"),
        ("relu;conv:", "345"), ("0", "5"), ("#0:#1", "01"), ("1 : 2", "12"),
    ],
)  # fmt: skip
def test_the_ends_of_a_range_are_names_or_numbers(text, numbers):
    module = module_of(ladder("a", "call:0", "call:1", "conv;bn;relu", "p", "0"))
    found = [x for x in heads(draw(to_dot(module, layers=text))) if not x.startswith(("fr", "to"))]
    ports = ["input"] * (numbers[0] < "2") + ["output"] * ("5" in numbers)
    assert found == [f"#{number} add" for number in numbers] + ports


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:lest", "unknown layer 'lest'; did you mean 'last'"),
        ("1:9", "the layers are #0 to #4; unknown layer '9'"),
        ("", "unknown layer ''"),
        ("last:a", "layer #4 comes after layer #0"),
        ("a:b:c", "can be read in several ways"),
    ],
)
def test_a_bad_range_is_named(text, message):
    with pytest.raises(UsageError, match=message):
        to_dot(module_of(ladder("a", "a:b", "b:c", "c", "last")), layers=text)


def test_a_layer_without_a_name_is_not_offered():
    with pytest.raises(UsageError, match=r"choose from a, b$"):
        to_dot(module_of(ladder("a", "", "b")), layers="7")


def test_both_commands_take_a_range(tmp_path):
    model, flags = tmp_path / "m.mlir", ("--dot-layers", "b:b")
    model.write_bytes(ladder(*"abc"))
    compiling = "npuc", "compile", model, "-o", tmp_path / "m.enf", *flags
    command(*compiling, "--dot-graph", tmp_path / "g.dot")
    printed = command("npuc-opt", model, "-t", "dot", *flags).stdout
    command("npuc-opt", model, "-p", "graph-fold", "--dot-dir", tmp_path / "all", *flags)
    for dot in (printed, *(path.read_text() for path in tmp_path.rglob("*.dot"))):
        assert [x for x in heads(draw(dot)) if x[0] == "#"] == ["#1 add"]
    assert len(list(tmp_path.rglob("*.dot"))) == 2
    for refused in (command(*compiling), command("npuc-opt", model, *flags)):
        assert refused.returncode and "--dot-layers needs" in refused.stderr


def test_prefetching_does_not_renumber_the_layers(tmp_path):
    def numbered(stage):
        svg = drawn(DIGITS, stage, tmp_path, machine={"memories.sram.size": 4096})
        boxes = (lines(box) for box in parts(svg, "node") if lines(box)[0][0] == "#")
        return [box[1] for box in sorted(boxes) if "view" not in box[0]]

    assert numbered("lir") == numbered("cdfg")
