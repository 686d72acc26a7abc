"""Keras 3's formats. tests/quantizer reads an .h5 file of Keras 2."""

import importlib.util

import numpy as np
import pytest

from helpers.paths import command
from helpers.reference import assert_same, build
from npuc.runtime import NpucError, sync

SAVE = """
import keras, numpy as np
a, b = keras.Input((6, 3), name="sound"), keras.Input((4,), name="extra")
y = keras.layers.GRU(4)(keras.layers.Conv1D(4, 3, activation="relu")(a))
y = keras.layers.Add()([y, b])
model = keras.Model([a, b], [keras.layers.Dense(2)(y), y])
model.save("m.h5")
inputs = [np.random.default_rng(0).normal(size=(1, *x.shape[1:])).astype("f") for x in (a, b)]
np.savez("io.npz", *inputs, *model(inputs))
keras.Model([a], keras.layers.Dense(2)(a)).export("saved")
keras.config.set_dtype_policy("mixed_float16")
keras.Sequential([keras.Input((6, 3)), keras.layers.LSTM(2)]).save("mixed.keras")
model.save_weights("m.weights.h5")
"""


def test_h5_and_saved_models(tmp_path):
    assert command("python", "-c", SAVE, cwd=tmp_path).returncode == 0
    values = list(np.load(tmp_path / "io.npz").values())
    runner = sync.create_runner(build(tmp_path / "m.h5"))
    assert [port.name for port in runner.inputs] == ["sound", "extra"]
    assert runner.estimate().foreign_ops == 0
    assert_same(runner.run(values[:2]), values[2:])
    saved = sync.create_runner(build(tmp_path / "saved"))
    assert (saved.inputs[0].name, saved.run(values[:1])[0].shape) == ("sound", (1, 6, 2))
    assert sync.create_runner(build(tmp_path / "mixed.keras")).estimate().foreign_ops == 0
    with pytest.raises(NpucError, match="holds only weights"):
        build(tmp_path / "m.weights.h5")


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(NpucError, match="install npuc with its `keras` extra"):
        build(b"\x89HDF\r\n\x1a\n")
