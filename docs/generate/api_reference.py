"""docs/api.md, from the docstrings of the names that plugins and researchers may import."""

import ast
import inspect
from dataclasses import MISSING, fields, is_dataclass
from importlib import import_module
from itertools import pairwise
from typing import Any

from xdsl.ir import Operation

from npuc.support.parsing.docstrings import field_docs

PUBLIC = {
    "npuc.compiler": "compile load lower run_passes Module",
    "npuc.analysis": "*",
    "npuc.plugins": "*",
    "npuc.passes.context": "PassContext Figures",
    "npuc.passes.target": "Target Rule ModelRule Refusal Handover DefaultPasses ConstantEncoding "
    "load_target target_of",
    "npuc.passes.legalize": "Legalization SpeculativeBuilder LEGALIZATIONS signed_difference",
    "npuc.frontends": "write_model",
    "npuc.dialects.graph": "GraphBuilder",
    "npuc.dialects.dfg": "Mapping Level",
    "npuc.dialects.lir": "InstructionOp",
    "npuc.dialects.tensors": "tensor_of Tensor Element Quant as_dtype fixed_result",
    "npuc.dialects.structure": "container_of ops_of DataOp StateBase DEFAULT_SIGNATURE",
    "npuc.dialects.ops": "param tensors_of joined_layers",
    "npuc.dialects.blobs": "Blob",
    "npuc.isa.machine": "Machine Memory Engine OperandBuffers Ordering Technology Unit MacArray "
    "SystolicArray VectorLanes Stream Processor "
    "PartitionedArray PartitionedLanes PartitionedStream Storage Driver InstructionMemory Power",
    "npuc.isa.parameters": "Parameter with_stored_fit",
    "npuc.isa.views": "View Ring DType ITEM_BYTES packed_strides blocked_strides align specs",
    "npuc.isa.strides": "Blocked Strides offset pitch",
    "npuc.isa.instructions": "Instruction Call Wait Repeat unroll",
    "npuc.isa.program": "Program Port Layer Footprint Segment",
    "npuc.kernels": "Kernel Spec Work build_kernel",
    # What a target needs for a back end of its own.
    "npuc.passes.rewriting": "apply_once canonicalize",
    "npuc.passes.legalize.convolutions": "fold_blocks_into_dilation",
    "npuc.passes.dfg.assign_layouts": "has_layouts lay_out view_in_place_of",
    "npuc.passes.lir.emit": "emit extra_working_bytes",
    "npuc.passes.lir.prefetch": "FAR_AHEAD",
    "npuc.analysis.accesses": "overlap",
    "npuc.analysis.liveness": "Block users view_of",
    "npuc.analysis.cascades": "CascadeAnalysis stripe_heights",
    "npuc.planning.layouts": "free_reshape reshaped_strides same_layout",
    "npuc.planning.tiling.mapping": "can_accumulate",
    "npuc.planning.tiling.cascades": "Demand StripeSchedule head_start tie_distance",
    "npuc.simulator": "Simulation Fault overlap",
    "npuc.simulator.costs": "estimate_cost",
    "npuc.simulator.values": "Window",
    "npuc.isa.costs.model": "CostModel Cycles Datapath Occupancy Stall Workload",
    "npuc.isa.program_format": "ProgramFormat",
    "npuc.isa.disassembler": "describe_view",
    "npuc.isa.tflite.schema": "read_schema read_metadata custom_operators ModelRecord Subgraph "
    "OperatorRecord TensorRecord Signature",
    "npuc.frontends.tflite.operators": "OperatorReader OperatorModel",
    "npuc.frontends.tflite.writing": (
        "append_tflite pack beyond_micro SubgraphEntry OperatorEntry TensorEntry"
    ),
    "npuc.support.errors": "NpucError NpucWarning MissingPackage OutOfWorkingMemory error_context",
    "npuc.support.compilation_record": "warn muted",
    "npuc.support.limits": "MAX_INSTRUCTIONS MAX_TENSOR_BYTES",
    "npuc.support.parsing.values": "convert",
    "npuc.support.text": "count dimensions printable",
}
INTRODUCTION = """\
# Python reference

`make docs` writes this page from the docstrings. It lists what a [plugin](plugins.md) may import,
and the built-in targets import nothing else. These are public too:

- All that `npuc.dialects.graph`, `.dfg` and `.lir` export: see [Dialects](dialects.md).
- Each name without a leading underscore in `npuc.kernels` and its modules.
  [Dialects](dialects.md#kernels) describes the kernels.
- The classes that [Passes](passes.md) names.
- The names that [the runtime](runtime.md) and [the quantizer](quantizer.md#python) list.
"""


