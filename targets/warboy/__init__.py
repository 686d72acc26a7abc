"""FuriosaAI's Warboy, with one processing element or with both fused."""

from ...passes.target import Target
from .machine import warboy_machine
from .rules import RULES

WARBOY = Target(warboy_machine(pes=1), RULES)
WARBOY_2PE = Target(warboy_machine(pes=2), RULES)
