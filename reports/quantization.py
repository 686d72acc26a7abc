"""The result of `npuc quantize`, and its text."""

from dataclasses import dataclass

from ..support.text import count, printable, short_name
from .tables import table

_LISTED = 10


@dataclass(frozen=True)
class Trial:
    method: str
    equalization: float
    bias_correction: bool
    sqnr_db: float | None
    """On the held-out samples. None if there were none."""


@dataclass(frozen=True)
class LayerError:
    name: str
    operator: str
    sqnr_db: float
    """At the outputs, with only this layer quantised."""
    share: float
    """Of the noise of all such layers."""


@dataclass(frozen=True)
class QuantizationReport:
    samples: int
    held_out: int
    chosen: Trial | None
    """None if the ranges were given."""
    trials: list[Trial]
    int8_layers: int
    float_layers: list[str]
    layers: list[LayerError]


def format_quantization(report: QuantizationReport, whole: bool = False) -> str:
    """Long lists are cut short unless `whole`."""
    lines, most = list[str](), None if whole else _LISTED
    if report.trials:
        rows = [
            [
                x.method,
                f"{x.equalization:g}",
                "yes" if x.bias_correction else "no",
                f"{x.sqnr_db:.1f}",
                "chosen" * (x == report.chosen),
            ]
            for x in report.trials
        ]
        lines += [
            f"Output SQNR on {report.held_out:,} held out of {count(report.samples, 'sample')}:"
        ]
        lines += [*table([["method", "equalisation", "bias correction", "dB", ""], *rows], 1), ""]
    if report.layers:
        rows = [
            [
                printable(x.name if whole else short_name(x.name, 60)),
                x.operator,
                f"{x.sqnr_db:.1f}",
                f"{x.share:.1%}",
            ]
            for x in report.layers[:most]
        ]
        lines += ["Output SQNR with one layer quantised at a time, worst first:"]
        lines += [*table([["layer", "operator", "dB", "share of noise"], *rows], 2), ""]
    lines.append(
        f"{count(report.int8_layers, 'layer')} in int8, and {len(report.float_layers):,} in float"
    )
    lines += [f"  float: {printable(short_name(name, 90))}" for name in report.float_layers[:most]]
    return "".join(f"{line.rstrip()}\n" for line in lines)
