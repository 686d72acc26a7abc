"""Resize, and its older form Upsample."""

from typing import Any, get_args

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.graph.resize import Coordinates, Nearest
from ...dialects.tensors import Element, Quant, tensor_of
from ..reader import Unsupported, normal_axis
from .images import on_image
from .node import Converter, Node, Value

_BEFORE_OPSET_11 = "asymmetric", "floor"


def _new_shape(node: Node) -> tuple[list[int], list[float]]:
    """The shape that a resize gives, and the factor on each axis."""
    shape = node.shape()
    axes = [normal_axis(axis, len(shape)) for axis in node.integers("axes") or range(len(shape))]
    old = np.array([shape[axis] for axis in axes], np.float32)
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if node.has(3) and node.shape(3) != (0,):
        if node.has(2) and node.shape(2) != (0,):
            raise Unsupported("it has both scales and sizes")
        sizes = np.array(node.constant(3))
        scales = sizes.astype(np.float32) / old
        if policy != "stretch":
            scales = np.full_like(scales, scales.min() if policy == "not_larger" else scales.max())
            sizes = np.floor(scales * old + 0.5)
    else:
        given = node.lookup("scales") or node.constant(1 if node.opset < 11 else 2)
        scales = np.array(given, np.float32)
        sizes = np.floor(scales * old)
    new, factors = list(shape), [1.0] * len(shape)
    for axis, size, scale in zip(axes, sizes, scales, strict=True):
        new[axis], factors[axis] = int(size), float(scale)
    return new, factors


def _resize(node: Node) -> Value:
    old, (new, factors), modern = node.shape(), _new_shape(node), node.opset >= 11
    mode = node.choice("mode", "nearest", "linear")
    coordinates, nearest = ("half_pixel", "round_prefer_floor") if modern else _BEFORE_OPSET_11
    coordinates = node.choice("coordinate_transformation_mode", coordinates, *get_args(Coordinates))
    nearest = node.choice("nearest_mode", nearest, *get_args(Nearest))
    if node.attribute("antialias", 0):
        raise Unsupported("npuc does not antialias")
    if 0 in new:
        return np.zeros(new, node.dtype())
    if tuple(new) == old:  # onnxruntime copies it, whatever the factors are.
        return node.data()
    exact = [size / before for size, before in zip(new, old, strict=True)]
    fractional = not np.allclose(factors, exact, 1e-6, 0)
    if (fractional and coordinates == "align_corners") or (not modern and min(factors) < 1):
        raise Unsupported("the runtimes disagree on this form of resizing")
    changed = {axis for axis, factor in enumerate(factors) if factor != 1}
    channels_last = len(old) == 4 and 1 in changed and changed <= {1, 2}
    if len(old) < 3 or (changed & {0, 1} and not channels_last):
        raise Unsupported("npuc resizes only height and width")
    spatial = slice(1, 3) if channels_last else slice(2, None)
    params: dict[str, Any] = {"coordinates": coordinates}
    if fractional:
        params["factors"] = (1.0, *factors[spatial])[-2:]
    if mode == "nearest":
        params["nearest"] = nearest
    kind = graph.ResizeNearestOp if mode == "nearest" else graph.ResizeLinearOp

    def apply(image: SSAValue) -> SSAValue:
        batch, _, _, channels = tensor_of(image).shape
        return node.add(kind, image, shape=(batch, *(1, *new[spatial])[-2:], channels), **params)

    if mode == "nearest" or node.dtype() not in ("int8", "uint8"):
        x = node.data() if mode == "nearest" else node.real()
        return apply(x) if channels_last else on_image(node, x, apply)
    # QOperator files resize the codes themselves.
    params |= {"arithmetic": "real", "truncate": True}
    element = tensor_of(node.data()).element
    x = node.builder.reinterpret(node.data(), Element(element.dtype, Quant.of(1.0)))
    return node.builder.reinterpret(
        apply(x) if channels_last else on_image(node, x, apply), element
    )


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _resize}
