"""Real models, judged by the corpus's own checker."""

import pytest

from helpers.paths import command, shared
from helpers.reference import build
from npuc.compiler import compile
from npuc.runtime import sync
from npuc.support.errors import NpucWarning

SPINE = [
    "kws_int8", "ic_resnet8_int8", "vww_int8", "ad_int8", "sww_int8", "micro_speech_int8",
    "hello_world_int8", "mnist_uint8", "mobilenet_v1_025_uint8", "mobilenet_v2_int8",
]  # fmt: skip
SHARDS = 4


def assert_agree(target, models):
    result = command("python", shared("tools/check_models.py"), "--target", target, *models)
    assert result.stdout.endswith(f"{len(models)} of {len(models)} agree\n"), result


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_every_model_agrees_with_its_reference_runtime(target, shard):
    models = sorted(p for p in shared("models").iterdir() if p.suffix in (".tflite", ".onnx"))
    if target == "axon":  # A float model runs on the host of either, so the large ones run once.
        models = [p for p in models if "float" not in p.stem or p.stat().st_size < 1 << 20]
    assert_agree(target, models[shard::SHARDS])


def test_int8_and_uint8_models_agree_on_one_pe():
    assert_agree("warboy", [shared(f"models/{name}.tflite") for name in SPINE])


@pytest.mark.parametrize("name", ["ic_resnet8_qdq", "shufflenet_v2_qop", "ppocr_det_float"])
def test_an_onnx_models_graph_text_compiles_to_the_same_bytes(name):
    model = shared(f"models/{name}.onnx")
    shapes = {"x": (1, 3, 96, 96)} if "ppocr" in name else {}
    text = build(model, target_ir="graph", input_shape=shapes)
    assert build(text) == build(model, input_shape=shapes)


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
