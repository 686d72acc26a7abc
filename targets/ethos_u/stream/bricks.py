"""The rule for the channels that pad the last brick of an NHCWB16 output.

No open source says whether the chip writes them. Vela never keeps anything there, so they count as
overwritten with garbage.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ....isa.disassembler import describe_view
from ....isa.strides import offset
from ....isa.views import ITEM_BYTES, View
from ....kernels import Array
from ....simulator import Fault, overlap
from ....simulator.values import Window
from ..chip import BRICK
from ..operations import Operation
from .decoding import Work


class SpoiledBytes:
    """A flag for each byte, which is set while the last write to it is one of padding."""

    def __init__(self, stream: Sequence[Work], results: Sequence[View]) -> None:
        views = [*results, *(view for x in stream for view in (*x.inputs, *x.outputs))]
        size = max((view.end for view in views), default=0) + 4 * BRICK
        self._flags = defaultdict[str, Array](lambda: np.zeros(size, np.uint8))

    def add(self, work: Work) -> None:
        self.require_intact(work.inputs)
        if self._near(ofm := work.outputs[0]):
            self._of(ofm).write(np.array(False))
        if not (padding := _padding(work)):
            return
        if clash := next((x for x in (*work.inputs, ofm) if overlap(x, padding)), None):
            problem = f"the padding of its last brick lies over {describe_view(clash)}"
            raise Fault("conflict", problem)
        self._of(padding).write(np.array(True))

    def require_intact(self, views: Iterable[View]) -> None:
        for view in views:
            if self._near(view) and self._of(view).read().any():
                problem = "is read after the padding of an output's last brick has overwritten it"
                raise Fault("conflict", f"{describe_view(view)} {problem}")

    def _near(self, view: View) -> bool:
        flags = self._flags.get(view.memory)
        return flags is not None and bool(flags[view.start : view.end].any())

    def _of(self, view: View) -> Window:
        shape, strides = (*view.shape, ITEM_BYTES[view.dtype]), (*view.strides, 1)
        by_byte = view._replace(dtype="bool", shape=shape, strides=strides)
        return Window(self._flags[view.memory], by_byte)


def _padding(work: Work) -> View | None:
    (ofm,) = work.outputs
    if not isinstance(work.kernel, Operation) or not work.registers.in_bricks("OFM"):
        return None
    (*pixels, depth), (*outer, channel) = ofm.shape, ofm.strides
    address, strides = ofm.address + offset(channel, depth), (*outer, ITEM_BYTES[ofm.dtype])
    padding = ofm._replace(address=address, shape=(*pixels, -depth % BRICK), strides=strides)
    return padding if padding.bytes else None
