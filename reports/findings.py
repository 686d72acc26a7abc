"""What a scan finds. docs/scan.md defines each field."""

from dataclasses import dataclass
from typing import Literal

from ..analysis.devices import Cause
from ..isa.machine import Device
from ..kernels import Shape

Status = Literal["npu", "host", "rejected"]
"""`host` is no fault of the model: the vendor's tools would run that layer on the host too."""


@dataclass(frozen=True)
class ScannedPort:
    name: str
    shape: Shape
    dtype: str
    scale: float | None
    zero_point: int | None


@dataclass(frozen=True)
class ScannedLayer:
    index: int
    name: str
    operator: str
    shape: Shape
    """The shape of the layer's first result."""
    macs: int
    constant_bytes: int
    device: Device
    status: Status
    reason: str
    """The rule and the offending value."""
    remedy: str
    cause: Cause


@dataclass(frozen=True)
class Problem:
    """Something wrong with the model as a whole."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class Scan:
    target: str
    verdict: Literal["PASS", "FAIL"]
    consequence: str
    """What a FAIL leads to with the vendor's tools."""
    transposed_passes: bool
    rejected_after_export: int
    rejected_after_inexact_export: int
    inputs: list[ScannedPort]
    outputs: list[ScannedPort]
    census: dict[str, int]
    custom_operators: dict[str, int]
    operators: int
    npu_operators: int
    npu_operator_share: float
    macs: int
    npu_macs: int
    npu_mac_share: float | None
    """None if there are `uncounted_operators`."""
    largest_layers: list[int]
    """Indices into `layers`, by MACs and then by the size of the result."""
    problems: list[Problem]
    warnings: list[str]
    """What the target says of the model without failing it."""
    layers: list[ScannedLayer]
    uncounted_operators: int = 0
    """Foreign operators whose MACs are unknown."""

    @staticmethod
    def empty(target: str) -> "Scan":
        """The findings for a model that cannot be read."""
        counts = 0, 0, 0.0, 0, 0, 0.0
        return Scan(target, "FAIL", "", False, 0, 0, [], [], {}, {}, *counts, [], [], [], [])
