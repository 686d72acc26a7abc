"""Run as `KIND SOURCE RESULT`. Writes float TFLite to RESULT, or why it cannot and exits with 1."""

import importlib
import json
import sys
import zipfile
from pathlib import Path
from typing import Any


def _keras_version(kind: str, source: str) -> str:
    if kind == "keras":
        with zipfile.ZipFile(source) as archive:
            return json.loads(archive.read("metadata.json")).get("keras_version", "3")
    h5py: Any = importlib.import_module("h5py")
    with h5py.File(source, "r") as file:
        if "model_config" not in file.attrs:
            raise ValueError("the file holds only weights; save the whole model with model.save")
        version = file.attrs.get("keras_version", "2")
    return version.decode() if isinstance(version, bytes) else str(version)


def _convert(kind: str, source: str) -> bytes:
    tf: Any = importlib.import_module("tensorflow")
    if kind == "saved_model":
        return tf.lite.TFLiteConverter.from_saved_model(source).convert()
    keras: Any = importlib.import_module(
        "keras" if _keras_version(kind, source) >= "3" else "tf_keras"
    )
    model = keras.models.load_model(source, compile=False)
    # With an open batch, recurrent layers become loops over lists, which TFLite lacks.
    specs = [
        tf.TensorSpec([x.shape[0] or 1, *x.shape[1:]], x.dtype, x.name.partition(":")[0])
        for x in model.inputs
    ]
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    by_name = dict(zip((id(x) for x in model.inputs), range(len(specs)), strict=True))

    def infer(*inputs: Any) -> Any:
        if structure is None:
            return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

        def given(port: object) -> Any:
            return inputs[by_name[id(port)]]

        return tf.nest.flatten(model(tf.nest.map_structure(given, structure), training=False))

    freezing: Any = importlib.import_module("tensorflow.python.framework.convert_to_constants")
    function = tf.function(infer).get_concrete_function(*specs)
    frozen = freezing.convert_variables_to_constants_v2(function, lower_control_flow=False)
    return tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()


if __name__ == "__main__":
    result = Path(sys.argv[3])
    try:
        result.write_bytes(_convert(sys.argv[1], sys.argv[2]))
    except Exception as error:
        result.write_text(f"{type(error).__name__}: {error}", encoding="utf-8")
        sys.exit(1)
