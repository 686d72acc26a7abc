"""npuc's working memory on Axon beside TFLite Micro's, and its compile times beside Vela's."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import networks

from npuc.runtime import estimate

MODELS = Path(__file__).parents[2] / "shared/models"
NPUC, VELA = (Path(sys.executable).with_name(name) for name in ("npuc", "vela"))
TINY = ("kws_int8", "ic_resnet8_int8", "vww_int8", "ad_int8", "sww_int8")
VELA_FLAGS = (
    "--accelerator-config ethos-u55-128 --config Arm/vela.ini --memory-mode Shared_Sram "
    "--system-config Ethos_U55_High_End_Embedded --optimise Size --output-dir"
)
NO_LOCAL_MEMORY = {"engines.npu.units.mac.local_bytes": 0}
MICRO = """\
import sys
from tflite_micro.python.tflite_micro import runtime
interpreter = runtime.Interpreter.from_file(sys.argv[1], arena_size=2**22)
interpreter.invoke()
interpreter.print_allocations()
"""


def run(command: list) -> tuple[float, float, str]:
    """Wall seconds, peak GiB and all that it prints. Both sides may cache their bytecode."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    # Idle BLAS threads spin in Vela and not in npuc, which flatters npuc on a busy computer.
    environment["OPENBLAS_NUM_THREADS"] = "1"
    start = time.perf_counter()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, **streams) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(printed)
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, printed


def memory() -> None:
    print(
        f"{'working bytes':20}{'TFLM':>8}{'npuc':>8}  /TFLM  cycles/latency build  no local memory"
    )
    for name in (*TINY, "yolo_fastest_int8"):
        model = MODELS / f"{name}.tflite"
        head = int(re.search(r"head (\d+)", run([sys.executable, "-c", MICRO, model])[2])[1])
        fast, lean = (
            estimate(model, target_npu="axon", optimize_for=x) for x in ("latency", "memory")
        )
        without = estimate(model, target_npu="axon", optimize_for="memory", machine=NO_LOCAL_MEMORY)
        ours = lean.peak_activation_bytes
        ratios = f"{ours / head:7.2f}{lean.cycles / fast.cycles:22.2f}"
        print(f"{name:20}{head:8,}{ours:8,}{ratios}{without.peak_activation_bytes:17,}")


def speed(vela: list, folder: Path, runs: int) -> None:
    print(f"\n{'seconds':20}{'Vela':>8}{'axon':>8}  ratio{'warboy-2pe':>12}  ratio")
    ours = [NPUC, "compile", "--no-cache", "-o", folder / "out.enf", "--target-npu"]
    for name in (*TINY, "mobilenet_v2_int8"):
        commands = [
            [*x, MODELS / f"{name}.tflite"] for x in (vela, [*ours, "axon"], [*ours, "warboy-2pe"])
        ]
        turns = [[run(command)[0] for command in commands] for _ in range(runs + 1)][1:]
        theirs, axon, warboy = map(statistics.median, zip(*turns, strict=True))
        sides = f"{axon:8.2f}{axon / theirs:7.2f}{warboy:12.2f}{warboy / theirs:7.2f}"
        print(f"{name:20}{theirs:8.2f}{sides}")
    resnet = networks.write("resnet50", folder)[0]
    for target in ("warboy-2pe", "warboy"):
        seconds, peak, _ = sorted(run([*ours, target, resnet]) for _ in range(3))[1]
        ratio = f"{seconds / theirs:.1f}x Vela's last"
        print(f"ResNet-50 on {target}: {seconds:.2f} s, {ratio}, {peak:.2f} GiB")


def cache(vela: list, folder: Path, runs: int) -> None:
    print(f"\n{'seconds':20}{'Vela':>8}{'a miss':>8}  ratio{'a hit':>8}  ratio")
    os.environ |= {"FC_CACHE_ENABLED": "1", "FC_CACHE_STORE_URL": str(folder / "cache")}
    ours = [NPUC, "compile", "-o", folder / "out.enf"]

    def turn(model: Path) -> list[float]:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return [run([*command, model])[0] for command in (vela, ours, ours)]

    for name in (*TINY, "mobilenet_v2_int8"):
        turns = [turn(MODELS / f"{name}.tflite") for _ in range(runs + 1)][1:]
        theirs, miss, hit = map(statistics.median, zip(*turns, strict=True))
        print(f"{name:20}{theirs:8.2f}{miss:8.2f}{miss / theirs:7.2f}{hit:8.2f}{hit / theirs:7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=("memory", "speed", "cache"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        vela = [VELA, *VELA_FLAGS.split(), name]
        if args.only in (None, "memory"):
            memory()
        if args.only in (None, "speed"):
            speed(vela, Path(name), args.runs)
        if args.only in (None, "cache"):
            cache(vela, Path(name), args.runs)


if __name__ == "__main__":
    main()
