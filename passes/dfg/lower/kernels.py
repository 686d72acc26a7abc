"""The instructions of one kernel: its mapping's loops, with the copies that bring tiles near."""

from collections.abc import Sequence

from ....analysis.constants import EncodedOperands
from ....analysis.liveness import pieces, view_of
from ....dialects import dfg
from ....dialects.blobs import Blob
from ....dialects.tensors import Tensor, as_dtype
from ....isa.instructions import Call, Instruction
from ....isa.views import View
from ....kernels import Box, Kernel, Spec
from ....kernels.accumulating import sum_type
from ....support.errors import NpucError
from .buffers import Buffers
from .staging import PartialSums, Stage, Tile


def lower_kernel(op: dfg.KernelOp, buffers: Buffers) -> list[Instruction]:
    nest = LoopNest(op, buffers)
    if op.joined:
        return _copy_other_pieces(nest)
    if op.overwrites is not None:
        buffers.overlay(nest.operands[-1].view, nest.operands[op.overwrites].view)
    tiles = op.mapping.levels[0].tiles(nest.space.whole)
    return [instruction for box in tiles for instruction in nest.lower(box)]


def _copy_other_pieces(nest: "LoopNest") -> list[Instruction]:
    """A concatenation copies only the operands that were not computed into its result."""
    op, (*sources, result) = nest.op, nest.operands
    axis, copies = getattr(op.kernel, "axis", 0), list[Instruction]()
    for number, (_, span) in enumerate(pieces(op)):
        if number not in op.joined:
            place = result.view.window((*result.box[:axis], span, *result.box[axis + 1 :]))
            copies += nest.buffers.copy(sources[number].view, place, nest.layer)
    return copies


