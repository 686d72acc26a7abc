"""The fallback for operators that npuc has no kernel for."""

from xdsl.dialects.builtin import TensorType
from xdsl.irdl import irdl_op_definition, var_operand_def, var_result_def

from ...kernels import Spec, foreign
from ..blobs import Blob
from ..ops import param, tensors_of
from .base import ComputeOp, Invocation


@irdl_op_definition
class ForeignOp(ComputeOp):
    """An opaque piece of the source model, which its format's own runtime executes on the host."""

    name = "graph.foreign"

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    operator: str = param()
    """Its name in the source format."""
    why: str = param("")
    """Why npuc's own operator of that name could not be used, if there is one."""
    runtime: foreign.Runtime = param()
    model: Blob = param()
    open_results: tuple[int, ...] = param(())
    """The results whose shapes depend on values. Each is a flat buffer, followed by its sizes."""
    macs: int | None = param(None)
    """Its multiply-accumulates. Without them its work is unknown, and times leave it out."""
    operations: int = param(0)
    """Its other operations on elements."""

    @property
    def title(self) -> str:
        return self.operator

    def _kernel(self) -> foreign.Foreign:
        return self.make_kernel(foreign.Foreign)

    def check(self) -> None:
        results = tensors_of(self.results)
        for tensor in results:
            tensor.check()
        self._kernel().verify([Spec((1,), "uint8")], [tensor.spec for tensor in results])

    def invocation(self) -> Invocation:
        return Invocation(self._kernel(), [*self.operands, self.model.array("uint8")])
