"""One program as C definitions, for runtime/c/include/npuc_axon.h."""

from collections.abc import Sequence
from math import floor, log2, prod

from ...isa.enf import code_sections
from ...isa.instructions import written_instructions
from ...isa.program import Port, Program
from ...isa.strides import pitch
from ...isa.views import ITEM_BYTES, align
from ...kernels import Array, build_kernel
from ...kernels.convolution import Conv, DepthwiseConv
from ...planning.placement.in_place import held_bytes
from ...runtime.c import kernels_of
from .c_text import braces, byte_array, string

MEMORIES = ("interlayer", "nvm", "persistent")
"""In the order in which the runtime numbers them."""
FORMAT_VERSION = 2
"""Of the header, as NPUC_AXON_RUNTIME in npuc_axon.h."""
_INTERFACE = "0x010400"
"""The version of the vendor's interface that the runtime follows."""


def _sizes(port: Port) -> tuple[int, int, int]:
    """Height, width and channels. Only an image has channels, and any batch adds to its height."""
    shape = port.shape
    if len(shape) == 4:
        return shape[0] * shape[1], shape[2], shape[3]
    return prod(shape[:-1]), prod(shape[-1:]), 1


def _scaling(factor: float, bits: int, most_shift: int) -> tuple[int, int]:
    """A multiplier below `2**bits`, and a shift."""
    shift = max(min(bits - 1 - floor(log2(factor)), most_shift), 0)
    multiplier = min(round(factor * 2**shift), (1 << 32) - 1)
    while shift and multiplier and multiplier % 2 == 0:
        multiplier, shift = multiplier // 2, shift - 1
    return multiplier, shift


def _quantising(port: Port) -> tuple[int, int]:
    """Applications multiply in 32 bits, which must hold a code that is shifted up."""
    return _scaling(1 / (port.scale or 1), 31, 31 - 8 * ITEM_BYTES[port.dtype])


def _dequantising(port: Port) -> tuple[int, int]:
    return _scaling(port.scale or 1, 15 if port.dtype == "int16" else 23, 30)


