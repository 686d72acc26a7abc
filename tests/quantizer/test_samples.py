"""Calibration data as users have it."""

import numpy as np
import pytest

from npuc.dialects.tensors import Tensor
from npuc.quantizer.samples import Samples
from npuc.runtime import NpucError

PORTS = {"image": Tensor((1, 3, 4, 5), "float32")}
DATA = np.arange(12 * 60).reshape(12, 3, 4, 5).astype(np.float32) % 251


def folder(path):
    for number, sample in enumerate(DATA):
        np.save(path / f"{number}.npy", sample[None] if number % 2 else sample)
    (path / "._0.npy").write_bytes(b"a Mac's resource fork")
    return path


def saved(save, *arrays, **named):
    def write(path):
        with open(path / "data", "wb") as file:
            save(file, *arrays, **named)
        return path / "data"

    return write


@pytest.mark.parametrize(
    "write",
    [
        folder,
        saved(np.save, DATA.astype(np.uint8)),
        saved(np.save, DATA[:, None].astype(">f8")),
        saved(np.save, np.asfortranarray(DATA)),
        saved(np.savez, DATA),
        saved(np.savez, *DATA),
        lambda path: lambda: ([sample[None]] for sample in DATA),
        saved(np.savez_compressed, x=DATA, y=np.arange(12)),
        saved(np.savez, other=DATA + 1, image=DATA),
        lambda path: DATA,
        lambda path: [[sample] for sample in DATA],
        lambda path: {"image": DATA},
    ],
)
def test_every_form_gives_the_same_samples(write, tmp_path):
    samples = Samples(write(tmp_path), PORTS)
    for _ in range(2):
        np.testing.assert_array_equal([x[0] for (x,) in samples], DATA, strict=True)


def test_batches_limits_and_fixed_inputs():
    ports = {"image": Tensor((5, 3, 4, 5), "float32"), "rate": Tensor((), "int64")}
    runs = list(Samples({"rate": np.array(16000), "image": DATA}, ports))
    assert [(x[0, 0, 0, 0], rate) for x, rate in runs] == [(0, 16000), (49, 16000)]
    assert len(list(Samples(DATA, PORTS, 7))) == 7


def with_value(value):
    data = DATA.astype(np.float64)
    data[7, 1, 2, 3] = value
    return saved(np.save, data)


def truncated(path):
    file = saved(np.save, DATA)(path)
    file.write_bytes(file.read_bytes()[:-9])
    return file


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (saved(np.save, DATA[:0]), "is empty"),
        (saved(np.savez), "is empty"),
        (saved(lambda file: None), "the file is empty"),
        (lambda path: path, "the folder is empty"),
        (lambda path: [], "is empty"),
        (with_value(np.nan), "data: sample 7: the data for input 'image' holds NaN"),
        (with_value(1e300), "sample 7: .* an infinite value"),
        (saved(np.save, DATA.transpose(0, 2, 3, 1)), "3x4x5, and the data is 12x4x5x3; .* layout"),
        (saved(np.save, DATA.reshape(12, 60)), "so reshape it"),
        (saved(np.save, DATA[..., :4]), "needs samples of 3x4x5, and the data is 12x3x4x4$"),
        (saved(np.save, DATA.astype(object)), "holds Python objects"),
        (saved(np.save, DATA.astype(str)), "needs numbers"),
        (saved(np.savez, train=DATA, test=DATA), "2 fit input 'image'; keep one"),
        (saved(np.savetxt, DATA[0, 0]), "it is not a .npy or .npz file"),
        (truncated, "sample 11: the .npy file is truncated"),
        (lambda path: path / "absent.npy", "absent.npy: cannot read it"),
    ],
)
def test_bad_data_is_named(write, message, tmp_path):
    with pytest.raises(NpucError, match=message):
        list(Samples(write(tmp_path), PORTS))
