"""Make one operator of each layer that an exporter has written out in float pieces."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....dialects import graph
from ....dialects.structure import container_of, ops_of
from ..canonicalize import simplify
from ..fold_affine import FoldAffineIntoLayer
from .activations import RecogniseActivation
from .attention import FuseGuard, FuseMask, FuseMaskedScale, NarrowMask
from .biases import HoistAffinePastReshape
from .norms import AbsorbCentring, FuseNormAffine, FuseNormPrescale, RecogniseNorm
from .rotary import RecogniseRotary


@dataclass(frozen=True)
class Recognize(ModulePass):
    """Find LayerNorm, RMSNorm, GELU, SiLU, rotary embeddings and attention's masked softmax.

    Only float pieces are joined, and the last bits of a result may change.
    """

    name = "graph-recognize"
    changes_values = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        layers = ops_of(container_of(op, graph.ModelOp), graph.RealOp)
        if not any(layer.tensor.dtype == "float32" for layer in layers):
            return
        norms = RecogniseNorm(), AbsorbCentring(), FuseNormAffine(), FuseNormPrescale()
        attention = FuseMask(), NarrowMask(), FuseMaskedScale(), FuseGuard()
        biases = HoistAffinePastReshape(), FoldAffineIntoLayer()
        with np.errstate(all="ignore"):
            simplify(
                op, *norms, *attention, RecogniseRotary(), RecogniseActivation(silu=True), *biases
            )
