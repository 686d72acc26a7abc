"""Nordic's four Axon applications, built for the host on npuc's Zephyr module, and run.

Give it a checkout of nrfconnect/sdk-edge-ai with driver 1.4. Each application keeps its sources,
its CMakeLists.txt and its prj.conf. Its model headers are replaced by those of `npuc build`, and
zephyr/ stands in for Zephyr and the board.

The checkout has no models. The MLPerf Tiny ones come from --models. The sine model is
examples/hello_world/model.cpp of tensorflow/tflite-micro-arduino-examples, whose weights are those
in Nordic's header. The detector is applications/person_recognition/models/person-det.tflite, on
the branch visual_apps_poc. The wake word model is not published, and has a stand-in.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from itertools import permutations
from pathlib import Path

import numpy as np
import yaml

from npuc.runtime.c import SOURCES
from npuc.workflows.build import build

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from wake_word import wake_word  # noqa: E402

from helpers.reference import invoke, litert  # noqa: E402
from helpers.tflite_models import pack, schema  # noqa: E402

SHARED = HERE.parents[2] / "shared"
CHECKED = "-Wall -fsanitize=address,undefined -fno-sanitize-recover=all"
TINY = {"kws": "kws", "kws_transposed": "kws", "ic": "ic_resnet8", "vww": "vww", "ad": "ad"}


def require(holds, problem):
    if not holds:
        raise SystemExit(f"FAIL: {problem}")


def call(*line, cwd):
    result = subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=600, check=False)
    require(not result.returncode, f"{line[0]}:\n{(result.stdout + result.stderr)[-4000:]}")
    return result.stdout


def write_headers(folder, name, model, **settings):
    """Replaces the folder by the headers of the model."""
    shutil.rmtree(folder)
    with tempfile.TemporaryDirectory() as workspace:
        job = {"model_name": name, "tflite_model": str(model), **settings}
        (path := Path(workspace, "input.yaml")).write_text(yaml.safe_dump({"job": job}))
        (done,) = build(path)
        require(done.code == 0, f"npuc build: {done.error}")
        shutil.copytree(Path(workspace, "outputs"), folder)


def run(application, conf="prj.conf", record=False, **settings):
    """What it prints. `settings` are the defaults of its Kconfig, or the choices among them."""
    shutil.rmtree(folder := application / "build", ignore_errors=True)
    folder.mkdir()
    (folder / "more.conf").write_text("".join(f"CONFIG_{k}={v}\n" for k, v in settings.items()))
    options = {
        "Zephyr_DIR": HERE / "zephyr",
        "ZEPHYR_EXTRA_MODULES": SOURCES,
        "CONF_FILE": f"{application / conf};{folder / 'more.conf'}",
        "CMAKE_C_FLAGS": f"{CHECKED} -Wno-pointer-sign",
    }
    if record:
        options["CMAKE_PROJECT_INCLUDE"] = HERE / "recorder.cmake"
    call("cmake", "..", *(f"-D{key}={value}" for key, value in options.items()), cwd=folder)
    call("cmake", "--build", ".", cwd=folder)
    printed = call(folder / "app", cwd=folder)
    require(not re.search("^[EW]: ", printed, re.MULTILINE), printed)
    return printed


def require_console(application, printed):
    """The lines that the application's own sample.yaml expects, in their order."""
    for test in yaml.safe_load((application / "sample.yaml").read_text())["tests"].values():
        at = 0
        for pattern in test.get("harness_config", {}).get("regex", ()):
            found = re.compile(pattern).search(printed, at)
            require(found, f"{application.name} does not print {pattern}:\n{printed}")
            at = found.end()


def on_codes(model):
    """The model without the quantise and the dequantises at its ends, as `npuc build` takes it."""
    unpacked = schema.ModelT.InitFromPackedBuf(model.read_bytes())
    graph = unpacked.subgraphs[0]
    floats = {n for n, x in enumerate(graph.tensors) if x.type == schema.TensorType.FLOAT32}
    ends = [op for op in graph.operators if floats & {*op.inputs, *op.outputs}]
    inner = {a[0]: b[0] for op in ends for a, b in permutations((op.inputs, op.outputs))}
    graph.inputs, graph.outputs = (
        [inner[n] if n in floats else n for n in side] for side in (graph.inputs, graph.outputs)
    )
    graph.operators = [op for op in graph.operators if op not in ends]
    unpacked.signatureDefs = None
    return pack(unpacked)


