"""The operators that a container leaves to the CPU, as calls of npuc's kernels."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.structure import ops_of
from ....dialects.tensors import as_dtype, tensor_of
from ....frontends.tflite.operators import OperatorModel, OperatorReader
from ....isa.instructions import Instruction
from ....isa.tflite.schema import OperatorRecord
from ....isa.views import View, align, packed_strides
from ....kernels import Array, Kernel, Spec, spec_of
from ....kernels.base import require
from ....kernels.movement import Copy
from ....kernels.rounding import fixed_point
from ....simulator import overlap
from ....support.errors import NpucError
from ..chip import ALIGNMENT
from ..machine import TEMPORARIES
from .arena import Image
from .file import Container
from .variables import Variables, host_call

_VIEWS = graph.ReshapeOp | graph.ReinterpretOp


def _seen_as(view: View, spec: Spec) -> View:
    dtype = as_dtype(spec.dtype)
    return View(view.memory, view.address, dtype, spec.shape, packed_strides(spec.shape, dtype))


def _copy(source: View, destination: View) -> list[Instruction]:
    """Micro does nothing for a reshape in place."""
    return [] if source[:2] == destination[:2] else [host_call(Copy(), (source,), (destination,))]


def _micro_invocation(op: graph.ComputeOp) -> tuple[Kernel, Sequence[SSAValue | Array]]:
    """LiteRT scales a dense layer's sum in float64. Micro does it in fixed point, and with one
    scale for all weights it multiplies the operands' scales in float32. It has no uint8 layers."""
    if not (isinstance(op, graph.DenseOp) and op.x.quant and op.x.dtype != "uint8"):
        return op.invocation()
    weights, result = tensor_of(op.filter).quant, op.tensor.quant
    assert weights and result
    op.rounding = "short" if tensor_of(op.bias).dtype == "int64" else "double"
    kernel, (*operands, scales) = op.invocation()
    if len(weights.scales) == 1:
        product = np.float32(op.x.quant.scale) * np.float32(weights.scale)
        scales = fixed_point(np.array(float(product) / result.scale))
    return kernel, [*operands, scales]


class Host:
    def __init__(self, container: Container, variables: Variables, constants: Image) -> None:
        self.arena, self.subgraphs = container.arena, container.model.subgraphs
        self.variables, self.constants = variables, constants
        self.reader = OperatorReader(container.data)
        self.handles: dict[tuple[int, int], str] = {}
        """The variable that a resource tensor names, by subgraph and number."""
        self.read: set[str] = set()
        self.temporary_bytes = 0

    def lower(self, subgraph: int, position: int) -> list[Instruction]:
        operator = self.subgraphs[subgraph].operators[position]
        match operator.kind:
            case "CALL_ONCE":
                self._call_once(subgraph, operator)
                return []
            case "VAR_HANDLE":
                names = (operator.options.values.get(key) for key in ("Container", "SharedName"))
                name = b"/".join(filter(None, names)).decode(errors="replace")
                self.handles |= {(subgraph, number): name for number in operator.outputs}
                return []
            case "READ_VARIABLE" | "ASSIGN_VARIABLE":
                return self._access(subgraph, operator)
            case _:
                return _Operator(self, subgraph, self.reader.read(subgraph, position)).lower()

    def _call_once(self, caller: int, operator: OperatorRecord) -> None:
        index: int = operator.options.values.get("InitSubgraphIndex", 0)
        valid = caller == 0 < index < len(self.subgraphs)
        require(valid, f"subgraph {index} is missing, or is called by an initialiser")
        for position in range(len(self.subgraphs[index].operators)):
            self.variables.initialisers += self.lower(index, position)

    def _access(self, subgraph: int, operator: OperatorRecord) -> list[Instruction]:
        numbers = *operator.inputs, *operator.outputs
        if len(numbers) != 2 or numbers[1] < 0 or (subgraph, numbers[0]) not in self.handles:
            raise NpucError("it needs a variable and a tensor")
        name, tensor = self.handles[subgraph, numbers[0]], self.view(subgraph, numbers[1])
        record = self.subgraphs[subgraph].tensors[numbers[1]]
        variable = self.variables.resource(name, record, tensor)
        if operator.kind == "READ_VARIABLE":
            self.read.add(name)
            return _copy(variable, tensor)
        # Vela may put CALL_ONCE after the reads. The first run then never sees what it assigns.
        return [] if subgraph and name in self.read else _copy(tensor, variable)

    def view(self, subgraph: int, number: int) -> View:
        return self.arena.view(subgraph, number, self.constants)


class _Operator:
    """One TFLite operator may be several of npuc's. What passes between those is a temporary."""

    def __init__(self, host: Host, subgraph: int, model: OperatorModel) -> None:
        self.host, self.module, self.used = host, model.module, 0
        inputs = (op.result for op in ops_of(model.module, graph.InputOp))
        outputs = (op.value for op in ops_of(model.module, graph.OutputOp))
        self.views: dict[SSAValue, View] = {
            value: host.view(subgraph, n) for value, n in zip(inputs, model.inputs, strict=True)
        }
        self.inputs = list(self.views.values())
        self.outputs = [
            (value, host.view(subgraph, n)) for value, n in zip(outputs, model.outputs, strict=True)
        ]

    def lower(self) -> list[Instruction]:
        homes: dict[SSAValue, View] = {}
        for value, view in self.outputs:
            spec = tensor_of(value).spec
            require(spec.size == view.spec.size, f"it gives {spec}, but its output is {view.spec}")
            while isinstance(value.owner, _VIEWS):
                value = value.owner.input
            homes[value] = view
        ops = [op for op in ops_of(self.module, graph.ComputeOp) if not isinstance(op, _VIEWS)]
        code: list[Instruction] = []
        for op in ops:
            kernel, operands = _micro_invocation(op)
            in_place = kernel.in_place and op is ops[-1] and len(self.outputs) == 1
            for result in op.results:
                self.views[result] = self._home(result, homes.get(result), in_place)
            inputs, outputs = (tuple(map(self._view, side)) for side in (operands, op.results))
            code.append(host_call(kernel, inputs, outputs))
        return code + [x for value, view in self.outputs for x in _copy(self._view(value), view)]

    def _home(self, result: SSAValue, output: View | None, in_place: bool) -> View:
        """Where to compute a result. A variable is updated only once it has been read."""
        tensor = tensor_of(result)
        if output is None or not (in_place or not any(overlap(output, x) for x in self.inputs)):
            output = View(TEMPORARIES, self.used, "uint8", (), ())
            self.used += align(tensor.bytes, ALIGNMENT)
            self.host.temporary_bytes = max(self.host.temporary_bytes, self.used)
        return _seen_as(output, tensor.spec)

    def _view(self, operand: SSAValue | Array) -> View:
        if isinstance(operand, SSAValue):
            if isinstance(operand.owner, _VIEWS):
                return _seen_as(self._view(operand.owner.input), tensor_of(operand).spec)
            if (array := graph.constant_array(operand)) is None:
                return self.views[operand]
            operand = array
        place = self.host.constants.add(operand.tobytes(), View("", 0, "uint8", (), ()))
        return _seen_as(place, spec_of(operand))
