"""What the embedded runtime costs on QEMU's Cortex-M33. The counts are the same anywhere."""

import re
from importlib import import_module

import numpy as np
import pytest

from helpers.c_programs import succeed
from helpers.paths import ROOT, on_path, shared
from helpers.tflite_models import Model, weighted_layer

with on_path(ROOT / "benchmarks"):
    cortex_m = import_module("cortex_m")


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    succeed("qemu-system-arm", "--version"), succeed("arm-none-eabi-gcc", "--version")
    return cortex_m.compile_executor(tmp_path_factory.mktemp("executor"), "-Os")


def measured(layers, shape, executor, folder):
    m, rng = Model(), np.random.default_rng(0)
    y = m.input(shape, "int8", 0.05, 3)
    for layer in layers:
        y = weighted_layer(m, rng, y, *layer)
    (folder / "m.tflite").write_bytes(m.build(y))
    figures = cortex_m.measure(folder / "m.tflite", executor, folder)
    symbols = succeed("arm-none-eabi-nm", folder / "m.elf").stdout.decode()
    return figures, set(re.findall(r"npuc_kernel_(\w+)", symbols))


def test_dense_layers_link_one_kernel_in_under_10_kb(executor, tmp_path):
    figures, kernels = measured([("dense", 64), ("dense", 8)], (1, 200), executor, tmp_path)
    assert kernels == {"dense"}
    assert 5000 < figures.code < 10_000


def test_separable_convolutions_take_at_most_6_instructions_a_mac(executor, tmp_path):
    layers = [("conv", 32, (3, 3)), ("depthwise", 32, (3, 3)), ("conv", 64, (1, 1))]
    figures, kernels = measured(layers, (1, 20, 18, 8), executor, tmp_path)
    assert kernels == {"conv", "depthwise_conv"}
    assert 1 < figures.instructions / figures.macs <= 6


@pytest.mark.parametrize("name", ["kws_int8", "vww_int8", "ic_resnet8_int8"])
def test_the_manuals_stack_is_the_peak_of_the_tiny_models(name, executor, tmp_path):
    figures = cortex_m.measure(shared(f"models/{name}.tflite"), executor, tmp_path)
    row = re.search(
        rf"\| {name} \| [\d.]+ million \| [\d.]+ \| ([\d,]+) \|",
        (ROOT / "docs/figures.md").read_text(),
    )
    assert figures.instructions / figures.macs <= 6
    assert 0.95 <= figures.stack / int(row[1].replace(",", "")) <= 1
