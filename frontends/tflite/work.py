"""The work of TFLite operators that run as a foreign operator, from their shapes."""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any

from ...isa.tflite.schema import OperatorRecord, Subgraph, member, member_number, read_schema
from ...kernels import Shape
from ...kernels.foreign import litert_interpreter
from ..foreign_work import Count, UnknownWork
from .foreign import SHAPED_BY_VALUES

_LSTM = (*range(1, 9), 16)
_MATRICES = {
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF"), (1, 2)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (1, 2, 5, 6, 10, 11),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), _LSTM),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (*_LSTM, *(17 + n for n in _LSTM), *range(40, 48)),
}
"""The inputs of a recurrent operator that each step of each sample multiplies by."""
_BASIC_LSTM_INPUTS = 5

_NEWEST_KNOWN = member_number("BuiltinOperator", "STABLEHLO_CBRT")
_UNKNOWN = {
    *("WHILE", "CALL", "CALL_ONCE", "DELEGATE", "RFFT2D", "LSH_PROJECTION"),
    *("EMBEDDING_LOOKUP_SPARSE", "STABLEHLO_WHILE", "STABLEHLO_CUSTOM_CALL"),
    *("STABLEHLO_CONVOLUTION", "STABLEHLO_DOT_GENERAL"),
}
_KNOWN = {member("BuiltinOperator", n) for n in range(_NEWEST_KNOWN + 1)} - _UNKNOWN
_CUSTOM_WITHOUT_MACS = ("TFLite_Detection_PostProcess",)
_PICKING = ("GATHER", "SLICE", "LOOKUP", "RESIZE")
"""Words in the names of the operators that read no more than they write."""


def count_tflite(data: bytes) -> Count:
    subgraphs = read_schema(data).subgraphs

    @cache
    def callee(index: int) -> Count:
        return _count(subgraphs[index], {}, callee)

    # The file's own shapes may be for another size of input than LiteRT has been given.
    details = litert_interpreter(data).get_tensor_details()
    return _count(subgraphs[0], {x["index"]: tuple(x["shape"].tolist()) for x in details}, callee)


def _count(subgraph: Subgraph, known: dict[int, Shape], callee: Callable[[int], Count]) -> Count:
    def shape(number: int) -> Shape:
        if number not in known and -1 in subgraph.tensors[number].signature:
            raise UnknownWork
        return known.get(number, subgraph.tensors[number].shape)

    total, is_open = Count(), False
    for operator in subgraph.operators:
        inputs = [shape(n) if n >= 0 else None for n in operator.inputs]
        count = _count_operator(operator, inputs, list(map(shape, operator.outputs)), callee)
        if count.macs and is_open:
            raise UnknownWork
        total, is_open = total.plus(count), is_open or operator.kind in SHAPED_BY_VALUES
    return total


def _is_known(operator: OperatorRecord) -> bool:
    if operator.name != operator.kind:
        return operator.name in _CUSTOM_WITHOUT_MACS
    return operator.kind in _KNOWN


def _count_operator(
    operator: OperatorRecord,
    inputs: Sequence[Shape | None],
    outputs: Sequence[Shape],
    callee: Callable[[int], Count],
) -> Count:
    kind, options = operator.kind, operator.options.values
    if not _is_known(operator):
        raise UnknownWork
    if kind == "IF":  # The costlier branch.
        return max(callee(options[f"{side}SubgraphIndex"]) for side in ("Then", "Else"))
    if kind == "STABLEHLO_COMPOSITE":
        return callee(options["DecompositionSubgraphIndex"])
    if macs := _macs(kind, options, inputs, prod(outputs[0]) if outputs else 0):
        return Count(macs)
    read = () if any(word in kind for word in _PICKING) else inputs
    return Count(operations=max((prod(x or ()) for x in (*read, *outputs)), default=0))


def _macs(kind: str, options: Any, inputs: Sequence[Shape | None], results: int) -> int:
    x, weights, third = (shape or (1,) for shape in [*inputs, None, None, None][:3])
    match kind:
        case "CONV_2D":
            return results * prod(weights[1:])
        case "DEPTHWISE_CONV_2D" | "CONV_3D":
            return results * prod(weights[:-1])
        case "FULLY_CONNECTED":
            return results * weights[-1]
        case "BATCH_MATMUL":
            return results * x[-2 if options.get("AdjX") else -1]
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":  # The image is the third input.
            return prod(third[:-1]) * prod(weights)
        case "LSTM" if len(inputs) == _BASIC_LSTM_INPUTS:
            return prod(x[:-1]) * prod(third)
        case _:
            matrices = (inputs[n] for n in _MATRICES.get(kind, ()) if n < len(inputs))
            return prod(x[:-1]) * sum(prod(shape) for shape in matrices if shape)
