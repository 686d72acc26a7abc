"""The Python interface on modules: load one, lower it, and run passes on it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis.stages import target_for
from ..dialects.text import print_module, verify_module
from ..frontends import read_module
from ..support.errors import UsageError, error_context, unknown
from ..support.files import Source, read_source
from .entry import compile
from .options import STAGES, Options, Stage
from .pipelines.defaults import TargetSpec, parse_passes
from .pipelines.manager import PassManager
from .pipelines.pipeline import Pipeline
from .pipelines.value_check import ValueCheck


class Module(ModuleOp):  # pyright: ignore[reportGeneralTypeIssues]
    """An xDSL module that prints as npuc's IR, and shows itself in a notebook.

    `str` elides the weights. `bytes` keeps them, so a module can stand wherever a model's file can.
    """

    def __str__(self) -> str:
        return print_module(self)

    def __bytes__(self) -> bytes:
        verify_module(self)  # An error in the text would name a line that nobody has seen.
        return print_module(self, weights=True).encode()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from ..reports.notebook import abridged_ir

        printer.text(abridged_ir(self))

    def _repr_html_(self) -> str:
        from ..reports.notebook import module_html

        return module_html(self)


def load(
    source: Source | ModuleOp,
    *,
    input_shape: Mapping[str, Sequence[int]] | None = None,
    signature: str | None = None,
) -> Module:
    """A new module from a model or IR of any stage: by path, as bytes, or as an xDSL module."""
    if isinstance(source, ModuleOp):
        source = Module(source.body.clone())
        if not input_shape and signature is None:
            verify_module(source)
            return source
    options = Options.checked({"input_shape": input_shape or {}, "signature": signature})
    name, data = read_source(source)
    with error_context(name):
        module = read_module(data, name, options.input_shape, options.signature)
    return Module(module.detach_region(module.body))


def lower(source: Source | ModuleOp, stage: Stage, **options: Any) -> Module:
    """A new module at the end of `stage`, by the target's pipeline. `options` are `compile`'s."""
    if stage not in STAGES[:-1]:
        raise UsageError(unknown("stage", str(stage), STAGES[:-1]))
    given = load(source) if isinstance(source, ModuleOp) else source
    return load(compile(given, **options | {"target_ir": stage}))


def run_passes(
    module: Source | ModuleOp,
    passes: str | ModulePass | Iterable[str | ModulePass],
    *,
    target_npu: str | None = None,
    check_values: bool = False,
) -> Module:
    """A new module: the result of the passes, given as `npuc-opt -p` takes them or as objects.

    `target_npu` is the target of named pipelines and of `ctx.target`, if the module is a graph.
    With `check_values`, seeded inputs run after each pass, and the first to change them is named.
    """
    original = load(module)
    if target_npu is not None:
        target_for(original, target_npu, "run_passes")  # Refuses a name that cannot apply.
    target = TargetSpec.find(original) or (TargetSpec(target_npu) if target_npu else None)
    steps: list[ModulePass] = []
    for step in passes if isinstance(passes, Iterable) and type(passes) is not str else [passes]:
        if not isinstance(step, str | ModulePass):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise UsageError(f"a pass must be text or an instance of a ModulePass, not {step!r}")
        steps += parse_passes(step, target) if isinstance(step, str) else [step]
        target = target or TargetSpec.find(None, steps)
    result, pipeline = original.clone(), Pipeline.of(original, steps, target)
    if target_npu not in (None, found := pipeline.target.target):
        raise UsageError(
            f"dfg-partition is for {found}; write dfg-partition{{target={target_npu}}}"
        )
    PassManager(pipeline, [ValueCheck()] * check_values, original.clone).run(result)
    return result