def require_litert(application, model):
    """LiteRT's real outputs for the recorded inputs. Its codes must equal the recorded ones."""
    interpreter, folder = litert(on_codes(model)), application / "build"
    shape = interpreter.get_input_details()[0]["shape"]
    planes = np.fromfile(folder / "inputs.bin", "int8").reshape(-1, shape[-1], *shape[:-1])
    ports = interpreter.get_output_details()
    order = np.argsort([-np.prod(port["shape"]) for port in ports])  # The finest head is first.
    runs = [invoke(interpreter, [np.moveaxis(x, 0, -1)]) for x in planes]
    expected = b"".join(np.moveaxis(ys[n], -1, 0).tobytes() for ys in runs for n in order)
    require(expected == (folder / "outputs.bin").read_bytes(), "the outputs are not LiteRT's")
    scales, zeros = zip(*(port["quantization"] for port in ports), strict=True)
    return [[(ys[n].astype(int) - zeros[n]) * scales[n] for n in order] for ys in runs]


def predictions(printed):
    return np.array(re.findall(r"prediction: +(-?[\d.]+)", printed), float)


def hello_axon(application, args):
    digits = re.findall(r"0x(\w\w)", args.sine_model.read_text().partition("{")[2])
    (model := application / "sine.tflite").write_bytes(bytes.fromhex("".join(digits)))
    write_headers(application / "src/generated", "hello_axon", model)
    printed = run(application, ASYNC_INFERENCE="y")
    require_console(application, printed)
    ours = predictions(printed)
    for settings in {"AVOID_INPUT_DOUBLE_COPY": "y"}, {"record": True}:
        again = predictions(run(application, **settings))
        require(np.array_equal(again, ours), f"synchronously, it gives {again} and not {ours}")
    expected = np.ravel(require_litert(application, model))
    require(np.allclose(ours, expected, atol=0.0006), f"it prints {ours}, and not {expected}")
    theirs = predictions((application / "README.rst").read_text())
    step = litert(model.read_bytes()).get_output_details()[0]["quantization"][0]
    steps = np.rint(abs(ours[: len(theirs)] - theirs) / step).astype(int).tolist()
    require(max(steps) <= 1, f"it prints {ours}, and its README has {theirs}")
    yield f"{len(ours)} predictions equal LiteRT in 3 modes; steps from the README's: {steps}"


def axon_low_power(application, _):
    (model := application / "wake_word.tflite").write_bytes(wake_word())
    write_headers(generated := application / "src/generated", "okay_nordic", model)
    # The vendor's header has been given another name and symbol than its compiler's.
    (generated / "nrf_axon_model_okay_nordic.h").write_text(
        "#define model_okay_nordic model_axon_user_instance_wakeword\n"
        '#include "nrf_axon_model_okay_nordic_.h"\n'
    )
    defaults = {
        "AXON_LOW_POWER_SLEEP_BETWEEN_SWEEPS_MS": 1000,
        "AXON_LOW_POWER_LED_INDICATION": "y",
    }
    printed = run(application, "prj_debug.conf", record=True, **defaults)
    require_console(application, printed)
    expected = np.ravel(require_litert(application, model)) * 100
    shown = predictions(printed)
    require(np.allclose(shown, expected, atol=0.006), f"it prints {shown}, and not {expected}")
    yield f"{len(shown)} windows equal LiteRT; it prints {len(set(shown))} different predictions"


