"""The stage of IR and the target that an analysis needs."""

from xdsl.dialects.builtin import ModuleOp

from ..dialects import dfg, lir
from ..dialects.structure import ContainerOp, TargetedOp, container_of, ops_of
from ..passes.target import Target, load_target, target_of
from ..support.errors import NpucError, UsageError


def _model_of(module: object, analysis: str) -> ContainerOp:
    if not isinstance(module, ModuleOp):
        kind = type(module).__name__
        raise UsageError(f"{analysis} takes a module, such as one from compiler.load, not {kind}")
    return container_of(module)


def with_memories(module: ModuleOp, analysis: str) -> dfg.ModelOp | lir.ProgramOp:
    """The module's model, whose tensors must have their layouts and memories."""
    model = _model_of(module, analysis)
    if not isinstance(model, dfg.ModelOp | lir.ProgramOp):
        raise NpucError(
            f"{analysis} needs the dfg stage or a later one, and the module is a graph; "
            'use compiler.lower(module, "dfg", target_npu=...)'
        )
    if not all(op.memory for op in ops_of(model, dfg.StoredOp)):
        raise NpucError(f"{analysis} needs layouts and memories; run dfg-assign-layouts first")
    return model


def target_for(module: ModuleOp, target_npu: str | Target | None, analysis: str) -> Target:
    """The module's own target. Only a graph has none, and needs `target_npu`."""
    model = _model_of(module, analysis)
    if isinstance(model, TargetedOp):
        if isinstance(target_npu, str) and target_npu != model.target:
            raise NpucError(f"this IR is for {model.target}, not {target_npu}")
        return target_of(model)
    if target_npu is None:
        raise NpucError(f"a graph has no target, so {analysis} needs target_npu")
    return load_target(target_npu) if isinstance(target_npu, str) else target_npu
