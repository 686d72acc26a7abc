"""The builder, and what passes learn from the class of an operator that they have never seen."""

import numpy as np
import pytest
from xdsl.irdl import irdl_op_definition
from xdsl.pattern_rewriter import RewritePattern

from npuc.analysis.interpreter import Interpreter
from npuc.dialects import graph
from npuc.dialects.ops import param
from npuc.dialects.structure import container_of, ops_of
from npuc.dialects.tensors import Tensor
from npuc.frontends import read_module, write_model
from npuc.frontends.onnx import elementwise as onnx_rows
from npuc.frontends.onnx.writing import arithmetic as onnx_emitters
from npuc.frontends.tflite import elementwise as tflite_rows
from npuc.frontends.tflite.writing import arithmetic as tflite_emitters
from npuc.kernels.functions import Unary
from npuc.passes.graph.canonicalize import simplify
from npuc.passes.quantize.plan import Plan, Scheme
from npuc.passes.quantize.ranges import Ranges
from npuc.support.errors import NpucError
from npuc.support.limits import MAX_FOLDED_BYTES

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class CancelFlips(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op.input.owner, FlipOp):
            rewriter.replace(op, [], [op.input.owner.input])


@irdl_op_definition
class FlipOp(graph.PointwiseOp):
    name = "lab.flip"

    @classmethod
    def get_canonicalization_patterns(cls):
        return (CancelFlips(),)

    def real_kernel(self, **coding):
        return Unary(function="neg", **coding)


def started(layer=""):
    builder = graph.GraphBuilder(layer=layer)
    return builder, builder.input("x", Tensor(X.shape, "float32"))


def titles(module):
    return [op.title for op in ops_of(module, graph.ComputeOp)]


def test_a_new_operator_is_canonicalised_merged_and_erased():
    b, x = started()
    b.add(FlipOp, x)
    twice = b.add(FlipOp, b.add(FlipOp, x))
    between = b.transpose(b.add(FlipOp, b.transpose(twice, (1, 0))), (1, 0))
    b.output("y", b.add(graph.AddOp, between, b.add(FlipOp, x)))
    simplify(module := b.module())
    assert titles(module) == ["flip", "add"]
    assert np.array_equal(Interpreter.of_graph(module).run([X])[0], -2 * X)


@pytest.mark.parametrize(("form", "quantised"), [("onnx", ["flip"]), ("tflite", [])])
def test_the_quantizer_asks_the_class(form, quantised):
    b, x = started("flip")
    b.output("y", b.add(FlipOp, x))
    ranges = Ranges({"x": (0, 5), "y": (-5, 0)})
    plan = Plan(container_of(b.module()), ranges, Scheme(format=form))
    assert [op.layer for op in plan.layers] == quantised


@pytest.mark.parametrize(("eager", "added"), [(True, ["mul"]), (False, ["flip", "mul"])])
def test_the_builder_inserts_into_a_model_and_folds_if_eager(eager, added):
    b, x = started()
    b.output("y", x)
    module, port = b.module(), b.ops[-1]
    b = graph.GraphBuilder(port, "late", eager=eager)
    port.operands = [b.add(graph.MulOp, x, b.add(FlipOp, b.constant(X)))]
    module.verify()
    assert titles(module) == added and port.value.owner.layer == "late"
    assert np.array_equal(Interpreter.of_graph(module).run([X])[0], -X * X)


def test_the_builder_refuses_what_is_wrong():
    b, x = started()
    with pytest.raises(NpucError, match=r"graph\.add: .*operand"):
        b.add(graph.AddOp, x)
    with pytest.raises(NpucError, match=r"the parts \[1, 1\] do not fill axis 1"):
        b.split(x, 1, [1, 1])
    with pytest.raises(NpucError, match="its constants unfold to more than"):
        b.reserve(MAX_FOLDED_BYTES + 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b.add(graph.DenseOp, x), "graph.dense: Expected 3 operands, but got 1"),
        (lambda b, x: b.add(graph.ReshapeOp, x), "graph.reshape: it needs a `shape`"),
        (lambda b, x: b.add(graph.ResizeLinearOp, x), "it needs a `shape`"),
        (lambda b, x: b.add(graph.AddOp, x, X), "graph.add: an operand is ndarray"),
        (lambda b, x: b.squeeze(x, [-1]), "not distinct axes of a tensor of rank 2"),
        (lambda b, x: b.take(x, 2, range(1)), "not distinct axes of a tensor of rank 2"),
        (lambda b, x: b.split(x, -1, [1, 2]), "not distinct axes of a tensor of rank 2"),
        (lambda b, x: b.input("y", Tensor((2,), "f32")), "npuc has no f32 tensors"),
    ],
)
def test_a_slip_in_building_is_named(build, message):
    with pytest.raises(NpucError, match=message):
        build(*started())


def test_an_operator_may_name_its_own_layer():
    b, x = started("first")
    y = b.add(FlipOp, x, layer="second")
    assert (y.owner.layer, b.remake(y.owner).owner.layer) == ("second", "first")


class NegatingOp(graph.PointwiseOp):
    real_kernel = FlipOp.real_kernel


@irdl_op_definition
class OwnAbsOp(NegatingOp):
    name = "lab.abs"


@irdl_op_definition
class GainOp(NegatingOp):
    name = "lab.gain"
    gain: float = param(1.0)


@pytest.mark.parametrize("form", ["onnx", "tflite"])
def test_a_table_row_writes_only_what_it_describes(form, monkeypatch):
    """A namesake of a listed operator, or a parameter that the row lacks, would change values."""
    table, row, emitters = {
        "onnx": (onnx_rows.ELEMENTWISE, onnx_rows.Operator(GainOp), onnx_emitters),
        "tflite": (
            tflite_rows.ELEMENTWISE,
            tflite_rows.Builtin(GainOp, ("float32",)),
            tflite_emitters,
        ),
    }[form]
    kind = "Neg" if form == "onnx" else "NEG"
    monkeypatch.setitem(table, kind, row)
    monkeypatch.setitem(emitters._KINDS, "gain", kind)

    def written(op, **params):
        b, x = started()
        b.output("y", b.add(op, x, **params))
        return write_model(b.module(), form)

    assert titles(read_module(written(GainOp))) == ["neg"]
    with pytest.raises(NpucError, match="cannot write the parameter gain of gain as"):
        written(GainOp, gain=2.0)
    with pytest.raises(NpucError, match=r"cannot write lab\.abs as"):
        written(OwnAbsOp)
