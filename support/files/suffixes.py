"""Which format each file suffix stands for, so that no output is written under another's."""

from pathlib import Path

from ..errors import UsageError
from . import PathLike

_SUFFIXES = {
    "an ENF program": ".enf",
    "IR text": ".mlir .graph .dfg .cdfg .gir .lir",
    "ONNX": ".onnx",
    "TFLite": ".tflite .lite",
    "another tool's model": ".h5 .hdf5 .keras .pb .pt .pth .safetensors .ort",
    "a model's weights": ".data .onnx_data",
    "NumPy arrays": ".npy .npz",
    "JSON": ".json",
    "YAML": ".yaml .yml",
    "CSV": ".csv",
    "HTML": ".html .htm",
    "DOT": ".dot .gv",
    "SVG": ".svg",
    "PNG": ".png",
    "PDF": ".pdf",
    "another kind of image": ".jpg .jpeg .gif .webp .bmp",
    "an archive": ".zip .gz .tar",
    "source code": ".py .c .h",
    "text": ".txt",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def require_suffix(path: PathLike | None, *suffixes: str) -> None:
    """`suffixes` stand for the formats that may be written. A suffix of no format is accepted."""
    if path is None:
        return
    suffix = Path(path).suffix.lower()
    formats = [_FORMATS.get(x, f"a {x} file") for x in suffixes]
    if suffix in _FORMATS and _FORMATS[suffix] not in formats:
        raise UsageError(
            f"{path}: {suffix} stands for {_FORMATS[suffix]}, but this output is {formats[0]}; "
            f"end its name in {suffixes[0]}"
        )
