"""JPEG and PNG files as a model's input: decoded, resized, normalised and laid out."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ..kernels import Array, Shape
from ..kernels.real import to_steps
from ..kernels.rounding import INTEGERS
from ..support.errors import (
    InvalidInput,
    NpucError,
    NpucWarning,
    OpenShape,
    UsageError,
    error_context,
)
from ..support.files import read_file
from ..support.text import count, dimensions

Numbers = float | str | Sequence[float]
"""One for all channels, or one for each. Text is as in `1/255` or `123.7,116.3,103.5`."""
Size = int | str | Sequence[int]
"""The height and width, or one number for both. Text is as in `224` or `480x640`."""
T = TypeVar("T")

_LARGEST_SIDE = 1 << 14
_FINEST_PIXEL_STEP = 1 / 8
"""With a finer scale, 8-bit codes span less than 32, and cannot be meant for values up to 255."""


def _numbers(name: str, given: Numbers) -> tuple[float, ...]:
    try:
        items: list[Any] = given.split(",") if isinstance(given, str) else list(np.ravel(given))
        terms = [[float(Fraction(x)) for x in str(item).split("/", 1)] for item in items]
        numbers = tuple(x[0] / x[1] if x[1:] else x[0] for x in terms)
    except (ValueError, ArithmeticError):
        numbers = ()
    if len(numbers) not in (1, 3) or not all(abs(x) < 1e30 for x in numbers):
        raise UsageError(
            f"the {name} is {given!r}; give one number, or three with commas, such as 0.5 or 1/255"
        )
    return numbers


def _size(given: Size) -> tuple[int, int]:
    text = given if isinstance(given, str) else "x".join(map(str, np.ravel(given)))
    found = re.fullmatch(r"([0-9]{1,9})(?:[x,]([0-9]{1,9}))?", text.replace(" ", "").lower())
    height, width = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if min(height, width) < 1 or max(height, width) > _LARGEST_SIDE:
        raise UsageError(
            f"the size is {given!r}; give HEIGHTxWIDTH, or one number for both, "
            f"from 1 to {_LARGEST_SIDE:,}"
        )
    return height, width


class ImageInput(NamedTuple):
    """What images need to know of a model's input."""

    name: str
    shape: Shape
    dtype: str
    scale: float = 0.0
    """Zero if it is not quantised."""
    zero_point: int = 0


class _Layout(NamedTuple):
    batch: int
    height: int
    width: int
    channels: int
    channels_first: bool = False


