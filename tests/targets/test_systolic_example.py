"""The example target works as a package of its own, with no edit to npuc."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from helpers.paths import DIGITS, ROOT, command, shared
from helpers.reference import invoke, litert, random_inputs
from npuc.runtime import sync

TINY = ("kws_int8", "ic_resnet8_int8", "vww_int8", "ad_int8", "sww_int8")


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """An environment in which the package is installed. Building in place would leave litter."""
    folder = tmp_path_factory.mktemp("systolic")
    source = shutil.copytree(ROOT / "examples/systolic", folder / "source")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site"]
    result = subprocess.run([*install, source], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return os.environ | {"PYTHONPATH": str(folder / "site")}


def test_it_agrees_with_litert_on_mlperf_tiny(env):
    line = [sys.executable, shared("tools/check_models.py"), "--target", "systolic"]
    line += [shared(f"models/{name}.tflite") for name in TINY]
    result = subprocess.run(line, capture_output=True, text=True, env=env, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "5 of 5 agree" in result.stdout


def test_its_program_for_the_digits_runs_where_the_package_is_absent(env, tmp_path):
    enf = tmp_path / "digits.enf"
    result = command("npuc", "compile", DIGITS, "--target-npu", "systolic", "-o", enf, env=env)
    assert result.returncode == 0, result.stderr
    with sync.create_runner(enf) as runner:
        inputs = random_inputs(runner.inputs, np.random.default_rng(0))
        np.testing.assert_equal(runner.run(inputs), invoke(litert(DIGITS.read_bytes()), inputs))
        estimate = runner.estimate()
    assert (estimate.target, estimate.npu_mac_share) == ("systolic", 1)


POOLS = """graph.model do {
  %x = graph.input "x" : tensor<1x4x4x2xQ>
  %a = graph.max_pool %x {size = [2, 2]} : tensor<1x3x3x2xQ> from "square"
  %b = graph.max_pool %a {size = [1, 3]} : tensor<1x3x1x2xQ> from "flat"
  graph.output "y" %b
}""".replace("Q", "!graph.quant<i8, 0.5, 0>")


def test_its_rule_sends_a_layer_to_the_host(env, tmp_path):
    (model := tmp_path / "pools.mlir").write_text(POOLS)
    result = command("npuc", "estimate", model, "--target-npu", "systolic", "--json", env=env)
    layers = json.loads(result.stdout)["layers"]
    assert [(x["name"], x["reason"]) for x in layers if x["device"] == "host"] == [
        ("flat", "Systolic takes the maximum over square windows, not over 1x3")
    ]
