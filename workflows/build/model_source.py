"""One program as C definitions, for runtime/c/include/npuc_axon.h."""

from collections.abc import Sequence
from itertools import accumulate
from math import floor, log2

from ...isa.enf import code_sections
from ...isa.instructions import written_instructions
from ...isa.program import Port, Program
from ...isa.views import ITEM_BYTES, align, extent
from ...kernels import Array, build_kernel
from ...kernels.convolution import Conv, DepthwiseConv
from ...planning.placement.in_place import held_bytes
from ...runtime.c import kernels_of
from .c_text import braces, byte_array, string
from .planes import Planes, Rows

MEMORIES = ("interlayer", "nvm", "persistent")
"""In the order in which the runtime numbers them."""
FORMAT_VERSION = 3
"""Of the header, as NPUC_AXON_RUNTIME in npuc_axon.h."""
_INTERFACE = "0x010400"
"""The version of the vendor's interface that the runtime follows."""
_IF_ALLOCATING = "#if NRF_AXON_MODEL_ALLOCATE_PACKED_OUTPUT_BUFFER"
_NO_INPUT = "{NULL, {0, 0, 0, 0}, 0, 0, 0, 0, false}"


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
        *self.output_offsets, self.output_bytes = accumulate(
            (align(port.view.bytes, 4) for port in program.outputs), initial=0
        )
        commands = b"".join(self.sections)
        self.commands = commands + bytes(-len(commands) % 4)
        self.flash_bytes = self.sizes["nvm"] + len(self.commands)

    def packed(self, ports: Sequence[Port], arrays: Sequence[Array]) -> bytes:
        """As the application passes them: channel planes, each tensor on a 4-byte boundary."""
        data = b""
        for port, array in zip(ports, arrays, strict=True):
            data += bytes(-len(data) % 4) + self._planes(port).arrange(array).tobytes()
        return data

    def has_pointer(self, port: Port) -> bool:
        """Whether it lies in the buffer as an application that works in place expects."""
        return bool(self._input_rows(port)) or self._stride(port) is not None

    def definitions(self, title: str, labels: Sequence[str] = ()) -> str:
        name = self.name
        arrays, members = self.parts(title, labels, is_layer=False)
        size = f"NRF_AXON_MODEL_{name.upper()}_PACKED_OUTPUT_SIZE"
        declaration = f"const nrf_axon_nn_compiled_model_s model_{name}"
        return "\n".join(
            [
                *arrays,
                f"{_IF_ALLOCATING}\nuint32_t packed_output_{name}[{size} / 4];\n#endif",
                f"extern {declaration}; /* Else C++ would hide it from other files. */",
                f"{declaration} = {members};",
            ]
        )

    def parts(self, title: str, labels: Sequence[str], is_layer: bool) -> tuple[list[str], str]:
        """What the model's structure points to, and the structure's initialiser.

        That has every member, in the order of their declaration, which C++ requires.
        """
        name, program = self.name, self.program
        constants = bytearray(self.sizes["nvm"])
        for _, address, data in program.segments:
            constants[address : address + len(data)] = data
        # As with the vendor's tool, only a whole model takes its input packed.
        rows = [None if is_layer else self._input_rows(port) for port in program.inputs]
        given = list(zip(program.inputs, rows, strict=True))
        ports = [self._port(port, bool(x)) for port, x in given]
        ports += (self._port(port, False) for port in program.outputs)
        kernels = [f"npuc_kernel_{kernel}" for kernel in kernels_of(program)]
        listed = braces([*(f"&{kernel}" for kernel in kernels), "NULL"])
        lines = [
            byte_array(f"const uint8_t axon_model_const_{name}", bytes(constants)),
            byte_array(f"const uint8_t cmd_buffer_{name}", self.commands),
            f"const npuc_axon_port ports_{name}[] = {{",
            *(f"    {port}," for port in ports),
            "};",
            *(f"extern const npuc_kernel {kernel};" for kernel in kernels),
            f"const npuc_kernel *const kernels_{name}[] = {listed};",
        ]
        first, *extras = (self._tensor(x, _dequantising(x), False) for x in program.outputs)
        inputs = [
            braces([*self._tensor(port, _quantising(port), bool(x)), "true"]) for port, x in given
        ]
        padding = [
            f"    npuc_axon_pad_rows({port.view.address}, {x.rows}, {x.length}, {x.stride});"
            for port, x in given
            if x and x.rows > 1
        ]
        if padding:
            lines += f"static void pad_inputs_{name}(void)", "{", *padding, "}"
        if labels:
            lines.append(f"const char *labels_{name}[] = {braces(map(string, labels))};")
        if extras:
            kind = "nrf_axon_compiled_model_output_s"
            lines.append(f"const {kind} extra_outputs_{name}[] = {braces(map(braces, extras))};")
        if state := self.sizes["persistent"]:
            lines.append(f"uint8_t persistent_vars_{name}[{state}];")
        starts = [sum(map(len, self.sections[:number])) for number in range(3)]
        code = (
            f"{{cmd_buffer_{name} + {at}, {len(x)}}}"
            for at, x in zip(starts, self.sections, strict=True)
        )

        def pointer(kind: str, present: object) -> str:
            return f"{kind}_{name}" if present else "NULL"

        outputs = "dimensions", "stride", "dequant_mult", "dequant_round", "dequant_zp"
        fields: dict[str, object] = {
            "compiler_version": _INTERFACE,
            "min_driver_version_required": _INTERFACE,
            "model_name": string(title),
            "labels": pointer("labels", labels),
            "label_cnt": len(labels),
            "is_layer_model": str(is_layer).lower(),
            "inputs": braces(inputs[:2] or [_NO_INPUT]),
            "input_cnt": len(inputs),
            "external_input_ndx": 0,
            "output_ptr": first[0],
            "packed_output_buf": "NULL",
            **{f"output_{key}": value for key, value in zip(outputs, first[1:], strict=True)},
            "extra_output_cnt": len(extras),
            "extra_outputs": pointer("extra_outputs", extras),
            "interlayer_buffer_needed": self.sizes["interlayer"],
            "psum_buffer_needed": self.psum_bytes,
            "cmd_buffer_ptr": f"cmd_buffer_{name}",
            "cmd_buffer_len": len(self.commands) // 4,
            "model_const_ptr": f"axon_model_const_{name}",
            "model_const_size": len(constants),
            "persistent_vars": braces([pointer("persistent_vars", state), state, "NULL", 0]),
            "kernels": f"kernels_{name}",
            "program": braces([FORMAT_VERSION, *code, f"ports_{name}"]),
            "pad_inputs": pointer("pad_inputs", padding),
        }
        members = {key: f"    .{key} = {value}," for key, value in fields.items()}
        if not is_layer:
            buffer = f"    .packed_output_buf = (int8_t *)packed_output_{name},"
            choice = _IF_ALLOCATING, buffer, "#else", members["packed_output_buf"], "#endif"
            members["packed_output_buf"] = "\n".join(choice)
        return lines, "\n".join(["{", *members.values(), "}"])

    def _planes(self, port: Port) -> Planes:
        return Planes.of(port.shape, self.transposed)

    def _stride(self, port: Port) -> int | None:
        view = port.view
        return self._planes(port).stride_in(view) if view.memory == MEMORIES[0] else None

    def _input_rows(self, port: Port) -> Rows | None:
        """How to spread an input that the application leaves packed at its address."""
        view = port.view
        if port not in self.program.inputs or view.memory != MEMORIES[0]:
            return None
        end = view.address + extent(view.shape, view.strides, view.dtype)
        for other in (x.view for x in self.program.inputs if x != port):
            other_end = other.address + extent(other.shape, other.strides, other.dtype)
            if other.memory == view.memory and other.address < end and view.address < other_end:
                return None  # Packed, it could cover a part of the other.
        return self._planes(port).rows_in(view)

    def _port(self, port: Port, packed: bool) -> str:
        view, planes = port.view, self._planes(port)
        shape, strides = view.shape, view.strides
        if packed:
            shape, strides = (1, *planes.sizes), planes.packed_strides(ITEM_BYTES[port.dtype])
        sizes = len(shape), braces(shape), braces(strides)
        layout = view.address, f"NPUC_{view.dtype.upper()}", *sizes
        turns = str(planes.transposed).lower()
        return braces([MEMORIES.index(view.memory), braces(layout), *planes.sizes, turns])

    def _tensor(self, port: Port, scaling: tuple[int, int], packed: bool) -> list[object]:
        """The fields that an input and an output share, in their order."""
        item = ITEM_BYTES[port.dtype]
        height, width, channels = self._planes(port).dimensions
        stride = width * item if packed else self._stride(port)
        pointer = f"(int8_t *)nrf_axon_interlayer_buffer + {port.view.address}"
        return [
            "NULL" if stride is None else pointer,
            braces([height, width, channels, item]),
            align(width * item, 4) if stride is None else stride,
            *scaling,
            port.zero_point,
        ]

    def _held_bytes(self) -> int:
        """The most that the executor keeps of the input of a convolution in place."""
        most = 0
        for item in written_instructions(self.program.run):
            if isinstance(kernel := build_kernel(*item.call), Conv | DepthwiseConv):
                x, y = item.inputs[0], item.outputs[0]
                if x[:2] == y[:2] and not x.ring and not y.ring:
                    most = max(most, held_bytes(1, kernel, item.inputs, y))
        return most
