"""Write median.onnx, a model that holds the custom operator."""

import onnx

MODEL = """
<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>
smooth (float[1, 64] signal) => (float[1, 60] level) {
    size = Abs(signal)
    level = acme.Median<size = 5>(size)
}
"""
onnx.save(onnx.parser.parse_model(MODEL), "median.onnx")
