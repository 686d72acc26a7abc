"""Build files, as users write them."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from helpers.paths import DIGITS, ROOT, command, shared
from helpers.reference import invoke, litert
from helpers.tflite_models import Model
from helpers.workspaces import LABELS, SAMPLES, build_job, build_text, variants
from npuc.compiler import compile
from npuc.passes.target import load_target
from npuc.plugins import add_target
from npuc.support.errors import NpucError
from npuc.support.plugins import Scope

TESTED = {"test_data": SAMPLES, "test_labels": LABELS}
WRONG_FOUR = np.concatenate([(LABELS[:4] + 1) % 10, LABELS[4:]])


def answers(folder, name="m"):
    path = folder / f"outputs/nrf_axon_model_{name}_test_inference_labels_.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def outputs(folder, name="m"):
    return np.array([[int(x[f"output_{n}"]) for n in range(10)] for x in answers(folder, name)])


@pytest.fixture(scope="module")
def reference():
    """LiteRT's outputs for the samples."""
    peer = litert(DIGITS.read_bytes())
    scale, zero = peer.get_input_details()[0]["quantization"]
    codes = SAMPLES if SAMPLES.dtype == "int8" else np.floor(SAMPLES / scale + 0.5) + zero
    return np.concatenate([invoke(peer, [x[None].astype("int8")])[0] for x in codes])


@pytest.mark.parametrize(
    ("model", "data", "correct"), [("kws", "kws", 901), ("ic_resnet8", "cifar10", 880)]
)
def test_accuracy_is_litert_s(model, data, correct, tmp_path):
    files = {"test_data": shared(f"data/{data}_x.npy"), "test_labels": shared(f"data/{data}_y.npy")}
    (result,) = variants(tmp_path, tflite_model=shared(f"models/{model}_int8.tflite"), **files)
    assert (result.correct, result.samples) == (correct, 1000)


def test_the_sample_file_builds(tmp_path):
    for name in ("axon", "digits"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    result = command("npuc", "build", tmp_path / "axon/digits.yaml")
    assert result.returncode == 0, result.stderr
    assert "lowest RAM: digits_for_" in result.stdout
    assert len(list(tmp_path.glob("axon/outputs/*.h"))) == 6


TYPED = """\
# As saved on Windows.
default_values: &defaults
  Test_Labels_Format: JUST_LABELS
  float_model:
  get_histogram_plot: False
first:
  <<: *defaults
  MODEL_NAME: First
  tflite_model: C:\\Users\\me\\work\\models\\digits.tflite
  test_data: .\\models\\x.npy
  test_labels: models\\y.npy
  test_vectors: [0, 2-4, 19]
  reshape_inptu: true
broken:
  model_name: broken
  tflite_model: absent.tflite
last:
  tflite_model: models/digits.tflite
"""


def test_a_file_from_windows_with_one_failing_job(tmp_path, reference):
    (models := tmp_path / "models").mkdir()
    shutil.copy(DIGITS, models / "digits.tflite")
    np.save(models / "x.npy", SAMPLES), np.save(models / "y.npy", LABELS)
    (tmp_path / "input.yaml").write_bytes(TYPED.replace("\n", "\r\n").encode("utf-8-sig"))
    result = command("npuc", "build", tmp_path / "input.yaml", "--json")
    assert result.returncode == 1
    assert [job["code"] for job in json.loads(result.stdout)] == [0, -904, 0]
    assert result.stderr.count("get_histogram_plot has no effect") == 1
    assert "did you mean 'reshape_input'" in result.stderr
    np.testing.assert_array_equal(outputs(tmp_path, "first"), reference[[0, 2, 3, 4, 19]])
    assert (tmp_path / "outputs/nrf_axon_model_digits_.h").exists()
    assert "CRITICAL: -904" in (tmp_path / "logs/broken.log").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a:\n\tmodel_name: a\n", "tab"), ("model_name: a\n", "table of jobs"), ("", "table of jobs")],
)
def test_a_file_that_is_no_table_of_jobs(text, cause, tmp_path):
    with pytest.raises(NpucError, match=cause):
        build_text(tmp_path, text)