class ModelSource:
    def __init__(self, name: str, program: Program, transposed: bool, dedicated_psum: bool) -> None:
        self.name, self.program, self.transposed = name, program, transposed
        self.sections = code_sections(program)
        self.sizes = dict.fromkeys(MEMORIES, 0) | {x.memory: x.size for x in program.footprints}
        self.psum_bytes = self._held_bytes() if dedicated_psum else 0
        self.output_bytes = sum(align(port.view.bytes, 4) for port in program.outputs)
        commands = b"".join(self.sections)
        self.commands = commands + bytes(-len(commands) % 4)
        self.flash_bytes = self.sizes["nvm"] + len(self.commands)

    def packed(self, ports: Sequence[Port], arrays: Sequence[Array]) -> bytes:
        """As the application passes them: channel planes, each tensor on a 4-byte boundary."""
        data = b""
        for port, array in zip(ports, arrays, strict=True):
            order = (2, 1, 0) if self._turns(port) else (2, 0, 1)
            data += bytes(-len(data) % 4) + array.reshape(_sizes(port)).transpose(order).tobytes()
        return data

    def definitions(self, title: str, labels: Sequence[str] = (), is_layer: bool = False) -> str:
        name, program, macro = self.name, self.program, f"NRF_AXON_MODEL_{self.name.upper()}"
        constants = bytearray(self.sizes["nvm"])
        for _, address, data in program.segments:
            constants[address : address + len(data)] = data
        ports = ",\n    ".join(map(self._port, (*program.inputs, *program.outputs)))
        kernels = [f"npuc_kernel_{kernel}" for kernel in kernels_of(program)]
        listed = braces([*(f"&{kernel}" for kernel in kernels), "NULL"])
        lines = [
            byte_array(f"const uint8_t axon_model_const_{name}", bytes(constants)),
            byte_array(f"const uint8_t cmd_buffer_{name}", self.commands),
            f"const npuc_axon_port ports_{name}[] = {{\n    {ports},\n}};",
            *(f"extern const npuc_kernel {kernel};" for kernel in kernels),
            f"const npuc_kernel *const kernels_{name}[] = {listed};",
        ]
        first, *extras = (self._tensor(port, _dequantising(port)) for port in program.outputs)
        inputs = (braces([*self._tensor(x, _quantising(x)), "true"]) for x in program.inputs[:2])
        starts = [sum(map(len, self.sections[:number])) for number in range(3)]
        code = (
            f"{{cmd_buffer_{name} + {at}, {len(x)}}}"
            for at, x in zip(starts, self.sections, strict=True)
        )
        outputs = "ptr", "dimensions", "stride", "dequant_mult", "dequant_round", "dequant_zp"
        fields: dict[str, object] = {
            "compiler_version": _INTERFACE,
            "min_driver_version_required": _INTERFACE,
            "model_name": string(title),
            "is_layer_model": str(is_layer).lower(),
            "inputs": f"{{{', '.join(inputs) or braces(['.ptr = NULL'])}}}",
            "input_cnt": len(program.inputs),
            **{f"output_{key}": value for key, value in zip(outputs, first, strict=True)},
            "interlayer_buffer_needed": self.sizes["interlayer"],
            "psum_buffer_needed": self.psum_bytes,
            "cmd_buffer_ptr": f"cmd_buffer_{name}",
            "cmd_buffer_len": len(self.commands) // 4,
            "model_const_ptr": f"axon_model_const_{name}",
            "model_const_size": len(constants),
            "kernels": f"kernels_{name}",
            "program": braces([FORMAT_VERSION, *code, f"ports_{name}"]),
        }
        if labels:
            lines.append(f"const char *labels_{name}[] = {braces(map(string, labels))};")
            fields |= {"labels": f"labels_{name}", "label_cnt": len(labels)}
        if extras:
            kind = "nrf_axon_compiled_model_output_s"
            lines.append(f"const {kind} extra_outputs_{name}[] = {braces(map(braces, extras))};")
            fields |= {"extra_outputs": f"extra_outputs_{name}", "extra_output_cnt": len(extras)}
        if state := self.sizes["persistent"]:
            lines.append(f"uint8_t persistent_vars_{name}[{state}];")
            fields["persistent_vars"] = braces([f"persistent_vars_{name}", state, "NULL", 0])
        members = [f"    .{key} = {value}," for key, value in fields.items()]
        if not is_layer:
            wanted = "#if NRF_AXON_MODEL_ALLOCATE_PACKED_OUTPUT_BUFFER"
            buffer = f"uint32_t packed_output_{name}[{macro}_PACKED_OUTPUT_SIZE / 4];"
            lines += wanted, buffer, "#endif"
            members += wanted, f"    .packed_output_buf = (int8_t *)packed_output_{name},", "#endif"
        return "\n".join(
            [*lines, f"const nrf_axon_nn_compiled_model_s model_{name} = {{", *members, "};"]
        )

    def _turns(self, port: Port) -> bool:
        return self.transposed and len(port.shape) > 2

    def _port(self, port: Port) -> str:
        view = port.view
        sizes = len(view.shape), braces(view.shape), braces(view.strides)
        layout = view.address, f"NPUC_{view.dtype.upper()}", *sizes
        turns = str(self._turns(port)).lower()
        return braces([MEMORIES.index(view.memory), braces(layout), *_sizes(port), turns])

    def has_pointer(self, port: Port) -> bool:
        """Whether it lies in the buffer as an application that works in place expects."""
        return self._tensor(port, (1, 0))[0] != "NULL"

    def _tensor(self, port: Port, scaling: tuple[int, int]) -> list[object]:
        """The fields that an input and an output share, in their order."""
        view, item = port.view, ITEM_BYTES[port.dtype]
        height, width, channels = _sizes(port)
        # From one element to the next along each of the three, if the view has the port's axes.
        pitches = tuple(map(pitch, view.strides))
        steps = pitches[1:] if len(view.shape) == 4 else (0, 0, *pitches[-2:], 0)[-3:]
        if self._turns(port):
            height, width, steps = width, height, (steps[1], steps[0], steps[2])
        stride = steps[0] if height > 1 and steps[0] >= width * item else align(width * item, 4)
        planar = zip((height, width, channels), steps, (stride, item, height * stride), strict=True)
        same_axes = _sizes(port) == _sizes(port._replace(shape=view.shape))
        direct = view.memory == MEMORIES[0] and same_axes
        direct &= all(size == 1 or step == wanted for size, step, wanted in planar)
        pointer = f"(int8_t *)nrf_axon_interlayer_buffer + {view.address}" if direct else "NULL"
        return [pointer, braces([height, width, channels, item]), stride, *scaling, port.zero_point]

    def _held_bytes(self) -> int:
        """The most that the executor keeps of the input of a convolution in place."""
        most = 0
        for item in written_instructions(self.program.run):
            if isinstance(kernel := build_kernel(*item.call), Conv | DepthwiseConv):
                x, y = item.inputs[0], item.outputs[0]
                if x[:2] == y[:2] and not x.ring and not y.ring:
                    most = max(most, held_bytes(1, kernel, item.inputs, y))
        return most
