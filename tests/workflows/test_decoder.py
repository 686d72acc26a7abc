"""Generating through a cache, against onnxruntime on the whole sequence without one."""

import json

import numpy as np
import pytest
from scipy.special import log_softmax
from tokenizers import Tokenizer, models, pre_tokenizers

from helpers import transformers
from helpers.onnx_models import scaling_model, session
from helpers.paths import command
from helpers.transformers import HEAD, HEADS, WORDS
from npuc.runtime import estimate, sync
from npuc.support.errors import NpucError, NpucWarning
from npuc.workflows.decoder import Decoder, build_programs

MODEL = transformers.decoder()
REFERENCE = session(MODEL)
TEXT = np.random.default_rng(0).integers(WORDS, size=400).tolist()
SIZES = {"context": 16, "prefill_tokens": 4, "target_npu": "generic"}


def logits(tokens):
    feed = {x.name: np.zeros((1, HEADS, 0, HEAD), "f") for x in REFERENCE.get_inputs()}
    feed |= {"input_ids": np.array([tokens]), "position_ids": np.arange(len(tokens))[None]}
    return REFERENCE.run(None, feed | {"attention_mask": np.ones((1, len(tokens)), int)})[0][0]


def greedy(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(tokens)[-1].argmax()))
    return tokens[len(prompt) :]


def perplexity(tokens, context=16):
    windows = (tokens[n : n + context + 1] for n in range(0, len(tokens) - 1, context))
    losses = [-log_softmax(logits(x[:-1]), -1)[range(len(x) - 1), x[1:]] for x in windows]
    return np.exp(np.concatenate(losses).mean())


@pytest.fixture(scope="module")
def in_float():
    with pytest.warns(NpucWarning, match="the model is float"):
        return build_programs(MODEL, **SIZES)


@pytest.fixture(scope="module")
def in_int8():
    return build_programs(MODEL, TEXT[:320], **SIZES)


@pytest.mark.parametrize("length", [1, 4, 6, 9])
def test_it_generates_what_the_model_does_without_a_cache(in_float, length):
    with Decoder(in_float) as decoder:
        for prompt in (TEXT[:length], TEXT[50 : 50 + length]):
            assert list(decoder.generate(prompt, 6)) == greedy(prompt, 6)


def test_generation_ends_at_a_stop_or_a_full_cache(in_float):
    expected = greedy(TEXT[:14], 3)
    with Decoder(in_float) as decoder:
        assert list(decoder.generate(TEXT[:14], 50)) == expected
        assert list(decoder.generate(TEXT[:14], 50, stop=expected[:1])) == []
        with pytest.raises(NpucError, match="17 tokens do not fit a context of 1 to 16"):
            list(decoder.generate(TEXT[:17], 1))
        with pytest.raises(NpucError, match="has 48 tokens, and not 48"):
            decoder.perplexity([1, 2, WORDS])


def test_perplexity(in_float, in_int8):
    expected = perplexity(TEXT[330:])
    for programs, tolerance in ((in_float, 1e-4), (in_int8, 0.02)):
        with Decoder(programs) as decoder:
            assert decoder.perplexity(TEXT[330:]) == pytest.approx(expected, rel=tolerance)


def test_the_cache_is_state_in_codes_and_the_blocks_stay_on_the_npu(in_int8):
    with Decoder(in_int8) as decoder:
        report = decoder.report(prompt_tokens=9, generated_tokens=5)
    assert report.cache_bytes == 4 * HEADS * 16 * HEAD * 2
    assert (report.prefill.runs, report.decode.runs) == (2, 5)
    assert report.first_token_us == 2 * report.prefill.latency_us + report.decode.latency_us
    assert report.prefill.tokens_per_second > 2 * report.decode.tokens_per_second
    for program in in_int8[:2]:
        on_npu = {x.operator for x in estimate(program).layers if x.device == "npu"}
        on_host = {x.operator for x in estimate(program).layers if x.device == "host"}
        assert {"rms_norm", "rotary", "masked_softmax", "silu", "dense"} <= on_npu - on_host
        with sync.create_runner(program) as runner:
            assert [port.name for port in runner.outputs] == ["logits"]


def test_int4_weights_take_half_the_bytes(in_int8):
    narrow = build_programs(MODEL, TEXT[:320], quantizer_options={"weights": "int4"}, **SIZES)
    weights = 2 * 10 * 32 * 32 + 32 * WORDS
    saved = estimate(in_int8.decode).constant_bytes - estimate(narrow.decode).constant_bytes
    assert saved == pytest.approx(weights / 2, rel=0.02)
    with Decoder(narrow) as decoder:
        assert decoder.perplexity(TEXT[330:]) == pytest.approx(perplexity(TEXT[330:]), rel=0.15)


def test_a_state_of_another_size_is_refused(in_float):
    with sync.create_runner(in_float.decode) as runner, pytest.raises(NpucError, match="not 3"):
        runner.set_state(b"abc")


def test_the_command(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(WORDS)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "model.onnx").write_bytes(MODEL)
    (tmp_path / "text.txt").write_text(" ".join(f"w{n}" for n in TEXT[:40]))
    common = "--tokenizer", tmp_path / "tokenizer.json", "--prompt", "w1 w2 w3", "--max-tokens", 4
    sizes = "--context", 16, "--prefill-tokens", 2, "--save", tmp_path / "programs"
    first = command("npuc", "generate", tmp_path / "model.onnx", *common, *sizes).stdout
    expected = " ".join(f"w{n}" for n in [1, 2, 3, *greedy([1, 2, 3], 4)])
    assert first.startswith(f"{expected}\n") and "tokens/s" in first
    scoring = "--json", "--perplexity", tmp_path / "text.txt"
    again = json.loads(command("npuc", "generate", tmp_path / "programs", *common, *scoring).stdout)
    assert again["text"] == expected and again["decode"]["runs"] == 4
    assert again["perplexity"] == pytest.approx(perplexity(TEXT[:40]), rel=1e-4)


def test_what_is_no_decoder_is_refused(tmp_path):
    scaling_model(tmp_path / "model.onnx", 2.0)
    with pytest.raises(NpucError, match="it has no input_ids; a decoder is an ONNX model"):
        build_programs(tmp_path / "model.onnx")
    with pytest.raises(NpucError, match="has 9 tokens, and needs 16"):
        build_programs(MODEL, TEXT[:9], **SIZES)
