"""The cycles of one operation, from its blocks.

Four stages work on successive blocks at once: fetching the input, multiplying, scaling and writing.
The slowest sets the pace. The rates of the multipliers and of the output stage are published, in
Vela's source.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import ceil, prod
from typing import ClassVar, NamedTuple

from ...isa.costs.model import CostModel, Cycles, Datapath, Occupancy, Stall, Workload
from ...isa.strides import Blocked, pitch
from ...isa.views import ITEM_BYTES, View, align
from ...kernels import Spec
from ...kernels.base import require
from ...support.text import count
from .chip import BRICK, CHIPS, SUBKERNEL, Block, ceil_div
from .operations import Conv, Depthwise, Elementwise, Operation, Pool, Weighted, Windowed

_STEP_CYCLES = 4
"""Of one micro-block, for 32 products in each of its outputs."""
_WEIGHT_CYCLES = 32
"""To decode the weights of one step. They serve all micro-blocks of a block's height and width."""
_BEAT = 8
"""The bytes of the bus."""
_OUTPUT_CYCLES = {
    "unary 32": (0.75, 0.625),
    "binary 32": (1.25, 1.125),
    "product to 32": (0.75, 0.5),
    "product": (0.75, 0.375),
    "sum": (1.0, 0.5),
    "rescaled sum": (1.5, 0.75),
    "maximum": (0.25, 0.125),
    "other": (0.5, 0.25),
    "activation": (1.0, 1.0),
}
"""For each output, with 128 MACs and with 256."""


class _Stages(NamedTuple):
    """The cycles that each stage spends on one block."""

    fetch: float
    multiply: float
    scale: float
    write: float


class _Access(NamedTuple):
    """One block's reads or writes of a feature map."""

    bytes: int
    bursts: int


