"""Axon's published limits on a whole model."""

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.structure import ops_of
from ...passes.target import ModelRule, Refusal

MAX_INPUTS = 1
MAX_OUTPUTS = 20


def input_count(model: graph.ModelOp) -> Refusal | None:
    if (count := len(list(ops_of(model, graph.InputOp)))) > MAX_INPUTS:
        return Refusal(
            f"input count {count} is above Axon's limit of {MAX_INPUTS}",
            "join the inputs into one, and keep any state in variables",
        )
    return None


def output_count(model: graph.ModelOp) -> Refusal | None:
    if (count := sum(not op.sizes for op in ops_of(model, graph.OutputOp))) > MAX_OUTPUTS:
        return Refusal(
            f"output count {count} is above Axon's limit of {MAX_OUTPUTS}",
            "concatenate some outputs",
        )
    return None


def _is_quantised_first(op: graph.InputOp | graph.StateOp) -> bool:
    """Reshapes and transposes may come before, as they are no layers to the vendor."""
    values = [op.result]
    for value in values:
        for user in (use.operation for use in value.uses):
            if isinstance(user, graph.ReshapeOp | graph.TransposeOp):
                values.append(user.result)
            elif not isinstance(user, graph.QuantizeOp | graph.RequantizeOp | graph.UpdateOp):
                return False
    return True


def input_types(model: graph.ModelOp) -> Refusal | None:
    for op in ops_of(model, graph.InputOp):
        if op.tensor.dtype != "int8" and not _is_quantised_first(op):
            return Refusal(
                f"Axon needs input {op.port!r} to be int8 or quantised first, "
                f"and it is {op.tensor.dtype}",
                "quantise the model to int8",
            )
    return None


def output_scales(model: graph.ModelOp) -> Refusal | None:
    """Dequantising is no layer to the vendor, so it cannot come before a concatenation."""
    for op in ops_of(model, graph.ConcatOp):
        makers = (_rearranged_from(x).owner for x in op.inputs)
        if any(isinstance(maker, graph.DequantizeOp) for maker in makers):
            return Refusal(
                f"Axon cannot join dequantised tensors, as {op.layer!r} does",
                "give the model an output for each part",
            )
    return None


def _rearranged_from(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, graph.ReshapeOp | graph.TransposeOp):
        value = op.input
    return value


def variable_types(model: graph.ModelOp) -> Refusal | None:
    cells = {op.cell for op in ops_of(model, graph.LstmOp)}  # They are part of their operator.
    for op in ops_of(model, graph.StateOp):
        if op.tensor.dtype != "int8" and op.result not in cells and not _is_quantised_first(op):
            return Refusal(
                f"Axon keeps variables in int8, and {op.port!r} is plain {op.tensor.dtype}",
                "quantise each read of it, and dequantise each write",
            )
    return None


MODEL_RULES: list[ModelRule] = [
    input_count,
    output_count,
    input_types,
    output_scales,
    variable_types,
]
