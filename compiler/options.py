"""The options of a compilation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from ..passes.widening import require_batch_size
from ..support.errors import NpucError, UsageError, unknown
from ..support.values import convert

Stage = Literal["graph", "dfg", "cdfg", "gir", "lir", "enf"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True, kw_only=True)
class Options:
    target_npu: str | None = None
    """`warboy-2pe`, unless the source is IR that already has a target."""
    target_ir: Stage = "enf"
    machine: Mapping[str, object] = field(default_factory=dict[str, object])
    """Changes to the target's machine description: `{"memories.sram.size": 65536}`."""
    input_shape: Mapping[str, tuple[int, ...]] = field(default_factory=dict[str, tuple[int, ...]])
    """Shapes, by input name, for a model with open dimensions."""
    batch_size: int | None = None
    """By how much to multiply the first dimension of each input and output."""
    no_cache: bool = False

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        known = [option.name for option in fields(Options)]
        for name in given:
            if name not in known:
                raise UsageError(unknown("option", name, known))
        try:
            options = convert(Options, dict(given))
            if options.batch_size is not None:
                require_batch_size(options.batch_size)
        except NpucError as error:
            raise UsageError(str(error)) from None
        return options
