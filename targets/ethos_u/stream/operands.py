"""From the registers' regions, addresses and strides to views."""

from collections.abc import Sequence
from typing import NamedTuple

from ....isa.strides import Blocked
from ....isa.views import ITEM_BYTES, Ring, View, align, packed_strides
from ....kernels import Shape
from ....simulator import Fault
from ....support.limits import MAX_TENSOR_BYTES
from ....support.text import dimensions
from ..chip import BANK_BYTES, BRICK, TABLE_BYTES, TABLE_SLOT, Chip
from ..machine import TABLES
from ..operations import RECORD_BYTES, table_spec
from . import fields
from .commands import signed
from .registers import Registers

Origin = tuple[int, int]
"""The first row and column of a tile."""
_MOST_REPEATED_BYTES = 1 << 24
"""Of a feature map that is larger than its region, as its strides repeat elements."""


class Region(NamedTuple):
    """Where the driver points one of the chip's base addresses."""

    memory: str
    address: int
    size: int
    writable: bool = True


class Operands(NamedTuple):
    chip: Chip
    registers: Registers
    regions: Sequence[Region]

    def transfer_end(self, end: str) -> View:
        """`end` is SRC or DST."""
        r = self.registers
        view = View("", r[f"DMA0_{end}"], "uint8", (r["DMA0_LEN"],), (1,))
        if r[f"DMA0_{end}_REGION"] & fields.SHRAM:
            return _in_tables(view, view.address - self.chip.table_bank * BANK_BYTES)
        return self._in_region(view, f"DMA0_{end}_REGION", writes=end == "DST")

    def table(self, slot: int) -> View:
        shape, _ = table_spec(dtype := self.registers.dtype("OFM"))
        view = View("", 0, dtype, shape, packed_strides(shape, dtype))
        return _in_tables(view, slot * TABLE_SLOT)

    def weights_and_scales(self, channels: int) -> list[View]:
        r = self.registers
        if r["SCALE_LENGTH"] < channels * RECORD_BYTES:
            problem = f"SCALE_LENGTH is {r['SCALE_LENGTH']}, too short for {channels} channels"
            raise Fault("malformed", problem)
        weights = View("", r["WEIGHT_BASE"], "uint8", (r["WEIGHT_LENGTH"],), (1,))
        scales = View("", r["SCALE_BASE"], "uint8", (channels, RECORD_BYTES), (RECORD_BYTES, 1))
        return [self._in_region(weights, "WEIGHT_REGION"), self._in_region(scales, "SCALE_REGION")]

    def feature_map(self, name: str, shape: Shape) -> View:
        view, *others = self.tiles(name, shape).values()
        if others:
            problem = f"its {name} of {dimensions(shape)} lies in tiles that are no rolling buffer"
            raise Fault("past limits", f"{problem}; npuc simulates that only under a window")
        return view

    def tiles(self, name: str, shape: Shape) -> dict[Origin, View]:
        """The up to four parts of a feature map. A rolling buffer is one view."""
        r, (_, height, width, depth) = self.registers, shape
        left = min(r[f"{name}_WIDTH0_M1"] + 1, width)
        tiles: dict[Origin, View] = {}
        for side, columns in enumerate((range(left), range(left, width))):
            top = min(r[f"{name}_HEIGHT{side}_M1"] + 1, height) if columns else 0
            for below, rows in enumerate((range(top), range(top, height))):
                if rows and columns:
                    size = 1, len(rows), len(columns), depth
                    tiles[rows.start, columns.start] = self._tile(name, 2 * below + side, size)
        if left == width and len(tiles) == 2 and (ring := _as_ring(*tiles.values())):
            return {(0, 0): ring}
        return tiles

    def _tile(self, name: str, number: int, shape: Shape) -> View:
        r = self.registers
        item, depth = ITEM_BYTES[dtype := r.dtype(name)], shape[3]
        if r.in_bricks(name):
            column, stored = BRICK * item, align(depth, BRICK)
            channel = Blocked(BRICK, item, r[f"{name}_STRIDE_C"]) if depth > BRICK else item
        else:
            column, stored, channel = signed(r[f"{name}_STRIDE_X"], 32), depth, item
        strides = 0, signed(r[f"{name}_STRIDE_Y"], 32), column, channel
        # The chip may read and write a last brick whole, so all of it must lie in the region.
        view = View("", r[f"{name}_BASE{number}"], dtype, (*shape[:3], stored), strides)
        if fault := view.fault():
            raise Fault("malformed", f"{name}: {fault}")
        return self._in_region(view, f"{name}_REGION", name == "OFM")._replace(shape=shape)

    def _in_region(self, view: View, register: str, writes: bool = False) -> View:
        number, (start, end) = self.registers[register], view.bounds
        if number >= len(self.regions):
            problem = f"{register} is {number}, and the operator has {len(self.regions)} regions"
            raise Fault("out of bounds", problem)
        region = self.regions[number]
        if start < 0 or end > region.size:
            raise Fault(
                "out of bounds",
                f"it reaches bytes {start:,} to {end:,} of region {number} "
                f"({register}), which has {region.size:,}",
            )
        if writes and not region.writable:
            raise Fault("out of bounds", f"it writes to region {number}, which holds constants")
        if view.bytes > min(max(region.size, _MOST_REPEATED_BYTES), MAX_TENSOR_BYTES):
            raise Fault("past limits", f"{view.spec} is too large to simulate")
        return view._replace(memory=region.memory, address=region.address + view.address)


def _as_ring(upper: View, lower: View) -> View | None:
    """One view of two tiles, if the lower rows lie where the upper ones wrap around to."""
    row = upper.strides[1]
    assert isinstance(row, int)
    start, rest = divmod(upper.address - lower.address, row) if row > 0 else (0, 0)
    if rest or start < lower.shape[1]:
        return None
    shape = 1, upper.shape[1] + lower.shape[1], *upper.shape[2:]
    return lower._replace(shape=shape, ring=Ring(1, start + upper.shape[1], start))


def _in_tables(view: View, address: int) -> View:
    if not 0 <= address <= TABLE_BYTES - view.bytes:
        problem = f"it reaches outside the tables, the last {TABLE_BYTES} bytes of the SHRAM"
        raise Fault("out of bounds", problem)
    return view._replace(memory=TABLES, address=address)
