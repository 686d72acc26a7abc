"""A build removes what its job wrote earlier, and loses nothing else."""

import json
import shutil

import numpy as np
import onnx
import pytest
import yaml

from helpers.onnx_models import Graph
from helpers.paths import FIXTURES
from helpers.tflite_models import Model
from npuc.workflows.build import build

TINY = {"tflite_model": "tiny.tflite"}
QUANTISING = {"model_name": "net", "float_model": "float.tflite", "train_data": "train.npy"}
BOTH = TINY | {"transpose_kernel": [False, True]}
GOALS = TINY | {"optimize_for": ["latency", "memory"]}
TURNED = "outputs/nrf_axon_model_tiny_transposed_kernel_.h"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tiny.tflite", "x.npy"):
        shutil.copy(FIXTURES / "build1" / name, name)
    m, rng = Model(), np.random.default_rng(0)
    x, weights = m.input((1, 8), "float32"), m.constant(rng.normal(size=(3, 8)).astype("float32"))
    y = m.op("FULLY_CONNECTED", [x, weights], m.like(x, (1, 3)), "FullyConnected")
    (tmp_path / "float.tflite").write_bytes(m.build(y))
    np.save("train.npy", rng.normal(size=(9, 8)).astype("float32"))
    (tmp_path / "outputs").mkdir()
    return tmp_path


def run(file="input.yaml", **jobs):
    with open(file, "w") as stream:
        yaml.safe_dump(jobs, stream, sort_keys=False)
    told = []
    return [job.code for job in build(file, told.append)], "\n".join(told)


def outputs(folder):
    return sorted(x.name.removeprefix("nrf_axon_model_") for x in folder.glob("outputs/*"))


@pytest.mark.parametrize(
    "jobs",
    [
        {"a": QUANTISING | {"float_model": "outputs/net.tflite"}},
        {"a": QUANTISING | {"float_model": "link.tflite"}},
        {"a": QUANTISING, "b": {"float_model": "outputs\\net.tflite", "op_radix": "faulty"}},
        {"b": TINY | {"own_key": "./outputs/net.tflite"}, "a": QUANTISING},
    ],
)
def test_a_model_that_any_job_names_is_not_replaced(jobs, folder):
    shutil.copy("float.tflite", "outputs/net.tflite")
    (folder / "link.tflite").symlink_to("outputs/net.tflite")
    codes, told = run(**jobs)
    assert codes[list(jobs).index("a")] == -908 and "would be overwritten" in told
    assert (folder / "outputs/net.tflite").read_bytes() == (folder / "float.tflite").read_bytes()
    assert not list(folder.glob("*/nrf_axon_model_net_*"))


def test_a_key_in_two_spellings_gets_a_warning():
    codes, told = run(a=TINY | {"Model_Name": "one", "model_name": "two"})
    assert codes == [0] and "input.yaml:4: model_name: the job sets model_name twice" in told


def test_data_and_a_later_jobs_external_weights_are_not_replaced(folder):
    shutil.copy("x.npy", "outputs/tiny_q_data.npy")
    data = {"test_data": "outputs/tiny_q_data.npy", "get_quantized_data": True}
    g = Graph()
    model = onnx.load_from_string(g.build(g.op("Add", g.input((1, 8)), np.ones(8, "float32"))))
    external = {"save_as_external_data": True, "location": "outputs/net.tflite"}
    onnx.save(model, "e.onnx", size_threshold=0, **external)
    later = QUANTISING | {"model_name": "e", "float_model": "e.onnx"}
    assert run(a=TINY | data, b=QUANTISING, c=later)[0] == [-908, -908, 0]


def test_a_later_job_may_take_the_model_that_an_earlier_one_quantises(folder):
    jobs = {"a": QUANTISING, "b": {"model_name": "again", "tflite_model": "outputs/net.tflite"}}
    assert run(**jobs)[0] == [0, 0]
    np.save("train.npy", np.load("train.npy") * 2)
    assert run(**jobs)[0] == [0, 0]
    assert run(a={"model_name": "net", "tflite_model": "outputs/net.tflite"})[0] == [0]
    assert "net.tflite" in outputs(folder)


def test_what_a_job_does_not_write_again_is_removed(folder):
    run(a=BOTH | {"test_data": "x.npy", "header_file_test_vector_cnt": 1})
    (folder / "outputs/nrf_axon_model_tiny_mine_.h").write_text("mine")
    codes, told = run(a={"tflite_model": "absent.tflite"})
    assert (codes, "earlier build" in told, len(outputs(folder))) == ([-904], True, 9)
    run(renamed=GOALS, a=TINY | {"model_name": "b"})
    assert outputs(folder) == ["b_.h", "tiny_for_latency_.h", "tiny_for_memory_.h", "tiny_mine_.h"]
    run(renamed_again=TINY)
    assert outputs(folder) == ["b_.h", "tiny_.h", "tiny_mine_.h"]
    assert len(list(folder.glob("intermediate/*.enf"))) == 2


def test_an_edited_file_stays_and_is_named(folder):
    run(a=BOTH)
    with open(TURNED, "a") as file:
        file.write("/* mine */")
    assert f"{TURNED} is of an earlier build; it is kept" in run(a=TINY)[1]
    assert (folder / TURNED).exists()


def test_the_job_of_another_file_keeps_its_own(folder):
    run("one.yaml", job=BOTH)
    run("two.yaml", job=TINY)
    run("one.yaml", job=GOALS)
    assert outputs(folder) == ["tiny_.h", "tiny_for_latency_.h", "tiny_for_memory_.h"]


def test_a_record_cannot_name_a_file_elsewhere(folder):
    run(a=TINY)
    (path,) = folder.glob("intermediate/*_files_.json")
    record = json.loads(path.read_text())
    shutil.copy("outputs/nrf_axon_model_tiny_.h", "copy.h")
    record["files"]["outputs/../copy.h"] = record["files"]["outputs/nrf_axon_model_tiny_.h"]
    path.write_text(json.dumps(record))
    assert "is ignored" in run(a=TINY)[1] and (folder / "copy.h").exists()


@pytest.mark.parametrize("name", ["tiny", "other"])
def test_the_files_of_the_first_release_are_set_aside(name, folder):
    shutil.copytree(FIXTURES / "build1/outputs", "outputs", dirs_exist_ok=True)
    (folder / TURNED).write_text("/* Of the vendor's compiler. */")
    if name == "other":
        (folder / "logs").mkdir()
        (folder / "logs/a.log").write_text("INFO: tiny needs an interlayer buffer of 100 bytes\n")
    assert "moved an earlier build's files" in run(a=GOALS | {"model_name": name})[1]
    expected = [f"{name}_for_latency_.h", f"{name}_for_memory_.h", "tiny_transposed_kernel_.h"]
    assert outputs(folder) == expected
    assert len(list(folder.glob("intermediate/*.old"))) == 3
