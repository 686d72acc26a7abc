"""Random instructions in random layouts, with the memory that NumPy's kernels leave behind."""

import os
from functools import cache
from typing import NamedTuple

import numpy as np

from npuc.isa.encoding import Encoder
from npuc.isa.instructions import Call, Instruction
from npuc.isa.packing import pack
from npuc.isa.views import ITEM_BYTES, Ring, View
from npuc.kernels import evaluate, spec_of
from npuc.kernels.accumulating import Accumulating
from npuc.kernels.convolution import Conv, DepthwiseConv
from npuc.kernels.elementwise import Lookup
from npuc.planning.placement.in_place import held_bytes
from npuc.simulator.values import Window
from npuc.support.errors import NpucError

from .random_kernels import FAMILIES, Calls

ROUNDS = int(os.environ.get("NPUC_RANDOM_GRAPHS", 40))
LOCAL_BYTES = 1024
"""What the executor can hold of the input of a convolution in place."""


class Case(NamedTuple):
    instruction: Instruction
    before: np.ndarray
    after: np.ndarray
    overlaps_freely: bool
    """Whether the output lies over an input in a way that only a host program takes."""

    def encoded(self):
        """The names, and the code."""
        encoder = Encoder()
        code = pack([encoder.piece((self.instruction,))])
        return pack(list(encoder.names)), code


def random_view(rng, spec, address, may_wrap=True):
    """Packed, in planes, or with any order of axes, gaps and a ring."""
    rank, style = len(spec.shape), rng.integers(4)
    order = [*range(rank)]
    if style == 1 and rank == 4:
        order = [0, 3, *rng.permutation([1, 2])]
    if style == 2:
        order = rng.permutation(rank).tolist()
    shape, ring = list(spec.shape), None
    if may_wrap and style >= 2 and rank and rng.integers(2):
        axis = int(rng.integers(rank))
        shape[axis] += int(rng.integers(1, 3))
        ring = Ring(axis, shape[axis], int(rng.integers(shape[axis])))
    strides, size = [0] * rank, ITEM_BYTES[spec.dtype]
    for axis in reversed(order):
        strides[axis] = size
        size *= shape[axis] + int(style and rng.choice([0, 0, 0, 1, 3]))
    address += -address % ITEM_BYTES[spec.dtype]
    return View("m", address, spec.dtype, spec.shape, tuple(strides), 0, ring)


def in_place(kernel, views, output):
    """The output over the first input, as the compiler may place it. None if it cannot."""
    x = views[0]
    if isinstance(kernel, Accumulating) and not kernel.last:
        return None if kernel.first else views[2]
    if kernel.in_place and not isinstance(kernel, Lookup) and x.spec == output:
        return x
    if not isinstance(kernel, Conv | DepthwiseConv) or x.ring or kernel.stride != (1, 1):
        return None
    if (x.shape[:3], x.dtype) != (output.shape[:3], output.dtype) or output.shape[3] > x.shape[3]:
        return None
    y = x._replace(shape=output.shape)
    return y if held_bytes(1, kernel, views, y) <= LOCAL_BYTES else None


def random_case(rng, kernel, inputs, outputs):
    results = evaluate(kernel, inputs, outputs)
    views, end = [], 0
    for number, spec in enumerate([*map(spec_of, inputs), *outputs]):
        is_table = kernel.unit == "mac" and 2 <= number < len(inputs)
        views.append(random_view(rng, spec, end + int(rng.integers(9)), not is_table))
        end = views[-1].end
    overlap, first = rng.integers(6), len(inputs)
    if overlap < 3 and (same := in_place(kernel, views, outputs[0])):
        views[first] = same
    if overlap == 3 and len(outputs) == 1:
        views[first] = random_view(rng, outputs[0], int(rng.integers(views[first].address + 1)))
    before = rng.integers(256, size=max(view.end for view in views), dtype=np.uint8)
    for view, array in zip(views, inputs, strict=False):
        Window(before, view).write(array)
    after = before.copy()
    for view, array in zip(views[first:], results, strict=True):
        Window(after, view).write(array)
    call = Call(kernel.name, kernel.parameters())
    instruction = Instruction("host", "cpu", call, tuple(views[:first]), tuple(views[first:]), 0)
    return Case(instruction, before, after, overlap == 3)


def is_portable(case):
    """CPUs give NaNs other bits, and NumPy itself lets the sign of max(0, -0) depend on them."""
    (_, parameters), y = case.instruction.call, case.instruction.outputs[0]
    if not y.dtype.startswith("float"):
        return True
    values = Window(case.after, y).read()
    picks = dict(parameters).get("function") in ("max", "min") or "clamp" in dict(parameters)
    return not np.isnan(values).any() and not (picks and (values == 0).any())


@cache
def cases_of(family):
    rng, cases = np.random.default_rng([*family.encode()]), []
    while len(cases) < ROUNDS * FAMILIES[family]:
        try:
            case = random_case(rng, *getattr(Calls(rng), family)())
        except NpucError:  # A window that does not fit, or a sum that overflows.
            continue
        cases += [case] * is_portable(case)
    return cases


def all_cases():
    return [case for family in FAMILIES for case in cases_of(family)]
