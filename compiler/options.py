"""The options of a compilation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike, fspath
from typing import Any, Literal, get_args

from ..support.errors import NpucError, UsageError, unknown
from ..support.limits import require_batch_size
from ..support.values import convert

Stage = Literal["graph", "dfg", "cdfg", "gir", "lir", "enf"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True, kw_only=True)
class Options:
    target_npu: str | None = None
    """`warboy-2pe`, unless the source is IR that already has a target."""
    target_ir: Stage = "enf"
    optimize_level: int = 2
    """From 0 to 3. Level 1 schedules as the vendors do, and the calibration rests on it."""
    optimize_for: Literal["latency", "memory"] = "latency"
    memory_limit: int | None = None
    """The most working bytes, as `peak_activation_bytes` counts them."""
    machine: Mapping[str, object] = field(default_factory=dict[str, object])
    """Changes to the target's machine description: `{"memories.sram.size": 65536}`."""
    machine_file: str | None = None
    """A machine description. `machine` applies on top of it."""
    input_shape: Mapping[str, tuple[int, ...]] = field(default_factory=dict[str, tuple[int, ...]])
    """Shapes, by input name, for a model with open dimensions."""
    batch_size: int | None = None
    """By how much to multiply the first dimension of each input and output."""
    allow_inexact: bool = False
    """Whether legalising may use the rewrites that can move a result by a step."""
    passes: str | None = None
    """A whole pipeline, in place of npuc's own."""
    insert_after: Mapping[str, str] = field(default_factory=dict[str, str])
    """By the name of a pass, the passes to run after it."""
    replace_pass: Mapping[str, str] = field(default_factory=dict[str, str])
    skip_pass: tuple[str, ...] = ()
    check_values: bool = False
    """Whether to run seeded inputs after each pass, and stop at the first that changes them."""
    no_cache: bool = False

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        return Options.checked(given).resolved()

    @staticmethod
    def checked(given: Mapping[str, Any]) -> "Options":
        """As far as they can be checked without loading a target."""
        known = [option.name for option in fields(Options)]
        for name in given:
            if name not in known:
                raise UsageError(unknown("option", name, known))
        if isinstance(given.get("machine_file"), PathLike):
            given = {**given, "machine_file": fspath(given["machine_file"])}
        try:
            options = convert(Options, dict(given))
            if not 0 <= options.optimize_level <= 3:
                raise NpucError(f"the level {options.optimize_level} is not 0, 1, 2 or 3")
            if options.optimize_for == "memory" and options.optimize_level < 2:
                raise NpucError("optimising for memory needs -O2 or -O3")
            if options.memory_limit is not None and options.memory_limit < 1:
                raise NpucError(f"the memory limit is {options.memory_limit}; it must be positive")
            if options.batch_size is not None:
                require_batch_size(options.batch_size)
        except NpucError as error:
            raise UsageError(str(error)) from None
        return options

    def resolved(self) -> "Options":
        """With the machine file turned into a target and changes to its machine."""
        if self.machine_file is None and not self.machine:
            return self
        from .machines import resolve_machine

        target, machine = resolve_machine(self.target_npu, self.machine_file, self.machine)
        return replace(self, target_npu=target, machine=machine, machine_file=None)
