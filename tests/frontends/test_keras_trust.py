"""Files that would run code or touch other files when TensorFlow loads them."""

import json

import numpy as np
import pytest

from helpers.paths import command
from helpers.reference import build
from npuc.runtime import NpucError, sync

# One process makes and searches them all, as importing TensorFlow takes seconds.
SAVE = """
import json, os
import h5py, keras, tensorflow as tf, tf_keras
from npuc.frontends.keras.trust import archive_threats, h5_threats, saved_model_threats

def network(library, body):
    x = library.Input((4, 4, 2))
    return library.Model(x, body(library.layers.Conv2D(2, 1, activation="swish")(x)))

def arithmetic(x):
    x = tf.concat([x * 2.0 + 1.0, tf.nn.relu6(x)[:, :, :, :1]], -1)
    x = tf.image.resize(tf.clip_by_value(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 0, 1), (2, 2))
    return tf.cast(tf.reduce_mean(tf.transpose(tf.reshape(x, (-1, 4, 3)), (0, 2, 1)), 1), "float32")

def edited(name, source, old, new):
    with open(name, "wb") as copy, open(source, "rb") as original:
        copy.write(original.read())
    with h5py.File(name, "r+") as file:
        assert old in file.attrs["model_config"]
        file.attrs["model_config"] = file.attrs["model_config"].replace(old, new)

def layers(library):
    recurrent = library.layers.Bidirectional(library.layers.LSTM(2, kernel_regularizer="l2"))
    return lambda x: recurrent(library.layers.Dropout(0.1)(library.layers.Reshape((4, 8))(x)))

network(tf_keras, arithmetic).save("fine_operators.h5")
for library in (keras, tf_keras):
    for suffix in ("h5", "keras"):
        network(library, layers(library)).save(f"fine_{library.__name__}.{suffix}")
        code = library.layers.Lambda(lambda x: x + 1, output_shape=(4, 4, 2))
        network(library, code).save(f"lambda_{library.__name__}.{suffix}")
network(keras, lambda x: keras.layers.Lambda(keras.ops.relu)(x * 2)).save("fine_named.keras")
inner = network(keras, lambda x: x)
inner.compile("adam", keras.losses.binary_crossentropy, metrics=[keras.metrics.binary_accuracy])
outer = keras.Sequential([keras.Input((4, 4, 2)), inner])
outer.compile("adam", tf.math.squared_difference)
outer.save("fine_trained.keras")
initialised = tf_keras.layers.Dense(2, kernel_initializer=tf.random_normal_initializer())
network(tf_keras, initialised).save("fine_initialised.h5")
mark = lambda x: open(__import__("os").environ.get("MARK", "/dev/null"), "w").close() or x
network(tf_keras, tf_keras.layers.Lambda(mark)).save("lambda_marking.h5")
for symbol in ("io.write_file", "io.gfile.remove", "numpy_function", "raw_ops.ImmutableConst"):
    edited(f"calls_{symbol}.h5", "fine_operators.h5", "nn.relu6", symbol)
for module, name in (("os", "system"), ("builtins", "exec"), ("keras.utils", "get_file")):
    function = json.dumps({"module": module, "class_name": "function", "config": name})
    edited(f"names_{name}.h5", "fine_tf_keras.h5", '"swish"', function)
edited("stored_link.h5", "fine_tf_keras.h5", "swish", "swish")
edited("stored_raw.h5", "fine_tf_keras.h5", "swish", "swish")
with h5py.File("stored_link.h5", "r+") as link, h5py.File("stored_raw.h5", "r+") as raw:
    link["model_weights/more"] = h5py.ExternalLink("fine_keras.h5", "/model_weights")
    raw.create_dataset("model_weights/more", (4,), "u1", external=[("fine_keras.h5", 0, 4)])

def save(name, *steps, **others):
    module = tf.Module()
    module.gain = tf.Variable(2.0)
    spec = [tf.TensorSpec((1, 2), name="x")]
    def traced(step):
        return tf.function(lambda x: {"y": step(x) * module.gain}, input_signature=spec)
    for key, step in others.items():
        setattr(module, key, traced(step))
    keys = ("serving_default", "second")
    tf.saved_model.save(module, name, {k: traced(step) for k, step in zip(keys, steps)})

def writing(x):
    tf.io.write_file("written", "text")
    return x

def saving(x):
    tf.raw_ops.SaveV2(prefix="written", tensor_names=["x"], shape_and_slices=[""], tensors=[x])
    return x

save("fine_saved", lambda x: tf.debugging.check_numerics(x, "x") + tf.random.normal((1, 2)))
save("fine_two", tf.identity, tf.negative)
save("operator_WriteFile", lambda x: tf.cond(x[0, 0] > 0, lambda: writing(x), lambda: x))
save("operator_ReadFile", lambda x: x + tf.strings.to_number(tf.io.read_file("secret")))
save("operator_SaveV2", tf.identity, unlisted=saving)
save("operator_EagerPyFunc", lambda x: tf.py_function(abs, [x], tf.float32))
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    x = tf.compat.v1.placeholder("float32", (1, 2))
    y = x * tf.compat.v1.get_variable("gain", ())
    session.run(tf.compat.v1.global_variables_initializer())
    tf.compat.v1.saved_model.simple_save(session, "fine_version1", {"x": x}, {"y": y})
    write = tf.io.write_file("written", "text")
    tf.compat.v1.saved_model.simple_save(session, "operator_WriteFile_", {"x": x}, {"y": y}, write)

found = {}
for name in os.listdir():
    search = {"h5": h5_threats, "keras": archive_threats}.get(name.rpartition(".")[2])
    found[name] = list((search or saved_model_threats)(name))
with open("found.json", "w") as file:
    json.dump(found, file)
"""


def test_code_and_file_access_are_refused_unless_trusted(tmp_path, monkeypatch):
    made = command("python", "-c", SAVE, cwd=tmp_path)
    assert made.returncode == 0, made.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    assert len(found) == 30
    for name, threats in found.items():
        kind, _, detail = name.removesuffix(".h5").rstrip("_").partition("_")
        if kind == "fine":
            assert not threats, name
        else:
            wanted = {"lambda": "Lambda", "stored": "another file"}.get(kind, detail)
            assert any(wanted in threat for threat in threats), name

    monkeypatch.setenv("MARK", str(mark := tmp_path / "mark"))
    with pytest.raises(NpucError, match=r"h5: a Lambda layer holds .* set NPUC_TRUST_KERAS=1$"):
        build(tmp_path / "lambda_marking.h5")
    with pytest.raises(NpucError, match="the operator WriteFile can touch files"):
        build(tmp_path / "operator_WriteFile_")
    assert not mark.exists()
    monkeypatch.setenv("NPUC_TRUST_KERAS", "1")
    build(tmp_path / "lambda_marking.h5")
    assert mark.exists()

    second = sync.create_runner(build(tmp_path / "fine_two", signature="second"))
    assert second.run([np.float32([[1, 2]])])[0].tolist() == [[-2, -4]]
