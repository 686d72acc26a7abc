"""The simulator against streams and outputs that other people made for real Ethos-U55 chips.

Each option is the path of a checkout of a repository on GitHub. A mismatch gives exit status 1.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from vela_streams import MODELS, in_litert, reference, vela

from npuc import compiler
from npuc.runtime import sync
from npuc.simulator.inputs import random_inputs

REPOSITORIES = {
    "alif": "alifsemi/sdk-alif at ae36368fa329",
    "emza": "emza-vs/face_detection_example_arm_u55 at 21636e52de88",
    "results": "mlcommons/tiny_results_v1.4 at 467349483deb; needs --energyrunner",
    "energyrunner": "eembc/energyrunner at cf7c2f263460, which has the inputs for --results",
}
Row = tuple[str, list[bool]]
"""What was compared, and whether each output matched."""


def run(file: bytes | Path, inputs: list[bytes]) -> list[np.ndarray]:
    """For a program with one input and one output."""
    with sync.create_runner(file) as runner:
        (port,) = runner.inputs
        arrays = (np.frombuffer(data, port.dtype).reshape(port.shape) for data in inputs)
        return [runner.run([array])[0].ravel().copy() for array in arrays]


def c_array(header: Path) -> bytes:
    elements = header.read_text().rpartition("[] = {")[2]
    return bytes(int(x, 16) for x in re.findall(r"0x([0-9a-fA-F]+)", elements))


def alif(checkout: Path) -> Iterator[Row]:
    folder = checkout / "include/ethosu/models/keyword_spotting_cnn_small_int8/u55"
    for macs in (128, 256):
        (output,) = run(c_array(folder / f"model_u55_{macs}.h"), [c_array(folder / "input.h")])
        matches = output.tobytes() == c_array(folder / "output.h")
        yield f"Alif's stream for {macs} MACs, against its expected output", [matches]


def emza(checkout: Path, samples: int = 5) -> Iterator[Row]:
    source = checkout / "resources_downloaded/object_detection/yolo-fastest_192_face_v4.tflite"
    with sync.create_runner(source.with_stem(f"{source.stem}_vela_H128")) as runner:
        inputs = [random_inputs(runner.inputs, seed) for seed in range(samples)]
        name, expected = reference(source, inputs, len(runner.outputs))
        matches = [
            all(map(np.array_equal, runner.run(sample), outputs))
            for sample, outputs in zip(inputs, expected, strict=True)
        ]
    yield f"Emza's file, against its source model in {name}", matches


def renesas(results: Path, energyrunner: Path) -> Iterator[Row]:
    """The log has each probability as a multiple of 1/256."""
    log = (results / "closed/Renesas/results/ek-ra8p1/kws/accuracy/log.txt").read_text()
    windows = re.findall(r"Loading file (\S+).*?m-results\s*: \[(.*?)\]", log, re.DOTALL)
    inputs = [(energyrunner / "datasets/kws01" / name).read_bytes() for name, _ in windows]
    logged = [np.rint(256 * np.array(text.split(","), float)) - 128 for _, text in windows]
    model = MODELS / "kws_int8.tflite"
    with tempfile.TemporaryDirectory() as folder:
        velas = vela(model, 256, "Performance", "Sram_Only", Path(folder)).read_bytes()
    ours = compiler.compile(model, target_npu="ethos-u55-256")
    yield (
        "Vela's file for kws_int8, against the log of an EK-RA8P1",
        list(map(np.array_equal, run(velas, inputs), logged)),
    )
    # The board rounded its dense layer twice, as Micro does. npuc rounds it once, as LiteRT does.
    samples = [[np.frombuffer(data, np.int8).reshape(1, 49, 10, 1)] for data in inputs]
    litert = [outputs[0].ravel() for outputs in in_litert(model, samples)]
    agree = np.array(list(map(np.array_equal, litert, logged)))
    matches = np.array(list(map(np.array_equal, run(ours, inputs), litert)))
    yield "npuc's file, against that log where LiteRT equals it", matches[agree].tolist()
    if not agree.all():
        yield "npuc's file, against LiteRT on the other inputs", matches[~agree].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, repository in REPOSITORIES.items():
        parser.add_argument(f"--{name}", type=Path, metavar="PATH", help=repository)
    paths = parser.parse_args()
    if not any(vars(paths).values()) or bool(paths.results) != bool(paths.energyrunner):
        parser.error("give --alif, --emza, or both --results and --energyrunner")
    try:
        rows = [
            *(alif(paths.alif) if paths.alif else ()),
            *(emza(paths.emza) if paths.emza else ()),
            *(renesas(paths.results, paths.energyrunner) if paths.results else ()),
        ]
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is absent")
    for subject, matches in rows:
        print(f"{subject}: {sum(matches)} of {len(matches)} exact")
    sys.exit(not all(matches and all(matches) for _, matches in rows))


if __name__ == "__main__":
    main()
