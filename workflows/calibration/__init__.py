"""Fit a machine's free parameters to measured times, and measure the error by leaving times out."""

from .procedure import Fit, calibrate

__all__ = ["Fit", "calibrate"]
