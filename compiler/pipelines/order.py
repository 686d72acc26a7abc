"""The order of passes.

A pass may list, by name, the passes that it `needs` before it and those that it `precedes`. A pass
whose work shows in the IR also has a static method `has_run(module)`, which returns None where the
IR cannot tell. The order then holds for saved IR too, and for another pass that does the same work.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.structure import container_of
from ...passes import PASSES, find_pass
from ...passes.context import PipelineError

_DIALECTS = ("graph", "dfg", "lir")
_CONVERSIONS = ("dfg-partition", "dfg-lower")
"""From each dialect to the next."""


class PassOrderError(PipelineError):
    """A pass comes too early or too late."""


def check_order(module: ModuleOp, passes: Sequence[ModulePass], at: int, resumed: bool) -> None:
    """Before `passes[at]` runs. A `resumed` pipeline began at IR that other passes had made."""
    step, later = passes[at], [x.name for x in passes[at + 1 :]]
    if rival := overtaken_by(step, module, passes[:at], passes):
        rule = "it runs only once" if rival == step.name else f"it must run before {rival}"
        raise PassOrderError(f"{step.name}: {rule}, and this IR is past that pass")
    for name in _declared(step, "needs"):
        done = has_run(name, module, passes)
        if done is None and not hasattr(_find(name, passes), "has_run"):
            done = any(x.name == name for x in passes[:at]) or (resumed and name not in later)
        if done is False:
            instead = at and name not in later and not is_builtin(passes[at - 1])
            hint = f"; {passes[at - 1].name} did not do that pass's work" if instead else ""
            raise PassOrderError(f"{step.name}: it needs {name} to run first{hint}")


def overtaken_by(
    step: ModulePass,
    module: ModuleOp,
    earlier: Sequence[ModulePass] = (),
    known: Sequence[ModulePass] = (),
) -> str | None:
    """A pass that `step` must precede, and that has run."""
    for name in _declared(step, "precedes"):
        done = has_run(name, module, [step, *earlier, *known])
        if done or (done is None and any(x.name == name for x in earlier)):
            return name
    return None


def has_run(name: str, module: ModuleOp, known: Sequence[ModulePass]) -> bool | None:
    """What the IR shows."""
    if (level := _level(name)) is not None:
        current = _DIALECTS.index(container_of(module).dialect_name() or "")
        if current != level or name in _CONVERSIONS:
            return current > level
    evidence = getattr(_find(name, known), "has_run", None)
    shown = evidence and evidence(module)
    return None if shown is None else bool(shown)


def is_builtin(step: ModulePass) -> bool:
    return type(step).__module__.startswith("npuc.")


def _find(name: str, known: Sequence[ModulePass]) -> object:
    """A target's own pass may be in its pipeline without being registered."""
    return next((step for step in known if step.name == name), None) or find_pass(name)


def _level(name: str) -> int | None:
    """The place of the dialect that one of npuc's own passes takes, which its name gives."""
    if name in _CONVERSIONS:
        return _CONVERSIONS.index(name)
    prefix = name.partition("-")[0]
    return _DIALECTS.index(prefix) if name in PASSES and prefix in _DIALECTS else None


def _declared(step: ModulePass, relation: str) -> tuple[str, ...]:
    """npuc's own passes also lie between the conversions to and from their dialect."""
    given: str | Sequence[str] = getattr(step, relation, ())
    names = (given,) if isinstance(given, str) else tuple(given)
    if (level := _level(step.name)) is None:
        return names
    if relation == "needs":
        return *_CONVERSIONS[:level], *names
    return *names, *_CONVERSIONS[level:]
