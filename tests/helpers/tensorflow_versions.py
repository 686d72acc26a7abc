"""Prints the operator versions that TensorFlow's own function gives each TFLite file in a folder.

It only ever raises a version, so each is first set to 0. Run it in a process of its own.
"""

import ctypes
import importlib.util
import json
import sys
from pathlib import Path

import flatbuffers
import tflite
from ai_edge_litert import schema_py_generated as schema

folder = Path(importlib.util.find_spec("tensorflow").origin).parent
library = ctypes.CDLL(str(folder / "libtensorflow_cc.so.2"), mode=1)
update = library._ZN6tflite15UpdateOpVersionEPh
versions = {}
for path in Path(sys.argv[1]).iterdir():
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for code in model.operatorCodes:
        code.version = 0  # The default of 1 would not be stored, and so could not be changed.
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    update(buffer := ctypes.create_string_buffer(bytes(builder.Output())))
    root = tflite.Model.GetRootAs(buffer.raw)
    codes = map(root.OperatorCodes, range(root.OperatorCodesLength()))
    versions[path.name] = [code.Version() for code in codes]
print(json.dumps(versions))
