"""The three headers of a variant: the model, its test vectors, and its layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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


def _header(guard: str, about: str, *body: str, include: str = "nrf_axon_nn_infer.h") -> str:
    guard = f"{guard.upper()}H"
    return "\n".join(
        [
            f"/* {about} {MARK} Include it in one C file only. */",
            f"#ifndef {guard}\n#define {guard}\n",
            f'#include "drivers/axon/{include}"\n',
            f'#ifndef NPUC_AXON_RUNTIME\n#error "{_FOREIGN}"',
            f'#elif NPUC_AXON_RUNTIME < {FORMAT_VERSION}\n#error "{_TOO_OLD}"\n#else\n',
            '#ifdef __cplusplus\nextern "C" {\n#endif\n',
            *body,
            "\n#ifdef __cplusplus\n}\n#endif",
            "#endif\n#endif\n",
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


class LayerTest(NamedTuple):
    """A layer as a model, and its packed inputs and outputs for the first test vector."""

    title: str
    source: ModelSource
    inputs: list[bytes]
    output: bytes


def vector_headers(
    model: ModelSource, vectors: Sequence[tuple[bytes, bytes]], layers: Sequence[LayerTest]
) -> dict[str, str]:
    """The headers of the test vectors and of the layers, by their files' names."""
    values, sources = _layer_values(vectors[0][0], layers)
    stem = file_stem(model.name)
    largest = max(len(x) for x in (vectors[0][1], *(layer.output for layer in layers)))
    return {
        f"{stem}test_vectors_.h": _header(
            f"{stem}test_vectors_",
            "Test vectors, to run in order from a reset.",
            _LAYER_LIMITS,
            f"enum {{ {model.name}_test_buffer_size = {largest} }};",
            *_model_vectors(model, vectors),
            *_layer_vectors(model.name, values, sources),
        ),
        f"{stem}layers_.h": _header(
            f"{stem}layers_",
            "Each layer as a model of its own.",
            "#define NPUC_AXON_LAYER_LIST 1 /* Formats 1 and 2 have none. */",
            _LAYER_LIMITS,
            *_layer_models(model.name, layers, sources),
            include="nrf_axon_nn_infer_test.h",
        ),
    }


def _layer_values(given: bytes, layers: Sequence[LayerTest]) -> tuple[list[bytes], list[list[int]]]:
    """Each layer's output, then what else layers read, such as state; and each layer's inputs, as
    indices to those. -1 is the model's input."""
    values, sources = [layer.output for layer in layers], list[list[int]]()
    known = {given: -1}
    for number, layer in enumerate(layers):
        for data in layer.inputs:
            if data not in known:
                known[data] = len(values)
                values.append(data)
        sources.append([known[data] for data in layer.inputs])
        known[layer.output] = number
    return values, sources


def _any_tested(numbers: Sequence[int]) -> str:
    tests = (
        f"(AXON_LAYER_TEST_START_LAYER <= {n} && {n} <= AXON_LAYER_TEST_STOP_LAYER)"
        for n in numbers
    )
    return " || ".join(tests)


def _table(declaration: str, entries: Sequence[tuple[str, str]]) -> str:
    """An entry whose condition fails is NULL, so that the others keep their indices."""
    rows = [f"#if {test}\n    {entry},\n#else\n    NULL,\n#endif" for test, entry in entries]
    return "\n".join([f"{declaration}[] = {{", *(rows or ["    NULL,"]), "};"])


def _layer_models(
    name: str, layers: Sequence[LayerTest], sources: Sequence[Sequence[int]]
) -> Iterator[str]:
    kind = "const nrf_axon_nn_compiled_model_layer_s"
    for number, (layer, reads) in enumerate(zip(layers, sources, strict=True)):
        own, title = layer.source.name, f"{number}: {short_name(layer.title, 100)}"
        arrays, base = layer.source.parts(title, (), is_layer=True)
        yield f"#if {_any_tested([number])}"
        yield from arrays
        if later := reads[2:]:
            yield f"const int32_t later_inputs_{own}[] = {braces(later)};"
        members = base, number, *[*reads, -1][:2], 1, 1, f"later_inputs_{own}" if later else "NULL"
        yield f"{kind} model_{own} = {braces(members)};\n#endif"
    entries = [(_any_tested([n]), f"&model_{x.source.name}") for n, x in enumerate(layers)]
    yield _table(f"{kind} *model_{name}_layer_list", entries)


def _model_vectors(model: ModelSource, vectors: Sequence[tuple[bytes, bytes]]) -> Iterator[str]:
    """As in the vendor's header, the list of expected outputs has an entry for each output."""
    more = "#if !defined(AXON_MINIMUM_TEST_VECTORS) || !AXON_MINIMUM_TEST_VECTORS"
    kinds = ("input_test", [0]), ("expected_output", model.output_offsets)
    for side, (kind, offsets) in enumerate(kinds):
        names = [f"{model.name}_{kind}_vector_{number}" for number in range(len(vectors))]
        first, *rest = (
            byte_array(f"const int8_t {x}", pair[side], True)
            for x, pair in zip(names, vectors, strict=True)
        )
        yield from (first, more, *rest, "#endif")
        first, *rest = (
            "   " + "".join(f" {x} + {at}," if at else f" {x}," for at in offsets) for x in names
        )
        yield f"const int8_t *const {model.name}_{kind}_vectors[] = {{"
        yield from (first, more, *rest, "#endif", "};")


def _layer_vectors(
    name: str, values: Sequence[bytes], sources: Sequence[Sequence[int]]
) -> Iterator[str]:
    wanted = "defined(AXON_LAYER_TEST_VECTORS) && AXON_LAYER_TEST_VECTORS"
    entries: list[tuple[str, str]] = []
    for index, data in enumerate(values):
        users = [n for n, reads in enumerate(sources) if n == index or index in reads]
        test, symbol = f"{wanted} && ({_any_tested(users)})", f"{name}_layer_values_{index}"
        yield f"#if {test}\n{byte_array(f'const int8_t {symbol}', data, True)}\n#endif"
        entries.append((test, symbol))
    yield _table(f"const int8_t *const {name}_layer_expected_output_vectors", entries)
