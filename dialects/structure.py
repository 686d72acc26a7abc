"""Operations that the dialects have in common: the container, the signature and constants."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, ClassVar, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import operand_def, region_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from ..isa.views import packed_strides
from ..kernels import Array, Shape, Spec
from ..kernels.base import require
from ..kernels.rounding import INTEGERS
from ..support.errors import NpucError
from ..support.limits import require_batch_size
from ..support.parsing.values import convert
from .blobs import Blob
from .migrations import IR_VERSION, set_version
from .ops import InvalidIR, Op, param
from .syntax import SMALL_BYTES, format_float, listed
from .tensors import Quant, Tensor, as_dtype, tensor_of

DEFAULT_SIGNATURE = "serving_default"
"""The TFLite signature that runs if none is chosen."""

_OWN_DIALECTS = {"graph", "dfg", "lir"}


class BodyOp(Op):
    """An operation that holds a list of others."""

    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @property
    def block(self) -> Block:
        return self.body.block


class ContainerOp(BodyOp):
    """The one operation in a module, which holds a whole model."""

    batch: int = param(1)
    """How many of the source model's inferences one run makes."""
    signature: str = param(DEFAULT_SIGNATURE)
    """The key of the TFLite signature that it was read from, and is written under."""

    def written_params(self) -> Mapping[str, Any]:
        return {"version": IR_VERSION, **self.params}

    @classmethod
    def parse_params(cls, parser: Parser) -> dict[str, Any]:
        params = super().parse_params(parser)
        set_version(parser, params.pop("version", 1))
        return params

    def check(self) -> None:
        require(not isinstance(self.parent_op(), Op), "it must lie directly in a module")
        require_batch_size(self.batch)
        _check_order(self.block, set())
        ports: set[tuple[str, str]] = set()
        open_buffer = False
        for op in ops_of(self, Op):
            if op.dialect_name() in _OWN_DIALECTS - {self.dialect_name()}:
                raise InvalidIR(op, f"it cannot lie in a {self.name}")
            if (port := op.params.get("port")) is not None:
                if op.parent_op() is not self:
                    raise InvalidIR(op, f"it must lie directly in a {self.name}")
                if (op.name, port) in ports:
                    raise InvalidIR(op, f"another has the name {port!r}")
                ports.add((op.name, port))
            if op.name.endswith(".output"):
                if op.params.get("sizes") and not open_buffer:
                    raise InvalidIR(op, "sizes must follow the output that they belong to")
                open_buffer = not op.params.get("sizes")


class TargetedOp(ContainerOp):
    """A model that is bound to a target."""

    LEADING: ClassVar[tuple[str, ...]] = ("target",)

    target: str = param()
    machine: tuple[tuple[str, object], ...] = param(())
    """Changes to the target's machine description, as pairs of a dotted path and a value."""
    vendor_like: bool = param(False)
    """Whether exactly the passes of -O1 made this stage. Remove it from IR that you edit."""


def _check_order(block: Block, visible: set[SSAValue]) -> None:
    """xDSL's own verifier accepts a use before its definition."""
    defined: list[SSAValue] = []
    for op in block.ops:
        for number, operand in enumerate(op.operands):
            if operand not in visible:
                raise InvalidIR(op, f"operand {number} is used before its definition")
        for region in op.regions:
            for inner in region.blocks:
                _check_order(inner, visible)
        defined += op.results
        visible.update(op.results)
    visible.difference_update(defined)


ContainerT = TypeVar("ContainerT", bound=ContainerOp)
OpT = TypeVar("OpT", bound=Operation)


def container_of(module: ModuleOp, kind: type[ContainerT] = ContainerOp) -> ContainerT:
    """The module's model, which must be a `kind`."""
    first = module.body.block.first_op
    if not isinstance(first, ContainerOp) or first.next_op is not None:
        raise NpucError("a module must hold exactly one graph.model, dfg.model or lir.program")
    if not isinstance(first, kind):
        raise NpucError(f"it needs a {kind.name}, and the module holds a {first.name}")
    return first


def ops_of(parent: Operation, kind: type[OpT]) -> Iterator[OpT]:
    """The operations of one kind inside `parent`, at any depth, in order."""
    if isinstance(parent, kind):
        yield parent
    # Three times as fast as `walk`, which starts a generator for every operation.
    for region in parent.regions:
        for block in region.blocks:
            for op in block.ops:
                if op.regions:
                    yield from ops_of(op, kind)
                elif isinstance(op, kind):
                    yield op


