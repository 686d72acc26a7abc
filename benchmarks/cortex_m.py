"""The C runtime on QEMU's Cortex-M33: the instructions, stack and code of one inference.

Code is all that the program has in flash, less the model's own arrays. So it includes libgcc's
routines, the board's start-up and the measuring itself.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from npuc import compiler, runtime
from npuc.runtime.c import SOURCES
from npuc.workflows.build import build

MODELS = Path(__file__).parents[2] / "shared/models"
NAMES = "kws_int8", "vww_int8", "ic_resnet8_int8", "ad_int8"
BOARD = SOURCES / "test/an505"
FLAGS = "-mcpu=cortex-m33", "-mthumb", "-std=c99", "-ffreestanding", "-ffunction-sections"
FLAGS += "-fdata-sections", f"-I{SOURCES}/include"
MODEL_ARRAYS = "axon_model_const_m", "cmd_buffer_m", "m_input_test_", "m_expected_output_"


class Figures(NamedTuple):
    macs: int
    instructions: int
    stack: int
    code: int


def call(*line, cwd):
    result = subprocess.run(line, cwd=cwd, input="", capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{line[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout + result.stderr


def compile_executor(folder, level):
    call("arm-none-eabi-gcc", *FLAGS, level, "-c", *SOURCES.glob("executor/*.c"), cwd=folder)
    return sorted(folder.glob("*.o"))


def build_headers(model, folder, goal):
    """Gives the size of the interlayer buffer."""
    (port,) = runtime.sync.create_runner(model).inputs
    sample = np.random.default_rng(0).integers(-128, 128, port.shape, np.int8)
    np.save(folder / "x.npy", sample)
    job = {"tflite_model": str(model), "model_name": "m", "test_data": "x.npy"}
    job |= {"header_file_test_vector_cnt": 1, "optimize_for": goal}
    (folder / "input.yaml").write_text(yaml.safe_dump({"job": job}))
    (done,) = build(folder / "input.yaml")
    return done.variants[0].interlayer_bytes


def measure(model, executor, folder, level="-Os", goal="latency"):
    size = build_headers(model.resolve(), folder, goal)
    options = "-DNPUC_MODEL=m", f"-DNRF_AXON_INTERLAYER_BUFFER_SIZE={size}", "-Ioutputs", level
    sources = BOARD / "measure.c", BOARD / "board.c", SOURCES / "embedded/npuc_axon.c", *executor
    link = "-nostdlib", "-Wl,--gc-sections", "-T", BOARD / "board.ld", "-lgcc", "-o", "m.elf"
    call("arm-none-eabi-gcc", *FLAGS, *options, *sources, *link, cwd=folder)
    machine = "-M", "mps2-an505", "-nographic", "-semihosting", "-nic", "none", "-icount", "shift=0"
    printed = call("qemu-system-arm", *machine, "-kernel", "m.elf", cwd=folder)
    flash = int(call("arm-none-eabi-size", "m.elf", cwd=folder).splitlines()[1].split()[0])
    symbols = map(str.split, call("arm-none-eabi-nm", "-S", "m.elf", cwd=folder).splitlines())
    arrays = sum(int(x[1], 16) for x in symbols if x[-1].startswith(MODEL_ARRAYS))
    macs = runtime.estimate(compiler.compile(model, target_npu="axon")).macs
    return Figures(macs, *map(int, printed.split()[-2:]), flash - arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="int8 TFLite files; by default four")
    parser.add_argument("-O", dest="level", default="s", help="the C compiler's level")
    parser.add_argument("--optimize-for", choices=["latency", "memory"], default="latency")
    args = parser.parse_args()
    print(f"{'':22}       MACs instructions  a MAC  stack   code")
    with tempfile.TemporaryDirectory() as name:
        executor = compile_executor(Path(name), level := f"-O{args.level}")
        for number, model in enumerate(args.models or [MODELS / f"{x}.tflite" for x in NAMES]):
            (folder := Path(name, str(number))).mkdir()
            macs, count, stack, code = measure(model, executor, folder, level, args.optimize_for)
            print(
                f"{model.stem:22} {macs:10,} {count:12,} {count / macs:6.2f} {stack:6,} {code:6,}"
            )


if __name__ == "__main__":
    main()