def camera_frames(pictures):
    """Squares of 128 pixels in big-endian RGB565, from codes or reals of the full range."""
    pictures = pictures.astype(float)
    levels = (pictures - pictures.min()) / np.ptp(pictures) * [31, 63, 31]
    rows, columns = (np.arange(128) * size // 128 for size in pictures.shape[1:3])
    return (np.rint(levels[:, rows][:, :, columns]) @ [1 << 11, 1 << 5, 1]).astype(">u2").tobytes()


def person_detection(application, args):
    model = args.person_model.resolve()
    write_headers(application / "src/generated", "person_det", model, interlayer_buffer_size=229376)
    (application / "src/drivers/arducam_mega.c").write_text("/* The camera has a stand-in. */\n")
    (application / "camera.bin").write_bytes(camera_frames(np.load(args.pictures)[:12]))
    printed = run(application, record=True)
    require_console(application, printed)
    best = []
    for heads in require_litert(application, model):
        anchors = [1 / (1 + np.exp(-y.reshape(-1, 6))) for y in heads]
        scores = [(x[:, 4] * x[:, 5]).max() for x in anchors]
        box = f"s{8 << int(np.argmax(scores))}", f"{max(scores):.3f}"
        best.append(box if max(scores) >= 0.25 else ("", ""))  # The threshold in prj.conf
    shown = re.findall(r"No detections|Bounding box 0: head (\w+), .* score (\S+)", printed)
    boxes = sum(bool(head) for head, _ in shown)
    require(boxes and shown == best, f"its best boxes are {shown}, and not {best}")
    yield f"{len(shown)} frames equal LiteRT, as do the head and score of the best box in {boxes}"


def vendor_vectors(header, kind):
    pattern = rf"_{kind}_vector_\d+\[(\d+)\]\[(\d+)\]\[(\d+)\] = \{{(.*?)\}};"
    found = re.findall(pattern, header.read_text(), re.DOTALL)
    require(found, f"{header} has no {kind} vectors")
    return np.array(
        [np.array(re.findall(r"-?\d+", x), int).reshape([*map(int, shape)]) for *shape, x in found]
    )


def inference(application, args):
    compiled = application.parent / "compiled_models"
    vendors = shutil.copytree(compiled, compiled.with_name("vendors"))
    for short, file in TINY.items():
        name, transposed = f"tinyml_{short}", short.endswith("_transposed")
        model = args.models.resolve() / f"{file}_int8.tflite"
        header = vendors / f"nrf_axon_model_{name}_test_vectors_.h"
        given, theirs = (vendor_vectors(header, x) for x in ("test_input", "expected_output"))
        samples = given.transpose((0, 3, 2, 1) if transposed else (0, 2, 3, 1)).astype("int8")
        np.save(data := application / "x.npy", samples)
        settings = {"test_data": str(data), "header_file_test_vector_cnt": len(samples)}
        settings |= {"reshape_input": True, "transpose_kernel": transposed}
        write_headers(compiled, name, model, disable_op_quantization=True, **settings)
        printed = run(application, NRF_AXON_MODEL_NAME=f'"{name}"')
        require_console(application, printed)
        passed, failed = re.findall(r"PASS COUNT\t(\d+)\tFAIL COUNT\t(\d+)", printed)[0]
        require(failed == "0" and "skipped" not in printed, printed)
        compared = against_vendor(name, model, compiled, vendors, theirs)
        yield f"{name}: {passed} cases pass; {compared}"


def against_vendor(name, model, compiled, vendors, theirs):
    """Axon's arithmetic is not TFLite's, so the outputs can only be close."""
    header = (vendors / f"nrf_axon_model_{name}_.h").read_text()
    zero = litert(model.read_bytes()).get_input_details()[0]["quantization"][1]
    if int(re.findall(r"\.quant_zp = (-?\d+)", header)[0]) != zero:
        return "the vendor's vectors are for another model, with another zero point"
    table = compiled / f"nrf_axon_model_{name}_test_inference_labels_.csv"
    theirs = theirs.reshape(len(theirs), -1)
    rows = [line.split(",")[-theirs.shape[1] :] for line in table.read_text().splitlines()[1:]]
    ours = np.array(rows, float)
    correlation = np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]
    require(correlation > 0.99, f"{name}: the correlation with the vendor's is {correlation}")
    same = (ours[range(len(ours)), theirs.argmax(1)] == ours.max(1)).sum()
    return (
        f"the correlation with the vendor's outputs is {correlation:.4f}, and the vendor's "
        f"greatest output is a greatest one here in {same} of {len(ours)}"
    )


APPLICATIONS = {
    "samples/axon/hello_axon": hello_axon,
    "samples/axon/axon_low_power": axon_low_power,
    "applications/person_detection": person_detection,
    "tests/axon/inference": inference,
}


def main():
    names = [Path(path).name for path in APPLICATIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("sine_model", type=Path, help="model.cpp of the hello_world example")
    parser.add_argument("person_model", type=Path, help="person-det.tflite")
    parser.add_argument(
        "--pictures", type=Path, default=SHARED / "data/vww_x.npy", help="RGB, NHWC"
    )
    parser.add_argument("--models", type=Path, default=SHARED / "models")
    parser.add_argument("--only", choices=names, action="append")
    args = parser.parse_args()
    for path, check in APPLICATIONS.items():
        if (name := Path(path).name) not in (args.only or names):
            continue
        if not (source := args.checkout / path).is_dir():
            parser.error(f"{source} is missing; give a checkout of nrfconnect/sdk-edge-ai")
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(source.parent, Path(folder, "copy"))
            for line in check(copy / name, args):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
