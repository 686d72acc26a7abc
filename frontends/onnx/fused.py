"""The operators that onnxruntime's optimiser fuses, each read as the layers that it stands for."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from ...dialects.tensors import tensor_of
from ...kernels.base import require
from ..reader import Unsupported
from . import arithmetic, images, products, quantized, reductions
from .node import Converter, Node, Value


def _scaled(function: str, node: Node) -> SSAValue:
    y = node.unary(function, node.binary("mul", node.input(), node.attribute("beta", 1.0)))
    return node.binary("mul", y, node.attribute("alpha", 1.0))


_ACTIVATIONS: dict[str, Callable[[Node], SSAValue]] = {
    **{name: arithmetic.CONVERTERS[name] for name in (
        "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid",
        "Softplus", "Softsign", "Tanh", "ThresholdedRelu",
    )},
    "ParametricSoftplus": partial(_scaled, "softplus"),
    "ScaledTanh": partial(_scaled, "tanh"),
    "Silu": arithmetic.swish,
}  # fmt: skip
_CONV_PARAMETERS = {
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
}


def _activate(node: Node, x: SSAValue, coefficients: dict[str, float]) -> SSAValue:
    """Apply the fused activation as a separate node, as a Gemm has an `alpha` of its own."""
    name = node.choice("activation", "", *_ACTIVATIONS)
    return _ACTIVATIONS[name](Node(node.builder, [x], coefficients, node.opset)) if name else x


def _conv(node: Node) -> SSAValue:
    names = _CONV_PARAMETERS.get(node.attribute("activation", ""), ())
    values: list[float] = node.lookup("activation_params") or []
    if values and not names:
        raise Unsupported("npuc does not know what activation_params means for this activation")
    require(len(values) == len(names), f"it needs {len(names)} activation_params")
    y = node.plus(images.convolve(node), 3)
    return _activate(node, y, dict(zip(names, values, strict=True)))


def _gemm(node: Node) -> SSAValue:
    given = {name: node.lookup(f"activation_{name}") for name in ("alpha", "beta", "gamma")}
    return _activate(node, products.gemm(node), {k: v for k, v in given.items() if v is not None})


def _matmul(node: Node) -> SSAValue:
    def operand(index: int, letter: str) -> SSAValue:
        order = list(range(len(node.shape(index))))
        if node.attribute(f"transBatch{letter}", 0) and len(order) > 2:
            order = [*order[1:-1], 0, order[-1]]
        if node.attribute(f"trans{letter}", 0):
            order[-2:] = order[-2:][::-1]
        return node.builder.transpose(node.input(index), order)

    y = products.matmul(node.on(operand(0, "A"), operand(1, "B")))
    return node.times(y, node.attribute("alpha", 1.0))


def _biased(function: str, node: Node) -> SSAValue:
    return node.unary(function, node.plus(node.input(), 1))


def _skip_layer_norm(norm: str, node: Node) -> list[Value | None]:
    """The last output is the sum before the norm. Those between are for training."""
    shift, bias = (node.optional(3), 4) if norm == "standard" else (None, 3)
    total = node.plus(node.plus(node.input(), 1), bias)
    require(tensor_of(total).shape == node.shape(), "its skip input is larger than its input")
    inner = node.on(total, node.input(2), shift, epsilon=node.attribute("epsilon", 1e-12))
    return [reductions.layer_norm(norm, inner)[0], None, None, total]


def _integer_product(node: Node) -> SSAValue:
    """MatMulIntegerToFloat: A, B, their scales, their zero points, and a bias."""
    sums = products.matmul_integer(node.on(*map(node.optional, (0, 1, 4, 5))))
    units = node.binary("mul", node.real(2), node.real(3))
    return node.plus(node.binary("mul", node.cast(sums, "float32"), units), 6)


def _dynamic_product(node: Node) -> SSAValue:
    codes, scale, zero = quantized.dynamic_quantize(node.on(node.real()))
    weights, weight_scale, weight_zero, bias = map(node.optional, range(1, 5))
    return _integer_product(node.on(codes, weights, scale, weight_scale, zero, weight_zero, bias))


_MICROSOFT: dict[str, Converter] = {
    "BiasGelu": partial(_biased, "gelu"),
    "DynamicQuantizeMatMul": _dynamic_product,
    "FastGelu": partial(_biased, "gelu_tanh"),
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    "FusedMatMul": _matmul,
    "Gelu": lambda node: node.unary("gelu", node.input()),
    "MatMulIntegerToFloat": _integer_product,
    "QuickGelu": partial(arithmetic.swish, default_alpha=1.702),
    "SkipLayerNormalization": partial(_skip_layer_norm, "standard"),
    "SkipSimplifiedLayerNormalization": partial(_skip_layer_norm, "rms"),
    "TransposeMatMul": _matmul,
}
CONVERTERS = {f"com.microsoft.{name}": convert for name, convert in _MICROSOFT.items()}
