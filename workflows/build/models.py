"""A job's model as graph IR, with the changes that each variant asks for."""

import os
import warnings
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import Rewriter

from ...compiler import compile
from ...compiler.pipelines.defaults import parse_passes, require_graph
from ...compiler.pipelines.manager import run_passes
from ...dialects import graph
from ...dialects.structure import container_of, ops_of
from ...dialects.tensors import tensor_of
from ...dialects.text import print_module
from ...frontends import read_module
from ...isa.enf import read_enf
from ...passes.graph.rewriting import apply_patterns
from ...passes.lir.emit import with_vendor_memory
from ...passes.target import load_target
from ...quantizer import quantize_model
from ...support.errors import NpucError, NpucWarning, error_context
from ...support.files import read_source
from .log import BuildError, Code, JobLog, error_code
from .operator_notices import operator_notices
from .output_order import output_order
from .settings import Settings
from .variants import Variant
from .wide_outputs import widen_outputs

_TRANSPOSING = {"dfg-orient": "dfg-orient{always=true}"}


def float_graph(settings: Settings) -> bytes | None:
    """The float model as graph IR text, so that Keras converts it only once."""
    if settings.float_model is None:
        return None
    signature = None if settings.tflite_model else settings.signature
    with error_code(Code.PREPROCESSING):
        return compile(settings.float_model, target_ir="graph", signature=signature)


def quantised_model(settings: Settings, floats: bytes | None, log: JobLog) -> bytes:
    if path := settings.tflite_model:
        with error_code(Code.NO_MODEL):
            if not (data := read_source(path)[1]):
                raise BuildError(Code.NO_MODEL, f"{path}: the file is empty")
        return data
    if floats is None or settings.train_data is None:
        raise BuildError(Code.NO_MODEL, "give tflite_model, or both float_model and train_data")
    log.add("info", f"quantising {settings.float_model} on {settings.train_data}")
    with error_code(Code.PREPROCESSING):
        ports: dict[str, Any] = {"input_type": "int8", "output_type": "int8"}
        source = _without_subtracted_constants(floats)
        return quantize_model(source, settings.train_data, format="tflite", **ports).model


def _without_subtracted_constants(floats: bytes) -> bytes:
    """The vendor's compiler has no subtraction, with which a Keras Normalization layer starts."""
    module = read_module(floats, "")
    for op in list(ops_of(module, graph.SubOp)):
        if (amounts := graph.constant_array(op.rhs)) is not None and amounts.dtype.kind == "f":
            negated = graph.ConstantOp.of(np.asarray(-amounts))
            total = graph.AddOp.assemble([op.lhs, negated.result], op.result_types, **op.params)
            Rewriter.replace_op(op, [negated, total])
    return graph_text(module)


def read_graph(
    settings: Settings, model: bytes, log: JobLog
) -> tuple[ModuleOp, dict[bool, list[int]]]:
    """The graph, and the header's order of outputs for each value of `skip_softmax_op`.

    The application passes codes, so a quantise or dequantise at either end is left out.
    """
    name = os.fspath(settings.tflite_model or "")
    with error_code(Code.GRAPH), error_context(name):
        module = read_module(model, name, signature=settings.signature if name else None)
        require_graph(module, "give the model")
        orders = {skips: output_order(module, skips) for skips in (False, True)}
        for skips in settings.axes.get("skip_softmax_op", [False]):
            for notice in operator_notices(module, load_target(settings.target_npu), skips):
                log.add(*notice)
        run_passes(module, parse_passes("graph-pipeline,graph-fold,graph-fuse"))
    for port in list(ops_of(module, graph.InputOp)):
        if isinstance(first := port.result.get_user_of_unique_use(), graph.QuantizeOp):
            Rewriter.replace_op(
                first, [], [Rewriter.replace_value_with_new_type(port.result, first.result.type)]
            )
    _drop_last(module, graph.DequantizeOp)
    return module, orders


def _drop_last(module: ModuleOp, kind: type[graph.DequantizeOp | graph.SoftmaxOp]) -> None:
    for port in ops_of(module, graph.OutputOp):
        last = port.value.owner
        # Between a softmax and its output, converters leave a change of type.
        if kind is graph.SoftmaxOp and isinstance(last, graph.RequantizeOp):
            last = last.operands[0].owner
        if isinstance(last, kind):
            port.operands = [last.operands[0]]
    apply_patterns(module, [])


def last_softmax(module: ModuleOp) -> graph.SoftmaxOp | None:
    """The softmax that gives the first output, if one does."""
    last = next(iter(ops_of(module, graph.OutputOp))).value.owner
    while isinstance(last, graph.RequantizeOp | graph.ReshapeOp):
        last = last.operands[0].owner
    return last if isinstance(last, graph.SoftmaxOp) and not last.log else None


def variant_graph(module: ModuleOp, variant: Variant, settings: Settings, log: JobLog) -> ModuleOp:
    """With the variant's outputs."""
    module = module.clone()
    if variant.skip_softmax_op:
        _drop_last(module, graph.SoftmaxOp)
    if variant.disable_op_quantization:
        target = load_target(settings.target_npu)
        widen_outputs(module, settings.op_radix, target, partial(log.add, "warn"))
    return module


def with_normalized_scales(module: ModuleOp) -> ModuleOp:
    """Each channel's multiplier and shift share one word, where TFLite's arithmetic needs two."""
    module = module.clone()
    for op in list(ops_of(module, graph.WeightedOp)):
        quant = tensor_of(op.filter).quant
        if op.x.quant and quant and len(quant.scales) > 1 and op.rounding != "even":
            Rewriter.replace_op(op, op.remake(rounding="up"))
    return module


def is_stateful(module: ModuleOp) -> bool:
    return any(ops_of(container_of(module), graph.StateOp))


def graph_text(module: ModuleOp) -> bytes:
    return print_module(module, weights=True).encode()


def compile_variant(
    module: ModuleOp, variant: Variant, target: str, limit: int | None = None
) -> bytes:
    options: dict[str, Any] = {"optimize_for": variant.optimize_for, "memory_limit": limit}
    if variant.transpose_kernel:
        options["replace_pass"] = _TRANSPOSING
    else:
        options["skip_pass"] = ["dfg-orient"]
    with error_code(Code.COMPILER):
        return compile(graph_text(module), target_npu=target, **options)


def transposed_vendor_bytes(module: ModuleOp, target: str) -> int | None:
    """The vendor's working memory with `transpose_kernel`. No such program is vendor-like."""
    turning: dict[str, Any] = {"preferred_data_storage": "vectorized", "replace_pass": _TRANSPOSING}
    try:
        with warnings.catch_warnings(action="ignore", category=NpucWarning):  # It is not written.
            enf = compile(graph_text(module), target_npu=target, optimize_level=1, **turning)
    except NpucError:
        return None
    return with_vendor_memory(read_enf(enf)).vendor_working_bytes
