"""The subcommand for language models: `generate`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from ..support.errors import NpucError, UsageError, error_context
from ..support.files import read_file
from ..support.text import decode_text, printable
from .entry import as_json_text, require_extra, tell
from .options import AsJson, argument, flag, given_flags, takes_compile_flags

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer


def _text(path: Path) -> str:
    data = read_file(path)
    with error_context(str(path)):
        return decode_text(data).replace("\r\n", "\n")


def _tokenizer(path: Path) -> "CompiledTokenizer":
    require_extra("text", "tokenizers")
    from tokenizers import Tokenizer

    text = _text(path)
    try:
        tokenizer = Tokenizer.from_str(text)
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    except ValueError as error:
        raise NpucError(f"{path}: it is no tokenizer.json: {error}") from None


@takes_compile_flags
def generate(
    options: dict[str, Any],
    model: Annotated[Path, argument("MODEL", "An ONNX decoder, or a folder that --save wrote.")],
    tokenizer: Annotated[Path, flag("FILE", "The model's tokenizer.json.", ...)],
    prompt: str = flag("TEXT", "The text to go on from.", ""),
    max_tokens: int = flag("N", "The most tokens to generate.", 32, min=1),
    perplexity: Path | None = flag("FILE", "Measure the perplexity of this text."),
    calibration_text: Path | None = flag("FILE", "Quantise the model on this text first."),
    activations: Literal["int8", "int16"] | None = flag(
        "TYPE", "int8 or int16.", show_default="int16"
    ),
    weights: Literal["int8", "int4"] | None = flag("TYPE", "int8 or int4.", show_default="int8"),
    min_snr: float | None = flag("DB", "Widen those types until they give this SQNR."),
    context: int | None = flag("N", "The tokens that the cache holds.", min=1, show_default="128"),
    prefill_tokens: int | None = flag("N", "The tokens in one prefill.", min=1, show_default="16"),
    save: Path | None = flag("FOLDER", "Write the two programs there."),
    as_json: AsJson = False,
) -> None:
    """Generate text on the simulator through a key-value cache, and show the tokens a second."""
    from ..reports.generation import format_generation
    from ..reports.quantization import format_quantization
    from ..workflows.decoder import Decoder, Programs, build_programs
    from ..workflows.decoder.ports import LOGITS

    words = _tokenizer(tokenizer)
    asked: list[int] = words.encode(prompt).ids if prompt else []
    scored, calibration = (x and words.encode(_text(x)).ids for x in (perplexity, calibration_text))
    sizes = given_flags(context=context, prefill_tokens=prefill_tokens)
    types = given_flags(activations=activations, weights=weights, min_snr=min_snr)
    if model.is_dir():
        if options or sizes or types or calibration_text:
            raise UsageError(f"{model} is compiled already, so give no flags for building it")
        programs = Programs.load(model)
    else:
        if (save and not save.absolute().parent.is_dir()) or (save and save.is_file()):
            raise NpucError(f"{save}: cannot make a folder there")
        types |= given_flags(target_npu=options.get("target_npu")) if min_snr is not None else {}
        programs = build_programs(model, calibration, quantizer_options=types, **sizes, **options)
    if found := programs.quantization:
        logits = [x for x in found.outputs if x.output == LOGITS]
        sys.stderr.write(format_quantization(replace(found, outputs=logits)))
    if save:
        programs.save(save)
        tell(f"wrote {save}")
    ends = [n for n, token in words.added_tokens.items() if token.special]
    with Decoder(programs) as decoder:
        tokens = list(decoder.generate(asked, max_tokens, ends)) if asked else []
        report = replace(
            decoder.report(len(asked), len(tokens)),
            text=words.decode([*asked, *tokens]),
            perplexity=None if scored is None else decoder.perplexity(scored),
        )
    if programs.quantization and not report.decode.npu_mac_share:
        way_out = "try --target-npu generic, or --activations int8"
        tell(f"npuc: warning: {report.target} leaves all MACs to its host; {way_out}")
    if as_json:
        sys.stdout.write(as_json_text(report))
        return
    text = "".join(f"{printable(line)}\n" for line in report.text.splitlines())
    sys.stdout.write(text + "\n" * bool(text) + format_generation(report))
