"""Preparing a float model for calibration, where Warboy's SDK has that step."""

from ..quantizer.editing import optimize_model

__all__ = ["optimize_model"]
