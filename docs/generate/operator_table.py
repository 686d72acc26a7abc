"""docs/operators.md. Each target's column is what `npuc scan` says of a small int8 layer."""

import numpy as np

from npuc.compiler.scan import scan
from npuc.dialects import graph
from npuc.dialects.graph import GraphBuilder
from npuc.dialects.tensors import Element, Quant, Tensor
from npuc.dialects.text import print_module
from npuc.frontends import onnx, tflite
from npuc.frontends.onnx.elementwise import ELEMENTWISE as ONNX_ELEMENTWISE
from npuc.frontends.tflite.elementwise import ELEMENTWISE as TFLITE_ELEMENTWISE
from npuc.support.errors import NpucError

CODES = Element("int8", Quant.of(0.1))
REAL = {"arithmetic": "real"}
TARGETS = {"Warboy": "warboy-2pe", "Axon": "axon", "Ethos-U55": "ethos-u55-128"}
STATUS = {"npu": "NPU", "host": "host", "rejected": "host, rejected"}


def layer(kind, *constants, operands=1, **params):
    """A sample that applies `kind` to a 1x8x8x4 image, and to constants given as (shape, dtype)."""

    def sample(b, x):
        rest = [
            b.constant(np.ones(s, t), CODES.quant if t == "int8" else None) for s, t in constants
        ]
        return b.add(kind, *[x] * operands, *rest, **params)

    return sample


def weighted(kind, shape, **params):
    return layer(kind, (shape, "int8"), ((4,), "int32"), **params)


def along_rows(kind, floats, **params):
    return layer(kind, *[((4,), "float32")] * floats, **params, **REAL)


def unary(function):
    return layer(graph.UnaryOp, function=function, **REAL)


def binary(function):
    return layer(graph.BinaryOp, operands=2, function=function, **REAL)


def reduce(function):
    return layer(graph.ReduceOp, function=function, axes=[1, 2], **REAL)


def blocks(direction, block=(2, 2)):
    return layer(graph.BlocksOp, direction=direction, block=block)


def after(first, then):
    return lambda b, x: then(b, first(b, x))


def select(b, x):
    return b.add(graph.SelectOp, x, x, b.constant(np.arange(4) > 1))


CONV = weighted(graph.ConvOp, (4, 3, 3, 4))
DEQUANTIZE = layer(graph.DequantizeOp)
LARGER = {"shape": (1, 16, 16, 4)}

