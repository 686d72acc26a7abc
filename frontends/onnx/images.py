"""Convolutions and pools, between ONNX's channels-first order and the graph's.

Each is wrapped in transposes, which `graph-canonicalize` then cancels. A 1-D signal is an image of
height 1.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.tensors import tensor_of
from ...kernels import Shape
from ...kernels.base import require
from ...kernels.windows import Padding, Pair, Window
from ..reader import Unsupported
from .node import Converter, Node


def _require_image(shape: Shape) -> None:
    require(len(shape) >= 3, f"it needs a batch, channels and a size, not rank {len(shape)}")
    if len(shape) > 4:
        raise Unsupported(f"npuc has this operator in 1-D and 2-D, not {len(shape) - 2}-D")


def _channels_last(node: Node, x: SSAValue) -> SSAValue:
    shape = tensor_of(x).shape
    _require_image(shape)
    moved = node.builder.transpose(x, (0, *range(2, len(shape)), 1))
    return node.builder.reshape(moved, (shape[0], *(1, *shape[2:])[-2:], shape[1]))


def on_image(node: Node, x: SSAValue, apply: Callable[[SSAValue], SSAValue]) -> SSAValue:
    y = apply(_channels_last(node, x))
    if tensor_of(x).rank == 3:
        return node.builder.transpose(node.builder.squeeze(y, [1]), (0, 2, 1))
    return node.builder.transpose(y, (0, 3, 1, 2))


def _pair(node: Node, values: list[int] | Shape | None, neutral: int) -> Pair:
    _require_image(node.shape())
    axes = len(node.shape()) - 2
    require(not values or len(values) == axes, f"{list(values or ())} is not for {axes} axes")
    height, width = (neutral, neutral, *(values or ()))[-2:]
    return height, width


def _explicit_padding(node: Node) -> Padding:
    pads = node.integers("pads") or []
    top, left = _pair(node, pads[: len(pads) // 2], 0)
    bottom, right = _pair(node, pads[len(pads) // 2 :], 0)
    return top, bottom, left, right


def _auto_pad(node: Node) -> str:
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _window(node: Node, size: Shape | list[int], *, pools: bool = False) -> Window:
    """Its padding is negative where SAME skips cells, as a stride above the window's size does."""
    stride, dilation = (_pair(node, node.integers(name), 1) for name in ("strides", "dilations"))
    node.confirm("kernel_shape", list(size))
    window, mode = Window(_pair(node, size, 1), stride, dilation), _auto_pad(node)
    padding = _explicit_padding(node)  # As in onnxruntime, auto_pad overrides it.
    require(mode != "NOTSET" or min(padding) >= 0, "its pads must not be negative")
    if not mode.startswith("SAME"):
        return window if mode == "VALID" else window._replace(padding=padding)
    require(min(stride) > 0, "its strides must be positive")

    def ends(axis: int) -> Pair:
        """The end padding as in onnxruntime, except that onnxruntime ignores a pool's dilation."""
        length = _pair(node, node.shape()[2:], 1)[axis]
        total = (length - 1) // stride[axis] * stride[axis] + window.reach(axis) - length
        before = int((total + (mode == "SAME_LOWER") + (total < 0 and not pools)) / 2)
        return before, total - before

    return window._replace(padding=(*ends(0), *ends(1)))


def _padded(window: Window) -> Window:
    top, bottom, left, right = (max(pad, 0) for pad in window.padding)
    return window._replace(padding=(top, bottom, left, right))


def _cropped(node: Node, image: SSAValue, window: Window) -> SSAValue:
    """Crop the cells that negative padding skips, unless the windows skip them anyway."""
    if min(window.padding[::2]) >= 0 and (min(window.padding) >= 0 or window.dilation == (1, 1)):
        return image
    batch, rows, columns, channels = tensor_of(image).spec.whole
    top, bottom, left, right = (max(-pad, 0) for pad in window.padding)
    kept = rows[top : len(rows) - bottom], columns[left : len(columns) - right]
    return node.builder.slice(image, (batch, *kept, channels))


def _bias(node: Node, channels: int) -> SSAValue:
    if node.has(2):
        return node.builder.reshape(node.real(2), (channels,))
    return node.builder.constant(np.zeros(channels, np.float32))


def convolve(node: Node) -> SSAValue:
    x, weights = node.real(0), _channels_last(node, node.real(1))
    groups = node.attribute("group", 1)
    window, bias = _window(node, node.shape(1)[2:]), _bias(node, node.shape(1)[0])
    _, stride, dilation, padding = _padded(window)
    params: dict[str, Any] = {"stride": stride, "dilation": dilation, "padding": padding}
    if groups > 1 and node.shape(0)[1] == groups and node.shape(1)[1] == 1:
        kind, weights = graph.DepthwiseConvOp, node.builder.transpose(weights, (3, 1, 2, 0))
    else:
        kind, params["groups"] = graph.ConvOp, groups
    layer = partial(node.add, kind, **params)
    return on_image(node, x, lambda image: layer(_cropped(node, image, window), weights, bias))


