"""SmolLM2-135M on the simulator, with int8 and int4 weights, beside onnxruntime in float.

The model and the texts are those that export_models.py wrote.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime
from scipy.special import log_softmax
from tokenizers import Tokenizer

from npuc.workflows.decoder import Decoder, build_programs

NAME, CONTEXT, PROMPT = "smollm2_135m", 128, "The capital of France is"


def float_perplexity(model, tokens):
    """Over the same windows as `Decoder.perplexity`, each in one run without a cache."""
    session, losses = onnxruntime.InferenceSession(model), []
    caches = [x for x in session.get_inputs() if x.name.startswith("past")]
    empty = {x.name: np.zeros([n if type(n) is int else 0 for n in x.shape], "f") for x in caches}
    for start in range(0, len(tokens) - 1, CONTEXT):
        window = np.array(tokens[start : start + CONTEXT + 1])
        given, places = window[None, :-1], np.arange(len(window) - 1)
        feed = {"input_ids": given, "position_ids": places[None], "attention_mask": 0 * given + 1}
        logits = session.run(["logits"], empty | feed)[0][0].astype(np.float64)
        losses += list(-log_softmax(logits, -1)[places, window[1:]])
    return np.exp(np.mean(losses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", nargs="+", choices=("int8", "int4"), default=("int8", "int4"))
    arguments = parser.parse_args()
    model, words = arguments.folder / f"{NAME}.onnx", arguments.folder / f"{NAME}.tokenizer.json"
    words = Tokenizer.from_file(words).compile()
    calibration, test = (
        words.encode((arguments.folder / f"{NAME}.{part}.txt").read_text()).ids
        for part in ("calibration", "test")
    )
    exact = float_perplexity(model, test)
    print(f"float: perplexity {exact:.2f} on {len(test):,} tokens", flush=True)
    for weights in arguments.weights:
        start, options = time.perf_counter(), {"weights": weights}
        programs = build_programs(
            model, calibration, quantizer_options=options, target_npu="generic"
        )
        built = time.perf_counter() - start
        with Decoder(programs) as decoder:
            prompt = words.encode(PROMPT).ids
            text = words.decode([*prompt, *decoder.generate(prompt, 16)])
            found, report = decoder.perplexity(test), decoder.report(len(prompt), 16)
        print(
            f"{weights}: perplexity {found:.2f} ({found / exact - 1:+.1%}), {built:.0f} s, "
            f"{len(programs.decode):,} bytes, {report.prefill.tokens_per_second:.0f} tokens/s in "
            f"prefill and {report.decode.tokens_per_second:.1f} in decode: {text!r}",
            flush=True,
        )


if __name__ == "__main__":
    main()
