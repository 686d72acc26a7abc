"""Run as `KIND SOURCE RESULT [SIGNATURE]`.

It writes float TFLite to RESULT. Otherwise it writes the cause there, and exits with 1 if
TensorFlow fails or with 2 if npuc refuses the file.
"""

import importlib
import json
import os
import sys
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from ...support.errors import NpucError, unknown
from .trust import archive_threats, h5_threats, saved_model_threats

_TRUSTED = os.environ.get("NPUC_TRUST_KERAS") == "1"


def _keras_version(kind: str, source: str) -> str:
    if kind == "keras":
        with zipfile.ZipFile(source) as archive:
            return json.loads(archive.read("metadata.json")).get("keras_version", "3")
    h5py: Any = importlib.import_module("h5py")
    with h5py.File(source, "r") as file:
        if "model_config" not in file.attrs:
            raise NpucError("the file holds only weights; save the whole model with model.save")
        version = file.attrs.get("keras_version", "2")
    return version.decode() if isinstance(version, bytes) else str(version)


def _fixed(tf: Any, port: Any, name: str) -> Any:
    """With an open batch, recurrent layers become loops over lists, which TFLite lacks."""
    shape = [size or (None if axis else 1) for axis, size in enumerate(port.shape)]
    return tf.TensorSpec(shape, port.dtype, name.partition(":")[0])


def _frozen(tf: Any, infer: Callable[..., Any], specs: list[Any]) -> bytes:
    freezing: Any = importlib.import_module("tensorflow.python.framework.convert_to_constants")
    function = tf.function(infer).get_concrete_function(*specs)
    frozen = freezing.convert_variables_to_constants_v2(function, lower_control_flow=False)
    return tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()


def _signature_key(known: list[str], asked: str | None) -> str:
    if asked is None and len(known) == 1:
        return known[0]
    key = "serving_default" if asked is None else asked
    if key in known:
        return key
    if not known:
        raise NpucError("the SavedModel has no signature; save it with one, as model.export does")
    if asked is None:
        raise NpucError(f"choose one of its signatures with --signature: {', '.join(known)}")
    raise NpucError(unknown("signature", asked, known))


def _from_saved_model(source: str, signature: str | None) -> bytes:
    tf: Any = importlib.import_module("tensorflow")
    loaded = tf.saved_model.load(source)
    key = _signature_key(list(loaded.signatures), signature)
    with suppress(Exception):  # A model that changes its variables cannot be frozen.
        serve = loaded.signatures[key]
        ports = serve.structured_input_signature[1]

        def infer(*inputs: Any) -> Any:
            return serve(**dict(zip(ports, inputs, strict=True)))

        return _frozen(tf, infer, [_fixed(tf, port, name) for name, port in ports.items()])
    return tf.lite.TFLiteConverter.from_saved_model(source, signature_keys=[key]).convert()


def _plain(config: Any) -> Any:
    """In float32, and with recurrent layers as loops, whose size does not grow with the steps."""
    if isinstance(config, list):
        return [_plain(item) for item in cast("list[Any]", config)]
    if not isinstance(config, dict):
        return "float32" if config in ("mixed_float16", "mixed_bfloat16") else config
    table = {key: _plain(value) for key, value in cast("dict[str, Any]", config).items()}
    return table | {"unroll": False} if "unroll" in table else table


def _from_keras(kind: str, source: str) -> bytes:
    name = "keras" if _keras_version(kind, source) >= "3" else "tf_keras"
    tf: Any = importlib.import_module("tensorflow")
    keras: Any = importlib.import_module(name)
    model = keras.models.load_model(source, compile=False, safe_mode=not _TRUSTED)
    if any(getattr(layer, "stateful", False) for layer in model.layers):
        return tf.lite.TFLiteConverter.from_keras_model(model).convert()
    specs = [_fixed(tf, port, port.name) for port in model.inputs]
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    positions = {id(port): number for number, port in enumerate(model.inputs)}

    def infer(network: Any, *inputs: Any) -> Any:
        def given(port: object) -> Any:
            return inputs[positions[id(port)]]

        plain = inputs[0] if len(inputs) == 1 else list(inputs)
        arranged = plain if structure is None else tf.nest.map_structure(given, structure)
        return tf.nest.flatten(network(arranged, training=False))

    with suppress(Exception):  # Not every model can be rebuilt from its configuration.
        if (config := _plain(model.get_config())) != model.get_config():
            if _TRUSTED and name == "keras":
                keras.config.enable_unsafe_deserialization()
            twin = model.from_config(config)
            if not twin.built:
                twin.build(tuple(model.inputs[0].shape))
            twin.set_weights(model.get_weights())
            return _frozen(tf, partial(infer, twin), specs)
    return _frozen(tf, partial(infer, model), specs)


def _convert(kind: str, source: str, signature: str | None = None) -> bytes:
    search = {"h5": h5_threats, "keras": archive_threats, "saved_model": saved_model_threats}[kind]
    if not _TRUSTED and (threat := next(search(source), None)):
        raise NpucError(f"{threat}; if you trust the file, set NPUC_TRUST_KERAS=1")
    if kind == "saved_model":
        return _from_saved_model(source, signature)
    return _from_keras(kind, source)


if __name__ == "__main__":
    result = Path(sys.argv[3])
    try:
        result.write_bytes(_convert(sys.argv[1], sys.argv[2], *sys.argv[4:]))
    except NpucError as error:
        result.write_text(str(error), encoding="utf-8")
        sys.exit(2)
    except Exception as error:
        result.write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
        sys.exit(1)
