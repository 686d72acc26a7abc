"""Compile models with npuc and with Vela, and compare the files on the same simulated chip.

Each row gives npuc's figures and their ratios to Vela's. The goal `latency` stands against
`--optimise Performance`, and `memory` against `Size`. Flash is constants and commands together.
The last ratio is of the operations' cycles by Vela's own Python cost model, which leaves out the
time of the memories. npuc's values are compared with LiteRT's reference kernels, or with TFLite
Micro where `scan` says that they follow it.

Of two sizes, the second shows only its means, and any row with wrong values or fewer MACs on the
NPU than Vela's file has.
"""

import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from vela_streams import MACS, MODELS, build_parser, in_litert, reference, vela

from npuc import compiler
from npuc.compiler.scan import scan
from npuc.isa.strides import Blocked
from npuc.runtime.loading import load_simulation
from npuc.simulator.inputs import random_inputs
from npuc.targets.ethos_u import operations

SEVEN = "kws ic_resnet8 vww ad sww mobilenet_v2 yolo_fastest"
GOALS = {"latency": "Performance", "memory": "Size"}


def cycles_by_vela(simulation, macs: int) -> int:
    from ethosu.vela import architecture_features as features
    from ethosu.vela import npu_performance as model
    from ethosu.vela.architecture_allocator import try_block_config
    from ethosu.vela.ethos_u55_regs.ethos_u55_regs import resampling_mode
    from ethosu.vela.operation import Kernel, NpuBlockType, Op
    from ethosu.vela.shape4d import Shape4D
    from ethosu.vela.tensor import MemArea, TensorFormat

    with redirect_stdout(None):  # It warns that it takes the default system, which is ours.
        chip, total = features.create_default_arch(features.Accelerator(f"ethos-u55-{macs}")), 0
    kinds = {
        operations.Conv: (NpuBlockType.ConvolutionMxN, Op.Conv2DBias),
        operations.Depthwise: (NpuBlockType.ConvolutionDepthWise, Op.DepthwiseConv2DBias),
        operations.Pool: (NpuBlockType.Pooling, Op.AvgPool),
        operations.Elementwise: (NpuBlockType.ElementWise, Op.Abs),
    }
    modes = {"add": Op.Add, "sub": Op.Sub, "mul": Op.Mul, "max": Op.MaxPool}
    for step, _, _ in simulation.run.spans:
        if type(kernel := step.kernel) not in kinds:
            continue
        (kind, operator), mode = kinds[type(kernel)], getattr(kernel, "mode", "")
        query = model.PerformanceQuery(NpuBlockType.ReduceSum if mode == "reduce_sum" else kind)
        inputs, outputs = step.instruction.inputs, step.instruction.outputs
        maps = {"ifm": inputs[0], "ofm": outputs[0]}
        maps |= {"ifm2": inputs[1]} if getattr(kernel, "has_ifm2", False) else {}
        for name, view in maps.items():
            bricks = isinstance(view.strides[3], Blocked) or view.shape[3] == 16
            setattr(query, f"{name}_shape", Shape4D(list(view.shape)))
            setattr(query, f"{name}_bits", 8 * np.dtype(view.dtype).itemsize)
            setattr(query, f"{name}_format", TensorFormat.NHCWB16 if bricks else TensorFormat.NHWC)
            setattr(query, f"{name}_memory_area", MemArea.Sram)
        if isinstance(kernel, operations.Windowed):
            query.kernel = Kernel(*kernel.size[::-1], *kernel.stride[::-1], *kernel.dilation[::-1])
        query.config = try_block_config(
            features.Block(kernel.block[1], kernel.block[0], kernel.block[2]),
            chip,
            query.npu_block_type,
            query.ofm_shape,
            query.ifm_shape,
            query.ifm2_shape,
            uses_scalar="ifm2" not in maps,
            ifm_bits=query.ifm_bits,
            is_partkernel=getattr(kernel, "part_kernel", False),
            kernel=query.kernel,
            lut_banks=2,
            scaled=getattr(kernel, "accumulator_bits", 32) == 40,
            ifm_resampling=resampling_mode[
                (getattr(kernel, "upscale", "") or "none").upper().replace("ZEROS", "TRANSPOSE")
            ],
        )
        if query.config is None:
            raise SystemExit(f"Vela does not accept the block of {kernel}")
        query.config.ofm_block = Shape4D(1, *kernel.block)
        table = Op.LUT if kernel.activation else None
        total += model.measure_cycle_cost(chip, modes.get(mode, operator), table, query).op_cycles
    return total


