"""The operations of `dfg`."""

from collections.abc import Iterable
from typing import ClassVar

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

from ...isa.machine import Device
from ...isa.views import extent
from ...kernels import Kernel, Shape, Spec
from ...kernels.base import require
from ...support.errors import NpucError, error_context
from ..blobs import Blob
from ..graph import OperatorAttr
from ..ops import Op, param, tensors_of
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
        for op in self.walk():
            for result in op.results:
                tensor = tensor_of(result)
                require(tensor.quant is None, "tensors hold plain codes; kernels have the scales")
                require(not self.tiled or tensor.strides is not None, "a tensor has no layout")
            if self.tiled and isinstance(op, StoredOp):
                require(op.memory, f"a {op.name} has no memory")
            if self.tiled and isinstance(op, KernelOp):
                require(op.engines, f"the kernel of layer {op.layer!r} has no engine")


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
    """On the host, the `graph` operator that becomes this kernel, for an emitter to write."""
    tile: Shape = param(())
    """The size of the output's tiles. Empty for one tile."""
    channels_outer: bool = param(False)
    """Whether tiles go through the last axis slowest, rather than fastest."""
    engines: tuple[str, ...] = param(())
    """They take the tiles in turn."""
    buffers: int = param(1)
    """Staging buffers for each engine and operand. With two, transfers overlap computing."""
    joined: tuple[int, ...] = param(())
    """The operands of a concatenation that are computed straight into its result."""
    overwrites: int | None = param(None)
    """The operand whose bytes the result takes over. In a cascade, that is the last result."""
    cascade: tuple[int, int] | None = param(None)
    """A number and an axis. Neighbours that share them take turns, a tile at a time."""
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

    def check(self) -> None:
        require(isinstance(self.parent_op(), RegionOp), "a kernel must lie in a dfg.region")
        inputs, outputs = self.specs
        with error_context(self.kernel.name):
            self.kernel.verify(inputs, outputs)
        if self.source:
            self.source.data.check(self.kernel, inputs, outputs, constant_data(self.operands))
        require(self.buffers > 0, "it needs at least one staging buffer")
        if self.tile:
            shape, tile_alignment = outputs[0].shape, self.kernel.tile_alignment(inputs, outputs[0])
            valid = len(self.tile) == len(shape) and all(
                0 < size <= whole and size % least == 0
                for size, whole, least in zip(self.tile, shape, tile_alignment, strict=True)
            )
            message = f"the tile {list(self.tile)} is not a multiple of {list(tile_alignment)}"
            require(valid, f"{message} within {list(shape)}")
        if self.shares_bytes:
            self._check_sharing()
        for tensor in tensors_of(self.results):
            tensor._replace(shape=self.kept(tensor.shape)).check()

    def kept(self, shape: Shape) -> Shape:
        """As much of a result's shape as has bytes at one time."""
        axis = self.cascade[1] if self.cascade else 0
        return (*shape[:axis], self.slots, *shape[axis + 1 :]) if self.slots else shape

    def _check_sharing(self) -> None:
        operands, result = range(len(self.operands)), self.tensor
        axis = self.cascade[1] if self.cascade else -1
        striped = (
            len(self.tile) == 4 and axis in (1, 2, 3) and 0 <= self.slots <= result.shape[axis]
        )
        plain = not self.cascade and not self.slots
        require(
            plain or striped,
            "a cascade needs an image, a tile, an axis of 1 to 3 and slots within it",
        )
        require(
            self.overwrites in (None, *operands),
            f"it has no operand {self.overwrites} to overwrite",
        )
        for number in self.joined:
            piece = self.operands[number] if number in operands else None
            fits = (
                piece
                and isinstance(piece.owner, KernelOp)
                and tensor_of(piece).strides == result.strides
            )
            joins = fits and self.kernel.name == "concat"
            require(
                joins, f"operand {number} is no kernel's result with the strides of a concatenation"
            )


@irdl_op_definition
class ViewOp(ProducerOp):
    """Another shape or layout over the bytes of its operand. It costs nothing."""

    name = "dfg.view"
    traits = traits_def(Pure())

    source = operand_def(TensorType)

    offset: int = param(0)
    """In bytes."""

    def check(self) -> None:
        super().check()
        source, view = tensor_of(self.source), self.tensor
        if source.strides is None or view.strides is None:
            raise NpucError("a view and its source need layouts")
        require(source.dtype == view.dtype, f"it cannot see {source.dtype} as {view.dtype}")
        end = self.offset + extent(view.shape, view.strides, view.dtype)
        size = extent(source.shape, source.strides, source.dtype)
        require(self.offset >= 0, f"the offset {self.offset} is negative")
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


def device_of(op: Operation) -> Device:
    """What lies outside every region is the host's."""
    region = op.parent_op()
    return region.device if isinstance(region, RegionOp) else "host"


def constant_data(values: Iterable[SSAValue]) -> list[Blob | None]:
    """The content of each value that is a constant, and None for each other."""
    return [x.owner.data if isinstance(x.owner, ConstantOp) else None for x in values]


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
