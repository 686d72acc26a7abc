"""A model repository that was written for Triton."""

import shutil

import numpy as np
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from helpers.clients import Client
from helpers.paths import DIGITS
from helpers.servers import model_server
from npuc.serving.discovery import ModelFinder
from npuc.support.errors import NpucError, NpucWarning

CONFIG = """# max_batch_size: 64
name: "m"
platform: "tensorflow_" 'lite';
input [ { name: "a } b" data_type: TYPE_INT8 dims: [ -1, 8, 1 ] }, { name: "max_batch_size" } ]
max_batch_size : 2,
dynamic_batching: < preferred_batch_size: [ 1, 2 ] max_queue_delay_microseconds: 1500 >
instance_group [ { count: 2, kind: KIND_CPU } ]
parameters { key: "k" value: { string_value: "v" } }
version_policy: { specific: { versions: [ 2 ] } }
"""
IGNORED = "these fields have no effect: input, preferred_batch_size, instance_group, parameters"


def repository(root, config):
    for version in ("1", "2", "10"):
        (root / "m" / version).mkdir(parents=True)
        shutil.copy(DIGITS, root / "m" / version / "model.tflite")
    (root / "m/config.pbtxt").write_bytes(config if isinstance(config, bytes) else config.encode())
    return ModelFinder([], root, {})


def test_the_server_follows_it_and_names_what_it_ignores(tmp_path):
    repository(tmp_path, CONFIG)
    with model_server(tmp_path, "--model-repository=.") as server:
        with Client(server.wait(), "binary") as client:
            metadata = client.triton.get_model_metadata("m")
            (x,), (y,) = metadata["inputs"], metadata["outputs"]
            assert (metadata["versions"], x["shape"]) == (["2"], [-1, 8, 8, 1])
            images = np.zeros((2, 8, 8, 1), np.int8)
            assert client.infer("m", {x["name"]: images}, y["name"]).shape == (2, 10)
            client.triton.get_model_repository_index()
        assert server.log.count(f"m/config.pbtxt: {IGNORED}\n") == 1


@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        "\N{BYTE ORDER MARK}" + CONFIG.replace("\n", "\r\n"),
        text_format.MessageToString(text_format.Parse(CONFIG, ModelConfig())),
    ],
    ids=["typed", "windows", "written by Triton's messages"],
)
def test_its_spellings(text, tmp_path):
    with pytest.warns(NpucWarning, match="no effect: input, "):
        (model,) = repository(tmp_path, text).read().values()
    assert (model.version, model.batch_size, model.max_batch_delay_ms) == ("2", 2, 1.5)


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        ("", {"1", "2", "10"}),
        ("version_policy { all {} }", {"1", "2", "10"}),
        ("version_policy { latest { num_versions: 2 } }", {"2", "10"}),
        ("version_policy { specific { versions: 1 versions: 10 } }", {"1", "10"}),
    ],
)
def test_version_policies(text, versions, tmp_path):
    assert {version for _, version in repository(tmp_path, text).read()} == versions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: 'm'\ninput [ { dims: [1 } ]", r"line 2:.*Expected \]"),
        ("input " + "[" * 50_000, r"Expected \]"),
        ("dynamic_batching {", "Expected identifier"),
        ("max_batch_size:", "Expected a value"),
        ("max_batch_size: many", "parse integer: many"),
        ("max_batch_size: 1 max_batch_size: 2", "multiple"),
        ("max_batch_size: -1", "from 0 to 4,096"),
        ("dynamic_batching { max_queue_delay_microseconds: 10000001 }", "at most 10,000,000"),
        ("version_policy { specific { versions: [2, 3] } }", "version 3, which has no model"),
        ("version_policy { latest {} }", "selects no version"),
        ("name: 'm'".encode("utf-16"), "not UTF-8"),
        (" " * 300_000, "above the limit"),
    ],
    ids=lambda value: "x",
)
def test_a_faulty_one_keeps_its_model_from_loading(text, message, tmp_path):
    finder = repository(tmp_path, text)
    with pytest.raises(NpucError, match=f"config.pbtxt: .*{message}"):
        finder.loadable(finder.read()["m", "1"])


def test_one_outside_the_repository_is_not_read(tmp_path):
    finder = repository(tmp_path / "models", "max_batch_size: 2")
    (file := tmp_path / "models/m/config.pbtxt").rename(tmp_path / "outside")
    file.symlink_to(tmp_path / "outside")
    with pytest.raises(NpucError, match="not a file in the model repository"):
        finder.loadable(finder.read()["m", "1"])


def test_one_that_applies_to_no_model_is_named(tmp_path):
    finder = repository(tmp_path, "name: 'other'")
    (tmp_path / "ensemble").mkdir()
    (tmp_path / "ensemble/config.pbtxt").write_text("platform: 'ensemble'")
    with pytest.warns(NpucWarning) as caught:
        finder.read()
    renamed, unused = (str(warning.message) for warning in caught)
    assert renamed.endswith("have no effect: name")
    assert "ensemble/config.pbtxt has no effect" in unused