def public_names(module: str) -> list[str]:
    return import_module(module).__all__ if PUBLIC[module] == "*" else PUBLIC[module].split()


def _doc(member: Any) -> str:
    """Its own, and not one that it inherits or that a dataclass makes up from its signature."""
    text = (vars(member) if inspect.isclass(member) else {"__doc__": member.__doc__})["__doc__"]
    made_up = not text or text.startswith(f"{getattr(member, '__name__', '')}(")
    return "" if made_up else " ".join(text.split())


def _with_default(name: str, default: object) -> str:
    simple = default is None or type(default) in (bool, int, float, str)
    return f"{name}={default!r}" if simple else name


def _call(name: str, function: Any) -> str:
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    words = (stars.get(x.kind, "") + _with_default(x.name, x.default) for x in parameters)
    return f"{name}({', '.join(words)})"


def _members(kind: type) -> dict[str, str]:
    """The fields, and the other members that have a docstring, by how each is written."""
    docs, own = field_docs(kind), vars(kind)
    defaults = dict.fromkeys(getattr(kind, "_fields", ()), MISSING)
    defaults |= getattr(kind, "_field_defaults", {})
    if is_dataclass(kind) and not issubclass(kind, Operation):  # An operation's fields are xDSL's.
        defaults |= {x.name: x.default for x in fields(kind) if x.init}
    members = {_with_default(name, value): docs.get(name, "") for name, value in defaults.items()}
    for name in dict.fromkeys([*own.get("__annotations__", ()), *own]):
        if isinstance(member := own.get(name), property) and member.__doc__:
            members[name] = _doc(member)
        elif inspect.isfunction(member) and member.__doc__:
            members[_call(name, member)] = _doc(member)
        elif name in docs and name not in defaults and name in own.get("__annotations__", ()):
            members[name] = docs[name]
    return {usage: text for usage, text in members.items() if usage[0] != "_"}


def _constant_doc(module: str, name: str) -> str:
    """The string under its assignment, which only the source holds."""
    for above, below in pairwise(ast.parse(inspect.getsource(import_module(module))).body):
        match above, below:
            case (
                ast.AnnAssign(target=ast.Name(found)) | ast.Assign(targets=[ast.Name(found)]),
                ast.Expr(ast.Constant(str(text))),
            ) if found == name:
                return " ".join(text.split())
    return ""


def _entry(module: str, name: str, member: Any) -> str:
    title, members = name, {}
    if inspect.isfunction(function := inspect.unwrap(member)):
        title, doc = _call(name, function), _doc(function)
    elif inspect.isclass(member) and member.__module__.startswith("npuc."):
        doc, members = _doc(member), _members(member)
    else:
        doc = _constant_doc(module, name)
    if not doc:
        raise SystemExit(f"{module}.{name} is public, so it needs a docstring")
    rows = [f"- `{usage}`{': ' * bool(text)}{text}" for usage, text in members.items()]
    return "\n\n".join(filter(None, [f"### `{title}`", doc, "\n".join(rows)])) + "\n"


def page() -> str:
    parts, seen = [INTRODUCTION], {}
    for module in PUBLIC:
        parts.append(f"## {module}\n")
        for name in public_names(module):
            member = getattr(import_module(module), name)
            home = seen.setdefault((name, id(member)), module)
            same = f"`{name}` is as in {home}.\n"
            parts.append(_entry(module, name, member) if home == module else same)
    return "\n".join(parts)
