"""The base of operators that plugins define."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar

import numpy as np

from ..support.errors import NpucError
from ..support.plugins import describe
from .base import Array, Kernel, Spec, Work, require, require_spec, spec_of

_OVERRIDABLE = {"infer", "run", "work", "measures", "tile_alignment", "tile"}


def _naming_faults(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def guarded(*arguments: Any) -> Any:
        try:
            result = method(*arguments)
            if method.__name__ == "measures":  # A machine may limit any kernel's width, and so on.
                return {**Kernel.measures(*arguments), **result}
        except NpucError:
            raise
        except Exception as error:
            message = f"the custom operator {name} failed in {method.__name__}: {describe(error)}"
            raise NpucError(message) from error
        if method.__name__ == "work" and not isinstance(result, Work):
            raise NpucError(f"`work` of {name} must return Work(operations=...) or Work(depth=...)")
        return result

    return guarded


@dataclass(frozen=True)
class CustomOperator(Kernel):
    """Subclass it as a frozen dataclass, with `infer`, `run` and, for its cost, `work`.

    `name` is the operator's name in a model: `domain.OpType` in ONNX, and the custom code in
    TFLite. The fields take the operator's attributes.
    """

    unit = "host"
    arity = None
    limit_names: ClassVar[tuple[str, ...]] = ()
    """The names that `measures` can return, if a subclass overrides that."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method in vars(cls).keys() & _OVERRIDABLE:
            setattr(cls, method, _naming_faults(vars(cls)[method], getattr(cls, "name", "")))

    def infer(self, inputs: Sequence[Spec]) -> Spec:
        """The result's shape and type. Raise `NpucError` for inputs that it cannot take."""
        raise NpucError(f"the custom operator {self.name} has no `infer` method")

    def run(self, inputs: Sequence[Array], output: Spec) -> Array:
        raise NpucError(f"the custom operator {self.name} has no `run` method")

    def result(self, inputs: Sequence[Spec]) -> Spec:
        """The result of `infer`, checked and converted to plain Python values."""
        try:
            shape, dtype = self.infer(inputs)
            return Spec(tuple(map(int, shape)), np.dtype(dtype).name)
        except (TypeError, ValueError):
            raise NpucError(f"`infer` of {self.name} must return Spec(shape, dtype)") from None

    def check(self, inputs: Sequence[Spec], output: Spec) -> None:
        require_spec("output", output, *self.result(inputs))

    def execute(self, inputs: Sequence[Array], outputs: Sequence[Spec]) -> Sequence[Array]:
        # Copies, as the inputs are views of memory that other layers will read.
        result = np.asarray(self.run([np.array(x) for x in inputs], outputs[0]))
        fits = result.shape == outputs[0].shape and result.dtype.kind in "biuf"
        require(fits, f"the custom operator {self.name} gave {spec_of(result)}, not {outputs[0]}")
        return [result]