# The graph operator, a sample of it, and the ONNX and TFLite operators that mainly become it.
ROWS = [
    ("conv", CONV, "Conv ConvInteger QLinearConv *FusedConv *QLinearConv", "CONV_2D"),
    (
        "depthwise_conv",
        weighted(graph.DepthwiseConvOp, (1, 3, 3, 4)),
        "Conv QLinearConv",
        "DEPTHWISE_CONV_2D",
    ),
    (
        "conv_transpose",
        weighted(graph.ConvTransposeOp, (4, 3, 3, 4), size=(10, 10)),
        "ConvTranspose",
        "TRANSPOSE_CONV",
    ),
    (
        "dense",
        weighted(graph.DenseOp, (4, 256)),
        "Gemm MatMul QLinearMatMul *FusedGemm *MatMulNBits *QGemm",
        "FULLY_CONNECTED",
    ),
    (
        "matmul",
        layer(graph.MatMulOp, ((4, 4), "int8")),
        "Einsum MatMul MatMulInteger QLinearMatMul *DynamicQuantizeMatMul *FusedMatMul "
        "*MatMulIntegerToFloat *TransposeMatMul",
        "BATCH_MATMUL",
    ),
    ("max_pool", layer(graph.MaxPoolOp, size=(2, 2)), "MaxPool *NhwcMaxPool", "MAX_POOL_2D"),
    (
        "average_pool",
        layer(graph.AveragePoolOp, size=(2, 2)),
        "AveragePool *QLinearAveragePool",
        "AVERAGE_POOL_2D",
    ),
    ("add", layer(graph.AddOp, operands=2), "Add CumSum Sum Mean *QLinearAdd", "ADD ADD_N"),
    ("sub", layer(graph.SubOp, operands=2), "Sub", "SUB"),
    (
        "mul",
        layer(graph.MulOp, operands=2),
        "Mul BatchNormalization Swish *QLinearMul *QuickGelu",
        "MUL",
    ),
    ("binary: div", binary("div"), "Div", "DIV"),
    ("binary: pow", binary("pow"), "Pow", "POW"),
    ("binary: prelu", binary("prelu"), "PRelu", "PRELU"),
    (
        "binary: others",
        binary("max"),
        "Max Min Mod",
        "MAXIMUM MINIMUM FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE",
    ),
    (
        "binary: comparisons, logic",
        binary("less"),
        "Equal Greater GreaterOrEqual Less LessOrEqual IsNaN And Or Xor Not",
        "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR "
        "LOGICAL_NOT ONE_HOT",
    ),
    ("select", select, "Where ThresholdedRelu *QLinearWhere", "SELECT SELECT_V2"),
    (
        "clamp, after a layer",
        after(CONV, layer(graph.ClampOp, clamp=(0, 127))),
        "Relu Clip",
        "RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1",
    ),
    (
        "unary: leaky_relu, after a layer",
        after(CONV, unary("leaky_relu")),
        "LeakyRelu *QLinearLeakyRelu",
        "LEAKY_RELU",
    ),
    ("unary: sigmoid, tanh", unary("sigmoid"), "Sigmoid Tanh *QLinearSigmoid", "LOGISTIC TANH"),
    (
        "unary: others",
        unary("gelu"),
        "Abs Acos Asin Atan Ceil Cos Cosh Elu Erf Exp Floor Gelu *Gelu HardSigmoid HardSwish "
        "Log Mish Neg Reciprocal Round Selu Sign Sin Sinh Softplus Softsign Sqrt Tan "
        "*BiasGelu *FastGelu",
        "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG NEG ROUND RSQRT SIGN SIN SQRT SQUARE",
    ),
    (
        "mean",
        layer(graph.MeanOp, axes=[1, 2]),
        "ReduceMean GlobalAveragePool *QLinearReduceMean *QLinearGlobalAveragePool",
        "MEAN",
    ),
    (
        "reduce: sum, l2",
        reduce("sum"),
        "ReduceSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare",
        "SUM",
    ),
    (
        "reduce: max, min, prod",
        reduce("max"),
        "ReduceMax ReduceMin ReduceProd GlobalMaxPool",
        "REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ALL REDUCE_ANY",
    ),
    (
        "arg_extreme",
        layer(graph.ArgExtremeOp, function="max", axes=[3]),
        "ArgMax ArgMin",
        "ARG_MAX ARG_MIN",
    ),
    ("top_k", layer(graph.TopKOp, count=2), "TopK", "TOPK_V2"),
    ("softmax", layer(graph.SoftmaxOp, **REAL), "Softmax *QLinearSoftmax", "SOFTMAX"),
    ("softmax: log", layer(graph.SoftmaxOp, log=True, **REAL), "LogSoftmax", "LOG_SOFTMAX"),
    (
        "normalize: l2",
        layer(graph.NormalizeOp, norm="l2", axes=[3], **REAL),
        "LpNormalization",
        "L2_NORMALIZATION",
    ),
    (
        "normalize: others",
        layer(graph.NormalizeOp, norm="standard", axes=[3], **REAL),
        "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization "
        "SimplifiedLayerNormalization *SkipLayerNormalization *SkipSimplifiedLayerNormalization",
        "",
    ),
    ("layer_norm", along_rows(graph.LayerNormOp, 3, norm="standard"), "", ""),
    ("masked_softmax", along_rows(graph.MaskedSoftmaxOp, 1), "", ""),
    ("rotary", along_rows(graph.RotaryOp, 2), "", ""),
    (
        "local_response",
        layer(graph.LocalResponseOp, before=1, after=1, bias=1, alpha=1, beta=1, **REAL),
        "LRN",
        "LOCAL_RESPONSE_NORMALIZATION",
    ),
    (
        "resize_nearest",
        layer(graph.ResizeNearestOp, **LARGER),
        "Resize Upsample",
        "RESIZE_NEAREST_NEIGHBOR",
    ),
    (
        "resize_linear",
        layer(graph.ResizeLinearOp, **LARGER, **REAL),
        "Resize Upsample",
        "RESIZE_BILINEAR",
    ),
    (
        "reshape that moves no data",
        after(
            CONV, after(layer(graph.ReshapeOp, shape=(1, 144)), weighted(graph.DenseOp, (4, 144)))
        ),
        "Reshape Flatten Squeeze Unsqueeze",
        "RESHAPE SQUEEZE EXPAND_DIMS",
    ),
    ("transpose", layer(graph.TransposeOp, permutation=(0, 2, 1, 3)), "Transpose", "TRANSPOSE"),
    (
        "concat",
        layer(graph.ConcatOp, operands=2, axis=3),
        "Concat Scatter ScatterElements ScatterND *QLinearConcat",
        "CONCATENATION PACK",
    ),
    (
        "slice",
        layer(graph.SliceOp, shape=(1, 4, 8, 4), start=[0] * 4, step=[1] * 4),
        "Slice Split",
        "SLICE STRIDED_SLICE SPLIT SPLIT_V UNPACK REVERSE_V2",
    ),
    ("pad", layer(graph.PadOp, before=(0, 0, 0, 1), after=(0, 0, 0, 1)), "Pad", "PAD PADV2"),
    ("broadcast", layer(graph.BroadcastOp, shape=(2, 8, 8, 4)), "Expand", "BROADCAST_TO"),
    (
        "blocks: depth",
        blocks("space_to_depth"),
        "DepthToSpace SpaceToDepth",
        "DEPTH_TO_SPACE SPACE_TO_DEPTH",
    ),
    ("blocks: batch", blocks("space_to_batch"), "", "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND"),
    (
        "gather",
        layer(graph.GatherOp, ((3,), "int32"), axis=1),
        "Gather Tile",
        "GATHER EMBEDDING_LOOKUP MIRROR_PAD TILE",
    ),
    (
        "gather_nd",
        layer(graph.GatherNdOp, ((3, 1), "int32")),
        "GatherND GatherElements",
        "GATHER_ND",
    ),
    (
        "requantize",
        layer(graph.RequantizeOp, element=Element("int8", Quant.of(0.2))),
        "",
        "QUANTIZE",
    ),
    (
        "quantize",
        after(DEQUANTIZE, layer(graph.QuantizeOp, element=CODES)),
        "QuantizeLinear *QuantizeLinear DynamicQuantizeLinear",
        "QUANTIZE",
    ),
    ("dequantize", DEQUANTIZE, "DequantizeLinear *DequantizeLinear", "DEQUANTIZE"),
    (
        "cast",
        after(DEQUANTIZE, layer(graph.CastOp, element=Element("int32"))),
        "Cast CastLike",
        "CAST",
    ),
    (
        "lstm (see [Axon](targets.md) and [Ethos-U55](ethos-u.md))",
        None,
        "LSTM",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
    ),
    ("loop, end_loop, also for [most Scans and counted WHILEs](recurrent.md)", None, "GRU", ""),
    ("state, update", None, "", "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE"),
    (
        "none: resolved while reading",
        None,
        "Constant ConstantOfShape Dropout Identity Range Shape Size",
        "BROADCAST_ARGS DENSIFY FILL RANGE RANK SHAPE ZEROS_LIKE",
    ),
]

