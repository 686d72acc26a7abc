"""A container as text: its operators, and each command of each section."""

from collections.abc import Iterator, Mapping

from ....isa.disassembler import describe_view
from ....support.errors import NpucError
from ....support.text import count, dimensions, printable
from ..stream import fields
from ..stream.commands import REGISTERS, Command, signed, unpack_payload
from ..stream.decoding import Work, decode_stream
from .arena import UNPLANNED
from .file import Container, Section
from .layers import group_stream


def list_container(container: Container) -> str:
    lines = [f"arena: {container.arena.size:,} bytes"]
    lines.append(f"constants of the NPU: {container.constants.size:,} bytes")
    for kind, numbers in (("input", container.main.inputs), ("output", container.main.outputs)):
        lines += [f"{kind} {_tensor(container, 0, number)}" for number in numbers]
    for index, subgraph in enumerate(container.model.subgraphs):
        lines += ["", f"subgraph {index}"] * bool(index)
        for position, operator in enumerate(subgraph.operators):
            lines += ["", f"operator {position}: {operator.name}"]
            for side, numbers in (("in ", operator.inputs), ("out", operator.outputs)):
                lines += [f"  {side} {_tensor(container, index, n)}" for n in numbers if n >= 0]
            if index == 0 and position in container.sections:
                lines += _section(container, container.sections[position])
    return "".join(f"{printable(line)}\n" for line in lines)


def _tensor(container: Container, subgraph: int, number: int) -> str:
    tensor = container.model.subgraphs[subgraph].tensors[number]
    offset = container.arena.plan[subgraph][number]
    place = "placed by TFLite Micro" if offset == UNPLANNED else f"arena@{offset:#x}"
    place = "constant" if tensor.data else f"variable, {place}" if tensor.variable else place
    return f"{tensor.name or f'#{number}'}: {tensor.dtype}[{dimensions(tensor.shape)}] {place}"


def _section(container: Container, section: Section) -> Iterator[str]:
    try:
        chip, commands = unpack_payload(bytes(section.payload))
    except NpucError as error:
        raise NpucError(f"{section.title}: {error}") from None
    yield f"  {chip.target}, {count(len(commands), 'command')}, each after its position in words"
    for number, region in enumerate(section.regions):
        yield f"  region {number}: {region.memory}@{region.address:#x}, {region.size:,} bytes"
    try:
        stream = decode_stream(bytes(section.payload), section.regions)[1]
    except NpucError as error:
        stream = []
        yield f"  ; its operations cannot be decoded: {error}"
    started = {
        work.command.position: (work, name)
        for work, name in zip(stream, _layer_names(container, section, stream), strict=True)
    }
    for command in commands:
        yield f"  {command.position:7}  {command.name:17} {_value(command)}".rstrip()
        if command.position in started:
            work, name = started[command.position]
            yield f"           ; {name}: {_operation(work)}"


def _layer_names(container: Container, section: Section, stream: list[Work]) -> list[str]:
    if description := container.description:
        owners = description.owners[section.position : section.position + 1]
        if owners and len(owners[0]) == len(stream) and description.layers:
            return [description.layers[number].name for number in owners[0]]
    return [f"{group.operator} ({group.shape})" for group in group_stream(stream)]


def _operation(work: Work) -> str:
    parameters = ", ".join(f"{name}={value}" for name, value in work.kernel.parameters())
    inputs, outputs = (", ".join(map(describe_view, x)) for x in (work.inputs, work.outputs))
    return f"{work.kernel.name.removeprefix('ethos_u.')}({parameters}) {inputs} -> {outputs}"


def _name(options: tuple[object, ...], number: int) -> str:
    chosen = options[number] if number < len(options) else None
    return f"reserved value {number}" if chosen is None else str(chosen or "none")


_CHOICES: Mapping[str, tuple[object, ...]] = {
    "POOL": fields.POOL_MODES,
    "ELEMENTWISE": fields.ELEMENTWISE_MODES,
    "IFM_UPSCALE": fields.UPSCALINGS,
    "ACC_FORMAT": tuple(f"{bits} bits" for bits in fields.ACCUMULATOR_BITS),
}


def _value(command: Command) -> str:
    name, value = command.name, command.value
    if name in _CHOICES:
        return _name(_CHOICES[name], value)
    if name not in REGISTERS:
        return str(value) if name.endswith("_WAIT") else ""
    if meaning := _fields(name, value):
        return f"{value:#06x}  {', '.join(meaning)}"
    if name.endswith("_SCALE"):
        return f"{value & 0xFFFFFFFF} >> {value >> 32}"
    if "BASE" in name or name in ("DMA0_SRC", "DMA0_DST"):
        return f"{value:#x}"
    if name.endswith(("ZERO_POINT", "_MIN", "_MAX", "_SCALAR")):
        return str(signed(value, 16))
    return str(signed(value, 32) if "_STRIDE_" in name else value)


def _fields(name: str, bits: int) -> list[str]:
    """Of a register that packs several."""
    if name.endswith("_PRECISION"):
        output = name == "OFM_PRECISION"
        return [
            _name(fields.TYPES, fields.type_number(name, bits)),
            "NHCWB16" if bits & fields.NHCWB16 else "NHWC",
            *["global scale"] * bool(output and bits & fields.GLOBAL_SCALE),
            *[f"rescales {_name(fields.RESCALED_OPERANDS, bits >> 8 & 3)}"]
            * bool(not output and bits >> 8 & 3),
            f"rounding {_name(fields.ROUNDINGS, bits >> 14)}",
        ]
    if name == "KERNEL_STRIDE":
        stride, dilation, part_kernel = fields.unpack_kernel_stride(bits)
        order = "part-kernel order" if part_kernel else "depth-first order"
        return [f"stride {dimensions(stride)}", f"dilation {dimensions(dilation)}", order]
    if name == "ACTIVATION":
        slot = (bits & 31) - fields.FIRST_TABLE
        function = f"table {slot}" if slot >= 0 else _name(fields.ACTIVATIONS, bits & 31)
        return [function, *[f"clip {_name(fields.CLIP_TYPES, bits >> 12)}"] * bool(bits >> 12)]
    if name == "IFM2_BROADCAST":
        flags = {1 << n: axis.lower() for n, axis in enumerate(fields.AXES)}
        flags |= {fields.SWAPPED: "swapped", fields.SCALAR: "scalar"}
        return [flag for bit, flag in flags.items() if bits & bit] or ["none"]
    return ["SHRAM"] if name.endswith("_REGION") and bits & fields.SHRAM else []
