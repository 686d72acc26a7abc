"""The two targets."""

from ...passes.target import Target
from .chip import CHIPS
from .machine import machine_of
from .pipeline import pipeline

ETHOS_U55_128, ETHOS_U55_256 = (
    Target(machine_of(chip), pipeline=pipeline, emitters=("enf",)) for chip in CHIPS.values()
)
