"""Checks the arrays that a caller gives, and puts them in the program's axis order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from ..isa.ports import by_port, require_ports
from ..isa.program import Port, Program
from ..kernels import Array
from ..simulator.inputs import check_inputs
from ..support.text import count
from .errors import InvalidCompilerConfig, InvalidInputType, InvalidInputValue, TensorNameNotFound
from .model import DataType, Model, TensorDesc

Inputs = Array | Iterable[Array]


class Signature:
    def __init__(self, program: Program, permutations: Sequence[Sequence[int]] = ()) -> None:
        """`permutations` says how the caller has transposed each input."""
        self.inputs = list(program.inputs)
        self.outputs = [port for port in program.outputs if not port.sizes]
        if permutations and len(permutations) != len(self.inputs):
            inputs = count(len(self.inputs), "input")
            raise InvalidCompilerConfig(f"permute_input needs a list for each of {inputs}")
        for number, order in enumerate(permutations):
            port = self.inputs[number]
            if sorted(order) != list(range(len(port.shape))):
                axes = f"the {len(port.shape)} axes of {port.name!r}"
                raise InvalidCompilerConfig(f"permute_input: {list(order)} does not order {axes}")
            self.inputs[number] = port._replace(shape=tuple(port.shape[axis] for axis in order))
        self._inverse_orders = [np.argsort(order) for order in permutations]
        stateful = any(footprint.state for footprint in program.footprints)
        self.model = Model(_described(self.inputs), _described(self.outputs), stateful)

    def check(self, given: Inputs) -> list[Array]:
        if isinstance(given, Mapping):
            names = ", ".join(repr(port.name) for port in self.inputs)
            raise InvalidInputType(f"give the inputs as a list, in the order {names}")
        several = hasattr(given, "__iter__") and not _is_array(given)
        items = cast("Iterable[Any]", given if several and not isinstance(given, str) else [given])
        arrays = check_inputs(self.inputs, [np.asarray(x) if _is_array(x) else x for x in items])
        for number, order in enumerate(self._inverse_orders):
            arrays[number] = arrays[number].transpose(order)
        return arrays

    def order_inputs(self, given: Mapping[str, Array]) -> list[Array]:
        """From all inputs by name: the tensor's, or a TFLite signature's."""
        if not isinstance(cast("object", given), Mapping):
            raise InvalidInputType(f"give the inputs as a dict by name, not {type(given).__name__}")
        names = {port.name: port.signature_name for port in self.inputs}
        arrays = by_port("input", given, names, TensorNameNotFound)
        if missing := [name for name in names if name not in arrays]:
            raise InvalidInputValue(f"input {missing[0]!r} is missing")
        return [arrays[name] for name in names]

    def output_indices(self, asked: Iterable[str]) -> list[int]:
        if isinstance(asked, str) or not isinstance(cast("object", asked), Iterable):
            raise InvalidInputType(f"give the outputs' names as a list, not {type(asked).__name__}")
        asked, names = list(asked), {port.name: port.signature_name for port in self.outputs}
        meanings = require_ports("output", asked, names, TensorNameNotFound)
        indices = {port.name: index for index, port in enumerate(self.outputs)}
        return [indices[meanings[name]] for name in asked]


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


def _described(ports: Iterable[Port]) -> list[TensorDesc]:
    return [
        TensorDesc(p.name, p.shape, DataType(p.dtype), p.scale, p.zero_point, p.signature_name)
        for p in ports
    ]
