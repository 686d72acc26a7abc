"""FuriosaAI's Warboy, with one processing element or with both fused."""

from ...passes.target import Target
from .machine import FREE_PARAMETERS, warboy_machine
from .rules import RULES

WARBOY, WARBOY_2PE = (
    Target(warboy_machine(pes), RULES, free_parameters=FREE_PARAMETERS, newest_onnx_opset=13)
    for pes in (1, 2)
)
