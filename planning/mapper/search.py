"""A beam search over the levels of a mapping, from the unit outwards.

At each level it estimates every tile of a grid that fits, with each loop order, one or two
buffers, and one engine or all. The best few go on to the next level.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import lcm, prod
from typing import NamedTuple

import numpy as np

from ...isa.views import align
from ...kernels import Array, Shape, Spec
from ..tiling.mapping import Level, Mapping
from ..tiling.search import staging_bytes
from .compute import ComputeCosts
from .estimate import Candidates, Estimator
from .geometry import exact_parts
from .problem import Problem

_MOST_GRID = 4000
_PARTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24)
"""Into how many even parts an axis may be cut, besides tiles that are powers of two."""
_SECOND_GOAL_WEIGHT = 0.02
"""The exponent in the score of traffic beside cycles, or of cycles beside energy."""


class Choice(NamedTuple):
    mapping: Mapping
    engines: int


class _Effort(NamedTuple):
    tiles: int
    """Of those that fit at a level, how many of the largest it estimates."""
    exact: int
    """Of those, for how many it asks the unit's own cost model."""
    beam: int
    instruction_weight: float
    """The exponent of their number in the score. With 0.04, twice as many must save 3%. They take
    time to compile, and the estimate is not that exact."""


def best_mappings(problem: Problem, count: int = 1) -> list[Choice]:
    """Up to `count` that differ, best first. None if not even the smallest tile fits."""
    space = problem.space
    if not space.shape or 0 in space.shape:
        return [Choice(Mapping(), 1)]
    effort = _Effort(64, 4, 2, 0.04) if count == 1 else _Effort(1000, 8 * count, count, 0.01)
    problem = replace(problem, overlays=count > 1)  # Trials will time them.
    for share in (1, 0.7, 0.4, 0.1):  # A layout's padding can defeat the estimate of sizes.
        room = {name: int(size * share) for name, size in problem.room.items()}
        ranked = _Search(replace(problem, room=room), effort).ranked()
        choices: dict[Choice, None] = {}
        for one in ranked:
            if (choice := _choice(problem, one)) not in choices and _fits(problem, one):
                choices[choice] = None
            if len(choices) == count:
                break
        if choices:
            return list(choices)
    smallest = _candidates(problem, np.array([problem.least]))
    return [_choice(problem, smallest)] * _fits(problem, smallest)


def loop_orders(problem: Problem) -> list[list[int]]:
    """Those that keep the output, the weights or the input in place while the others change."""
    space = problem.space
    *rows, channels = range(space.output_rank)
    terms = list(range(space.output_rank, len(space.shape)))
    orders = {
        "input": [*rows, *terms, channels],
        "weights": [channels, *terms, *rows],
        "output": [*rows, channels, *terms],
        "output, by channel": [channels, *rows, *terms],
    }
    if all(problem.least[axis] == space.shape[axis] for axis in terms):
        orders = {name: orders[name] for name in ("input", "weights")}
    chosen = [x for name, x in orders.items() if name.startswith(problem.stationary or "")]
    return (chosen or list(orders.values()))[: None if problem.hops and rows else 1]


