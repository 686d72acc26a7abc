"""Rounding weights so that each layer's result changes least, as GPTQ does (Frantar et al., 2022).

A layer's inputs are correlated. So when one weight is rounded, the weights that are not yet rounded
can make up for much of its error.
"""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from ..analysis.interpreter import Interpreter
from ..dialects import graph
from ..dialects.structure import ops_of
from ..dialects.tensors import tensor_of
from ..kernels import Array
from ..kernels.windows import Window
from ..passes.quantize.integer_forms import has_integer_form
from ..passes.quantize.plan import filters_of
from ..passes.quantize.ranges import tensor_names
from ..passes.quantize.scales import LEAST_SCALE, RoundedFilters, weight_scales

_MOST_DEPTH = 8192
"""A layer with more weights for each output is rounded to the nearest codes."""
_ROWS_A_RUN = 1024
_BLOCK = 128
_DAMPING = 0.01
_CLIPPINGS = np.linspace(1, 0.4, 7).tolist()
"""The shares of a channel's greatest weight that its codes may span, where they are few."""
_FEW_CODES = 16


class InputMoments:
    """For each group of a layer, the sum of `x xT` over the vectors that its filter meets."""

    def __init__(self, window: Window | None, groups: int) -> None:
        self._window, self.groups = window, groups
        self._rng = np.random.default_rng(0)
        self.rows = 0
        self.sums: Array | None = None

    def add(self, x: Array) -> None:
        if window := self._window:
            x = window.patches(window.pad(x, "float32"), window.output_size(x.shape[1:3]))
        places = x.shape[: 3 if window else 1]
        picked = self._rng.permutation(prod(places))[:_ROWS_A_RUN]
        rows = x[np.unravel_index(picked, places)]
        rows = rows.reshape(len(rows), prod(window.size) if window else 1, self.groups, -1)
        vectors = rows.transpose(2, 0, 1, 3).reshape(self.groups, len(rows), -1)
        products = vectors.mT @ vectors
        self.sums = products if self.sums is None else np.add(self.sums, products, out=self.sums)
        self.rows += len(rows)

    def damped(self) -> Array:
        """Few rows show correlations that are not there, so the diagonal then weighs more."""
        assert self.sums is not None
        moments, depth = self.sums.astype(np.float64), self.sums.shape[-1]
        powers = np.einsum("gii->gi", moments)
        powers *= 1 + _DAMPING + depth / self.rows / 4
        powers += 1e-4 * powers.mean(1, keepdims=True) + 1e-30
        return moments


def _geometry(op: graph.WeightedOp) -> tuple[Window | None, int]:
    if not isinstance(op, graph.SlidingOp):
        return None, 1
    _, height, width, _ = tensor_of(op.filter).shape
    groups = op.groups if isinstance(op, graph.ConvOp) else op.x.shape[3]
    return Window((height, width), op.stride, op.dilation, op.padding), groups


def _scales(weights: Array, powers: Array, greatest: int) -> Array:
    """Where codes are few, clipping the greatest weights rounds the others more finely."""
    whole = weight_scales(weights, True, greatest).clip(LEAST_SCALE).astype(np.float32)
    if 2 * greatest > _FEW_CODES:
        return whole
    steps = weights / whole[:, None]
    errors = [
        np.einsum(
            "ok,ok->o",
            (np.rint(steps / share).clip(-greatest, greatest) * share - steps) ** 2,
            powers,
        )
        for share in _CLIPPINGS
    ]
    return whole * np.take(_CLIPPINGS, np.argmin(errors, 0))


def _nearest_plane(steps: Array, moments: Array, greatest: int) -> Array:
    """Codes for `steps`, whose axes are group, input and output. The strongest inputs go first.

    With `moments = L LT`, the error of the results is the length of `LT (steps - codes)`. Each
    code makes one entry of that least, given the codes before it.
    """
    order = np.argsort(np.einsum("gii->gi", moments), 1)
    groups = np.arange(len(order))[:, None]
    lower = np.linalg.cholesky(moments[groups[..., None], order[..., None], order[:, None]])
    feedback = (lower / np.einsum("gii->gi", lower)[:, None]).mT.astype(np.float32)
    exact = steps[groups, order]
    errors = np.zeros_like(exact)
    for stop in range(order.shape[1], 0, -_BLOCK):
        start = max(stop - _BLOCK, 0)
        wanted = exact[:, start:stop] + feedback[:, start:stop, stop:] @ errors[:, stop:]
        for k in reversed(range(start, stop)):
            owed = feedback[:, k, None, k + 1 : stop] @ errors[:, k + 1 : stop]
            codes = np.rint(wanted[:, k - start] + owed[:, 0]).clip(-greatest, greatest)
            errors[:, k] = exact[:, k] - codes
    return np.rint(exact - errors)[groups, np.argsort(order, 1)]


class FilterRounder:
    """Watches what each layer of a float model reads, and then rounds its filter."""

    def __init__(
        self, interpreter: Interpreter[graph.ModelOp], samples: Iterable[Sequence[Array]]
    ) -> None:
        names = tensor_names(interpreter.model)
        self.layers = {
            names[op.result]: op
            for op in ops_of(interpreter.model, graph.WeightedOp)
            if op.result in names and has_integer_form(op, "onnx", "int8")
            if not isinstance(op, graph.ConvTransposeOp)
        }
        self._moments: dict[SSAValue, dict[tuple[Window | None, int], InputMoments]] = {}
        for op in self.layers.values():
            if filters_of(op)[0].size <= _MOST_DEPTH:
                self._moments.setdefault(op.input, {})[_geometry(op)] = InputMoments(*_geometry(op))

        def watch(value: SSAValue, array: Array) -> None:
            for moments in self._moments.get(value, {}).values():
                moments.add(array)

        for inputs in samples:
            interpreter.run(inputs, watch)

    def rounded(self, name: str, greatest: int, per_channel: bool, gptq: bool) -> RoundedFilters:
        filters = filters_of(op := self.layers[name])
        weights = filters.reshape(len(filters), -1)
        seen = self._moments.get(op.input, {}).get(_geometry(op))
        known = seen and seen.sums is not None and np.isfinite(seen.sums).all()
        moments = seen.damped() if seen and known else None
        groups = 1 if moments is None else len(moments)
        powers = np.ones_like(weights[:1]) if moments is None else np.einsum("gii->gi", moments)
        powers = np.repeat(powers.astype(np.float32), len(weights) // groups, 0)
        scales = _scales(weights, powers, greatest)
        scales = scales if per_channel else scales.max(keepdims=True)
        steps = (weights / scales[:, None]).astype(np.float32)
        if gptq and moments is not None:
            steps = _nearest_plane(
                steps.reshape(groups, -1, steps.shape[1]).mT, moments, greatest
            ).mT
        codes = np.rint(steps).clip(-greatest, greatest).astype(np.int8)
        return RoundedFilters(codes.reshape(filters.shape), scales.astype(np.float64))
