import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from helpers.reference import build
from helpers.tflite_models import Model, branching_network

STAGES = ["graph", "dfg", "cdfg", "gir", "lir", "enf"]
pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def drawn_text(model, stage, folder, target="warboy-2pe"):
    build(model, target, target_ir=stage, dot_graph=folder / "g.dot")
    result = subprocess.run(["dot", "-Tsvg", folder / "g.dot"], capture_output=True, check=True)
    assert not result.stderr
    return [node.text for node in ElementTree.fromstring(result.stdout).findall(".//{*}text")]


@pytest.mark.parametrize("stage", STAGES)
def test_graphviz_draws_every_stage(stage, tmp_path):
    lines = drawn_text(branching_network(), stage, tmp_path, "axon")
    for kernel in ("depthwise_conv", "max_pool", "softmax", "input", "output"):
        assert any(kernel in line for line in lines)
    assert ("host" in lines) == (stage in ("dfg", "cdfg"))


@pytest.mark.parametrize("name", ['a"];x[label="b', "<b>&amp;</b>", "\\N\\l\\", '\\"', "层{a|b}"])
@pytest.mark.parametrize("stage", ["graph", "lir"])
def test_layer_names_stay_text(name, stage, tmp_path):
    m = Model()
    y = m.op("RELU", [m.input((4,), "int8", 1.0)], m.tensor((4,), "int8", 0.5, name=name))
    assert name in drawn_text(m.build(y), stage, tmp_path)
