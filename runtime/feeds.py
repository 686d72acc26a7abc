"""The inputs of `npuc run`, from arrays, images and folders. Arrays are never cast."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from math import prod
from pathlib import Path
from typing import NamedTuple

from ..isa.program import Port
from ..kernels import Array, Shape
from ..simulator.data_files import Column, Files, columns_of, for_ports
from ..simulator.images import ImageInput, Images, Preprocessing
from ..simulator.inputs import require_shape
from ..support.errors import InvalidInput, error_context
from ..support.text import count


class Run(NamedTuple):
    name: str
    arrays: list[Array]


class Feed(NamedTuple):
    runs: Iterator[Run]
    """Each is read when it is asked for."""
    length: int
    is_stack: bool
    """Whether the data is a folder or a stack, whose results are stacked too."""


def _stacked(shape: Shape, port: Port) -> int:
    """How many inputs an array holds along its first axis. 0 if it is no stack of them."""
    if shape == port.shape or min(shape, default=0) < 1:
        return 0
    if shape[1:] == port.shape:
        return shape[0]
    rows = len(shape) == len(port.shape) and shape[1:] == port.shape[1:]
    return shape[0] // port.shape[0] if rows and not shape[0] % port.shape[0] else 0


def _from_column(name: str, column: Column, port: Port) -> Feed:
    if not (length := _stacked(column.shape, port)):
        with error_context(name):
            require_shape(port, column.shape)

    def runs() -> Iterator[Run]:
        with error_context(name):
            for number, piece in enumerate(column.pieces(prod(port.shape))):
                yield Run(f"{name}[{number}]" if length else name, [piece.reshape(port.shape)])

    return Feed(runs(), length or 1, bool(length))


def _side_by_side(feeds: Sequence[Feed]) -> Feed:
    """A single sample, such as a sampling rate, serves every run."""
    longest = max(feeds, key=lambda feed: (feed.length, feed.is_stack))
    for feed in feeds:
        if feed.length not in (1, longest.length):
            raise InvalidInput(f"the inputs have {feed.length} and {longest.length} samples")

    def runs() -> Iterator[Run]:
        streams = [x.runs if x.length > 1 else repeat(next(x.runs), longest.length) for x in feeds]
        for parts in zip(*streams, strict=True):
            yield Run(parts[feeds.index(longest)].name, [x for run in parts for x in run.arrays])

    return Feed(runs(), longest.length, longest.is_stack)


def _from_arrays(path: Path, ports: Sequence[Port]) -> Feed:
    def fits(column: Column) -> bool:
        return column.shape == ports[0].shape or bool(_stacked(column.shape, ports[0]))

    with error_context(str(path)):
        columns = for_ports(columns_of(path), {x.name: x.signature_name for x in ports}, fits)
    return _side_by_side([_from_column(str(path), *x) for x in zip(columns, ports, strict=True)])


def _from_images(files: list[Path], port: Port, steps: Preprocessing) -> Feed:
    wanted = ImageInput(port.name, port.shape, port.dtype, port.scale, port.zero_point)
    images = Images(files, wanted, steps)
    named = zip(files[:: images.batch], images, strict=True)
    return Feed((Run(str(path), [array]) for path, array in named), images.runs, False)


def read_feed(listed: Sequence[Files], ports: Sequence[Port], steps: Preprocessing) -> Feed:
    """There is a file or a folder for each input, or one with .npz files for all of them."""
    if not any(files.are_images for files in listed):
        steps.require_unused()
    together = len(listed) == 1 and len(ports) > 1 and not listed[0].are_images
    if not together and len(listed) != len(ports):
        names = ", ".join(repr(port.name) for port in ports)
        raise InvalidInput(
            f"the model takes {count(len(ports), 'input')} ({names}), not {len(listed)}"
        )
    feeds: list[Feed] = []
    for number, (files, are_images, in_folder) in enumerate(listed):
        if are_images:
            parts = [_from_images(files, ports[number], steps)]
        else:
            parts = [_from_arrays(x, ports if together else [ports[number]]) for x in files]
        runs = chain.from_iterable(part.runs for part in parts)
        feeds.append(Feed(runs, sum(x.length for x in parts), in_folder or parts[0].is_stack))
    return _side_by_side(feeds)
