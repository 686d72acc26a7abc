"""The flags with which `quantize` and `run` turn images into inputs."""

from functools import partial
from typing import Annotated

from .options import flag

_images = partial(flag, default=..., rich_help_panel="Images")

Mean = Annotated[
    str | None,
    _images("--mean R,G,B", "Subtract this from pixels of 0 to 255. One number, or three."),
]
Scale = Annotated[
    str | None,
    _images("--scale R,G,B", "Then multiply by this, such as 1/255. One number, or three."),
]
Size = Annotated[
    str | None,
    _images(
        "--size HxW",
        "Resize to this, and take the centre if the input is smaller. It fixes an open size.",
        show_default="the input's",
    ),
]
Crop = Annotated[bool, _images("--crop", "Keep an image's proportions, and cut off the rest.")]
Bgr = Annotated[bool, _images("--bgr", "Put blue first, also in --mean and --scale.")]
