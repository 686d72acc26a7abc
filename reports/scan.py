"""A scan as text, in lines that start with INFO, WARN, PASS or FAIL as the vendor's do."""

from collections import Counter

from ..support.text import count, dimensions, printable, shorten
from .findings import Scan, ScannedLayer, ScannedPort
from .tables import table

_LISTED = 10


def format_scan(scan: Scan) -> str:
    lines = [f"INFO: {line}" for line in model_facts(scan)]
    rejected = [layer for layer in scan.layers if layer.status == "rejected"]
    lines += [f"WARN: {shorten(warning, 240)}" for warning in scan.warnings[:_LISTED]]
    if (unlisted := len(scan.warnings) - _LISTED) > 0:
        lines.append(f"WARN: {count(unlisted, 'more warning')}, which `npuc scan --json` lists")
    lines += rejections(scan)
    if scan.verdict == "PASS":
        lines.append(f"PASS: the model is supported on {scan.target}")
    else:
        faults = [f"{count(len(rejected), 'layer')} rejected"] * bool(rejected)
        faults += [f"{count(len(scan.problems), 'problem')} with the whole"] * bool(scan.problems)
        lines.append(
            f"FAIL: the model is not supported on {scan.target} ({', '.join(faults)}); "
            f"{scan.consequence}"
        )
    lines += _fixing(scan, len(rejected))
    outcome = "pass" if scan.transposed_passes else "not pass"
    too = " too" if scan.transposed_passes and scan.verdict == "PASS" else ""
    lines.append(f"INFO: the transposed model (height and width swapped) would {outcome}{too}")
    return "".join(f"{printable(line)}\n" for line in lines)


def rejections(scan: Scan) -> list[str]:
    lines = [f"WARN: |Model: {x.reason}; {x.remedy}|" for x in scan.problems]
    seen = Counter[str]()
    for layer in (layer for layer in scan.layers if layer.status == "rejected"):
        seen[layer.reason] += 1
        if seen[layer.reason] <= _LISTED:
            lines.append(f"WARN: |{_explained(layer)}; {layer.remedy}|")
    more = ((count(n - _LISTED, "more layer"), why) for why, n in seen.items() if n > _LISTED)
    return lines + [
        f"WARN: |{layers}, which `npuc scan --json` lists: {why}|" for layers, why in more
    ]


def _fixing(scan: Scan, rejected: int) -> list[str]:
    lines: list[str] = []
    for flag, before, left in (
        ("", rejected, scan.rejected_after_export),
        (" --allow-inexact", scan.rejected_after_export, scan.rejected_after_inexact_export),
    ):
        if left < before:
            outcome = f"leave {count(left, 'layer')} rejected" if left else "fix every layer"
            lines.append(f"INFO: `npuc export{flag}` would {outcome}")
    return lines


def model_facts(scan: Scan) -> list[str]:
    lines = [f"input {_port(port)}" for port in scan.inputs]
    lines += [f"output {_port(port)}" for port in scan.outputs]
    on_npu = Counter(layer.operator for layer in scan.layers if layer.device == "npu")
    census = [[shorten(name, 48), f"{n:,}", f"{on_npu[name]:,}"] for name, n in scan.census.items()]
    lines += ["operator census:", *_indented([["operator", "count", "on the NPU"], *census], 1)]
    largest = [["layer", "operator", "result", "device", "MACs", "constant bytes"]]
    for x in (scan.layers[index] for index in scan.largest_layers):
        names = f"{x.index} {shorten(x.name, 48)}", shorten(x.operator, 48)
        figures = f"{x.macs:,}", f"{x.constant_bytes:,}"
        largest.append([*names, dimensions(x.shape), x.device, *figures])
    lines += ["largest layers:", *_indented(largest, 4)]
    custom = ", ".join(f"{name} ({n:,})" for name, n in scan.custom_operators.items())
    lines += [
        f"custom (foreign) operators: {custom or 'none'}",
        f"offload by operators: {scan.npu_operators:,} of {scan.operators:,} "
        f"({scan.npu_operator_share:.1%})",
        f"offload by MACs: {scan.npu_macs:,} of {_all_macs(scan)}",
    ]
    handed = [layer for layer in scan.layers if layer.status == "host" and layer.reason]
    if handed:
        lines.append(f"{count(len(handed), 'layer')} on the host, within the rules:")
        lines += [f"  {_explained(layer)}" for layer in handed[:_LISTED]]
    if len(handed) > _LISTED:
        lines.append(f"  and {len(handed) - _LISTED} more, which --json lists")
    return lines


def _all_macs(scan: Scan) -> str:
    share = "the share is unknown" if scan.npu_mac_share is None else f"{scan.npu_mac_share:.1%}"
    if scan.uncounted_operators:
        unknown = count(scan.uncounted_operators, "foreign operator")
        return f"at least {scan.macs:,} ({share}; the work of {unknown} is not counted)"
    return f"{scan.macs:,} ({share})"


def _indented(rows: list[list[str]], numeric_from: int) -> list[str]:
    return [f"  {line}" for line in table(rows, numeric_from)]


def _port(port: ScannedPort) -> str:
    coding = f", scale {port.scale:.6g}, zero point {port.zero_point}" if port.scale else ""
    return f"{port.name}: {port.dtype} {dimensions(port.shape)}{coding}"


def _explained(layer: ScannedLayer) -> str:
    what = f"{shorten(layer.name, 120)} ({layer.operator})" if layer.name else layer.operator
    return f"Layer {layer.index}: {what}: {layer.reason}"
