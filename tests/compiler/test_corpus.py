"""Real models, judged by the corpus's own checker."""

import pytest

from helpers.paths import TARGETS, command, shared
from npuc.compiler import compile
from npuc.runtime import sync
from npuc.support.errors import NpucWarning

MODELS = [
    "kws_int8", "ic_resnet8_int8", "vww_int8", "ad_int8", "sww_int8", "micro_speech_int8",
    "hello_world_int8", "mnist_uint8", "mobilenet_v1_025_uint8", "mobilenet_v2_int8",
    "mobilenet_v2_uint8",
]  # fmt: skip


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_the_reference_runtime(name, target):
    checker, model = shared("tools/check_models.py"), shared(f"models/{name}.tflite")
    result = command("python", checker, "--target", target, model)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "macs"),
    [
        ("kws_int8", 2_656_768),
        ("ad_int8", 264_192),
        ("vww_int8", 7_489_664),
        ("ic_resnet8_int8", 12_501_632),
    ],
)
def test_macs_equal_the_published_counts(name, macs):
    assert sync.create_runner(shared(f"models/{name}.tflite")).estimate().macs == macs


def test_a_model_larger_than_axons_memories_compiles_with_a_warning():
    with pytest.warns(NpucWarning, match=r"bytes of interlayer.*bytes of nvm"):
        compile(shared("models/mobilenet_v2_int8.tflite"), target_npu="axon")