def _layout(port: ImageInput, size: tuple[int, int] | None) -> _Layout:
    """Model files do not name axes, so the channels are the axis of size 3 or 1."""
    shape = port.shape
    if len(shape) in (1, 2) and size and shape[-1] in (prod(size), 3 * prod(size)):
        return _Layout(prod(shape[:-1]), *size, shape[-1] // prod(size))
    if len(shape) in (3, 4):
        batch, (first, middle, last) = prod(shape[:-3]), shape[-3:]
        if last == 3 or (last == 1 and first != 3):
            return _Layout(batch, first, middle, last)
        if first in (1, 3):
            return _Layout(batch, middle, last, first, channels_first=True)
    if len(shape) == 2 and min(shape) > 1:
        return _Layout(1, shape[0], shape[1], 1)
    hint = "; if it is a flattened image, give its size" * (len(shape) in (1, 2))
    raise InvalidInput(
        f"input {port.name!r} is {dimensions(shape)}, which is no image of 1 or 3 channels{hint}"
    )


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes an input. Each value is `(pixel - mean) * scale`."""

    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    size: tuple[int, int] | None = None
    """What the image is resized to, before its centre is cut to the input's height and width."""
    crop: bool = False
    """Whether resizing keeps the proportions, and cuts off what is left over."""
    bgr: bool = False

    @classmethod
    def of(
        cls,
        mean: Numbers | None = None,
        scale: Numbers | None = None,
        size: Size | None = None,
        crop: bool = False,
        bgr: bool = False,
    ) -> Self:
        factors = None if scale is None else _numbers("scale", scale)
        if factors and 0 in factors:
            raise UsageError("a scale of 0 would make all images alike")
        if factors and min(factors) > 1:
            message = (
                f"pixels from 0 to 255 are multiplied by the scale, here {factors[0]:g}; "
                f"to divide them, give 1/{factors[0]:g}"
            )
            warnings.warn(message, NpucWarning, stacklevel=3)
        offsets = None if mean is None else _numbers("mean", mean)
        return cls(offsets, factors, None if size is None else _size(size), crop, bgr)

    def require_unused(self) -> None:
        """For data without images, on which the options would silently do nothing."""
        for name, value in vars(self).items():
            if value:
                raise UsageError(f"the option {name} is for JPEG and PNG images, and there is none")

    def read_sized(
        self, read: Callable[[dict[str, Shape]], T], shapes: Mapping[str, Shape] | None
    ) -> T:
        """Read a model with these input shapes. `size` fixes an open height and width."""
        fixed = dict(shapes or {})
        while True:
            try:
                return read(fixed)
            except OpenShape as error:
                opened = [axis for axis, size in enumerate(error.sizes) if size is None]
                if not self.size or len(opened) != 2 or error.port in fixed:
                    raise
                sides = iter(self.size)
                fixed[error.port] = tuple(next(sides) if n is None else n for n in error.sizes)


class Images:
    """Image files as the values of one input, which are read one run at a time."""

    def __init__(self, files: Sequence[Path], port: ImageInput, steps: Preprocessing) -> None:
        self.files, self._port, self._steps = files, port, steps
        self._layout = layout = _layout(port, steps.size)
        self.batch, self.runs = layout.batch, -(-len(files) // layout.batch)
        if steps.size and (steps.size[0] < layout.height or steps.size[1] < layout.width):
            raise InvalidInput(
                f"input {port.name!r} takes images of {layout.height}x{layout.width}, "
                f"so the size cannot be {dimensions(steps.size)}"
            )
        for name, numbers in (("mean", steps.mean), ("scale", steps.scale)):
            if numbers and len(numbers) > layout.channels:
                channels = count(layout.channels, "channel")
                raise InvalidInput(f"input {port.name!r} has {channels}, so give one {name}")

    def __iter__(self) -> Iterator[Array]:
        """The last image fills up the last batch."""
        for start in range(0, len(self.files), self.batch):
            images = [self._image(path) for path in self.files[start : start + self.batch]]
            images += images[-1:] * (self.batch - len(images))
            yield np.stack(images).reshape(self._port.shape)

    def _image(self, path: Path) -> Array:
        data = read_file(path)
        with error_context(str(path)):
            pixels = _pixels(data, self._layout, self._steps)
            values = self._values(pixels[..., ::-1] if self._steps.bgr else pixels)
        return values.transpose(2, 0, 1) if self._layout.channels_first else values

    def _values(self, pixels: Array) -> Array:
        port, mean, scale = self._port, self._steps.mean, self._steps.scale
        reals = (pixels - np.array(mean or 0, np.float32)) * np.array(scale or 1, np.float32)
        if port.dtype.startswith("float"):
            return reals.astype(port.dtype)
        low, high = INTEGERS.get(port.dtype, (0, 1))
        fine = 0 < port.scale < _FINEST_PIXEL_STEP and high - low == 255
        if fine and mean is None and scale is None:  # The model's scale does the normalising.
            return (np.rint(pixels) + low).astype(port.dtype)
        codes = np.rint(to_steps(reals, port.scale) if port.scale else reals) + port.zero_point
        clipped = codes.clip(low, high)
        if not port.scale and (clipped != codes).any():
            raise InvalidInput(
                f"input {port.name!r} is {port.dtype}, which cannot hold values from "
                f"{reals.min():g} to {reals.max():g}; check the mean and the scale"
            )
        if np.mean(np.abs(codes - clipped) > (high - low) / 8) > 0.25:
            least, most = ((code - port.zero_point) * port.scale for code in (low, high))
            message = (
                f"input {port.name!r} holds values from {least:.3g} to {most:.3g}, and much of "
                "an image lies beyond them; check the mean and the scale"
            )
            warnings.warn(message, NpucWarning, stacklevel=2)
        return clipped.astype(port.dtype)


def _pixels(data: bytes, layout: _Layout, steps: Preprocessing) -> Array:
    """Height x width x channels, as floats from 0 to 255."""
    from PIL import Image, ImageOps

    try:
        # Pillow warns of damaged EXIF data and of palettes with transparency, which do no harm.
        with warnings.catch_warnings(action="ignore"):
            image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]))
            deep = image.mode.startswith("I")  # Pillow would clip 16 bits to 8, and not scale them.
            image = image.convert("F" if deep else "RGB" if layout.channels == 3 else "L")
    except Image.UnidentifiedImageError:
        raise NpucError("it is not a JPEG or PNG image" if data else "the file is empty") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise NpucError(f"cannot decode the image: {error}") from None
    height, width = steps.size or (layout.height, layout.width)
    if steps.crop:
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    else:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    top, left = (height - layout.height) // 2, (width - layout.width) // 2
    pixels = np.atleast_3d(np.asarray(image, np.float32) / (257 if deep else 1))
    centre = pixels[top : top + layout.height, left : left + layout.width]
    return np.broadcast_to(centre, (layout.height, layout.width, layout.channels))
