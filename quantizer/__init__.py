"""Post-training quantisation to int8. docs/quantizer.md is the guide."""

from ..passes.quantize.ranges import Ranges
from .automatic import quantize_model
from .calibrator import Calibrator
from .editing import (
    ModelEditor,
    TensorType,
    get_output_names,
    get_pure_input_names,
    optimize_model,
    quantize,
)
from .methods import CalibrationMethod

__all__ = [
    "CalibrationMethod",
    "Calibrator",
    "ModelEditor",
    "Ranges",
    "TensorType",
    "get_output_names",
    "get_pure_input_names",
    "optimize_model",
    "quantize",
    "quantize_model",
]