INTRODUCTION = """\
# Operators

`make docs` generates this page. It lists every operator that npuc reads into its own IR. Any other
becomes a [foreign operator](models.md#foreign-operators), as do [some forms](models.md) of these.

The targets' columns are what [`npuc scan`](scan.md) says of a small int8 layer within the limits of
[Warboy, Axon](targets.md) and the [Ethos-U55](ethos-u.md#what-stays-on-the-cpu). A rejected layer
runs too, but fails the scan. Float layers run on the host. † marks the `com.microsoft` domain.
"""


def status(sample, target):
    b = GraphBuilder()
    b.output("y", sample(b, b.input("x", Tensor((1, 8, 8, 4), *CODES))))
    text = print_module(b.module(), weights=True).encode()
    return STATUS[scan(text, target_npu=target).layers[-1].status]


def elementwise(entry):
    def sample(b, x):
        try:
            return entry.build(b, *[x] * entry.arity, **REAL)
        except NpucError:  # It takes plain integers only.
            return entry.build(b, *[b.reinterpret(x, Element("int8"))] * entry.arity)

    return sample


def all_rows():
    """ROWS, and a row for each element-wise operator that it does not mention."""
    listed, more = {name for row in ROWS for name in f"{row[2]} {row[3]}".split()}, {}
    for column, table in ((2, ONNX_ELEMENTWISE), (3, TFLITE_ELEMENTWISE)):
        for name, entry in table.items():
            if name not in listed:
                row = more.setdefault(entry.title, [entry.title, elementwise(entry), "", ""])
                row[column] += f" {name}"
    place = [row[0] for row in ROWS].index("select")
    return [*ROWS[:place], *more.values(), *ROWS[place:]]


def page():
    rows = all_rows()
    for column, frontend in ((2, onnx), (3, tflite)):
        listed = {
            name.replace("*", "com.microsoft.") for row in rows for name in row[column].split()
        }
        if stale := listed ^ set(frontend.CONVERTERS):
            raise SystemExit(f"ROWS and the frontend disagree on {', '.join(sorted(stale))}")
    heads = ["`graph`", "ONNX", "TFLite", *TARGETS]
    lines = [INTRODUCTION, f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    for title, sample, *names in rows:
        sources = [", ".join(f"{n[1:]}†" if n[0] == "*" else n for n in x.split()) for x in names]
        verdicts = [status(sample, target) if sample else "" for target in TARGETS.values()]
        lines.append(f"| {' | '.join([title, *sources, *verdicts])} |")
    return "\n".join(lines) + "\n"
