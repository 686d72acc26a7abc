"""Nordic Semiconductor's Axon NPU, beside the Cortex-M33 of an nRF54LM20B."""

from ...passes.target import Target
from .interlayer import interlayer_bytes
from .layout import axon_strides
from .machine import FREE_PARAMETERS, MACHINE, NOTES
from .model_rules import MODEL_RULES
from .rules import RULES

AXON = Target(
    MACHINE,
    RULES,
    axon_strides,
    model_rules=MODEL_RULES,
    notes=NOTES,
    on_failure="the vendor's compiler would reject the whole model",
    falls_back=False,
    free_parameters=FREE_PARAMETERS,
    turns=True,  # published, as the vendor's transposed kernels
    c_headers=True,
    loops=False,  # derived: WHILE is not among the operators that the vendor's compiler takes
    vendor_memory=interlayer_bytes,
)