def _sizes(length: int, least: int, lanes: Sequence[int]) -> list[int]:
    """Even cuts, also rounded up to fill the lanes, and the lanes times powers of two."""
    even = [-(-length // parts) for parts in _PARTS]
    steps = {least, *(lcm(least, side) for side in lanes)}
    sizes = {align(size, step) for size in even for step in steps}
    sizes |= {step << power for step in steps for power in range(length.bit_length())}
    return sorted({min(size, length) for size in sizes})


def _grid(options: list[list[int]]) -> Array:
    """Every combination. If they are too many, the longest lists lose every other size."""
    while prod(map(len, options)) > _MOST_GRID and max(map(len, options)) > 2:
        longest = max(options, key=len)
        longest[1:-1] = longest[-3:0:-2][::-1]
    return np.stack(np.meshgrid(*options, indexing="ij"), -1).reshape(-1, len(options))


def _candidates(problem: Problem, tiles: Array) -> Candidates:
    """With each tile at all levels, and the least memory."""
    count = len(tiles)
    levels = np.repeat(tiles[:, None], problem.depth, 1)
    loops = np.indices(levels.shape)[2]
    return Candidates(levels, loops, np.ones((count, problem.depth), int), np.ones(count, int))


class _Search:
    def __init__(self, problem: Problem, effort: _Effort) -> None:
        self.problem, self.effort, self.costs = problem, effort, ComputeCosts(problem)
        self.orders = np.array(loop_orders(problem))

    def ranked(self) -> Iterator[Candidates]:
        problem = self.problem
        beam = _candidates(problem, np.array([problem.least]))
        for level in reversed(range(problem.depth)):
            found = [self._widened(beam.take(np.array([n])), level) for n in range(len(beam.tiles))]
            candidates = Candidates(*map(np.concatenate, zip(*found, strict=True)))
            candidates = candidates.take(Estimator(problem, candidates).fits_roughly())
            if not len(candidates.tiles):
                return
            rankings = self._rankings(candidates, level)
            if level == 0:
                yield from (candidates.take(np.array([n])) for n in rankings[0][:400])
            tops = (self._distinct(candidates, ranking) for ranking in rankings)
            beam = candidates.take(np.array(list(dict.fromkeys(n for top in tops for n in top))))

    def _widened(self, inner: Candidates, level: int) -> Candidates:
        """Each choice for a level, given those inside it. The levels above repeat that choice."""
        problem, shape = self.problem, self.problem.space.shape
        innermost, least = level == problem.depth - 1, inner.tiles[0, level].tolist()
        lanes, most = (problem.lanes, problem.most) if innermost else ((), shape)
        options = [_sizes(n, min(step, n), lanes) for n, step in zip(shape, least, strict=True)]
        tiles = _grid(
            [[x for x in xs if x <= n] or xs[:1] for xs, n in zip(options, most, strict=True)]
        )
        lean = inner.take(np.zeros(len(tiles), int))
        lean.tiles[:, : level + 1], lean.buffers[:, : level + 1] = tiles[:, None], 1
        tiles = tiles[Estimator(problem, lean).fits_roughly()]
        tiles = _spread(tiles, np.ceil(np.array(shape) / tiles).prod(1), self.effort.tiles)
        engines = sorted({1, len(problem.engines)}) if innermost else inner.engines
        buffers = (2, 1) if problem.hops else (1,)
        axes = np.arange(len(tiles)), np.arange(len(self.orders)), buffers, engines
        tile, order, buffer, engine = (x.ravel() for x in np.meshgrid(*axes, indexing="ij"))
        wide = inner.take(np.zeros(len(tile), int))._replace(engines=engine)
        wide.tiles[:, : level + 1] = tiles[tile, None]
        wide.loops[:, : level + 1] = self.orders[order, None]
        wide.buffers[:, : level + 1] = buffer[:, None]
        return wide

    def _rankings(self, candidates: Candidates, level: int) -> list[Array]:
        """The rows, best first, as if the outer levels were free and as if they reused nothing.

        The unit's exact costs replace the rough ones, for the best tiles first.
        """
        estimator, tiles = Estimator(self.problem, candidates), candidates.tiles[:, -1]
        innermost = level == self.problem.depth - 1
        costs = (
            self.costs.rough(tiles) if innermost else np.zeros((len(tiles), len(self.costs.whole)))
        )
        known = np.zeros(len(tiles), bool)
        numbers = np.asarray(np.ravel_multi_index(tuple(tiles.T), tuple(tiles.max(0) + 1)))
        scores = self._scores(estimator, costs, level) if innermost else [costs[:, 0]]
        for _ in range(2 if innermost else 1):
            for score in scores:
                for _ in range(-(-self.effort.exact // len(scores)) if innermost else len(tiles)):
                    if known.all():
                        break
                    row = np.where(known, np.inf, score).argmin()
                    tile, rows = tiles[row], numbers == numbers[row]
                    costs[rows], known[rows] = self.costs.exact(tuple(tile.tolist())), True
            scores = self._scores(estimator, costs, level)
            if all(known[score.argmin()] for score in scores):
                break
        rows = np.flatnonzero(known)
        return [rows[score[rows].argsort(kind="stable")] for score in scores]

    def _scores(self, estimator: Estimator, costs: Array, level: int) -> list[Array]:
        problem = self.problem
        own = dict(zip(self.costs.memories, costs.T[1:], strict=True))
        cycles, traffic, instructions = estimator.outcome(costs[:, 0], own)
        cycles, scores = np.maximum(cycles, 1), list[Array]()
        for first in dict.fromkeys([level, 0]):
            above = {hop.far for hop in problem.hops if hop.level < first}
            moved = {name: size for name, size in traffic.items() if name not in above}
            if energy := problem.energy:
                spent = sum(size * energy.byte[name] for name, size in moved.items())
                goals = 1 + spent + energy.cycle * cycles[:, first] + energy.fixed, cycles[:, first]
            else:
                memories = problem.machine.memories
                load = sum(size / memories[name].bandwidth for name, size in moved.items())
                goals = cycles[:, first], 1 + load
            scores.append(
                goals[0]
                * goals[1] ** _SECOND_GOAL_WEIGHT
                * instructions**self.effort.instruction_weight
            )
        return scores

    def _distinct(self, candidates: Candidates, ranking: Array) -> list[int]:
        """The best rows with different innermost tiles."""
        firsts: dict[bytes, int] = {}
        for row in ranking.tolist():
            firsts.setdefault(candidates.tiles[row, -1].tobytes(), row)
            if len(firsts) == self.effort.beam:
                break
        return list(firsts.values())


def _spread(tiles: Array, counts: Array, most: int) -> Array:
    """At most so many of the tiles: the largest, and a few of each smaller octave."""
    if len(tiles) <= most:
        return tiles
    order = counts.argsort(kind="stable")
    rest = np.geomspace(most // 2 + 1, len(order), most // 2).astype(int) - 1
    return tiles[order[np.union1d(np.arange(most // 2), rest)]]


def least_bytes(problem: Problem) -> dict[str, int]:
    """What the smallest tile needs of each memory."""
    return _bytes(problem, _candidates(problem, np.array([problem.least], int)))


def _fits(problem: Problem, one: Candidates) -> bool:
    return all(size <= problem.room[name] for name, size in _bytes(problem, one).items())


def _bytes(problem: Problem, one: Candidates) -> dict[str, int]:
    estimator = Estimator(problem, one)
    parts = [exact_parts(problem.space, tuple(tile)) for tile in one.tiles[0].tolist()]
    sizes = [[staging_bytes(x.spec, problem.layout, 1) for x in level] for level in parts]
    blocks = (Spec(level[-1].spec.shape, estimator.sum_type) for level in parts)
    sums = [staging_bytes(spec, problem.layout, 1) for spec in blocks]
    need = estimator.need(np.array([sizes]), np.array([sums]))
    return {name: int(np.sum(size)) for name, size in need.items()}


def _choice(problem: Problem, one: Candidates) -> Choice:
    """In its simplest form, so that equal programs have equal choices."""
    space, levels = problem.space, list[Level]()
    outer: Shape = space.shape
    rank, engines = space.output_rank, int(one.engines[0])
    for level in range(problem.depth):
        tile, loops = tuple(one.tiles[0, level].tolist()), one.loops[0, level].tolist()
        cut = tuple(axis for axis in loops if tile[axis] < outer[axis])
        written = tile if any(axis >= rank for axis in cut) else tile[:rank] * bool(cut)
        near = {hop.operand: hop.near for hop in problem.hops if hop.level == level}
        memories = tuple(map(near.get, range(len(problem.paths)))) * (problem.depth > 1)
        buffers = int(one.buffers[0, level]) if tile != space.shape else 1
        levels.append(Level(written, cut * (cut != tuple(sorted(cut))), memories, buffers))
        if level == problem.split:
            engines = min(engines, prod(Level(tile).counts(space.shape)[:rank]))
        outer = tile
    return Choice(Mapping(tuple(levels)), engines)