class ProducerOp(Op):
    """An operation that defines one tensor."""

    result = result_def(TensorType)

    @property
    def tensor(self) -> Tensor:
        return tensor_of(self.results[0])

    def check(self) -> None:
        self.tensor.check()


class DataOp(ProducerOp):
    """A tensor whose elements are in the IR: as a list, as one value for all, or as a blob."""

    LEADING: ClassVar[tuple[str, ...]] = ("data",)

    data: Blob = param()

    @property
    def array(self) -> Array:
        return self.data.array(self.tensor.dtype, self.tensor.shape)

    def check(self) -> None:
        super().check()
        shape, dtype, _, strides = self.tensor
        packed = isinstance(self, StateBase) or strides in (None, packed_strides(shape, dtype))
        require(packed, "a constant's layout must be packed")
        if (payload := self.data.payload) is not None and len(payload) != self.tensor.bytes:
            size = self.tensor.bytes
            raise NpucError(f"{self.tensor.spec} takes {size:,} bytes, not {len(payload):,}")

    def format_leading(self, key: str, printer: Printer) -> str:
        payload = self.data.payload
        if key == "data" and payload is not None and len(payload) == self.tensor.bytes > 0:
            values = self.array.reshape(-1)
            uniform = payload == payload[: values.itemsize] * len(values)
            writable = values.dtype != np.uint64 and not np.isnan(values[:64]).any()
            if (uniform or len(payload) <= SMALL_BYTES) and writable:
                texts = [format_float(x).lower() for x in (values[:1] if uniform else values)]
                return texts[0] if uniform else f"[{', '.join(texts)}]"
        return super().format_leading(key, printer)

    @classmethod
    def read_params(cls, params: dict[str, Any], types: Sequence[Attribute]) -> dict[str, Any]:
        written = params["data"]
        if isinstance(written, Blob) or len(types) != 1:
            return params
        tensor = tensor_of(types[0])
        tensor.check()
        kind = int if tensor.dtype in INTEGERS else bool if tensor.dtype == "bool" else float
        values = [convert(kind, x) for x in listed(written)]
        size = prod(tensor.shape)
        require(len(values) in (1, size), f"{tensor.spec} has {size} values, not {len(values)}")
        if kind is int:
            low, high = INTEGERS[tensor.dtype]
            for value in (min(values), max(values)):
                require(low <= value <= high, f"the value {value} is outside {tensor.dtype}")
        with np.errstate(over="ignore"):
            array = np.broadcast_to(np.array(values, tensor.dtype), size)
        return params | {"data": Blob.of(array)}


class SignatureOp(Op):
    """Keeps what the source model says of an input or output, once tensors hold plain codes."""

    shape: Shape | None = param(None)
    """If it is not the tensor's."""
    scale: float = param(0.0)
    zero_point: int = param(0)

    def check_signature(self, spec: Spec) -> None:
        if self.shape is not None:
            outer = Spec(self.shape, spec.dtype)
            require(outer.size == spec.size and min((1, *self.shape)) > 0, f"{outer} is not {spec}")
        if self.scale or self.zero_point:
            Tensor(spec.shape, as_dtype(spec.dtype), Quant.of(self.scale, self.zero_point)).check()


class InputBase(ProducerOp):
    LEADING: ClassVar[tuple[str, ...]] = ("port",)

    port: str = param()
    signature_name: str = param("")
    """A second name, from a TFLite signature."""


class OutputBase(Op):
    LEADING: ClassVar[tuple[str, ...]] = ("port",)

    value = operand_def(TensorType)
    port: str = param()
    signature_name: str = param("")
    """A second name, from a TFLite signature."""
    sizes: bool = param(False)
    """Whether it is no output of its own, but the rank and sizes of the one before. That one is a
    flat buffer for a result whose shape depends on values."""


class StateBase(DataOp):
    """A tensor that lasts from one run to the next. Its data is its first value."""

    LEADING: ClassVar[tuple[str, ...]] = ("port", "data")

    port: str = param()


class UpdateBase(Op):
    state = operand_def(TensorType)
    value = operand_def(TensorType)

    def check(self) -> None:
        require(isinstance(self.state.owner, StateBase), "the first operand must be a state")
        old, new = tensor_of(self.state), tensor_of(self.value)
        same = (old.shape, old.element) == (new.shape, new.element)
        require(same, f"the state is {old.spec} of {old.element}, not {new.spec} of {new.element}")
        updates = [
            u for u in self.state.uses if isinstance(u.operation, UpdateBase) and not u.index
        ]
        require(len(updates) == 1, "the state is updated more than once")
