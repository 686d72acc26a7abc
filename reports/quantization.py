"""The result of `npuc quantize`, and its text."""

from dataclasses import dataclass

from ..support.text import count, printable, short_name
from .tables import table

_LISTED, _LONGEST_NAME = 10, 100
_RAISES = {"int8": "int8 weights", "int16": "int16", "float32": "float"}


@dataclass(frozen=True)
class OutputError:
    output: str
    part: str | None
    """The layer that computed it, if the output has several parts."""
    sqnr_db: float


@dataclass(frozen=True)
class Trial:
    method: str
    equalization: float
    bias_correction: bool
    sqnr_db: float | None
    """Of the worst output or part, on the held-out samples. None if there were none."""
    output: str | None = None
    part: str | None = None


@dataclass(frozen=True)
class LayerError:
    name: str
    operator: str
    sqnr_db: float
    """Of the worst output or part, with only this layer quantised."""
    share: float
    """The layer's share of the noise that all layers add."""
    output: str
    part: str | None


@dataclass(frozen=True)
class Raised:
    """What `--min-snr` gave a wider type."""

    name: str
    operator: str
    to: str
    """`int16` for a tensor, `int8` for weights of 4 bits, and `float32` for a layer."""
    sqnr_db: float
    """Of the worst output or part, with no error but the one that this removes."""
    cycles: int
    """What it adds on the target, by the cost model."""


@dataclass(frozen=True)
class QuantizationReport:
    samples: int
    held_out: int
    chosen: Trial | None
    """None if the ranges were given."""
    trials: list[Trial]
    int8_layers: int
    int16_layers: int
    """Those that read or write 16 bits."""
    int4_layers: int
    """Those of either kind whose weights have 4 bits."""
    integer_mac_share: float
    raised: list[Raised]
    float_layers: list[str]
    layers: list[LayerError]
    outputs: list[OutputError]
    """The errors of the outputs with all choices made, worst first."""
    kept_apart: list[str]
    """Layers that stay float because their parts have different ranges."""
    lost_channels: list[OutputError]
    """The channels too small for their output's scale, worst first. `part` is like `[:, 4:8]`."""


def channels_name(error: OutputError) -> str:
    return printable(short_name(error.output, 40) + (error.part or ""))


def output_name(error: OutputError | Trial | LayerError) -> str:
    part = f", part {short_name(error.part, 40)}" if error.part else ""
    return printable(short_name(error.output or "", 40) + part)


def format_quantization(report: QuantizationReport, whole: bool = False) -> str:
    """Long lists are cut short unless `whole`."""
    lines, most = list[str](), None if whole else _LISTED
    several = len(report.outputs) > 1
    if report.trials:
        rows = [["method", "equalisation", "bias correction", *["worst"] * several, "dB", ""]]
        for x in report.trials:
            settings = x.method, f"{x.equalization:g}", "yes" if x.bias_correction else "no"
            result = f"{x.sqnr_db:.1f}", "chosen" * (x == report.chosen)
            rows.append([*settings, *[output_name(x)] * several, *result])
        subject = "SQNR of the worst output or part" if several else "Output SQNR"
        samples = f"{report.held_out:,} held out of {count(report.samples, 'sample')}"
        lines += [f"{subject} on {samples}:", *table(rows, 1), ""]
    if several:
        rows = [[output_name(x), f"{x.sqnr_db:.1f}"] for x in report.outputs[:most]]
        lines += ["SQNR of each output and part with that choice, worst first:"]
        lines += [*table([["output", "dB"], *rows], 1), ""]
    if report.lost_channels:
        rows = [[channels_name(x), f"{x.sqnr_db:.1f}"] for x in report.lost_channels[:most]]
        lines += ["Channels that are lost beside larger ones of the same output:"]
        lines += [*table([["channels", "dB"], *rows], 1), ""]
    if report.layers:
        differ = several or len(set(map(output_name, report.layers))) > 1
        rows = [["layer", "operator", *["worst"] * differ, "dB", "share of noise"]]
        for x in report.layers[:most]:
            # Any part of a joined name serves for --keep-float.
            own = x.name if len(x.name) <= _LONGEST_NAME else x.name.partition(";")[0]
            name = own if whole else short_name(x.name, 60)
            figures = f"{x.sqnr_db:.1f}", f"{x.share:.1%}"
            rows.append([name, x.operator, *[output_name(x)] * differ, *figures])
        lines += ["Output SQNR with one layer quantised at a time, worst first:"]
        lines += [*table(rows, 2 + differ), ""]
    if report.raised:
        rows = [["raised", "operator", "to", "dB", "cycles added"]]
        for x in report.raised[:most]:
            name, to = x.name if whole else short_name(x.name, 60), _RAISES[x.to]
            rows.append([name, x.operator, to, f"{x.sqnr_db:.1f}", f"{x.cycles:,}"])
        subject = f"Raised: {len(report.raised):,}. Output SQNR with only the error"
        lines += [f"{subject} that each removes, worst first:", *table(rows, 3), ""]
    if report.outputs and report.outputs[0].sqnr_db != (report.chosen and report.chosen.sqnr_db):
        samples = count(report.held_out, "held-out sample")
        share = f"{report.integer_mac_share:.1%} of the MACs in integers"
        lines.append(f"SQNR {report.outputs[0].sqnr_db:.1f} dB on {samples}, with {share}")
    wide = f", {report.int16_layers:,} in int16" * bool(report.int16_layers)
    narrow = f"; {report.int4_layers:,} have int4 weights" * bool(report.int4_layers)
    floats = f"{len(report.float_layers):,} in float"
    lines.append(f"{count(report.int8_layers, 'layer')} in int8{wide}, and {floats}{narrow}")
    lines += [f"  float: {printable(short_name(name, 90))}" for name in report.float_layers[:most]]
    lines += [
        f"  parts with different ranges, joined in float: {printable(short_name(name, 50))}"
        for name in report.kept_apart[:most]
    ]
    return "".join(f"{line.rstrip()}\n" for line in lines)
