"""`dfg` models for Axon, written a line for each operation."""

import re

from npuc.dialects import dfg
from npuc.dialects.structure import container_of
from npuc.dialects.text import parse_module
from npuc.isa.strides import format_strides
from npuc.passes.target import target_of

POOL = "max_pool<size = [3, 3], padding = [1, 1, 1, 1]>"
MUL = "mul<input_zeros = [0, 0], multiplier = [1073741824, 1]>"
AXON = target_of(container_of(parse_module('dfg.model "axon" do {\n}'), dfg.ModelOp))


def tensor(*shape, strides=None):
    sizes = "x".join(map(str, shape))
    return (
        f"tensor<{sizes}xi8, #dfg.strides<{format_strides(strides or AXON.layout(shape, 'int8'))}>>"
    )


IMAGE = tensor(1, 8, 8, 1)
"""64 bytes, in rows of 8."""


def stored(memory="interlayer", type=IMAGE, **fields):
    pairs = "".join(f", {key} = {value}" for key, value in fields.items())
    return f'{{memory = "{memory}"{pairs}}} : {type}'


def port(name, **fields):
    return f'%{name} = dfg.input "{name}" {stored(**fields)}'


def kernel(name, call, *operands, **fields):
    return f"%{name} = dfg.kernel {call} {', '.join(f'%{x}' for x in operands)} {stored(**fields)}"


def region(*lines, device="npu", **results):
    """Each keyword names a result, and gives the value inside that it yields."""
    types = {m[1]: m[2] for x in lines if (m := re.match(r"%(\w+) = .* : (tensor<.*)", x))}
    names, values = (", ".join(f"%{x}" for x in xs) for xs in (results, results.values()))
    head = (
        f'{names} = dfg.region "{device}" : {", ".join(types[x] for x in results.values())} do {{'
    )
    return "\n".join([head, *lines, f"dfg.yield {values}", "}"])


def model(*lines, outputs="y"):
    """Each letter of `outputs` names one."""
    ends = [f'dfg.output "{name}" %{name}' for name in outputs]
    module = parse_module("\n".join(['dfg.model "axon" do {', *lines, *ends, "}"]))
    module.verify()
    return module
