"""The passes of one compilation: those that its source still needs, with the user's edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.structure import TargetedOp, container_of
from ...passes.dfg.batch import Batch
from ...passes.dfg.partition import Partition
from ...passes.target import load_target, target_of
from ...support.errors import NpucError, UsageError
from ..options import STAGES, Options
from .defaults import (
    NAMED_PIPELINES,
    Group,
    TargetSpec,
    default_pipeline,
    members,
    parse_groups,
    parse_passes,
    stage_of,
)
from .order import has_run, overtaken_by


@dataclass(frozen=True)
class Pipeline:
    passes: Sequence[ModulePass]
    stop: int
    """How many of them run. Those past `target_ir` serve only searches and reports."""
    target: TargetSpec
    options: Options
    resumed: bool
    """Whether the source is `dfg` or `lir`, on which other passes have run."""
    stage_ends: Sequence[int] = ()
    """How many passes have run at the end of each stage."""

    @staticmethod
    def of(
        module: ModuleOp, passes: Sequence[ModulePass], target: TargetSpec | None = None
    ) -> "Pipeline":
        """Exactly these passes. `target` serves for a graph that they do not partition."""
        target = TargetSpec.find(module, passes) or target or TargetSpec()
        return Pipeline(passes, len(passes), target, Options(), bool(TargetSpec.find(module)))

    @staticmethod
    def build(module: ModuleOp, options: Options) -> "Pipeline":
        """The passes that resolved `options` ask for, from the module's stage on."""
        own, start = _target_of_source(module, options), stage_of(module)
        if options.passes is not None:
            target, groups = own, parse_groups(options.passes, own)
            last = len(STAGES)
        else:
            target = own or TargetSpec.of(options.target_npu, options.machine)
            groups, last = _stages_after(module, target, options), STAGES.index(options.target_ir)
            if last < STAGES.index(start):
                raise NpucError(
                    f"it is at the {start} stage, which comes after {options.target_ir}"
                )
        target = target or TargetSpec.find(None, [x for _, steps in groups for x in steps])
        groups = _edited(groups, target, options, module)
        passes = [step for _, steps in groups for step in steps]
        stop = sum(len(steps) for stage, steps in groups if STAGES.index(stage or start) <= last)
        ends = list(accumulate(len(steps) for _, steps in groups))
        target = TargetSpec.find(module, passes) or target or TargetSpec()
        return Pipeline(passes, stop, target, options, own is not None, ends)

    def completed(self, module: ModuleOp) -> "Pipeline":
        """With the default passes that `module` still needs after all of these have run."""
        if stage_of(module) == "lir":
            return self
        target = TargetSpec.find(module) or self.target
        groups = _stages_after(module, target, replace(self.options, batch_size=None))
        rest = [step for _, steps in groups for step in steps]
        due = (step for step in rest if not overtaken_by(step, module, self.passes, rest))
        return replace(self, passes=[*self.passes, *due])


def _target_of_source(module: ModuleOp, options: Options) -> TargetSpec | None:
    """None for a graph. IR that has a target keeps it, and the options must agree."""
    model = container_of(module)
    if not isinstance(model, TargetedOp):
        load_target(options.target_npu or TargetSpec.target, options.machine)
    elif options.target_npu not in (None, model.target):
        raise NpucError(
            f"this IR is for {model.target}, not {options.target_npu}; "
            "start from the model or its graph IR to change the target"
        )
    elif options.machine and dict(options.machine) != dict(model.machine):
        raise NpucError("this IR has its machine already; start from the model to change it")
    elif options.passes is None:
        target_of(model)
    return TargetSpec.find(module)


def _stages_after(module: ModuleOp, target: TargetSpec, options: Options) -> list[Group]:
    """A graph goes through its own stage again, which changes nothing the second time."""
    start, stages = stage_of(module), default_pipeline(target, options)
    if start == "graph":
        return list(stages.items())
    later = list[Group](stages.items())[STAGES.index(start) + 1 :]
    if start == "dfg":
        steps = stages["dfg"]
        steps = steps[next((n + 1 for n, x in enumerate(steps) if isinstance(x, Partition)), 0) :]
        if options.batch_size:
            return [("dfg", [Batch(options.batch_size), *steps]), *later]
        if any(has_run(step.name, module, steps) is False for step in steps):
            return [("dfg", steps), *later]
    elif options.batch_size:
        raise NpucError(
            f"it is at the {start} stage, where its batch size is fixed; "
            "give the model, or its graph or dfg IR"
        )
    return later


def _edited(
    groups: list[Group], target: TargetSpec | None, options: Options, source: ModuleOp
) -> list[Group]:
    passes = [step for _, steps in groups for step in steps]
    names, stages = [step.name for step in passes], [stage for stage, _ in groups]
    insertions: dict[str | None, list[ModulePass]] = {}
    """By the name of a pass or of a stage."""
    for name, text in options.insert_after.items():
        stage = NAMED_PIPELINES.get(name, ("enf",))[-1]
        key = stage if stage in stages else (members(name, target) or [name])[-1]
        insertions.setdefault(key, []).extend(parse_passes(text, target))
    for name in (*options.skip_pass, *options.replace_pass, *insertions.keys() - stages):
        if name not in names:
            raise UsageError(f"the pipeline has no pass {name!r}; it is {','.join(names)}")
    edited: list[Group] = []
    for stage, steps in groups:
        # IR that was saved within a stage goes on from where it was.
        begun = stage in ("dfg", "cdfg") and stage_of(source) == "dfg"
        edited.append((stage, kept := []))
        for step in steps:
            past = begun and overtaken_by(step, source, known=passes)
            if step.name in options.replace_pass:
                kept += parse_passes(options.replace_pass[step.name], target)
            elif step.name not in options.skip_pass and not past:
                kept.append(step)
            kept += insertions.get(step.name, [])
        kept += insertions.get(stage, [])
    return edited
