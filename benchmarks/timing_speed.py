"""Timing without values, against simulating with them and against SCALE-Sim, in CPU time."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import networks
import numpy as np
from networks.builder import Network

from npuc.compiler import compile
from npuc.isa.enf import read_enf
from npuc.runtime import estimate
from npuc.simulator import Simulation

SCALE_SIM = """\
[general]
run_name = layer
[architecture_presets]
ArrayHeight: 32
ArrayWidth: 32
IfmapSramSzkB: 64
FilterSramSzkB: 64
OfmapSramSzkB: 64
IfmapOffset: 0
FilterOffset: 10000000
OfmapOffset: 20000000
Bandwidth: 10
Dataflow: ws
MemoryBanks: 1
ReadRequestBuffer: 32
WriteRequestBuffer: 32
[layout]
IfmapCustomLayout: False
IfmapSRAMBankBandwidth: 10
IfmapSRAMBankNum: 10
IfmapSRAMBankPort: 2
FilterCustomLayout: False
FilterSRAMBankBandwidth: 10
FilterSRAMBankNum: 10
FilterSRAMBankPort: 2
[sparsity]
SparsitySupport: false
[run_presets]
InterfaceBandwidth: CALC
UseRamulatorTrace: False
"""


def seconds(work, runs=5):
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def against_values(folder: Path) -> None:
    enf = compile(networks.write("resnet50", folder)[0], optimize_level=1)
    program = read_enf(enf)
    image = np.random.default_rng(0).integers(256, size=program.inputs[0].shape, dtype=np.uint8)
    loaded = Simulation(program).memories()
    alone = seconds(lambda: Simulation(program, hazards=False), 11)
    figures = seconds(lambda: Simulation(program, hazards=False).estimate(), 11)
    whole = seconds(lambda: Simulation(program).memories().infer([image]))
    again = seconds(lambda: loaded.infer([image]))
    print("ResNet-50 on warboy-2pe, from the decoded program")
    for title, time_taken in (
        ("simulating with values", whole),
        ("one more inference", again),
        ("timing alone, warm and cold", alone),
        ("timing, and every other figure", figures),
    ):
        print(f"  {title:35}{time_taken * 1e3:8.1f} ms   {time_taken / whole:.3f}")


def against_scale_sim(folder: Path, python: Path) -> None:
    net = Network()
    layer = net.conv(net.image(56, channels_last=True, channels=64), 64, 3, padding=0)
    model = net.model([layer], channels_last=True).SerializeToString()
    ours = seconds(lambda: estimate(model, optimize_level=1, no_cache=True))
    (folder / "scale.cfg").write_text(SCALE_SIM)
    (folder / "layer.csv").write_text("header\nconv, 56, 56, 3, 3, 64, 64, 1,\n")
    (folder / "layout.csv").write_text(f"header\nconv, {'1, ' * 20}\n")
    flags = ["-c", "scale.cfg", "-t", "layer.csv", "-l", "layout.csv", "-p", "out"]
    done = subprocess.run([python, "-m", "scalesim.scale", *flags], cwd=folder, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode()[-2000:])
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    theirs = usage.ru_utime + usage.ru_stime
    print("56x56x64 through 64 filters of 3x3")
    print(f"  npuc, compiling and timing         {ours * 1e3:8.1f} ms")
    print(
        f"  SCALE-Sim, with its address traces {theirs * 1e3:8.1f} ms   {theirs / ours:.0f} times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="a Python that has scalesim, with NumPy 2.2")
    python = parser.parse_args().peers.absolute()
    with tempfile.TemporaryDirectory() as folder:
        against_values(Path(folder))
        against_scale_sim(Path(folder), python)


if __name__ == "__main__":
    main()