def _conv_integer(node: Node) -> SSAValue:
    """Computed in float32, which is exact below 2 ** 24. Larger sums go by half-bytes."""

    def centred(index: int) -> SSAValue:
        x = node.cast(node.input(index), "float32")
        if not node.has(index + 2):
            return x
        zero = node.cast(node.input(index + 2), "float32")
        return node.binary("sub", x, node.along(zero, 0, len(node.shape(index))))

    def sums(x: SSAValue) -> SSAValue:
        return node.cast(convolve(node.on(x, weights)), "int32")

    x, weights = centred(0), centred(1)
    known = graph.constant_array(weights)
    sizes = np.full(node.shape(1), 255) if known is None else np.abs(known)
    most = sizes.reshape(len(sizes), -1).sum(1, np.float64).max()
    if 255 * most < 2**24:
        return sums(x)
    if 16 * most >= 2**24:
        raise Unsupported("its sums are too large for npuc to compute exactly")
    high = node.unary("floor", node.binary("mul", x, 1 / 16))
    low = node.binary("sub", x, node.binary("mul", high, 16))
    return node.binary("add", node.binary("mul", sums(high), 16), sums(low))


def _conv_transpose(node: Node) -> SSAValue:
    window, groups = _window(node, node.shape(1)[2:]), node.attribute("group", 1)
    inputs, per_group = node.shape(1)[:2]
    weights = node.builder.reshape(
        node.real(1), (groups, inputs // groups, per_group, *window.size)
    )
    weights = node.builder.transpose(weights, (0, 2, 3, 4, 1))
    weights = node.builder.reshape(weights, (groups * per_group, *window.size, inputs // groups))
    old, extra = _pair(node, node.shape()[2:], 1), _pair(node, node.integers("output_padding"), 0)
    mode, wanted = _auto_pad(node), node.integers("output_shape")
    size, offset = [0, 0], [0, 0]
    for axis in (0, 1):
        full = (old[axis] - 1) * window.stride[axis] + window.reach(axis) + extra[axis]
        if wanted or mode.startswith("SAME"):
            given = _pair(node, wanted[2 - len(node.shape()) :], 1)[axis] if wanted else 0
            size[axis] = given or min(old[axis] * window.stride[axis], full)
            cut = max(full - size[axis], 0)
            offset[axis] = cut // 2 if mode == "SAME_UPPER" else cut - cut // 2
        else:
            offset[axis], end = window.padding[2 * axis : 2 * axis + 2]
            size[axis] = full - offset[axis] - end
    params = {"size": size, "offset": offset, "stride": window.stride, "dilation": window.dilation}
    rest = weights, _bias(node, groups * per_group)
    layer = partial(node.add, graph.ConvTransposeOp, groups=groups, **params)
    return on_image(node, node.real(0), lambda image: layer(image, *rest))


def pool(kind: type[graph.PoolOp], node: Node, *, counts_overhang: bool = False) -> SSAValue:
    given = _window(node, node.required("kernel_shape"), pools=True)
    window, image_size = _padded(given), _pair(node, node.shape()[2:], 1)
    # In ceiling mode the last window may hang over the padding.
    overhang = [0, 0, 0, 0]
    for axis, size in enumerate(image_size) if node.attribute("ceil_mode", 0) else ():
        before, after = given.padding[2 * axis : 2 * axis + 2]
        stride, slack = window.stride[axis], size + before + after - window.reach(axis)
        if -(-slack // stride) * stride < size + before:
            overhang[2 * axis + 1] = -slack % stride
    if any(over and pad < 0 for over, pad in zip(overhang, given.padding, strict=True)):
        raise Unsupported("its last window reaches cells that its SAME padding skips")
    counted = [0, 0, 0, 0]
    if kind is graph.AveragePoolOp and node.attribute("count_include_pad", 0):
        counted = [a + b * counts_overhang for a, b in zip(window.padding, overhang, strict=True)]
    padding = [a + b - c for a, b, c in zip(window.padding, overhang, counted, strict=True)]
    if any(pad >= window.reach(side // 2) for side, pad in enumerate(padding)):
        raise Unsupported("npuc has no pool whose window can lie wholly in the padding")

    def apply(image: SSAValue) -> SSAValue:
        image = _cropped(node, image, given)
        if any(counted):
            before, after = (0, *counted[::2], 0), (0, *counted[1::2], 0)
            image = node.add(graph.PadOp, image, before=before, after=after)
        return node.add(kind, image, **window._replace(padding=tuple(padding))._asdict())

    return on_image(node, node.data(), apply)


CONVERTERS: dict[str, Converter] = {
    "AveragePool": partial(pool, graph.AveragePoolOp),
    "Conv": convolve,
    "ConvInteger": _conv_integer,
    "ConvTranspose": _conv_transpose,
    "MaxPool": partial(pool, graph.MaxPoolOp),
}
