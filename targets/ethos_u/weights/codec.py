"""The chip's lossless code for weights.

A stream is a series of slices. Each holds indices into a palette, and optionally the lengths of the
runs of zeros between them, both in Golomb-Rice codes. A slice is cut into chunks: a chunk has the
unary quotients of a few values, and then the remainders of the chunk before.

Arm's encoder compresses. The decoder is npuc's own, as Arm's ends the process on a damaged stream.
"""

import importlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....kernels import Array
from ....support.errors import MissingPackage, NpucError

_NO_RUNS, _END = 6, 7
"""In place of the divisor of zero runs."""
_UNCOMPRESSED = 7
"""In place of the divisor of weights."""
_CHUNK = 12
_MOST_AHEAD = 8
"""Weights pause once they are this far ahead of the zero runs."""


def compress(weights: Array) -> bytes:
    try:
        codec: Any = importlib.import_module("ethosu.mlw_codec")
    except ImportError:
        raise MissingPackage(
            "compiling needs Arm's weight encoder: install npuc with its `ethos-u` extra"
        ) from None
    return bytes(codec.encode(weights.tolist()))


def decompress(stream: bytes) -> Array:
    reader, slices = _Reader(stream), [np.zeros(0, np.int16)]
    palette: _Palette | None = None
    while reader.position < reader.end:
        if (run_bits := reader.take(3)) == _END:
            reader.take(-reader.position % 8)
            palette = None
            continue
        count, weight_bits, truncated, fresh = reader.take(15) + 1, *map(reader.take, (3, 1, 1))
        has_runs = run_bits != _NO_RUNS
        palette = _Palette(reader, has_runs) if fresh else palette
        if not palette or palette.has_runs != has_runs or run_bits in (4, 5) or weight_bits == 6:
            raise NpucError(f"the weight stream has a malformed slice before bit {reader.position}")
        coded = weight_bits != _UNCOMPRESSED
        weights = _Values(count, weight_bits if coded else palette.index_bits)
        runs = _Values(count + fresh, run_bits) if has_runs else _Values(0, 0)
        slices.append(_read_slice(reader, palette, weights, runs, coded, bool(truncated)))
    return np.concatenate(slices)


class _Reader:
    """Bits, from the lowest of each byte up."""

    def __init__(self, stream: bytes) -> None:
        self.stream, self.position, self.end = stream, 0, 8 * len(stream)
        padded = np.frombuffer(stream + bytes(3), np.uint8).astype(np.int32)
        self.windows = padded[:-2] | padded[1:-1] << 8 | padded[2:] << 16

    def take(self, bits: int) -> int:
        start = self.position
        self.skip(bits)
        word = int.from_bytes(self.stream[start >> 3 : (start >> 3) + 3], "little")
        return word >> (start & 7) & (1 << bits) - 1

    def skip(self, bits: int) -> None:
        self.position += bits
        if self.position > self.end:
            raise NpucError(f"the weight stream of {len(self.stream):,} bytes ends inside a slice")


class _Palette:
    def __init__(self, reader: _Reader, has_runs: bool) -> None:
        self.has_runs = has_runs
        """Whether its slices have zero runs."""
        offset, size, bits = reader.take(5), reader.take(5), reader.take(3) + 2
        entries = [reader.take(bits) for _ in range(size and size + 1)]
        self.index_bits = (len(entries) - 1).bit_length() if entries else bits
        codes = np.array([*entries, *range(offset, 512)][:512])
        self.weights = np.where(codes & 1, -(codes >> 1), codes >> 1).astype(np.int16)
        """By index. Indices past the entries stand for weights directly."""


@dataclass
class _Values:
    """Where the parts of one slice's weights, or of its zero runs, lie."""

    count: int
    remainder_bits: int
    started: int = 0
    """The values whose quotients have been read."""
    finished: int = 0
    unary: list[int] = field(default_factory=list[int])
    remainders: list[tuple[int, int]] = field(default_factory=list[tuple[int, int]])
    """A position, and how many lie there."""

    def skip_remainders(self, reader: _Reader, until: int) -> None:
        if (count := min(until, self.count) - self.finished) > 0:
            self.remainders.append((reader.position, count))
            self.finished += count
            reader.skip(count * self.remainder_bits)

    def assemble(self, reader: _Reader, digits: Array, ends: Array) -> Array:
        """A quotient is the sum of the unary digits up to an end."""
        quotients = np.diff(digits.cumsum()[ends.reshape(-1)], prepend=0)[: self.count]
        starts, counts = np.array(self.remainders).T
        firsts = starts - (counts.cumsum() - counts) * self.remainder_bits
        at = firsts.repeat(counts) + np.arange(self.count) * self.remainder_bits
        remainders = reader.windows[at >> 3] >> (at & 7) & (1 << self.remainder_bits) - 1
        return quotients << self.remainder_bits | remainders


def _read_slice(
    reader: _Reader,
    palette: _Palette,
    weights: _Values,
    runs: _Values,
    coded: bool,
    truncated: bool,
) -> Array:
    """A weight's unary digit is 0, 1 or 2, in a first bit and, if that is set, a second.

    A 2 continues the quotient, unless the code is truncated.
    """
    width = _CHUNK if coded or weights.remainder_bits <= 5 else 8
    run_width = _CHUNK if runs.remainder_bits < 3 else 8
    seconds: list[int] = []
    while weights.finished < weights.count or runs.finished < runs.count:
        earlier_weights, earlier_runs = weights.started, runs.started
        ahead = earlier_weights - earlier_runs if runs.count else 0
        has_weights = ahead < _MOST_AHEAD and earlier_weights < weights.count
        first = reader.take(_CHUNK) if has_weights and coded else 0
        if ahead >= 0 and earlier_runs < runs.count:
            runs.unary.append(bits := reader.take(run_width))
            runs.started += run_width - bits.bit_count()
        if has_weights:
            weights.unary.append(first)
            seconds.append(second := reader.take(first.bit_count()))
            weights.started += width - (0 if truncated else second.bit_count())
        weights.skip_remainders(reader, earlier_weights)
        runs.skip_remainders(reader, earlier_runs)
    firsts = np.array(weights.unary)[:, None] >> np.arange(width) & 1
    digits = firsts + (firsts & np.array(seconds)[:, None] << 1 >> firsts.cumsum(1))
    indices = weights.assemble(reader, digits, (digits < 2) | truncated)
    if indices.max() >= len(palette.weights):
        raise NpucError("the weight stream holds a weight of more than 9 bits")
    if not runs.count:
        return palette.weights[indices]
    digits = np.array(runs.unary)[:, None] >> np.arange(run_width) & 1
    zeros = runs.assemble(reader, digits, digits == 0)
    before = np.append(zeros[: runs.count - weights.count].sum(), zeros[-weights.count :]).cumsum()
    result = np.zeros(weights.count + before[-1], np.int16)
    result[before[:-1] + np.arange(weights.count)] = palette.weights[indices]
    return result