class LoopNest:
    """Lowers a kernel one tile of its outermost level at a time."""

    def __init__(self, op: dfg.KernelOp, buffers: Buffers) -> None:
        self.op, self.buffers, self.space = op, buffers, op.iteration_space
        self.levels, self.engines, self.source = op.mapping.levels, op.engines, op.source
        self.unit = buffers.machine.unit_name(op.kernel, op.device)
        self.layer = buffers.layer(op.layer, op.operator or op.kernel.name, op.device, op.reason)
        self.encoded = EncodedOperands(op, buffers.target.encoding)
        views = [  # An encoded input has a buffer for each tile, and none as a whole.
            view_of(x, dfg.owner(x).memory) if n in self.encoded else buffers.view(x, self.layer)
            for n, x in enumerate(op.operands)
        ]
        views += [buffers.define(result) for result in op.results]
        self.operands = [Tile(tuple(map(range, view.shape)), view) for view in views]
        """The whole inputs and outputs."""
        homes = [x.memory if n in self.encoded else buffers.memory(x) for n, x in enumerate(views)]
        memories = op.staging(buffers.machine, homes)
        op.mapping.check_accumulator(self.space, buffers.machine, self.engines[0])
        private = (
            depth
            for depth, level in enumerate(memories)
            if any(x and buffers.machine.memories[x].private for x in level)
        )
        self.split = next(private, len(self.levels) - 1)
        """The level whose tiles the engines share out."""
        self.stages = self._stages(memories)
        """For each engine, level and operand."""
        # Even one tile may read only a part of an input, and then only that part is copied.
        tiled = any(level.tile for level in self.levels) or any(map(any, memories))
        self.narrows = tiled and len(op.results) == 1
        self.sums: PartialSums | None = None
        if op.mapping.accumulates(self.space):
            if self.encoded:
                raise NpucError("it has encoded inputs, so its mapping cannot cut a reduction")
            home = Stage(buffers, homes[-1], len(self.engines))
            own = self._stages([level[-1:] for level in memories])
            stages = {engine: [x for (x,) in levels] for engine, levels in own.items()}
            dtype = as_dtype(sum_type(op.kernel, self.space.inputs))
            self.sums = PartialSums(self.space, dtype, home, stages)
        self.assigned: dict[Box, str] = {}
        """The engine of each tile of the output, which computes all terms of its sums."""
        self._latest: tuple[Kernel | None, Call] = None, Call("")

    def _stages(
        self, memories: Sequence[Sequence[str | None]]
    ) -> dict[str, list[list[Stage | None]]]:
        """Engines share a stage, unless each has its own copy of the memory."""
        stages = {engine: [list[Stage | None]() for _ in memories] for engine in self.engines}
        for depth, level in enumerate(memories):
            for memory in level:
                places = [memory and self.buffers.machine.on_core_of(x, memory) for x in stages]
                made = {
                    place: Stage(self.buffers, place, self.levels[depth].buffers * sharers)
                    for place in filter(None, places)
                    for sharers in [places.count(place) if depth >= self.split else 1]
                }
                for levels, place in zip(stages.values(), places, strict=True):
                    levels[depth].append(made.get(place or ""))
        return stages

    def lower(
        self, box: Box, depth: int = 0, outer: Sequence[Tile] = (), engine: str = ""
    ) -> list[Instruction]:
        """The work on one tile of a level. `outer` has each operand's tile in the level above."""
        if depth <= self.split:
            turn, block = len(self.assigned) % len(self.engines), box[: self.space.output_rank]
            shares = depth == self.split
            engine = (
                self.assigned.setdefault(block, self.engines[turn]) if shares else self.engines[0]
            )
        kernel, parts = (
            self.space.call(box)
            if self.narrows
            else (self.op.kernel, [x.box for x in self.operands])
        )
        tiles = list(outer or self.operands)
        code, stores = list[Instruction](), list[Instruction]()
        for number, (part, stage) in enumerate(zip(parts, self.stages[engine][depth], strict=True)):
            if part is None or stage is None:
                continue
            if not stage.tile or stage.tile.box != part:  # A tile that stays is not copied again.
                far = self._window(number, tiles[number], part)
                near = stage.next_tile(part, far.dtype, far.shape).view
                if number >= len(self.space.inputs):
                    stores += self.buffers.copy(near, far, self.layer)
                elif far.bytes:
                    code += self.buffers.copy(far, near, self.layer)
            assert stage.tile
            tiles[number] = stage.tile
        if self.sums:
            code += self.sums.enter(depth, box, engine, self.layer)
        if depth + 1 < len(self.levels):
            for inner in self.levels[depth + 1].tiles(box):
                code += self.lower(inner, depth + 1, tiles, engine)
        else:
            used = [(number, part) for number, part in enumerate(parts) if part is not None]
            views = [self._window(number, tiles[number], part) for number, part in used]
            if self.encoded:
                inputs = zip(used, self.space.inputs, strict=False)
                plain = [Spec(tuple(map(len, part)), whole.dtype) for (_, part), whole in inputs]
                kernel = self.encoded.kernel(kernel, plain)
            code.append(self._instruction(kernel, box, views, engine))
        return code + stores

    def _window(self, number: int, tile: Tile, part: Box) -> View:
        """The view of a part of an operand's tile. For an encoded input, that part's bytes."""
        if number not in self.encoded:
            return tile.window(part)
        if tile is self.operands[number]:
            stream = self.encoded.stream(number, part)
            tensor = Tensor((len(stream),), "uint8")
            return self.buffers.constant(Blob.of(stream), tensor, tile.view.memory, self.layer)
        if part != tile.box:
            raise NpucError(
                f"input {number} is encoded, so a staged tile of it cannot be cut again"
            )
        return tile.view

    def _instruction(
        self, kernel: Kernel, box: Box, views: Sequence[View], engine: str
    ) -> Instruction:
        space, block, results = self.space, box[: self.space.output_rank], len(self.space.outputs)
        inputs, outputs = tuple(views[:-results]), tuple(views[-results:])
        if self.sums:
            sums = self.sums.view(block, engine)
            inputs, outputs = (inputs, outputs) if space.ends_sums(box) else (tuple(views), (sums,))
            inputs += () if space.starts_sums(box) else (sums,)
        if kernel is not self._latest[0]:  # Neighbouring tiles mostly share theirs.
            self._latest = kernel, Call(kernel.name, kernel.parameters())
        instruction = Instruction(self.unit, engine, self._latest[1], inputs, outputs, self.layer)
        whole = self.source and [x.shape for x in views] == [x.view.shape for x in self.operands]
        if self.source and whole and kernel == space.kernel:
            self.buffers.sources[instruction] = self.source
        return instruction
