"""The operations of `dfg`."""

from collections import abc
from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryEffect,
    Pure,
    RecursiveMemoryEffect,
)

from ...isa.machine import Device, Machine, Unit
from ...isa.strides import reverses
from ...isa.views import View, extent
from ...kernels import Kernel, Shape, Spec
from ...kernels.base import require
from ...planning.tiling.mapping import IterationSpace, Mapping
from ...simulator.limits import unit_refusal
from ...support.errors import NpucError, error_context, unknown
from ...support.plugins import load_plugin
from ..graph import OperatorAttr
from ..loops import EndLoopBase, LoopBase, loops_of
from ..ops import InvalidIR, Op, ParamsAttr, param, tensors_of
from ..structure import (
    BodyOp,
    DataOp,
    InputBase,
    OutputBase,
    ProducerOp,
    SignatureOp,
    StateBase,
    TargetedOp,
    UpdateBase,
)
from ..tensors import Tensor, tensor_of


@irdl_op_definition
class ModelOp(TargetedOp):
    """A model as regions of kernels, which run in the order in which they appear."""

    name = "dfg.model"

    tiled: bool = param(False)
    """Whether this is the cdfg stage, at which every tensor has a memory and every kernel tiles."""
    turned: bool = param(False)
    """Whether images lie in the target's layout with their height and width swapped."""
    dp: int = param(1)
    """The groups of engines that take different samples."""
    tp: int = param(0)
    """The engines of a group that may share a kernel. 0 for all."""

    def check(self) -> None:
        super().check()
        require(self.dp > 0 and self.tp >= 0, "dp must be positive, and tp zero or more")
        loops_of(self)
        for op in self.walk():
            for result in op.results:
                tensor = tensor_of(result)
                require(tensor.quant is None, "tensors hold plain codes; kernels have the scales")
                require(not self.tiled or tensor.strides is not None, "a tensor has no layout")
                if isinstance(op, StoredOp) and reverses(tensor.strides or ()):
                    raise NpucError("only a dfg.view may have a negative stride")
            if self.tiled and isinstance(op, StoredOp):
                require(op.memory, f"a {op.name} has no memory")
            if self.tiled and isinstance(op, KernelOp):
                require(op.engines, f"the kernel of layer {op.layer!r} has no engine")
                self._check_mapping(op)

    def _check_mapping(self, op: "KernelOp") -> None:
        """Only a mapping that names memories or cuts a reduction asks more of the machine."""
        if any(x.memories or len(x.tile) > op.tensor.rank for x in op.mapping.levels):
            machine = getattr(load_plugin("target", self.target), "machine", None)
            if not isinstance(machine, Machine):
                raise NpucError(f"the target plugin {self.target!r} is not a Target")
            homes = [owner(value).memory for value in (*op.operands, *op.results)]
            try:
                op.staging(machine.with_overrides(dict(self.machine)), homes)
            except NpucError as error:
                raise InvalidIR(op, str(error)) from None


class StoredOp(Op):
    """An operation whose results have bytes of their own."""

    memory: str = param("")
    """The memory that holds the results. Empty until layouts are assigned."""


class PortOp(SignatureOp):
    def check(self) -> None:
        super().check()
        self.check_signature(tensor_of((*self.results, *self.operands)[0]).spec)


@irdl_op_definition
class InputOp(PortOp, InputBase, StoredOp):
    """An input. The runtime converts it to its layout as it copies it in."""

    name = "dfg.input"


@irdl_op_definition
class OutputOp(PortOp, OutputBase):
    """Makes a value an output of the model."""

    name = "dfg.output"


@irdl_op_definition
class StateOp(StateBase, StoredOp):
    """As `graph.state`."""

    name = "dfg.state"


@irdl_op_definition
class UpdateOp(UpdateBase):
    """As `graph.update`."""

    name = "dfg.update"


