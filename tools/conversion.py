"""The subcommands that write model files."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from ..support.errors import NpucError, UsageError
from ..support.files import require_writable, write_atomically
from ..support.files.suffixes import require_suffix
from ..support.plugins import DEFAULT_TARGET
from ..support.text import count, printable
from .entry import as_json_text, tell
from .image_flags import Bgr, Crop, Mean, Scale, Size
from .options import InputShape, Load, Signature, argument, flag, parse_shapes, takes_compile_flags

_weights = partial(flag, rich_help_panel="Weights")
_precision = partial(flag, rich_help_panel="Precision")
Output = Annotated[Path, flag("-o --output OUT", "The .onnx or .tflite file to write.", ...)]
Exported = Annotated[
    Path, flag("-o --output OUT", "The .onnx or .tflite file to write, or .mlir for TOSA.", ...)
]
SignedWeights = Annotated[
    bool,
    _weights("--signed-weights", "Store ONNX weights as int8. Some x86 CPUs saturate then.", ...),
]
PortType = Literal["float32", "int8", "uint8"]
_DATA = "A .npy or .npz file, or a folder of those or of JPEG and PNG images."
_METHODS = (
    "The calibration method: auto, forecast, min-max, entropy, percentile, mse or sqnr."
    " Add -sym to one of the last five for symmetric ranges."
)


def _list_unsupported_by_micro(model: bytes, form: str) -> None:
    from ..frontends.tflite.writing.micro import beyond_micro

    for name, times in beyond_micro(model).items() if form == "tflite" else ():
        print(printable(f"TFLite Micro cannot run {name} ({count(times, 'operator')})"))


def _warn_of_opset(model: bytes, target: str, newest: int) -> None:
    from ..frontends.onnx.loading import domain_of, onnx

    for entry in onnx.load_from_string(model).opset_import:
        if not domain_of(entry) and entry.version > newest:
            tell(f"npuc: warning: the vendor's tools for {target} read only up to opset {newest}")


def quantize(
    model: Annotated[
        Path, argument("MODEL", "A float or partly quantised ONNX, TFLite or Keras model.")
    ],
    output: Output,
    calibration_data: Path | None = flag("DATA", _DATA),
    samples: int | None = flag("N", "Use only the first N samples.", min=1),
    mean: Mean = None,
    scale: Scale = None,
    size: Size = None,
    crop: Crop = False,
    bgr: Bgr = False,
    method: str = flag("NAME", _METHODS, "auto"),
    percentage: float = flag("PERCENT", "The share that the method percentile keeps.", 99.99),
    per_channel: bool = _weights(
        "--per-channel/--per-tensor", "One weight scale per channel.", True
    ),
    reduce_range: bool = _weights("--reduce-range", "Keep weights to 7 bits.", False),
    signed_weights: SignedWeights = False,
    equalize: bool | None = _weights(
        "", "Equalise ranges across layers.", show_default="if it helps"
    ),
    bias_correction: bool | None = _weights(
        "", "Correct biases for the weights' mean error.", show_default="if it helps"
    ),
    min_snr: float | None = _precision("DB", "Find the cheapest mix of types with this SQNR."),
    target_npu: str | None = _precision(
        "NAME", "The NPU whose cycles --min-snr saves.", show_default=DEFAULT_TARGET
    ),
    activations: Literal["int8", "int16"] = _precision("TYPE", "int8 or int16.", "int8"),
    weights: Literal["int8", "int4"] = _precision("TYPE", "int8 or int4.", "int8"),
    gptq: bool | None = _precision(
        "",
        "Round weights for the least error in each result.",
        show_default="with int4 or --min-snr",
    ),
    keep_float: list[str] | None = flag("LAYER", "Keep it float. * is a wildcard. Repeatable."),
    input_type: PortType = flag("TYPE", "Make float inputs int8 or uint8.", "float32"),
    output_type: PortType = flag("TYPE", "Make float outputs int8 or uint8.", "float32"),
    input_shape: InputShape = None,
    signature: Signature = None,
    report: Path | None = flag("FILE", "Write the layers, ranked by error, as text or .json."),
    save_ranges: Path | None = flag("FILE", "Write the ranges as JSON."),
    ranges: Path | None = flag("FILE", "Use these ranges, and do not calibrate."),
    load: Load = None,
) -> None:
    """Quantise a float model, as QDQ ONNX or as TFLite."""
    from ..frontends import format_of
    from ..quantizer import quantize_model
    from ..reports.quantization import format_quantization
    from ..support.plugins import load_files

    form = format_of(output, (".onnx", ".tflite"))
    if calibration_data is None and (ranges is None or report):
        raise UsageError(
            "give --calibration-data" + (", which --report needs" if ranges else ", or --ranges")
        )
    if ranges and (method != "auto" or equalize is not None):
        raise UsageError(
            "--ranges settles the method and the equalisation, so give neither with it"
        )
    require_suffix(report, ".txt", ".json")
    require_suffix(save_ranges, ".json", ".txt")
    require_writable(output, report, save_ranges)
    load_files(load or ())
    result = quantize_model(
        model,
        calibration_data,
        format=form,
        method=method,
        percentage=percentage,
        per_channel=per_channel,
        reduce_range=reduce_range,
        signed_weights=signed_weights,
        equalize=equalize,
        bias_correction=bias_correction,
        min_snr=min_snr,
        target_npu=target_npu,
        activations=activations,
        weights=weights,
        gptq=gptq,
        keep_float=keep_float or (),
        input_type=input_type,
        output_type=output_type,
        input_shape=parse_shapes(input_shape),
        signature=signature,
        samples=samples,
        mean=mean,
        scale=scale,
        size=size,
        crop=crop,
        bgr=bgr,
        ranges=ranges,
        rank=report is not None,
    )
    write_atomically(output, result.model)
    if save_ranges:
        result.ranges.save(save_ranges)
    if report:
        as_json = report.suffix.lower() == ".json"
        write_atomically(
            report,
            as_json_text(result.report) if as_json else format_quantization(result.report, True),
        )
    sys.stdout.write(format_quantization(result.report))
    _list_unsupported_by_micro(result.model, form)
    tell(f"wrote {output} ({count(len(result.model), 'byte')})")


@takes_compile_flags
def export(
    options: dict[str, Any],
    model: Annotated[Path, argument("MODEL", "A model, or graph IR.")],
    output: Exported,
    test_data: Path | None = flag(
        "DATA", f"Inputs to measure the error on. {_DATA}", show_default="seeded inputs"
    ),
    signed_weights: SignedWeights = False,
    mlir_version: int | None = flag(
        "N", "The release of MLIR that is to read the TOSA.", show_default="22 or later"
    ),
) -> None:
    """Rewrite what a target rejects, and write a standard model file for the vendor's tools."""
    from ..frontends import format_of
    from ..passes.target import load_target
    from ..reports.scan import rejections
    from ..workflows import export as workflow

    require_writable(output)
    options |= {"signed_weights": signed_weights, "mlir_version": mlir_version}
    result = workflow.export(model, format_of(output), test_data=test_data, **options)
    write_atomically(output, result.model)
    before, after = result.before, result.after
    counts = [sum(layer.status == "rejected" for layer in scan.layers) for scan in (before, after)]
    print(f"rejected on {after.target}: {count(counts[0], 'layer')} before, {counts[1]:,} after")
    print(f"values: {result.deviation}")
    if needs := result.conformance:
        extensions = ",".join(needs.extensions) or "none"
        print(f"TOSA 1.0: profiles {','.join(needs.profiles)}; extensions {extensions}")
        if mlir_version is None:
            print("syntax: for MLIR 22 and later; MLIR 21 needs --mlir-version 21")
        for difference in needs.differences:
            print(printable(str(difference)))
    for line in rejections(after):
        print(printable(line))
    _list_unsupported_by_micro(result.model, format_of(output))
    tell(f"wrote {output} ({count(len(result.model), 'byte')})")
    target = load_target(after.target)
    if target.newest_onnx_opset and format_of(output) == "onnx":
        _warn_of_opset(result.model, after.target, target.newest_onnx_opset)
    if after.verdict == "FAIL":
        helps = after.rejected_after_inexact_export < counts[1] and not options.get("allow_inexact")
        message = f"{output} still fails its scan, so {after.consequence}"
        message += "; --allow-inexact would fix more" * helps
        if not target.falls_back:
            raise NpucError(message)
        tell(f"npuc: warning: {message}")
