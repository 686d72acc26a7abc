"""The three headers of a variant: the model, its test vectors, and its layers."""

from collections.abc import Sequence

from ...support.text import short_name
from .c_text import braces, byte_array
from .model_source import FORMAT_VERSION, ModelSource

MARK = "Written by npuc build."
_FOREIGN = (
    "This model was compiled by npuc. Its commands are not the chip's, so it runs only on npuc's "
    "C runtime (see npuc c-runtime), and not on Nordic's driver."
)
_TOO_OLD = "This model needs a newer C runtime: run npuc c-runtime FOLDER --force."
_LAYER_LIMITS = "\n".join(
    f"#ifndef AXON_LAYER_TEST_{end}_LAYER\n#define AXON_LAYER_TEST_{end}_LAYER {value}\n#endif"
    for end, value in (("START", 0), ("STOP", 1_000_000))
)


def file_stem(name: str) -> str:
    return f"nrf_axon_model_{name}_"


def _header(guard: str, about: str, *body: str) -> str:
    guard = f"{guard.upper()}H"
    return "\n".join(
        [
            f"/* {about} {MARK} Include it in one C file only. */",
            f"#ifndef {guard}\n#define {guard}\n",
            '#include "drivers/axon/nrf_axon_nn_infer.h"\n',
            f'#ifndef NPUC_AXON_RUNTIME\n#error "{_FOREIGN}"',
            f'#elif NPUC_AXON_RUNTIME < {FORMAT_VERSION}\n#error "{_TOO_OLD}"\n#else\n',
            *body,
            "\n#endif\n#endif\n",
        ]
    )


def model_header(model: ModelSource, labels: Sequence[str]) -> str:
    macro = f"NRF_AXON_MODEL_{model.name.upper()}"
    needs = {"IL": ("INTERLAYER", model.sizes["interlayer"]), "PSUM": ("PSUM", model.psum_bytes)}
    checks = (
        f"#define {macro}_MAX_{short}_BUFFER_USED {size}\n"
        f"#if {macro}_MAX_{short}_BUFFER_USED > NRF_AXON_{long}_BUFFER_SIZE\n"
        f'#error "NRF_AXON_{long}_BUFFER_SIZE must be at least {size} for model_{model.name}"\n'
        "#endif"
        for short, (long, size) in needs.items()
    )
    size = f"#define {macro}_PACKED_OUTPUT_SIZE {model.output_bytes}\n"
    return _header(
        file_stem(model.name), "A model.", *checks, size, model.definitions(model.name, labels)
    )


def _in_range(number: int) -> str:
    return f"#if AXON_LAYER_TEST_START_LAYER <= {number} && {number} <= AXON_LAYER_TEST_STOP_LAYER"


def _by_layer(declaration: str, entries: Sequence[str], last: str) -> str:
    rows = (f"{_in_range(number)}\n    {entry},\n#endif" for number, entry in enumerate(entries))
    return "\n".join([f"{declaration} = {{", *rows, f"    {last}", "};"])


def layers_header(name: str, layers: Sequence[tuple[str, ModelSource]]) -> str:
    models = (
        f"{_in_range(number)}\n"
        f"{source.definitions(f'{number}: {short_name(title, 100)}', is_layer=True)}\n#endif"
        for number, (title, source) in enumerate(layers)
    )
    declaration = f"const nrf_axon_nn_compiled_model_s *const {name}_layer_models[]"
    listing = _by_layer(declaration, [f"&model_{source.name}" for _, source in layers], "NULL")
    about = "Each layer as a model of its own."
    return _header(f"{file_stem(name)}layers_", about, _LAYER_LIMITS, *models, listing)


def vectors_header(
    name: str, vectors: Sequence[tuple[bytes, bytes]], layers: Sequence[tuple[list[bytes], bytes]]
) -> str:
    """`layers` holds each one's inputs and output for the first vector."""
    lines = [_LAYER_LIMITS]
    largest = max(len(output) for _, output in (*vectors, *layers))
    lines.append(f"enum {{ {name}_test_buffer_size = {largest} }};")
    more = "#if !defined(AXON_MINIMUM_TEST_VECTORS) || !AXON_MINIMUM_TEST_VECTORS"
    for side, kind in enumerate(("input_test", "expected_output")):
        names = [f"{name}_{kind}_vector_{number}" for number in range(len(vectors))]
        first, *rest = (
            byte_array(f"const int8_t {x}", pair[side], True)
            for x, pair in zip(names, vectors, strict=True)
        )
        lines += first, more, *rest, "#endif", f"const int8_t *const {name}_{kind}_vectors[] = {{"
        lines += f"    {names[0]},", more, *(f"    {x}," for x in names[1:]), "#endif", "};"
    # One layer's output is mostly the next one's input. A linker drops those that are not used.
    shared = {
        data: f"{name}_layer_values_{n}"
        for n, data in enumerate(dict.fromkeys(x for inputs, y in layers for x in (*inputs, y)))
    }
    lines.append("#if defined(AXON_LAYER_TEST_VECTORS) && AXON_LAYER_TEST_VECTORS")
    lines += (byte_array(f"const int8_t {symbol}", data, True) for data, symbol in shared.items())
    rows = [braces(shared[x] for x in inputs) for inputs, _ in layers]
    widest = max([2, *(len(inputs) for inputs, _ in layers)])
    lines += [
        _by_layer(f"const int8_t *const {name}_layer_input_vectors[][{widest}]", rows, "{NULL}"),
        _by_layer(
            f"const int8_t *const {name}_layer_expected_output_vectors[]",
            [shared[y] for _, y in layers],
            "NULL",
        ),
        "#endif",
    ]
    return _header(
        f"{file_stem(name)}test_vectors_", "Test vectors, to run in order from a reset.", *lines
    )