@irdl_op_definition
class ConstantOp(DataOp, StoredOp):
    """A fixed tensor. In a working memory, it is loaded once and stays resident."""

    name = "dfg.constant"
    traits = traits_def(Pure())


@irdl_op_definition
class YieldOp(Op):
    """Ends a region with the values that are used outside it."""

    name = "dfg.yield"
    traits = traits_def(IsTerminator(), Pure())

    values = var_operand_def(TensorType)

    def check(self) -> None:
        require(isinstance(self.parent_op(), RegionOp), "it must end a dfg.region")


@irdl_op_definition
class RegionOp(BodyOp):
    """Kernels that run on one device with nothing of the other in between."""

    name = "dfg.region"
    traits = traits_def(RecursiveMemoryEffect())
    LEADING: ClassVar[tuple[str, ...]] = ("device",)

    outputs = var_result_def(TensorType)

    device: Device = param()

    def check(self) -> None:
        require(isinstance(self.parent_op(), ModelOp), "a region must lie directly in a dfg.model")
        last = self.block.last_op
        if not isinstance(last, YieldOp):
            raise NpucError("a region must end with dfg.yield")
        same = tensors_of(last.operands) == tensors_of(self.results)
        require(same, "the yielded values do not have the region's result types")


class _PureOutsideCascades(MemoryEffect):
    """The plan of a cascade depends on all its members, so DCE must leave them."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        return None if isinstance(op, KernelOp) and op.cascade else set()


@irdl_op_definition
class KernelOp(StoredOp):
    """One call of a kernel, with any padding and activation fused in."""

    name = "dfg.kernel"
    LEADING: ClassVar[tuple[str, ...]] = ("kernel",)
    traits = traits_def(_PureOutsideCascades())

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    kernel: Kernel = param()
    operator: str = param("")
    """The graph operator that it came from, if the kernel has another name."""
    reason: str = param("")
    """Why it runs on the host."""
    source: OperatorAttr | None = param(None)
    """On the host, the `graph` operator that it came from, for an emitter to write."""
    mapping: Mapping = param(Mapping())
    """Its tiles, loop order and staging buffers, as a list of levels. By default, one tile."""
    engines: tuple[str, ...] = param(())
    """They take the output's tiles in turn."""
    joined: tuple[int, ...] = param(())
    """The operands of a concatenation that are computed straight into its result. A contiguous
    one may be a reshape of what is computed."""
    overwrites: int | None = param(None)
    """The operand whose bytes the result takes over. In a cascade, that is the last result."""
    cascade: tuple[int, int] | None = param(None)
    """A number and an axis. Neighbours that share them alternate, a tile at a time."""
    backwards: bool = param(False)
    """Whether its cascade goes from the last stripe to the first. Then a result that overwrites an
    input lies above it, and not below."""
    margin: int = param(0)
    """Bytes by which a cascade's result lies further from the input that it overwrites than it
    must. The first kernel has it."""
    slots: int = param(0)
    """In a cascade, the rows of the result that are kept at a time. 0 for all."""

    @property
    def device(self) -> Device:
        return device_of(self)

    @property
    def tensor(self) -> Tensor:
        """Of the first result."""
        return tensor_of(self.results[0])

    @property
    def shares_bytes(self) -> bool:
        """Whether a memory plan has its result share bytes with others, or reuse its own."""
        return bool(self.params.keys() & {"joined", "overwrites", "cascade", "slots"})

    @property
    def specs(self) -> tuple[list[Spec], list[Spec]]:
        """Of the inputs and of the outputs."""
        inputs, outputs = tensors_of(self.operands), tensors_of(self.results)
        return [tensor.spec for tensor in inputs], [tensor.spec for tensor in outputs]

    @property
    def iteration_space(self) -> IterationSpace:
        return IterationSpace(self.kernel, *self.specs)

    def written_params(self) -> dict[str, Any]:
        return {key: x.levels if key == "mapping" else x for key, x in self.params.items()}

    @classmethod
    def pack(cls, params: abc.Mapping[str, Any], checked: abc.Mapping[str, Any] = {}) -> ParamsAttr:
        """A mapping may be given as the list of its levels, which is how it is written."""
        if isinstance(params.get("mapping"), list | tuple):
            params = {**params, "mapping": {"levels": params["mapping"]}}
        return super().pack(params, checked)

    def check(self) -> None:
        require(isinstance(self.parent_op(), RegionOp), "a kernel must lie in a dfg.region")
        inputs, outputs = self.specs
        with error_context(self.kernel.name):
            self.kernel.verify(inputs, outputs)
        if "mapping" in self.params:
            self.mapping.check(self.iteration_space)
        if self.cascade or self.slots or self.backwards:
            self._check_cascade()
        if self.overwrites is not None:
            self._check_overwriting()
        if self.joined:
            self._check_joining()
        for tensor in tensors_of(self.results):
            tensor._replace(shape=self.stored_shape(tensor.shape)).check()

    def staging(self, machine: Machine, homes: Sequence[str]) -> list[list[str | None]]:
        """As `Mapping.staging`. Also raises `NpucError` if the engines cannot do the work."""
        name, space = machine.unit_name(self.kernel, self.device), self.iteration_space
        for engine in self.engines:
            if engine not in machine.engines:
                raise NpucError(unknown("engine", engine, machine.engines))
            if engine not in machine.workers(self.device, name):
                where = f"in a region of the {self.device}"
                raise NpucError(f"{engine} cannot run {self.kernel.name} {where}")
            if self.mapping.accumulates(space):
                _check_accumulation(self, machine.engines[engine].units[name], engine)
        return self.mapping.staging(space, homes, machine, self.engines)

    def stored_shape(self, shape: Shape) -> Shape:
        """The part of a result's shape that has bytes at one time."""
        axis = self.cascade[1] if self.cascade else 0
        return (*shape[:axis], self.slots, *shape[axis + 1 :]) if self.slots else shape

    def _check_cascade(self) -> None:
        (level, *inner), shape = self.mapping.levels, self.iteration_space.shape
        axis = self.cascade[1] if self.cascade else None
        has_stripes = self.tensor.rank == 4 and level.tile and axis in (1, 2, 3)
        require(
            has_stripes and 0 <= self.slots <= shape[axis or 0],
            "a cascade needs an image, a tile, an axis of 1 to 3 and slots within it",
        )
        cut = {n for n, count in enumerate(level.counts(shape)) if count > 1}
        require(
            not inner and cut <= {axis},
            "in a cascade, a mapping has one level and cuts only the cascade's axis",
        )

    def _check_overwriting(self) -> None:
        known = self.overwrites in range(len(self.operands))
        require(self.margin >= 0, f"the margin {self.margin} is negative")
        require(known, f"it has no operand {self.overwrites} to overwrite")
        require(
            self.cascade or self.kernel.in_place or self._is_one_tile(),
            f"a {self.kernel.name} in tiles cannot overwrite its input",
        )

    def _check_joining(self) -> None:
        require(
            self._is_one_tile() and not any(x.memories for x in self.mapping.levels),
            "a concatenation with joined operands has no tiles to map",
        )
        joinable = {
            number
            for number, x in enumerate(self.operands)
            if _is_whole_result(x) and tensor_of(x).strides == self.tensor.strides
        }
        for number in self.joined:
            require(
                number in joinable and self.kernel.name == "concat",
                f"operand {number} is no kernel's result with the strides of a concatenation",
            )

    def _is_one_tile(self) -> bool:
        return self.mapping.count(self.iteration_space.shape) == 1