@dataclass(frozen=True, kw_only=True)
class Core(CostModel):
    """The multipliers and the output stage of an Ethos-U55."""

    kind: str = "ethos_u.core"
    macs: int = 128
    latency: int = 32
    """Of the SRAM, as published. Each job pays it to fetch its input, and the last write too."""
    burst_bytes: int = 32
    burst_cycles: float = 4.0
    """The least time between two reads, or two writes, as only a few may be in flight. Assumed."""
    stall_causes: ClassVar[Mapping[str, Stall]] = {
        "bursts": Stall(
            "The NPU waits for many short reads or writes of feature maps",
            "Depths that are multiples of 16 make the requests longer.",
        ),
        "pipeline": Stall(
            "Filling and draining the pipeline of blocks leaves the multipliers idle",
            "Use fewer and larger layers.",
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.macs in CHIPS and self.burst_bytes,
            "macs must be 128 or 256, and a burst not empty",
        )

    def datapath(self) -> Datapath:
        height, width, depth = CHIPS[self.macs].micro_block
        return Datapath(
            height * width, depth, lanes=depth, multipliers=self.macs, sustained_macs=self.macs
        )

    def cycles(self, workload: Workload) -> Cycles:
        kernel, inputs, (ofm, *_) = workload.kernel, workload.inputs, workload.outputs
        useful = workload.macs / self.macs
        if not (isinstance(kernel, Operation) and kernel.block):  # Before selection and planning.
            return Cycles(busy := useful + workload.work.operations / 2, busy)
        per_output = self._output_cycles(kernel, inputs[0], ofm)
        maps = inputs[: 1 + (isinstance(kernel, Elementwise) and kernel.has_ifm2)]
        jobs = ceil_div(depth := inputs[0].shape[3], kernel.job_depth(inputs[0].spec) or depth)
        busy = bursts = 0.0
        traffic, paces = Counter[str](), list[_Stages]()
        for block, number in _block_shapes(ofm, kernel.block):
            reads = [self._read(kernel, block, view) for view in maps]
            write = self._access(ofm, block, min(block[2], BRICK))
            stages = _Stages(
                fetch=self.latency * jobs + self.burst_cycles * sum(x.bursts for x in reads),
                multiply=self._mac_cycles(kernel, block, inputs[0], ofm),
                scale=per_output * prod(block),
                write=self.burst_cycles * write.bursts,
            )
            paces.append(stages)
            busy += number * (computing := max(stages.multiply, stages.scale))
            bursts += number * (max(stages) - computing)
            for view, access in zip((*maps, ofm), (*reads, write), strict=True):
                traffic[view.memory] += number * access.bytes
        exposed = self._exposed(paces[0], jobs, kernel.blockdep)
        for view in inputs[1:3] if isinstance(kernel, Weighted) else ():
            traffic[view.memory] += passes(kernel, ofm) * view.bytes
        useful = useful if workload.macs else min(busy, per_output * prod(ofm.shape))
        stalls = {"bursts": ceil(bursts), "pipeline": ceil(exposed)}
        return Cycles(busy, useful, stalls, self._occupancy(kernel, inputs[0], ofm), traffic)

    def _exposed(self, stages: _Stages, jobs: int, blockdep: int) -> float:
        """The time to fill and drain the stages that do not set the pace, and for the last write
        to land. Each block that may overlap with the operation before hides a job's time of it."""
        fetch, multiply, ending = stages.fetch, stages.multiply, max(stages.scale, stages.write)
        if fetch == max(stages):
            others = multiply / jobs + ending
        else:
            others = fetch / jobs + min(multiply, ending)
        return max(0, self.latency + others - blockdep * max(stages) / jobs)

    def _mac_cycles(self, kernel: Operation, block: Block, ifm: View, ofm: View) -> float:
        if not isinstance(kernel, Windowed):
            return 0
        height, width, depth = self._micro_block(kernel, ofm)
        pixels, groups = (
            ceil_div(block[0], height) * ceil_div(block[1], width),
            ceil_div(block[2], depth),
        )
        item = ITEM_BYTES[ifm.dtype]
        if isinstance(kernel, Pool) and kernel.mode != "reduce_sum":
            return sum(max(_STEP_CYCLES, n) for n in _subkernels(kernel)) * pixels * groups * item
        pixels *= item if isinstance(kernel, Depthwise) else 1
        return mac_steps(kernel, ifm.spec) * groups * max(_WEIGHT_CYCLES, _STEP_CYCLES * pixels)

    def _micro_block(self, kernel: Windowed, ofm: View) -> Block:
        """A convolution of one row lays a square micro-block out flat."""
        height, width, depth = CHIPS[self.macs].micro_block
        flat = (
            isinstance(kernel, Conv)
            and ofm.shape[1] == kernel.size[0] == 1
            and ofm.shape[2] % 2 == 0
        )
        return (1, height * width, depth) if flat else (height, width, depth)

    def _output_cycles(self, kernel: Operation, ifm: View, ofm: View) -> float:
        mode, kind = getattr(kernel, "mode", ""), "other"
        if isinstance(kernel, Windowed):
            kind = (
                "product" if kernel.accumulator_bits == 40 else "maximum" if mode == "max" else kind
            )
        elif ifm.dtype == "int32":
            kind = "binary 32" if getattr(kernel, "has_ifm2", False) else "unary 32"
        elif mode == "mul":
            kind = "product to 32" if ofm.dtype == "int32" else "product"
        elif mode in ("add", "sub"):
            kind = "rescaled sum" if getattr(kernel, "rescaled", "") else "sum"
        kinds = (kind, "activation") if kernel.activation else (kind,)
        return max(_OUTPUT_CYCLES[name][self.macs == 256] for name in kinds)

    def _read(self, kernel: Operation, block: Block, view: View) -> _Access:
        (height, width, depth), repeats = block, 1
        if isinstance(kernel, Windowed):
            height, width, _ = kernel.input_block(CHIPS[self.macs], block, view.spec)
            repeats = len(_subkernels(kernel))
        job = kernel.job_depth(view.spec)
        box = (
            min(height, view.shape[1]),
            min(width, view.shape[2]),
            view.shape[3] if job else min(depth, view.shape[3]),
        )
        return _Access(*(repeats * n for n in self._access(view, box, job or depth)))

    def _access(self, view: View, box: Block, together: int) -> _Access:
        """`together` is the most channels of a pixel that one request covers."""
        (height, width, depth), item = box, ITEM_BYTES[view.dtype]
        together = BRICK if isinstance(view.strides[3], Blocked) else min(together, depth)
        runs, run = height * ceil_div(depth, together), together * item
        if (column := pitch(view.strides[2])) in (run, BRICK * item) and run <= column:
            run = width * column
        else:
            runs *= width
        return _Access(runs * align(run, _BEAT), runs * ceil_div(run, self.burst_bytes))

    def _occupancy(self, kernel: Operation, ifm: View, ofm: View) -> list[Occupancy]:
        if not isinstance(kernel, Weighted):
            return []
        names, sizes = ("height", "width", "depth"), ofm.shape[1:]
        fits = [
            Occupancy(f"{name} {size}", size, micro, "places of a micro-block")
            for name, size, micro in zip(names, sizes, self._micro_block(kernel, ofm), strict=True)
        ]
        pixels, reused = sizes[0] * sizes[1], self.macs // 16 * _WEIGHT_CYCLES // _STEP_CYCLES // 4
        fits.append(
            Occupancy(
                f"an output of {count(pixels, 'pixel')}",
                min(pixels, reused),
                reused,
                "pixels that the decoding of a weight leaves time for",
                "Fewer channels on larger planes use each weight more often.",
            )
        )
        if isinstance(kernel, Depthwise):
            remedy = "No size changes that, so apply it to fewer channels or smaller planes."
            return [*fits, Occupancy("a depthwise convolution", 1, 8, "input lanes", remedy)]
        lanes = (
            8
            if isinstance(kernel, Conv) and kernel.part_kernel
            else kernel.job_depth(ifm.spec) or 1
        )
        return [*fits, Occupancy(f"input depth {ifm.shape[3]}", ifm.shape[3], lanes, "input lanes")]


def mac_steps(kernel: Windowed, ifm: Spec) -> int:
    """The steps in which the multipliers finish one micro-block."""
    windows, job = _subkernels(kernel), kernel.job_depth(ifm)
    if job is None:
        return sum(ceil_div(positions, 4) for positions in windows)
    if isinstance(kernel, Conv) and kernel.part_kernel:
        steps = sum(ceil_div(positions * ITEM_BYTES[ifm.dtype], 4) for positions in windows)
        return steps * ceil_div(ifm.shape[3], 8)
    return sum(windows) * ceil_div(ifm.shape[3], job)


def passes(kernel: Operation, ofm: View) -> int:
    """How often an operation reads its weights. The chip keeps none from one block to the next."""
    return prod(map(ceil_div, ofm.shape[1:3], kernel.block or ()))


def _block_shapes(ofm: View, block: Block) -> Iterator[tuple[Block, int]]:
    """The whole blocks first, then those that the edges cut, each with its number."""
    cuts = (
        [(step, size // step), (size % step, 1)]
        for size, step in zip(ofm.shape[1:], block, strict=True)
    )
    for (height, a), (width, b), (depth, c) in product(*cuts):
        if height * width * depth * a * b * c:
            yield (height, width, depth), a * b * c


def _subkernels(kernel: Windowed) -> list[int]:
    """The window positions of each."""
    sides = (
        [min(most, size - start) for start in range(0, size, most)]
        for size, most in zip(kernel.size, (SUBKERNEL // x for x in kernel.dilation), strict=True)
    )
    return list(map(prod, product(*sides)))
