"""What a target plugin gives the passes."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from typing import Any, Literal, TypeVar

from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from ..analysis.constants import ConstantEncoding
from ..analysis.machine_checks import check_machine
from ..dialects import graph
from ..dialects.structure import TargetedOp
from ..isa.machine import Machine
from ..isa.overrides import recorded
from ..isa.parameters import Parameter
from ..isa.program import Program
from ..isa.strides import Strides
from ..isa.views import DType, packed_strides
from ..kernels import Shape
from ..simulator.limits import Refusal
from ..support.errors import NpucError, UsageError
from ..support.parsing.values import located
from ..support.plugins import load_plugin
from .legalize import LEGALIZATIONS, Legalization

T = TypeVar("T")
Rule = Callable[[Any], Refusal | None]
"""Takes a graph operator, and says why the NPU does not take it."""
ModelRule = Callable[[graph.ModelOp], Refusal | None]
"""Takes the whole model, and says which condition it breaks."""


class DefaultPasses(list[ModulePass]):
    """The passes that npuc would run for a stage, and the options that it chose them for."""

    level: int = 2
    goal: Literal["latency", "memory"] = "latency"
    limit: int | None = None


StagePipeline = Callable[[str, DefaultPasses], Sequence[ModulePass | str]]


def _unchanged(stage: str, default: list[ModulePass]) -> list[ModulePass]:
    return default


def _no_warnings(model: graph.ModelOp) -> Sequence[str]:
    return ()


def _no_prediction(program: Program) -> int | None:
    return None


class Handover(Refusal):
    """The vendor's own tools give such a layer to the CPU, so it does not fail a scan."""


@dataclass(frozen=True)
class Target:
    """An NPU. A package publishes one under the entry-point group `npuc.targets`."""

    machine: Machine
    """Its units list the kernels that they run, and their numeric limits."""
    rules: Mapping[type[graph.ComputeOp], Sequence[Rule]] = field(default_factory=dict[Any, Any])
    """Further conditions, by operator or by family of operators."""
    layout: Callable[[Shape, DType], Strides] = packed_strides
    """The strides of a tensor in the NPU's working memory. One axis may be blocked."""
    model_rules: Sequence[ModelRule] = ()
    """Conditions on the whole model. They fail a scan, and npuc compiles the model all the same."""
    notes: Mapping[str, str] = field(default_factory=dict[str, str])
    """By measure, what to add when a layer is above the machine's limit on it."""
    on_failure: str = "the rejected layers would run on the CPU"
    """What the vendor's tools do with a model that fails a scan."""
    falls_back: bool = True
    """Whether they still take such a model. If not, `npuc export` fails for it."""
    free_parameters: Sequence[Parameter] = ()
    """The values of the machine that `npuc calibrate` fits."""
    turns: bool = False
    """Whether the NPU can also work on images whose height and width are swapped in its layout."""
    c_headers: bool = False
    """Whether `npuc build` can write its programs as headers for the C runtime, which knows the
    memories `interlayer`, `nvm` and `persistent`."""
    newest_onnx_opset: int | None = None
    """The newest that the vendor's tools read. `npuc export` warns if a model needs a later one."""
    pipeline: StagePipeline = _unchanged
    """`pipeline(stage, default)` gives the passes that make a stage, as objects or as text."""
    legalizations: Sequence[Legalization] = LEGALIZATIONS
    """The rewrites that `graph-legalize` tries, in order, on a layer that the target rejects."""
    dialect: Dialect | None = None
    """Its own `lir` operations and attributes. They parse in every program for this target."""
    encoding: ConstantEncoding | None = None
    """How it stores constants whose size depends on the tile, such as compressed weights."""
    emitters: Sequence[str] = ("enf",)
    """The program formats that `compile` can write. The output's suffix chooses, and the first is
    the default."""
    negative_strides: bool = False
    """Whether the NPU can read an outer axis backwards, so that reversing one needs no copy."""
    loops: bool = True
    """Whether its programs can repeat instructions. If not, `graph-legalize` unrolls each loop."""
    warnings: Callable[[graph.ModelOp], Sequence[str]] = _no_warnings
    """What a scan says of a model without failing it, such as layers whose values will change."""
    vendor_memory: Callable[[Program], int | None] = _no_prediction
    """From a program of `-O1`, the working bytes that the vendor's compiler would need for its
    model, or None. Reports show the figure where npuc needs less."""

    def __post_init__(self) -> None:
        # A field's default must not hide a subclass's method or class attribute of that name.
        for item in fields(self):
            value = getattr(self, item.name)
            unset = value is item.default or isinstance(getattr(value, "__self__", None), Target)
            unset |= item.default_factory is not MISSING and not value
            if unset and getattr(type(self), item.name, MISSING) is not item.default:
                object.__delattr__(self, item.name)
        kinds = {"machine": Machine, "dialect": Dialect, "encoding": ConstantEncoding}
        for name, kind in kinds.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise NpucError(f"a target's {name} must be a {kind.__name__}, not {value!r:.60}")

    def broken_rule(self, op: graph.ComputeOp) -> Refusal | None:
        for kind, rules in self.rules.items():
            for rule in rules if isinstance(op, kind) else ():
                if refusal := rule(op):
                    return refusal
        return None


def load_target(name: str, overrides: Mapping[str, object] | None = None) -> Target:
    """The target of that name, with changes to its machine by dotted path."""
    target = load_plugin("target", name)
    if not isinstance(target, Target):
        raise NpucError(f"the target plugin {name!r} is a {type(target).__name__}, not a Target")
    if not overrides:
        return target
    machine = target.machine.with_overrides(overrides)
    with located("machine"):
        check_machine(machine)
    return replace(target, machine=machine)


def configured_target(name: str, settings: Sequence[str]) -> tuple[Target, dict[str, object]]:
    """From a pass's options, in which each change to the machine is `PATH=VALUE`."""
    with located("machine"):
        overrides = recorded(map(_parse_override, settings))
        target = load_target(name, overrides)
        check_machine(target.machine)
    return target, overrides


def _parse_override(text: str) -> tuple[str, object]:
    path, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"the machine override {text!r} is not of the form PATH=VALUE")
    try:
        return path, json.loads(value)
    except (ValueError, RecursionError):
        return path, value


def target_of(model: TargetedOp) -> Target:
    """The target of a `dfg` or `lir` container, with the container's changes to its machine."""
    try:
        target = load_target(model.target, dict(model.machine))
    except NpucError as error:  # The name came from a file, not from the command line.
        raise NpucError(str(error)) from None
    turned = getattr(model, "turned", False)
    return replace(target, layout=partial(_turned, target.layout)) if turned else target


def swapped(sizes: tuple[T, ...]) -> tuple[T, ...]:
    """With an image's height and width in each other's place."""
    return (sizes[0], sizes[2], sizes[1], sizes[3]) if len(sizes) == 4 else sizes


def _turned(layout: Callable[[Shape, DType], Strides], shape: Shape, dtype: DType) -> Strides:
    return swapped(layout(swapped(shape), dtype))
