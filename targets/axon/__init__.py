"""Nordic Semiconductor's Axon NPU, beside the Cortex-M33 of an nRF54LM20B."""

from ...passes.target import Target
from .layout import axon_strides
from .machine import MACHINE
from .rules import RULES

AXON = Target(MACHINE, RULES, axon_strides)