@pytest.mark.parametrize(
    ("form", "labels"),
    [
        ("just_labels", WRONG_FOUR[:, None].astype("float32")),
        ("last_layer_vector", np.eye(10)[WRONG_FOUR]),
        ("edge_impulse_labels", np.stack([WRONG_FOUR + 1, *[LABELS * 0] * 3], axis=1)),
        ("custom", 9 - WRONG_FOUR),
    ],
)
def test_label_formats(form, labels, tmp_path, reference):
    (tmp_path / "mine.py").write_text("import numpy\ndef read(path): return 9 - numpy.load(path)")
    settings = {"test_labels_format": form, "user_handle_test_labels": "mine.read"}
    (result,) = variants(tmp_path, test_data=SAMPLES, test_labels=labels, **settings)
    assert result.correct == (reference.argmax(axis=1) == WRONG_FOUR).sum()


def test_a_handler_takes_over_the_scoring(tmp_path):
    (tmp_path / "neighbour.py").write_text("KEYS = 'frames', 'op_radix', 'test_vectors'")
    (tmp_path / "user_handler_functions.py").write_text(
        "from neighbour import KEYS\n"
        "def judge(settings, x, y, outputs, *rest):\n"
        "    return 0, f'{[settings[k] for k in KEYS]} {len(x)} {y} {outputs.sum()}'"
    )
    settings = {"user_handle_accuracy_results": "judge", "frames": 196, "test_vectors": "18-20"}
    data = {"test_data": SAMPLES, "test_labels": np.array([0.5])}
    _, told = build_job(tmp_path, disable_op_quantization=True, **settings, **data)
    total = outputs(tmp_path).sum()
    assert total == pytest.approx(2 << 24, abs=20)
    assert f"m: [196, 24, [18, 19]] 20 [0.5] {total}" in told
    assert "a range includes its end" in told


def test_a_handlers_refusal_fails_the_job(tmp_path):
    (tmp_path / "judges.py").write_text("def judge(*_): return -3, 'too many misses'")
    job, _ = build_job(tmp_path, user_handle_accuracy_results="judges.judge", **TESTED)
    assert job.code == -900 and "status -3: too many misses" in job.error


def test_outputs_that_cannot_be_written_fail_the_job(tmp_path):
    (tmp_path / "outputs").write_text("a file in the way")
    job, _ = build_job(tmp_path)
    assert job.code == -908 and "outputs" in job.error


def test_keys_that_need_test_data_only_get_a_notice_without_it(tmp_path):
    job, told = build_job(tmp_path, user_handle_accuracy_results="absent.f", test_labels="y.npy")
    assert job.code == 0
    assert "no effect of test_labels, user_handle_accuracy_results" in told


def test_a_variant_key_may_be_a_set(tmp_path):
    text = f"a:\n  tflite_model: {DIGITS}\n  transpose_kernel: {{True, False}}"
    assert len(build_text(tmp_path, text)[0][0].variants) == 2


