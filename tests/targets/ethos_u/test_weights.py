"""The weights' order and code, against Arm's own."""

import numpy as np
import pytest
from ethosu import mlw_codec
from ethosu.vela import api

from npuc.kernels import Spec
from npuc.support.errors import NpucError
from npuc.targets.ethos_u.operations import Conv, Depthwise
from npuc.targets.ethos_u.weights import Traversal, codec, decode_weights, encode_weights

DISTRIBUTIONS = {
    "one value": lambda rng, n: np.full(n, -7),
    "zeros": lambda rng, n: np.zeros(n),
    "few values": lambda rng, n: rng.choice([-200, -3, 17, 90], n),
    "sixteen values": lambda rng, n: rng.choice(rng.integers(-255, 256, 16), n),
    "narrow": lambda rng, n: rng.laplace(0, 1, n),
    "wide": lambda rng, n: rng.normal(0, 40, n),
    "uniform bytes": lambda rng, n: rng.integers(-127, 128, n),
    "nine bits": lambda rng, n: rng.integers(-255, 256, n),
    "sparse": lambda rng, n: rng.normal(0, 30, n) * (rng.random(n) < 0.3),
    "very sparse": lambda rng, n: rng.normal(0, 30, n) * (rng.random(n) < 0.02),
    "sparse and uniform": lambda rng, n: rng.integers(-255, 256, n) * (rng.random(n) < 0.15),
}


def sample(name, length, seed=0):
    values = DISTRIBUTIONS[name](np.random.default_rng(seed), length)
    return np.rint(values).clip(-255, 255).astype(np.int16)


def mixture(length):
    return np.concatenate([sample(name, length) for name in DISTRIBUTIONS])


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_decoder_inverts_arms_encoder(name):
    for length in (1, 7, 12, 13, 100, 3000):
        stream = codec.compress(weights := sample(name, length, seed=length))
        assert len(stream) % 16 == 0
        assert codec.decompress(stream).tolist() == mlw_codec.decode(bytearray(stream))
        np.testing.assert_array_equal(codec.decompress(stream), weights)


def test_a_stream_changes_its_mode_from_slice_to_slice(monkeypatch):
    modes, read = [], codec._read_slice

    def spy(reader, palette, weights, runs, coded, truncated):
        direct = bool((np.diff(np.abs(palette.weights)) >= 0).all())
        modes.append((bool(runs.count), coded, truncated, direct, runs.count > weights.count))
        return read(reader, palette, weights, runs, coded, truncated)

    monkeypatch.setattr(codec, "_read_slice", spy)
    weights = np.concatenate([mixture(2000), sample("wide", 40_000)])  # Longer than a slice.
    np.testing.assert_array_equal(codec.decompress(codec.compress(weights)), weights)
    assert [set(column) for column in zip(*modes, strict=True)] == [{False, True}] * 5


def test_streams_may_follow_each_other():
    parts = [sample("sparse", 500), sample("wide", 500)]
    decoded = codec.decompress(b"".join(map(codec.compress, parts)))
    np.testing.assert_array_equal(decoded, np.concatenate(parts))


def test_a_damaged_stream_gives_weights_or_an_error():
    rng, stream, errors = np.random.default_rng(0), codec.compress(mixture(60)), set()
    damaged = [stream[:length] for length in range(1, len(stream), 7)]
    damaged += [rng.bytes(48) for _ in range(300)]
    for bit in rng.integers(8 * len(stream), size=300):
        damaged.append(flipped := bytearray(stream))
        flipped[bit // 8] ^= 1 << int(bit) % 8
    for data in damaged:
        try:
            assert np.abs(codec.decompress(bytes(data))).max(initial=0) <= 255
        except NpucError as error:
            errors |= {x for x in ("ends inside", "malformed slice", "9 bits") if x in str(error)}
    assert len(errors) == 3


FILTERS = [(21, 1, 1, 40), (40, 3, 3, 3), (9, 10, 11, 17), (33, 5, 2, 33), (1, 1, 9, 1)]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("order", ["depth first", "part kernel", "depthwise"])
def test_weights_lie_in_velas_order(order, dtype):
    rng = np.random.default_rng(0)
    for shape, dilation, depth in zip(
        FILTERS * 2, [(1, 1), (2, 1), (1, 2)] * 4, [16, 32, 48, 16] * 3, strict=False
    ):
        depthwise, settings = order == "depthwise", {"dilation": dilation, "block": (2, 2, depth)}
        weights = rng.integers(-255, 256, (*shape[:3], 1) if depthwise else shape, np.int16)
        part = order == "part kernel"
        kernel = Depthwise(**settings) if depthwise else Conv(part_kernel=part, **settings)
        traversal = kernel.traversal(Spec((1, 20, 20, shape[3]), dtype))
        velas = api.npu_encode_weights(
            api.NpuAccelerator.Ethos_U55_128,
            weights,
            dilation[::-1],
            8 * np.dtype(dtype).itemsize,
            depth,
            depthwise,
            api.NpuBlockTraversal["PART_KERNEL_FIRST" if part else "DEPTH_FIRST"],
        )
        velas = bytes(velas[0] if isinstance(velas, tuple) else velas)
        np.testing.assert_array_equal(decode_weights(velas, weights.shape, traversal), weights)
        assert encode_weights(weights, traversal) == velas


def test_a_stream_must_fit_its_filter():
    traversal = Traversal(16, 32, 1, (1, 1))
    stream = encode_weights(np.ones((8, 1, 1, 20), np.int8), traversal)
    for shape, message in (
        ((9, 1, 1, 20), "holds 256 weights, and the operation reads 512"),
        ((1 << 16, 256, 256, 1 << 16), "reads at least 281,474,976,710,656"),
        ((8, 1, 1, 19), "not zero where it pads the filter"),
    ):
        with pytest.raises(NpucError, match=message):
            decode_weights(stream, shape, traversal)
    with pytest.raises(NpucError, match="beyond ±255"):
        encode_weights(np.full((1, 1, 1, 1), -256), traversal)
