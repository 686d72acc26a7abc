"""The two targets."""

from ...passes.target import Target
from .chip import CHIPS
from .machine import FREE_PARAMETERS, machine_of
from .pipeline import pipeline
from .rules import LEGALIZATIONS, RULES, arithmetic_warnings

ETHOS_U55_128, ETHOS_U55_256 = (
    Target(
        machine_of(chip),
        rules=RULES,
        legalizations=LEGALIZATIONS,
        warnings=arithmetic_warnings,
        on_failure="those that cannot be rewritten would run on the CPU, as TFLite operators",
        free_parameters=FREE_PARAMETERS,
        pipeline=pipeline,
        loops=False,  # published: a command stream has no branches
        emitters=("ethos-u", "enf"),
    )
    for chip in CHIPS.values()
)
