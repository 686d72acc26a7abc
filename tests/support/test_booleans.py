"""Every place that takes a boolean takes the same words."""

import os
from unittest.mock import patch

import pytest

from npuc.compiler.cache.settings import is_enabled
from npuc.compiler.options import Options
from npuc.compiler.options.fe_args import parse_fe_args
from npuc.compiler.pipelines.defaults import parse_passes
from npuc.passes.target import load_target
from npuc.runtime.settings import read_config
from npuc.support.errors import NpucError


def config_file(word, path):
    path.write_text(f"allow_inexact: {word}")
    return Options.of({"config": path}).allow_inexact


def machine_file(word, path):
    path.write_text(f"version: 1\ntarget: axon\nset:\n  memories.nvm.elastic: {word}")
    overrides = Options.of({"machine_file": path}).machine
    return load_target("axon", overrides).machine.memories["nvm"].elastic


def fe_args(word, path):
    return parse_fe_args(f"legalize={word}")["legalize"]


def pass_option(word, path):
    return parse_passes(f"dfg-partition{{keep-islands={word}}}")[0].keep_islands


def runtime_config(word, path):
    return read_config({"allow_precision_error": word}, None).options.get("allow_inexact", False)


def environment(word, path):
    with patch.dict(os.environ, FC_CACHE_ENABLED=word):
        return is_enabled()


READERS = [config_file, machine_file, fe_args, pass_option, runtime_config, environment]


@pytest.mark.parametrize("read", READERS)
def test_the_same_words_mean_the_same(read, tmp_path):
    for value, words in ((True, "true True yes ON 1"), (False, "false FALSE no Off 0")):
        for word in words.split():
            assert read(word, tmp_path / "f.yaml") is value, word
    for word in ("2", "y", "maybe"):
        with pytest.raises(NpucError, match="true or false"):
            read(word, tmp_path / "f.yaml")
