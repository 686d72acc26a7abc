"""FuriosaAI's Warboy, with one processing element or with both fused."""

from ...passes.target import Target
from .machine import FREE_PARAMETERS, warboy_machine
from .rules import RULES

WARBOY = Target(warboy_machine(pes=1), RULES, free_parameters=FREE_PARAMETERS)
WARBOY_2PE = Target(warboy_machine(pes=2), RULES, free_parameters=FREE_PARAMETERS)
