"""A cascade may run from its last stripe to its first, and leave a margin beside its input."""

from dataclasses import replace

import pytest

from helpers.modules import assert_runs_as, lower
from helpers.random_networks import Network
from helpers.tflite_models import SAME, VALID
from npuc import compiler, plugins
from npuc.dialects import dfg, lir
from npuc.dialects.structure import container_of, ops_of
from npuc.isa.views import packed_strides
from npuc.kernels import Spec, convolution, pooling
from npuc.kernels.movement import Copy
from npuc.passes.target import load_target
from npuc.planning.tiling.cascades import ReceptiveField, receptive_fields, tie_distance
from npuc.support.errors import NpucError
from npuc.support.plugins import Scope


@pytest.fixture(autouse=True)
def rows_target():
    """Axon's own layout interleaves the rows of an image, so that none could be overwritten."""
    with Scope():
        plugins.add_target("rows", replace(load_target("axon"), layout=packed_strides))
        yield


def model(size, stride, padding):
    m = Network(0)
    x = m.convolve(m.input((1, 23, 8, 8), "int8", 0.05), 8, 3)
    return m.build(m.pool("MAX_POOL_2D", x, (size, 1), (stride, 1), padding))


def cascade(source, backwards, margin=0):
    """Of the two layers, in stripes of two rows, with the result over the input."""
    module = lower(source, "cdfg", "rows", optimize_level=0)
    first, last = ops = list(ops_of(module, dfg.KernelOp))
    stride, size = last.kernel.stride[0], last.kernel.size[0]
    for op, rows in zip(ops, (2 * stride, 2), strict=True):
        op.cascade, op.backwards = (0, 1), backwards
        op.mapping = dfg.Mapping((dfg.Level((1, rows, *op.tensor.shape[2:])),))
    first.overwrites, first.margin, first.slots = 0, margin, 2 * stride + size
    return module


def output_offset(module):
    """From the input's first byte to the output's."""
    program = container_of(compiler.lower(module, "lir"), lir.ProgramOp)
    x, y = (lir.buffer_of(op.buffer).address for op in ops_of(program, lir.PortOp))
    return y - x


@pytest.mark.parametrize("window", [(3, 1, SAME), (2, 1, SAME), (3, 2, SAME), (4, 3, VALID)])
@pytest.mark.parametrize("backwards", [False, True])
def test_both_directions_give_the_models_values(window, backwards):
    assert_runs_as(cascade(source := model(*window), backwards, margin=8), source)


@pytest.mark.parametrize(("backwards", "sign"), [(False, -1), (True, 1)])
def test_the_result_lies_on_the_side_of_the_first_stripe_and_a_margin_further(backwards, sign):
    source = model(3, 1, SAME)
    near, far = (sign * output_offset(cascade(source, backwards, margin)) for margin in (0, 64))
    assert 0 < near < 23 * 8 * 8 / 2 and far == near + 64


def test_the_members_must_agree_on_the_direction():
    module = cascade(model(3, 1, SAME), backwards=True)
    next(ops_of(module, dfg.KernelOp)).backwards = False
    with pytest.raises(NpucError, match="cannot go stripe by stripe"):
        compiler.lower(module, "lir")


def test_backwards_a_window_starts_from_the_padding_after():
    """Four windows leave the last of ten rows unread, which is a padding of -1."""
    pool = pooling.MaxPool(size=(4, 1), stride=(2, 1), padding=(1, 0, 0, 0))
    x, y = Spec((1, 10, 3, 2), "int8"), Spec((1, 4, 3, 2), "int8")
    assert receptive_fields(pool, [x], y, 1) == [ReceptiveField(2, 1, 4)]
    assert receptive_fields(pool, [x], y, 1, backwards=True) == [ReceptiveField(2, -1, 4)]


def test_only_kernels_with_windows_have_one():
    x, weights = Spec((1, 9, 9, 2), "int8"), Spec((4, 3, 5, 2), "int8")
    window = convolution.Conv(stride=(2, 1), dilation=(2, 1)).sliding_window([x, weights])
    assert (window.size, window.stride, window.reach(0)) == ((3, 5), (2, 1), 5)
    assert Copy().sliding_window([x]) is None


def test_a_distance_is_rounded_away_from_the_input():
    assert tie_distance(20, 100, 60, 16, backwards=False) == 32
    assert tie_distance(20, 100, 60, 16, backwards=True) == -64
