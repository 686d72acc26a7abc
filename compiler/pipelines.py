"""Which passes make each stage, and running them."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, get_type_hints

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..dialects import dfg, lir
from ..dialects.structure import container_of
from ..dialects.text import new_context, verify_module
from ..passes import find_pass
from ..passes.dfg.assign_layouts import AssignLayouts, has_layouts
from ..passes.dfg.batch import Batch as BatchKernels
from ..passes.dfg.lower import Lower
from ..passes.dfg.partition import Partition
from ..passes.dfg.schedule import Schedule
from ..passes.dfg.tile import Tile
from ..passes.graph.batch import Batch
from ..passes.graph.canonicalize import Canonicalize
from ..passes.graph.fold import Fold
from ..passes.graph.fold_affine import FoldAffine
from ..passes.graph.fuse import Fuse
from ..passes.graph.fuse_qdq import FuseQdq
from ..passes.lir.allocate import Allocate
from ..passes.lir.insert_waits import InsertWaits
from ..passes.target import DEFAULT_TARGET
from ..support.errors import NpucError, UsageError, blame
from ..support.values import convert_fields, converter
from .options import STAGES, Options, Stage


def _plain_number(value: Any) -> object:
    """A sweep over a NumPy array gives NumPy's numbers."""
    if not hasattr(value, "tolist"):
        raise UsageError(f"a machine description cannot hold {value!r}")
    return value.tolist()


def stage_pipelines(options: Options) -> dict[Stage, list[ModulePass]]:
    machine = tuple(
        f"{path}={json.dumps(value, default=_plain_number)}"
        for path, value in options.machine.items()
    )
    batch = [Batch(options.batch_size)] if options.batch_size else []
    return {
        "graph": [Canonicalize(), FoldAffine(), FuseQdq(), *batch],
        "dfg": [
            Fold(),
            Fuse(),
            Partition(options.target_npu or DEFAULT_TARGET, machine),
            AssignLayouts(),
        ],
        "cdfg": [Schedule(), Tile()],
        "gir": [Lower()],
        "lir": [Allocate(), InsertWaits()],
    }


def stage_of(module: ModuleOp) -> Stage:
    match container_of(module):
        case lir.ProgramOp() as program:
            return "lir" if program.synchronised else "gir"
        case dfg.ModelOp() as model:
            return "cdfg" if model.tiled else "dfg"
        case _:
            return "graph"


def pipeline_for(module: ModuleOp, options: Options) -> list[ModulePass]:
    """The passes that take `module` from its stage to the one that is asked for."""
    start = stage_of(module)
    first, last = STAGES.index(start), STAGES.index(options.target_ir)
    if last < first:
        raise NpucError(f"it is at the {start} stage, which comes after {options.target_ir}")
    pipelines = stage_pipelines(options)
    # A graph is canonicalised whether or not it has been. That changes nothing the second time.
    passes = list(pipelines["graph"]) if start == "graph" else []
    if options.batch_size and start == "dfg":
        passes += [BatchKernels(options.batch_size), AssignLayouts()]
    elif options.batch_size and start != "graph":
        raise NpucError(
            f"it is at the {start} stage, where its batch size is fixed; "
            "give the model, or its graph or dfg IR"
        )
    elif start == "dfg" and not has_layouts(container_of(module, dfg.ModelOp)):
        passes.append(AssignLayouts())
    for stage in STAGES[first + 1 : last + 1]:
        passes += pipelines.get(stage, [])
    return passes


def parse_passes(text: str) -> list[ModulePass]:
    """From `pass-a,pass-b{option=1}`."""
    tidy = re.sub(r'("(?:\\.|[^"\\])*")|\s*([,{}=])\s*', lambda m: m[1] or m[2], text.strip())
    try:
        return [_configure(spec) for spec in parse_pipeline(tidy)]
    except ArgSpecParseError:
        message = f'the pipeline {text!r} is malformed; write it as a,b{{n=1 text="x.y=z"}}'
        raise UsageError(message) from None


def _configure(spec: ArgSpec) -> ModulePass:
    kind = find_pass(spec.name)
    hints = get_type_hints(kind)
    options = {option.name.replace("_", "-"): hints[option.name] for option in fields(kind)}
    given: dict[str, Any] = {}
    for key, values in spec.parameters.items():
        name = key.replace("_", "-")
        is_list = getattr(options.get(name), "__origin__", None) is tuple
        given[name] = values if is_list or len(values) > 1 else values[0] if values else True
    try:
        checked = convert_fields({k: converter(v) for k, v in options.items()}, given, "option")
    except NpucError as error:
        raise UsageError(f"{spec.name}: {error}") from None
    return kind(**{name.replace("-", "_"): value for name, value in checked.items()})


def run_passes(
    module: ModuleOp,
    passes: Iterable[ModulePass],
    after: Callable[[ModulePass], None] | None = None,
) -> None:
    """The module is verified after each pass, so that a broken one gets the blame."""
    context = new_context()
    for step in passes:
        with blame(step.name):
            step.apply(context, module)
        with blame(f"after {step.name}"):
            verify_module(module)
        if after:
            after(step)
