"""Adding passes, dialects, targets, custom operators and options to npuc without a package.

Call these from a file that `--load` names, or from any Python program. A package publishes the same
objects through entry points instead: see docs/plugins.md.
"""

import re
from typing import TYPE_CHECKING, TypeVar

from ..isa.costs.model import (
    CostModel,
    Cycles,
    Datapath,
    Occupancy,
    Stall,
    Workload,
    add_cost_model,
)
from ..isa.formats import make_format
from ..isa.program_format import ProgramFormat
from ..kernels import Kernel, Spec, Work
from ..kernels.base import is_builtin, require
from ..kernels.custom import CustomOperator
from ..planning.placement.offsets import AllocationProblem, Allocator, LiveRange
from ..support.errors import NpucError
from ..support.plugins import add_plugin
from ..support.plugins import load_file as load
from ..support.plugins.frontend import Frontend, ModelFile
from ..support.plugins.option import Option, dropping, inserting, setting

if TYPE_CHECKING:  # A plugin that holds only operators must not make running an ENF import xDSL.
    from xdsl.ir import Dialect
    from xdsl.passes import ModulePass

    from ..passes.target import Target

__all__ = [
    "AllocationProblem",
    "CostModel",
    "CustomOperator",
    "Cycles",
    "Datapath",
    "Frontend",
    "LiveRange",
    "ModelFile",
    "NpucError",
    "Occupancy",
    "Option",
    "ProgramFormat",
    "Spec",
    "Stall",
    "Work",
    "Workload",
    "add_allocator",
    "add_cost_model",
    "add_dialect",
    "add_frontend",
    "add_operator",
    "add_option",
    "add_pass",
    "add_program_format",
    "add_target",
    "dropping",
    "inserting",
    "load",
    "setting",
]

PassT = TypeVar("PassT", bound="type[ModulePass]")
OperatorT = TypeVar("OperatorT", bound=type[Kernel])
FormatT = TypeVar("FormatT", bound=type[ProgramFormat])


def _name_of(kind: type, pattern: str, form: str) -> str:
    name = getattr(kind, "name", None)
    if not isinstance(name, str) or not re.fullmatch(pattern, name, re.ASCII):
        raise NpucError(f"{kind.__name__} needs a `name` of {form}, not {name!r}")
    # A subclass of a dataclass passes for one, but its own options would be lost.
    whole = "__dataclass_fields__" in vars(kind) or not kind.__annotations__
    require(whole, f"{kind.__name__} needs @dataclass(frozen=True), below the npuc decorator")
    return name


def add_pass(kind: PassT) -> PassT:
    """Make a `ModulePass` usable by its `name`. It serves as a class decorator."""
    from ..passes import PASSES

    name = _name_of(kind, r"[A-Za-z][\w-]*", "letters, digits and dashes")
    require(name not in PASSES, f"npuc has a pass named {name!r} already")
    require(not name.endswith("-pipeline"), "a name that ends in -pipeline is kept for pipelines")
    add_plugin("pass", name, kind)
    return kind


def add_operator(kind: OperatorT) -> OperatorT:
    """Make models that hold this `CustomOperator` compile and run. It serves as a decorator.

    A target adds its own kernels in the same way, so that programs can call them by name.
    """
    name = _name_of(kind, r"[A-Za-z_][\w.]*", "letters, digits and dots")
    require(not is_builtin(name), f"npuc has a kernel named {name!r} already")
    add_plugin("operator", name, kind)
    return kind


def add_dialect(dialect: "Dialect") -> None:
    """Make the dialect's operations parse."""
    own = dialect.name in ("builtin", "graph", "dfg", "lir")
    require(not own, f"npuc has a dialect named {dialect.name!r} already")
    add_plugin("dialect", dialect.name, dialect)


def add_target(name: str, target: "Target") -> None:
    """Make `--target-npu NAME` choose it."""
    add_plugin("target", name, target)


def add_allocator(name: str, allocator: Allocator) -> None:
    """Make `--allocator NAME` place working buffers with it, also in the memory planner's trials.

    It takes an `AllocationProblem`, and returns an offset for each of its live ranges.
    """
    require(callable(allocator), f"the allocator {name!r} must be a function, or have __call__")
    add_plugin("allocator", name, allocator)


def add_program_format(kind: FormatT) -> FormatT:
    """Make files of this format run, and let targets emit them. It serves as a class decorator."""
    name = getattr(kind, "name", "")
    require(name and isinstance(name, str), f"{kind!r} needs a `name`")
    make_format(name, kind)
    add_plugin("program format", name, kind)
    return kind


def add_frontend(name: str, frontend: Frontend) -> None:
    """Make every command read models of another format."""
    add_plugin("frontend", name, frontend)


def add_option(option: Option) -> None:
    """Make `fe_args` take it, and `npuc tune` try it."""
    form = "an option's name has letters, digits and dashes"
    require(re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", option.name), f"{form}, not {option.name!r}")
    require(option.edit, f"the option {option.name!r} needs an `edit`")
    add_plugin("option", option.name, option)
