"""The nux_* calls. Every test that compares a quantised model with LiteRT runs it in C too."""

import os
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from helpers.c_programs import INCOMPATIBLE, assert_c_equals_simulator, run_in_c
from helpers.paths import DIGITS, FIXTURES, shared
from helpers.reference import build, random_inputs
from helpers.tflite_models import Model, branching_network
from npuc.isa.enf import read_enf
from npuc.runtime import sync
from npuc.runtime.c import refusal

COMPILATION_FAILED = 14


def samples_for(enf, count):
    rng = np.random.default_rng(0)
    return [random_inputs(read_enf(enf).inputs, rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("mobilenet_v2_int8.tflite", 1),
        ("micro_speech_int8.tflite", 2),
        ("mnist_lstm_int8.tflite", 3),
        ("kws_qdq.onnx", 2),
    ],
)
def test_a_warboy_enf_gives_the_simulators_bytes(name, count):
    enf = build(shared(f"models/{name}"))
    assert refusal(read_enf(enf)) is None
    assert_c_equals_simulator(enf, samples_for(enf, count))


def test_the_queue_answers_each_request_in_order():
    enf = build(DIGITS)
    assert_c_equals_simulator(enf, samples_for(enf, 40), "--queue")


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("version*/model.enf")))
def test_stored_files_run(path):
    result = run_in_c(path.read_bytes(), [[np.load(path.with_name("input.npy"))]])
    assert result.stdout == np.load(path.with_name("expected.npy")).tobytes()


def test_a_model_is_compiled_first_and_without_a_shell(tmp_path):
    (folder := tmp_path / "a b; $(touch x)").mkdir()
    environment = os.environ | {"NPUC": str(Path(sys.executable).with_name("npuc"))}
    options = {"env": environment | {"TMPDIR": str(folder)}, "cwd": tmp_path}
    samples = samples_for(build(DIGITS), 1)
    result = run_in_c(DIGITS.read_bytes(), samples, **options)
    assert result.stdout == sync.create_runner(DIGITS).run(samples[0])[0].tobytes()
    failed = run_in_c(DIGITS.read_bytes()[:200], samples, **options)
    assert failed.returncode == COMPILATION_FAILED
    assert list(tmp_path.rglob("*")) == [folder]


def test_a_transcendental_function_of_floats_is_refused_by_name():
    m = Model()
    x = m.input((1, 4), "float32")
    result = run_in_c(build(m.build(m.op("TANH", [x], m.like(x)))), [])
    assert result.returncode == INCOMPATIBLE
    assert b"instruction 'unary'" in result.stderr


def test_a_cut_or_changed_file_is_refused():
    enf = build(DIGITS)
    cut = (enf[:size] for size in (0, 5, 23, 24, 40, len(enf) // 2, len(enf) - 1))
    changed = (enf[:at] + bytes([enf[at] ^ 4]) + enf[at + 1 :] for at in (8, 12, 16, 30, 900))
    for damaged in (*cut, *changed):
        result = run_in_c(damaged, [])
        assert (result.returncode, result.stderr.count(b"\n")) == (INCOMPATIBLE, 1)


@pytest.mark.parametrize("target", ["warboy-2pe", "axon"])
def test_damage_behind_a_right_checksum_gives_no_sanitizer_report(target):
    enf, rng, codes = build(branching_network(), target), np.random.default_rng(0), set()
    samples, places, at = samples_for(enf, 1), [], 24
    while at < len(enf):
        _, size = struct.unpack_from("<4sQ", enf, at)
        places.append((at, at + 12 + min(size, 6000)))
        at += 12 + size
    for _ in range(int(os.environ.get("NPUC_RANDOM_GRAPHS", 40))):
        damaged = bytearray(enf)
        for place in rng.integers(*places[rng.integers(len(places))], size=rng.integers(1, 3)):
            damaged[place] = rng.choice([0, 1, 127, 255, damaged[place] ^ 1 << rng.integers(8)])
        struct.pack_into("<I", damaged, 12, zlib.crc32(damaged[24:]))
        result = run_in_c(bytes(damaged), samples)
        assert not result.stderr or result.stderr.startswith(b"nux_run: error"), result.stderr
        codes.add(result.returncode)
    assert {0, INCOMPATIBLE} <= codes <= {0, 2, 3, INCOMPATIBLE}
