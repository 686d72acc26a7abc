"""Passes that are wrong on purpose. Tests give this file to --load."""

import sys
from dataclasses import dataclass

from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from npuc import plugins
from npuc.dialects import dfg, graph, lir
from npuc.dialects.structure import ops_of
from npuc.dialects.tensors import Quant


def planted(name, **attributes):
    def make(change):
        def apply(self, ctx, op):
            change(op)

        members = {"name": name, "apply": apply, **attributes}
        plugins.add_pass(dataclass(frozen=True)(type(name, (ModulePass,), members)))
        return change

    return make


@planted("may-change", changes_values=True)
@planted("wrong-graph")
def shift_the_padding(module):
    for op in ops_of(module, graph.DepthwiseConvOp):
        if op.padding == (1, 1, 1, 1):
            op.padding = (2, 0, 1, 1)


@planted("wrong-dfg")
def forget_a_zero_point(module):
    for op in ops_of(module, dfg.KernelOp):
        if op.kernel.name == "add":
            op.kernel = type(op.kernel)(**vars(op.kernel) | {"input_zeros": (0, 0)})


@planted("wrong-lir")
def swap_the_operands(module):
    for op in ops_of(module, lir.VectorOp):
        if op.kernel.name == "add":
            layer, a, b, result = op.operands
            op.operands = layer, b, a, result


@planted("drop-waits")
def drop_the_waits(module):
    for op in list(ops_of(module, lir.WaitOp)):
        op.detach()


@planted("crash")
def divide_by_zero(module):
    return [1 / 0 for _ in ops_of(module, dfg.KernelOp)]


@planted("invalid")
def double_a_stride(module):
    next(ops_of(module, graph.ConvOp)).stride = (2, 2)


@planted("misspelt")
def set_no_parameter(module):
    next(ops_of(module, graph.ConvOp)).strides = (2, 2)


@planted("leave")
def end_the_process(module):
    sys.exit(0)


@planted("wrong-scale")
def rescale_an_input(module):
    for op in ops_of(module, graph.InputOp):
        tensor = op.tensor._replace(quant=Quant.of(0.25, 0))
        Rewriter.replace_value_with_new_type(op.result, tensor.type)


@planted("no-clamp")
def forget_the_upper_clamp(module):
    for op in ops_of(module, graph.ClampingOp):
        op.clamp = (op.clamp[0], float("inf"))


@planted("swap-graph")
def swap_all_operands(module):
    for op in ops_of(module, graph.PairOp):
        op.operands = op.operands[::-1]


@planted("wrong-engine")
def compute_on_a_transfer_engine(module):
    for op in ops_of(module, dfg.KernelOp):
        op.engines = ("dma",) if op.device == "npu" else op.engines
    for op in ops_of(module, lir.VectorOp):
        op.engine = "host"


@planted("drop-layer")
def drop_the_sum(module):
    for op in list(ops_of(module, lir.VectorOp)):
        if op.kernel.name == "add":
            Rewriter.erase_op(op)


@planted("untile")
def compute_each_layer_whole(module):
    for op in ops_of(module, dfg.KernelOp):
        op.mapping = dfg.Mapping()