def _is_whole_result(value: SSAValue) -> bool:
    """Whether it is a kernel's result, or a reshape that has no gaps of one that has none."""
    if not isinstance(view := value.owner, ViewOp):
        return isinstance(view, KernelOp)
    tensors = tensor_of(view.source), view.tensor
    sizes = {n for x in tensors for n in (x.bytes, extent(x.shape, x.strides or (), x.dtype))}
    return isinstance(view.source.owner, KernelOp) and not view.offset and len(sizes) == 1


def _check_accumulation(op: KernelOp, unit: Unit, engine: str) -> None:
    """The first tile is the largest, and gives partial sums as all but the last do."""
    space = op.iteration_space
    tile = op.mapping.tile(space.shape)
    kernel, parts = space.call(tuple(map(range, tile)))
    factors = zip(parts[:2], space.inputs, strict=False)
    inputs = [Spec(tuple(map(len, part or ())), spec.dtype) for part, spec in factors]
    sums = Spec(tile[: space.output_rank], "int32")
    if refusal := unit_refusal(engine, unit, kernel, inputs, [sums]):
        raise NpucError(f"its mapping cuts a reduction, but {refusal.reason}")
    if unit.order == "unknown":
        raise NpucError(f"{engine} works in an unknown order, so it cannot add to partial sums")


