"""The work of TFLite operators that run as a foreign operator, from their shapes."""

import importlib
from collections.abc import Sequence
from math import prod
from typing import Any

from ...kernels import Shape
from ...kernels.foreign import litert_interpreter
from ..foreign_work import Count, UnknownWork

_LSTM = (*range(1, 9), 16)
_MATRICES = {
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF"), (1, 2)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (1, 2, 5, 6, 10, 11),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), _LSTM),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (*_LSTM, *(17 + n for n in _LSTM), *range(40, 48)),
}
"""The inputs of a recurrent operator that each step of each sample multiplies by."""
_BASIC_LSTM_INPUTS = 5

_NEWEST_KNOWN = "STABLEHLO_CBRT"
_UNKNOWN = {
    *("WHILE", "CALL", "CALL_ONCE", "DELEGATE", "RFFT2D", "LSH_PROJECTION"),
    *("EMBEDDING_LOOKUP_SPARSE", "STABLEHLO_WHILE", "STABLEHLO_CUSTOM_CALL"),
    *("STABLEHLO_CONVOLUTION", "STABLEHLO_DOT_GENERAL"),
}
_CUSTOM_WITHOUT_MACS = (b"TFLite_Detection_PostProcess",)
_PICKING = ("GATHER", "SLICE", "LOOKUP", "RESIZE")
"""Words in the names of the operators that read no more than they write."""
_SHAPED_BY_VALUES = ("WHERE", "UNIQUE")


def count_tflite(data: bytes) -> Count:
    # The file's own shapes may be for another size of input than LiteRT has been given.
    shapes = {x["index"]: x["shape"] for x in litert_interpreter(data).get_tensor_details()}
    return _Counter(data).count(0, shapes)


class _Counter:
    def __init__(self, data: bytes) -> None:
        schema: Any = importlib.import_module("ai_edge_litert.schema_py_generated")
        self.model = schema.ModelT.InitFromPackedBuf(data, 0)
        codes: dict[str, int] = schema.BuiltinOperator.__dict__
        self.kinds: dict[int, str] = {
            code: name
            for name, code in codes.items()
            if name.isupper() and code <= codes[_NEWEST_KNOWN] and name not in _UNKNOWN
        }
        self.callees: dict[int, Count] = {}

    def count(self, index: int, known: dict[int, Any]) -> Count:
        subgraph, total, is_open = self.model.subgraphs[index], Count(), False

        def shapes(numbers: Any) -> list[Shape | None]:
            listed: Any = () if numbers is None else numbers
            return [None if n < 0 else _shape(subgraph.tensors[n], known.get(n)) for n in listed]

        for operator in subgraph.operators or ():
            kind = self._kind(operator)
            inputs = shapes(operator.inputs)
            outputs = [shape or () for shape in shapes(operator.outputs)]
            count = self._count_operator(kind, operator, inputs, outputs)
            if count.macs and is_open:
                raise UnknownWork
            total, is_open = total.plus(count), is_open or kind in _SHAPED_BY_VALUES
        return total

    def _kind(self, operator: Any) -> str:
        code = self.model.operatorCodes[operator.opcodeIndex]
        kind = self.kinds.get(max(code.builtinCode, code.deprecatedBuiltinCode))
        if kind is None or (kind == "CUSTOM" and code.customCode not in _CUSTOM_WITHOUT_MACS):
            raise UnknownWork
        return kind

    def _callee(self, index: int) -> Count:
        if index not in self.callees:
            self.callees[index] = self.count(index, {})
        return self.callees[index]

    def _count_operator(
        self, kind: str, operator: Any, inputs: Sequence[Shape | None], outputs: Sequence[Shape]
    ) -> Count:
        options = operator.builtinOptions or operator.builtinOptions2
        if kind == "IF":  # The costlier branch.
            return max(map(self._callee, (options.thenSubgraphIndex, options.elseSubgraphIndex)))
        if kind == "STABLEHLO_COMPOSITE":
            return self._callee(options.decompositionSubgraphIndex)
        if macs := _macs(kind, options, inputs, prod(outputs[0]) if outputs else 0):
            return Count(macs)
        read = () if any(word in kind for word in _PICKING) else inputs
        return Count(operations=max((prod(x or ()) for x in (*read, *outputs)), default=0))


def _shape(tensor: Any, known: Any) -> Shape:
    if known is None and tensor.shapeSignature is not None and -1 in tensor.shapeSignature:
        raise UnknownWork
    sizes = tensor.shape if known is None else known
    return () if sizes is None else tuple(map(int, sizes))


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
            return results * x[-2 if options and options.adjX else -1]
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":  # The image is the third input.
            return prod(third[:-1]) * prod(weights)
        case "LSTM" if len(inputs) == _BASIC_LSTM_INPUTS:
            return prod(x[:-1]) * prod(third)
        case _:
            matrices = (inputs[n] for n in _MATRICES.get(kind, ()) if n < len(inputs))
            return prod(x[:-1]) * sum(prod(shape) for shape in matrices if shape)
