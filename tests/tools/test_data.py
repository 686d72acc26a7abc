"""Images, folders and .npz files, for `quantize` and `run`."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from helpers.onnx_models import Graph, reals, session
from helpers.paths import DIGITS, command
from helpers.reference import invoke, litert
from npuc.dialects.tensors import Quant, Tensor
from npuc.quantizer import quantize_model
from npuc.quantizer.samples import Samples
from npuc.runtime import NpucError
from npuc.runtime.stacks import stacked_outputs
from npuc.simulator.images import Preprocessing
from npuc.support.errors import NpucWarning

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 6, 8, 3), "uint8")
MEAN, SCALE = np.float32([120, 110, 100]), 1 / np.float32([64, 32, 128])
FLAGS = "--mean", "120,110,100", "--scale", "1/64,1/32,1/128"
NORMALISED = ((PIXELS - MEAN) * SCALE).transpose(0, 3, 1, 2)


def read(path, shape=(1, 6, 8, 3), element=("float32",), **options):
    samples = Samples(path, {"x": Tensor(shape, *element)}, images=Preprocessing.of(**options))
    return np.stack([x for (x,) in samples])


def convolution(shape=(1, 3, 6, 8)):
    g = Graph()
    return g.build(g.op("Conv", g.input(shape, name="x"), reals(0, 4, 3, 3, 3)))


def outputs(model, inputs):
    return np.stack([session(model).run(None, {"x": x[None]})[0] for x in inputs])


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos" / "cats").mkdir(parents=True)
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"cat{number}.{'PNG' if number % 2 else 'png'}")
    (folder.parent / ".thumbnails").mkdir()
    (folder.parent / "folder.jpg").mkdir()
    for stray in (".DS_Store", "cats/._cat0.png", "labels.txt", ".thumbnails/cat0.png"):
        (folder.parent / stray).write_bytes(b"no image")
    return folder.parent


def test_layouts(photos):
    np.testing.assert_array_equal(read(photos)[:, 0], PIXELS)
    np.testing.assert_array_equal(read(photos, (6, 8, 3), bgr=True), PIXELS[..., ::-1])
    np.testing.assert_array_equal(read(photos, (3, 6, 8), mean=MEAN, scale=SCALE), NORMALISED)
    np.testing.assert_array_equal(read(photos, (1, 144), size=(6, 8)), PIXELS.reshape(12, 1, -1))
    for shape in ((1, 1, 6, 8), (1, 6, 8, 1), (1, 6, 8), (6, 8)):
        grey = read(photos, shape).reshape(12, 6, 8)
        np.testing.assert_allclose(grey, PIXELS @ [0.299, 0.587, 0.114], atol=0.51)
    batches = read(photos, (5, 6, 8, 3)).reshape(15, 6, 8, 3)
    np.testing.assert_array_equal(batches, PIXELS[[*range(12), 11, 11, 11]])


@pytest.mark.parametrize("mode", ["RGBA", "P", "CMYK", "L", "LA", "1", "I;16"])
def test_colour_modes(mode, tmp_path):
    colour = {"1": (255,) * 3, "L": (102,) * 3, "LA": (102,) * 3, "I;16": (102,) * 3}
    colour = colour.get(mode, (204, 102, 51))
    if mode == "I;16":
        image = Image.fromarray(np.full((9, 9), 102 * 257, "uint16"))
    else:
        image = Image.new("RGB", (9, 9), colour).convert(mode)
    image.save(path := tmp_path / ("x.JPEG" if mode == "CMYK" else "x.png"))
    np.testing.assert_allclose(read(path), np.broadcast_to(colour, (1, 1, 6, 8, 3)), atol=2)


def test_a_photo_is_turned_upright(tmp_path):
    stored, exif = np.zeros((16, 32, 3), "uint8"), Image.Exif()
    stored[:, :16], exif[0x0112] = 255, 6  # Its left side is the top.
    Image.fromarray(stored).save(tmp_path / "x.jpg", exif=exif)
    upright = read(tmp_path, (32, 16, 3))[0]
    assert upright[:15].min() > 240 and upright[17:].max() < 15


def test_resizing_and_cropping(tmp_path):
    ramp = np.tile(np.arange(240, dtype="uint8"), (80, 1))
    Image.fromarray(ramp).save(tmp_path / "x.png")

    def columns(**options):
        return read(tmp_path, (1, 8, 8, 1), **options)[0, 0, 4, 1:-1, 0]

    centres = np.arange(1, 7) - 3.5
    np.testing.assert_allclose(columns(), 119.5 + 30 * centres, atol=1)
    np.testing.assert_allclose(columns(size=16), 119.5 + 15 * centres, atol=1)
    np.testing.assert_allclose(columns(crop=True), 119.5 + 10 * centres, atol=1)
    np.testing.assert_allclose(columns(size="16x16", crop=True), 119.5 + 5 * centres, atol=1)


def test_integer_inputs(photos):
    np.testing.assert_array_equal(read(photos, element=("uint8",))[:, 0], PIXELS)
    signed = "int8", Quant.of(1 / 128, 0)
    np.testing.assert_array_equal(read(photos, element=signed)[:, 0], PIXELS.astype(int) - 128)
    halved = read(photos, element=signed, mean=128, scale="1/256")[:, 0]
    np.testing.assert_array_equal(halved, np.rint((PIXELS - 128.0) / 2))
    with pytest.warns(NpucWarning, match="holds values from -1 to 0.992"):
        read(photos, element=signed, mean=128)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": "1,2"}, "the mean is '1,2'; give one number, or three"),
        ({"mean": float("nan")}, "the mean is nan"),
        ({"scale": "1/0"}, "the scale is '1/0'"),
        ({"scale": 0}, "a scale of 0"),
        ({"size": "6x8x3"}, "give HEIGHTxWIDTH"),
        ({"size": 10**6}, "from 1 to 16,384"),
        ({"size": (8, 6)}, "takes images of 6x8, so the size cannot be 8x6"),
        ({"shape": (1, 6, 8, 1), "mean": MEAN}, "has 1 channel, so give one mean"),
        ({"shape": (1, 5, 6, 8)}, "no image of 1 or 3 channels"),
        ({"shape": (1, 48)}, "if it is a flattened image, give its size"),
        ({"element": ("uint8",), "mean": 128}, "cat0.png: input 'x' is uint8, which cannot hold"),
    ],
)
def test_bad_options_are_named(options, message, photos):
    with pytest.raises(NpucError, match=message):
        read(photos, **options)


def test_options_that_would_mislead(photos):
    with pytest.raises(NpucError, match="the option mean is for JPEG and PNG images"):
        read(PIXELS, mean=1)
    with pytest.warns(NpucWarning, match="to divide them, give 1/255"):
        read(photos, scale=255)


def test_quantize_takes_images_as_it_takes_their_arrays(photos, tmp_path):
    expected = quantize_model(convolution(), NORMALISED).model
    assert quantize_model(convolution(), photos, mean=MEAN, scale=SCALE).model == expected
    (tmp_path / "m.onnx").write_bytes(convolution(("n", 3, "height", "width")))
    line = "quantize", "m.onnx", "-o", "q.onnx", "--calibration-data", "photos", "--size", "6x8"
    assert command("npuc", *line, *FLAGS, cwd=tmp_path).returncode == 0
    assert (tmp_path / "q.onnx").read_bytes() == expected


def run(folder, *arguments):
    result = command("npuc", "run", *arguments, "-o", "y.npz", cwd=folder)
    assert result.returncode == 0, result.stderr
    with np.load(folder / "y.npz") as saved:
        return result.stdout, *saved.values()


def test_run_stacks_the_results_of_a_folder(photos, tmp_path):
    (tmp_path / "m.onnx").write_bytes(model := convolution((1, 3, "height", "width")))
    text, stack = run(tmp_path, "m.onnx", "--input", "photos", "--size", "6x8", *FLAGS)
    expected = outputs(model, NORMALISED)
    np.testing.assert_allclose(stack, expected, atol=1e-4, strict=True)
    assert f"cat10.png: Conv0_0: float32 1x4x4x6, largest at {expected[10].argmax()}" in text
    _, one = run(tmp_path, "m.onnx", "--input", photos / "cats/cat2.png", "--size", "6x8", *FLAGS)
    np.testing.assert_array_equal(one, stack[2], strict=True)


def test_run_quantises_images(photos, tmp_path):
    model = quantize_model(convolution(), NORMALISED, format="tflite", input_type="int8").model
    (tmp_path / "m.tflite").write_bytes(model)
    step, zero = (reference := litert(model)).get_input_details()[0]["quantization"]
    codes = (np.rint(NORMALISED / np.float32(step)) + zero).clip(-128, 127).astype("int8")
    _, stack = run(tmp_path, "m.tflite", "--input", "photos", *FLAGS)
    np.testing.assert_array_equal(stack, [invoke(reference, [x[None]])[0] for x in codes])


def test_run_takes_npz_files(tmp_path):
    g, a, b = Graph(), reals(0, 5, 1, 4), reals(1, 1, 4)
    model = g.build(g.op("Sub", g.input((1, 4), name="a"), g.input((1, 4), name="b")))
    (tmp_path / "m.onnx").write_bytes(model)
    np.savez(tmp_path / "named.npz", b=b, labels=np.arange(3), a=a[0])
    np.savez(tmp_path / "ordered.npz", a, b)
    np.savez_compressed(tmp_path / "rows.npz", a=a[:, 0], b=a[::-1, 0])
    for name, expected in {"named": a[0] - b, "ordered": a - b, "rows": a - a[::-1]}.items():
        _, actual = run(tmp_path, "m.onnx", "--input", f"{name}.npz")
        np.testing.assert_array_equal(actual, expected, strict=True)
    np.savez(tmp_path / "uneven.npz", a=a, b=a[:3])
    np.savez(tmp_path / "short.npz", a=a)
    for name, message in {"uneven": "3 and 5 samples", "short": "('a', 'b'), not 'a'"}.items():
        result = command("npuc", "run", "m.onnx", "--input", f"{name}.npz", cwd=tmp_path)
        assert result.returncode == 1 and message in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "the file is empty"), (b"<html>", "it is not a JPEG or PNG"), (None, "cannot decode")],
)
def test_a_bad_image_is_named_and_the_output_stays(content, message, photos, tmp_path):
    bad = photos / "cats/cat7.PNG"
    bad.write_bytes(bad.read_bytes()[:90] if content is None else content)
    (tmp_path / "y.npz").write_bytes(b"earlier")
    result = command("npuc", "run", DIGITS, "--input", "photos", "-o", "y.npz", cwd=tmp_path)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert f"photos/cats/cat7.PNG: {message}" in result.stderr
    assert (tmp_path / "y.npz").read_bytes() == b"earlier"
    assert {x.name for x in tmp_path.iterdir()} == {"photos", "y.npz"}


def test_a_stack_of_results_is_not_held_in_memory(tmp_path):
    tracemalloc.start()
    with stacked_outputs(tmp_path / "y.npy", [SimpleNamespace(name="y")]) as keep:
        for number in range(100):
            keep([np.full(100_000, number, "uint8")])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[:, -1], range(100))


def test_results_of_varying_shapes_are_not_stacked(tmp_path):
    g = Graph()
    (tmp_path / "m.onnx").write_bytes(g.build(g.op("NonZero", g.input((3,)))))
    np.save(tmp_path / "x.npy", np.float32([[1, 0, 0], [1, 1, 0]]))
    result = command("npuc", "run", "m.onnx", "--input", "x.npy", "-o", "y.npz", cwd=tmp_path)
    assert result.returncode == 1 and "x.npy[1]: output 'NonZero0_0' is 1x2 here" in result.stderr
