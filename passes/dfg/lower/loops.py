"""The instructions of a loop: one step in a repeat, whose views move along the sequences."""

from collections import Counter
from collections.abc import Callable, Sequence

from xdsl.ir import Operation

from ....dialects import dfg
from ....dialects.loops import TIME, Loop
from ....dialects.tensors import tensor_of
from ....isa.instructions import Command, Instruction, Repeat
from ....isa.strides import Blocked
from ....isa.views import View, align
from ....planning.tiling.rerolling import INSTRUCTION_BYTES, roll
from ....support.errors import NpucError, error_context
from ....support.limits import MAX_UNROLLED
from .buffers import Buffers


def lower_loop(
    loop: Loop, buffers: Buffers, lower: Callable[[Operation], list[Instruction]]
) -> list[Command]:
    """`lower` gives the instructions of one operation of the body."""
    start, end, count = loop.start, loop.end, loop.start.states
    layer = buffers.layer(start.layer, "loop", dfg.device_of(start))

    def copies(sources: Sequence[View], destinations: Sequence[View]) -> list[Instruction]:
        pairs = zip(sources, destinations, strict=True)
        return [x for a, b in pairs if a != b for x in buffers.copy(a, b, layer)]

    given = [buffers.view(value, layer) for value in start.operands]
    states = [buffers.define(value) for value in start.results[:count]]
    before, step = copies(given[:count], states), list[Instruction]()
    for sequence, value in zip(given[count:], start.results[count:], strict=True):
        moving, tensor = _moving(sequence), tensor_of(value)
        if buffers.memory(moving) == dfg.owner(value).memory and _lies_as(moving, tensor.strides):
            buffers.alias(value, moving._replace(strides=tensor.strides))
        else:
            step += copies([moving], [buffers.define(value)])
    staging = _Staging(buffers)
    for op in loop.body:
        with error_context(getattr(op, "layer", "")):
            step += staging.shared(op, lower)
    made = [buffers.view(value, layer) for value in end.operands]
    results = [buffers.define(value) for value in end.results]
    step += copies(made[count:], [_moving(sequence) for sequence in results[count:]])
    for number, (new, own) in enumerate(zip(made, states, strict=False)):
        # A next state that is an old one, as in a delay line, is saved before any is replaced.
        if new != own and any(new.memory == state.memory for state in states):
            made[number] = buffers.scratch(new, buffers.memory(new))
            step += copies([new], [made[number]])
    step += copies(made[:count], states)
    return [*before, *_repeated(step, start.steps, buffers), *copies(states, results[:count])]


class _Staging:
    """All buffers of a repeat are live throughout it. So the tiles of a step's kernels take turns
    in one buffer of each memory, and a kernel has as much room for them as outside a loop."""

    def __init__(self, buffers: Buffers) -> None:
        self.buffers = buffers
        self.pools: dict[str, str] = {}

    def shared(
        self, op: Operation, lower: Callable[[Operation], list[Instruction]]
    ) -> list[Instruction]:
        buffers, known = self.buffers, len(self.buffers.ops)
        instructions = lower(op)
        results = {buffers.view(value, None).memory for value in op.results if instructions}
        used = {view.memory for x in instructions for view in x.inputs + x.outputs}
        places, heights = dict[str, tuple[str, int]](), Counter[str]()
        for name, buffer in list(buffers.ops.items())[known:]:
            if buffer.role != "working" or name in results or name not in used:
                continue
            memory = buffer.memory
            if memory not in self.pools:
                self.pools[memory] = buffers.new(memory, 0, "working")
            places[name], pool = (
                (self.pools[memory], heights[memory]),
                buffers.ops[self.pools[memory]],
            )
            heights[memory] += align(buffer.size, buffers.machine.memories[memory].alignment)
            pool.size = max(pool.size, heights[memory])

        def moved(views: Sequence[View]) -> tuple[View, ...]:
            homes = (places.get(view.memory, (view.memory, 0)) for view in views)
            return tuple(
                x.moved(name, x.address + at) for x, (name, at) in zip(views, homes, strict=True)
            )

        return [x._replace(inputs=moved(x.inputs), outputs=moved(x.outputs)) for x in instructions]


def _moving(sequence: View) -> View:
    """The view of a sequence's first step, which moves on by one step in each iteration."""
    shape, strides = list(sequence.shape), list(sequence.strides)
    steps, stride = shape.pop(TIME), strides.pop(TIME)
    if isinstance(stride, Blocked):
        raise NpucError("a loop cannot step along an axis that the layout cuts into blocks")
    return sequence._replace(shape=tuple(shape), strides=tuple(strides), step=stride * (steps > 1))


def _lies_as(view: View, strides: Sequence[object] | None) -> bool:
    """Whether the view has these strides on every axis on which a stride matters."""
    axes = zip(view.shape, view.strides, strides or (), strict=True)
    return all(size == 1 or own == wanted for size, own, wanted in axes)


def _repeated(step: list[Instruction], times: int, buffers: Buffers) -> list[Command]:
    """Repeats do not nest, and must fit the instruction memory. So a step of very many tiles is
    written out, with repeats over its tiles."""
    store = buffers.machine.instruction_memory
    if store is None or len(step) * INSTRUCTION_BYTES <= store.size:
        return [Repeat(times, tuple(step))]
    if len(step) * times > MAX_UNROLLED:
        raise NpucError(
            f"a step of {len(step):,} instructions is too long to repeat, and {times:,} of them "
            f"are above the limit of {MAX_UNROLLED:,}"
        )
    steps = ([x.at_iteration(time) for x in step] for time in range(times))
    return [command for instructions in steps for command in roll(instructions, store.size)]
