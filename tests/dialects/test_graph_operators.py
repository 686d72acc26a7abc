"""The builder, and what passes learn from the class of an operator that they have never seen."""

import numpy as np
import pytest
from xdsl.irdl import irdl_op_definition
from xdsl.pattern_rewriter import RewritePattern

from npuc.analysis.interpreter import Interpreter
from npuc.dialects import graph
from npuc.dialects.structure import container_of, ops_of
from npuc.dialects.tensors import Tensor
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