@irdl_op_definition
class ViewOp(ProducerOp):
    """Another shape or layout over the bytes of its operand. It costs nothing."""

    name = "dfg.view"
    traits = traits_def(Pure())

    source = operand_def(TensorType)

    offset: int = param(0)
    """In bytes."""
    bitcast: bool = param(False)
    """Whether it may also see the bytes as another type."""

    def check(self) -> None:
        super().check()
        source, view = tensor_of(self.source), self.tensor
        if source.strides is None or view.strides is None:
            raise NpucError("a view and its source need layouts")
        require(not reverses(source.strides), "its source has a negative stride")
        typed = self.bitcast or source.dtype == view.dtype
        require(typed, f"it cannot see {source.dtype} as {view.dtype}")
        start, end = View("", self.offset, view.dtype, view.shape, view.strides).bounds
        size = extent(source.shape, source.strides, source.dtype)
        require(self.offset >= 0, f"the offset {self.offset} is negative")
        require(start >= 0, f"it reaches byte {start}, which lies before its source")
        require(end <= size, f"it reaches byte {end} of a source of {size}")


@irdl_op_definition
class MoveOp(ProducerOp, StoredOp):
    """A copy of a tensor in another memory, by whichever transfer engines link the two."""

    name = "dfg.move"
    traits = traits_def(Pure())

    source = operand_def(TensorType)

    def check(self) -> None:
        super().check()
        source, copy = tensor_of(self.source).spec, self.tensor.spec
        require(source == copy, f"it cannot make {copy} of {source}")


@irdl_op_definition
class LoopOp(LoopBase, StoredOp):
    """As `graph.loop`. The loop may go on through later regions."""

    name = "dfg.loop"
    traits = traits_def(Pure())


@irdl_op_definition
class EndLoopOp(EndLoopBase, StoredOp):
    """As `graph.end_loop`."""

    name = "dfg.end_loop"
    traits = traits_def(Pure())


def device_of(op: Operation) -> Device:
    """What lies outside every region is the host's."""
    region = op.parent_op()
    return region.device if isinstance(region, RegionOp) else "host"


def definition(value: SSAValue) -> SSAValue:
    """The value itself or, for a region's result, the value inside that the region yields."""
    while isinstance(region := value.owner, RegionOp) and region.block.last_op:
        value = region.block.last_op.operands[region.results.index(value)]
    return value


def storage(value: SSAValue) -> SSAValue:
    """The value that owns the bytes of `value`, looking through regions and views."""
    while isinstance(view := (value := definition(value)).owner, ViewOp):
        value = view.source
    return value


def owner(value: SSAValue) -> StoredOp:
    """The operation that owns the bytes of `value`."""
    op = storage(value).owner
    if not isinstance(op, StoredOp):
        raise NpucError("a value comes from an operation outside the dfg dialect")
    return op