def measure(simulation, macs: int) -> tuple[np.ndarray, float]:
    """The arena, the cycles, the flash and Vela's cycles, and the share of MACs on the NPU."""
    figures = simulation.estimate()
    arena = figures.peak_activation_bytes + figures.memories["sram"].state_bytes
    flash = figures.constant_bytes + figures.command_bytes
    return np.array(
        [arena, figures.cycles, flash, cycles_by_vela(simulation, macs)]
    ), figures.npu_mac_share


def check_values(model: Path, simulation, target: str) -> str:
    samples = [random_inputs(simulation.program.inputs, seed) for seed in range(2)]
    if scan(model, target_npu=target, optimize_level=0).warnings:
        runtime, expected = reference(model, samples, len(simulation.program.outputs))
    else:
        runtime, expected = "LiteRT", in_litert(model, samples)
    memories = simulation.memories()
    pairs = (
        x
        for sample, wanted in zip(samples, expected, strict=True)
        for x in zip(memories.infer(sample), wanted, strict=True)
    )
    return runtime if all(np.array_equal(ours, theirs) for ours, theirs in pairs) else "WRONG"


def compare(model: Path, macs: int, goal: str, options, folder: Path) -> tuple:
    """The ratios to Vela's figures, the cells of the model's row, and whether it fails."""
    machine = {"npu.constants": "sram"} if options.mode == "Sram_Only" else {}
    target, start = f"ethos-u55-{macs}", time.process_time()
    file = compiler.compile(
        model,
        target_npu=target,
        optimize_level=options.level,
        optimize_for=goal,
        machine=machine,
        no_cache=True,
    )
    seconds, simulation = time.process_time() - start, load_simulation(file)
    rival = vela(model, macs, GOALS[goal], options.mode, folder)
    ours, share = measure(simulation, macs)
    theirs, their_share = measure(load_simulation(rival, machine=machine), macs)
    ratios, equals = ours / theirs, check_values(model, simulation, target)
    cells = [f"{x:,} ({ratio:.2f})" for x, ratio in zip(ours[:3], ratios, strict=False)]
    cells += f"{ratios[3]:.2f}", f"{100 * share:.4g}% ({100 * their_share:.4g}%)"
    return ratios, [*cells, equals, f"{seconds:.1f}"], equals == "WRONG" or share < their_share


def main() -> int:
    parser = build_parser(__doc__, GOALS)
    parser.add_argument("-O", dest="level", type=int, default=2, help="npuc's level")
    options = parser.parse_args()
    models = options.models or [MODELS / f"{name}_int8.tflite" for name in SEVEN.split()]
    sizes = [options.macs] if options.macs else MACS
    warnings.simplefilter("ignore")
    print(
        "| Goal | MACs | Model | Arena | Cycles | Flash | By Vela's model "
        "| On the NPU | Equals | Seconds |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|---|--:|")
    failures = 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        for goal, macs in product([options.goal] if options.goal else GOALS, sizes):
            rows = []
            for model in models:
                ratios, cells, failed = compare(model, macs, goal, options, folder)
                rows.append(ratios)
                failures += failed
                if failed or macs == sizes[0]:
                    print(f"| {goal} | {macs} | {model.stem} | {' | '.join(cells)} |", flush=True)
            means = " | ".join(f"**{geometric_mean(x):.2f}**" for x in zip(*rows, strict=True))
            print(f"| {goal} | {macs} | **Geometric mean** | {means} | | | |", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
