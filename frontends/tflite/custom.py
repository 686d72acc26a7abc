"""Custom operators: a plugin's, MediaPipe's, and those that hold a program for another chip."""

import importlib
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import graph
from ...isa.tflite.schema import OperatorRecord, Subgraph
from ...kernels import build_kernel
from ...support.errors import NpucError, error_context
from ...support.plugins import plugin_names
from . import mediapipe
from .node import Converter, Node

_PRECOMPILED = {
    "DISPATCH_OP": "one of LiteRT's NPU back ends",
    "NeutronGraph": "NXP's Neutron NPU",
    "edgetpu-custom-op": "Edge TPU",
    "edgetpu-custom-op-2": "Edge TPU",
    "ethos-u": "Ethos-U",
    "vsi-npu": "VeriSilicon's NPU",
}


def refuse_precompiled(subgraph: Subgraph) -> None:
    for operator in subgraph.operators:
        if (name := operator.name) in _PRECOMPILED and not custom_converter(operator):
            raise NpucError(
                f"it is compiled for {_PRECOMPILED[name]} already, and its operator {name!r} holds "
                "that chip's code; give the model from before that compilation"
            )


def custom_converter(operator: OperatorRecord) -> Converter | None:
    if (name := operator.name) == operator.kind:
        return None
    if name in plugin_names("operator"):
        return partial(_convert, name)
    return mediapipe.CONVERTERS.get(name)


def _convert(name: str, node: Node) -> SSAValue:
    """A plugin's options are a FlexBuffers map."""
    data = bytes(node.operator.custom_options)
    try:
        flexbuffers: Any = importlib.import_module("flatbuffers.flexbuffers")
        options: list[tuple[str, Any]] = list(flexbuffers.Loads(data).items()) if data else []
    except Exception:
        raise NpucError("its options are not a FlexBuffers map") from None
    with error_context(name):
        kernel = build_kernel(name, options)
    operands = [node.input(index) for index in range(len(node.operator.inputs)) if node.has(index)]
    return node.add(graph.CustomOp, *operands, element=node.element, kernel=kernel)
