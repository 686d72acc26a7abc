"""Chooses a file's entry point, and pairs its ports with the signature's names for them."""

from collections.abc import Mapping, Sequence

from ...dialects.structure import DEFAULT_SIGNATURE
from ...isa.tflite.schema import ModelRecord, Signature, Subgraph
from ...kernels.base import require
from ...support.errors import NpucError

Ports = list[tuple[int, str]]
"""Tensor numbers, each with the signature's name for it, or with nothing."""


def choose_signature(model: ModelRecord, key: str | None) -> Signature:
    """A file without signatures runs its first subgraph."""
    known = {signature.key: signature for signature in model.signatures}
    if key is None:
        if not known:
            return Signature(DEFAULT_SIGNATURE, 0, {}, {})
        key = next(iter(known)) if len(known) == 1 else DEFAULT_SIGNATURE
    if key not in known:
        require(known, f"it has no signature {key!r}, nor any other; leave out --signature")
        names = ", ".join(map(repr, known))
        raise NpucError(f"it has no signature {key!r}; choose from {names} with --signature")
    index = known[key].subgraph
    require(
        index < len(model.subgraphs), f"signature {key!r} runs subgraph {index}, which is missing"
    )
    return known[key]


def _paired(numbers: Sequence[int], names: Mapping[str, int]) -> tuple[Ports, Ports]:
    """The subgraph's ports in their order, and the names that are left over."""
    waiting: dict[int, list[str]] = {}
    for name, number in reversed(list(names.items())):
        waiting.setdefault(number, []).append(name)
    ports = [(number, (waiting.get(number) or [""]).pop()) for number in numbers]
    return ports, [(number, name) for number, left in waiting.items() for name in left]


def ports_of(subgraph: Subgraph, signature: Signature) -> tuple[Ports, Ports]:
    """Inputs and outputs. Any further result that the signature names is an output too.

    Tools that edit a graph can leave names of tensors that are gone. Those are dropped.
    """
    inputs, _ = _paired(subgraph.inputs, signature.inputs)
    outputs, further = _paired(subgraph.outputs, signature.outputs)
    results = {number for operator in subgraph.operators for number in operator.outputs}
    results.update(subgraph.inputs, subgraph.outputs)
    return inputs, outputs + [port for port in further if port[0] in results]
