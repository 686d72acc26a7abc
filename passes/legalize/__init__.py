"""Legalisation: rewriting the layers that a target rejects into ones that it accepts."""

from ...dialects import graph
from . import channels, convolutions, dense, standalone, subtraction, unsigned
from .builder import Legalization, SpeculativeBuilder
from .signed import signed_difference

__all__ = ["LEGALIZATIONS", "Legalization", "SpeculativeBuilder", "signed_difference"]

LEGALIZATIONS = (
    Legalization(graph.BlocksOp, convolutions.fold_blocks_into_dilation),
    Legalization(graph.ConvOp, convolutions.split_groups),
    Legalization(graph.DepthwiseConvOp, convolutions.remove_depth_multiplier),
    Legalization(graph.SlidingOp, convolutions.remove_dilation),
    Legalization(graph.ConvOp, channels.split_convolution),
    Legalization(graph.ConcatOp, channels.split_concatenation),
    Legalization(graph.LayerOp, channels.split_by_channel),
    Legalization(graph.DenseOp, dense.split_outputs),
    Legalization(graph.WeightedOp, unsigned.centre_weights),
    Legalization(graph.DenseOp, dense.turn_into_convolution, repeatable=True),
    Legalization(graph.DenseOp, dense.flatten_explicitly),
    Legalization(graph.SubOp, subtraction.add_negated_constant),
    Legalization(graph.ClampOp, standalone.carry_activation),
    Legalization(graph.LookupOp, standalone.carry_table),
    Legalization(graph.UnaryOp, standalone.give_a_producer),
    Legalization(graph.PadOp, standalone.carry_padding),
    Legalization(graph.AveragePoolOp, unsigned.pool_as_convolution, types=("uint8",)),
    Legalization(graph.AveragePoolOp, standalone.pool_edges_apart),
    Legalization(graph.ConcatOp, standalone.equalise_operands),
    Legalization(graph.ConcatOp, standalone.concatenate_in_pairs, repeatable=True),
)
"""The default of `Target.legalizations`, in the order in which they are tried."""