@pytest.mark.parametrize(
    ("settings", "threshold", "margin"),
    [
        ({"precision_threshold": 0.9}, 0.9, 0),
        ({"precision_margin": 80}, 0, 0.8),
        ({"precision_margin": 0.8}, 0, 0.8),
    ],
)
def test_unsure_answers_are_inconclusive(settings, threshold, margin, tmp_path):
    blends = (SAMPLES // 2 + SAMPLES[::-1] // 2) if SAMPLES.dtype == "int8" else SAMPLES / 2
    (result,) = variants(tmp_path, test_data=blends, test_labels=LABELS, **settings)
    shares = (outputs(tmp_path) + 128) / 256
    second, first = np.sort(shares)[:, -2:].T
    sure = (first >= threshold) & (first - second >= margin)
    right = (sure & (shares.argmax(axis=1) == LABELS)).sum()
    assert 0 < result.inconclusive == (~sure).sum() < 20
    assert (result.accuracy, result.precision) == (right / 20, right / sure.sum())


def test_every_permutation_has_its_own_files(tmp_path, reference):
    sweep = {"skip_softmax_op": [False, True], "disable_op_quantization": [False, True]}
    plain, wide, logits, _ = results = variants(tmp_path, op_radix=12, **sweep, **TESTED)
    assert len(list(tmp_path.glob("outputs/*.h"))) == len({x.name for x in results}) == 4
    np.testing.assert_array_equal(outputs(tmp_path, plain.name), reference)
    shares = outputs(tmp_path, wide.name) / 2**12
    np.testing.assert_allclose(shares, (reference.astype(int) + 128) / 256, atol=0.05)
    assert logits.cycles < plain.cycles
    assert (outputs(tmp_path, logits.name).argmax(axis=1) == reference.argmax(axis=1)).all()
    assert len(variants(tmp_path, run_all_variants=True)) == 4


def test_a_float_model_is_quantised_on_its_training_data(tmp_path):
    m, rng = Model(), np.random.default_rng(0)
    weights, data = (rng.normal(size=(n, 8)).astype("float32") for n in (3, 40))
    x = m.input((1, 8), "float32")
    y = m.op("FULLY_CONNECTED", [x, m.constant(weights)], m.like(x, (1, 3)), "FullyConnected")
    files = {"train_data": data, "test_data": data, "test_labels": (data @ weights.T).argmax(1)}
    (result,) = variants(tmp_path, tflite_model=None, float_model=m.build(y), **files)
    assert result.accuracy > 0.9
    assert result.quantization_loss == pytest.approx(1 - result.accuracy)
    assert compile(tmp_path / "outputs/m.tflite", target_npu="axon")
    job, _ = build_job(tmp_path, tflite_model=m.build(y))
    assert job.code == -918 and "quantise the model" in job.error


def test_a_small_buffer_is_an_error_that_still_compiles(tmp_path):
    psum = {"conv2d_setting": "outer", "psum_buffer_placement": "dedicated_memory"}
    job, told = build_job(tmp_path, interlayer_buffer_size=10, log_level="error", **psum)
    assert job.code == 0 and (tmp_path / "outputs/nrf_axon_model_m_.h").exists()
    assert "-222" in told
    assert ("-232" in told) == bool(job.variants[0].psum_bytes)
    assert all(x.startswith("ERROR") for x in (tmp_path / "logs/job.log").read_text().splitlines())


def test_a_plugins_target_may_have_headers(tmp_path):
    axon, scope = load_target("axon"), Scope()
    slow = replace(axon, machine=axon.machine.with_overrides({"driver.call_cycles": 10**6}))
    with scope:
        add_target("slow", slow)
        add_target("cloud", replace(load_target("warboy"), c_headers=True))
        (usual,), (own,) = variants(tmp_path), variants(tmp_path, target_npu="slow")
        job, _ = build_job(tmp_path, target_npu="cloud")
    assert usual.cycles < 10**6 < own.cycles
    assert job.code == -918 and "the C runtime has no memory" in job.error


def test_reshape_input(tmp_path, reference):
    variants(tmp_path, test_data=SAMPLES.reshape(20, -1), reshape_input=True)
    np.testing.assert_array_equal(outputs(tmp_path), reference)


@pytest.mark.parametrize(
    ("settings", "code", "cause"),
    [
        ({"tflite_model": None}, -904, "give tflite_model"),
        ({"tflite_model": DIGITS.read_bytes()[:300]}, -919, "tflite_model.bin"),
        ({"model_name": "../up"}, -916, "letters, digits"),
        ({"user_handle_test_labels": "..f"}, -916, "module.function"),
        ({"tflite_model": ".\tiny\net.tflite"}, -916, "single quotes"),
        ({"target_npu": "warboy"}, -916, "target_npu: warboy has no C headers"),
        ({"Op_Radix": "1.5"}, -916, "input.yaml:2: Op_Radix: it must be a whole number, not '1.5'"),
        ({"psum_buffer_size": "4k"}, -916, "write 4KiB"),
        ({"transpose_kernel": [True, "both"]}, -916, "it must be true or false, not 'both'"),
        ({"classification_labels": "a"}, -916, "it must be a list"),
        ({"precision_margin": 1.5}, -916, "whole percentage"),
        ({"test_labels_format": "one_hot"}, -905, "one_hot"),
        ({"test_data": SAMPLES.reshape(20, -1)}, -907, "reshape_input"),
        ({"test_data": np.array([{}], object)}, -907, "test_data.npy"),
        (TESTED | {"test_vectors": "18-21"}, -907, "names 21"),
        (TESTED | {"test_labels": LABELS[:5]}, -907, "5 labels for 20"),
        (TESTED | {"test_labels": LABELS + 5}, -905, "10 classes"),
        (TESTED | {"user_handle_accuracy_results": "absent.f"}, -915, "absent.py"),
    ],
)
def test_a_fault_has_its_number_and_writes_no_outputs(settings, code, cause, tmp_path):
    job, _ = build_job(tmp_path, **settings)
    assert job.code == code and cause in job.error
    assert not (tmp_path / "outputs").exists()
