"""Why an instruction leaves lanes empty, in words."""

from math import ceil

from ..isa.machine import MacArray, Machine, Stream, VectorLanes
from ..isa.views import ITEM_BYTES, align, contiguous_run
from ..support.text import count
from .costs import map_onto
from .limits import specs
from .steps import Step


def empty_lanes(machine: Machine, step: Step) -> str:
    """The worst misfit between the step's shape and its unit: `width 5 fills 5 of 8 lanes`."""
    instruction = step.instruction
    output = instruction.outputs[0]
    run = contiguous_run(output)[0]
    match unit := machine.engines[step.engine].units[instruction.unit].cost:
        case MacArray() if step.cost.macs:
            work = step.kernel.work(specs(instruction.inputs), specs([output])[0])
            axis, row, channels, passes, _ = map_onto(unit, work, output)
            outputs = f"a {'group' if work.groups > 1 else 'tile'} of {count(channels, 'channel')}"
            misfits = [
                (f"{axis} {row}", row, unit.row_lanes, "lanes"),
                (outputs, channels, unit.channel_lanes, "channel lanes"),
                (f"a total of {passes} passes", passes, unit.slices, "slices"),
            ]
        case VectorLanes():
            elements = run // ITEM_BYTES[output.dtype]
            misfits = [(f"a run of {count(elements, 'element')}", elements, unit.lanes, "lanes")]
        case Stream():
            misfits = [(f"a run of {count(run, 'byte')}", run, unit.burst, "bytes of a burst")]
        case _:
            return ""
    subject, used, width, noun = min(misfits, key=lambda m: m[1] / max(align(m[1], m[2]), 1))
    offered = ceil(used / width) * width
    return f"{subject} fills {used:,} of {offered:,} {noun}" if used < offered else ""
