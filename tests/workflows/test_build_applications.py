"""Programs written as Nordic's applications are: its test calls, C++, and a Zephyr project."""

import re

import numpy as np
import pytest

from helpers.c_programs import STRICT, objects, run_embedded, succeed
from helpers.paths import ROOT, command, shared
from helpers.reference import invoke, litert
from helpers.tflite_models import Model, random_codes, weighted_layer
from helpers.workspaces import variants
from npuc.planning.placement.in_place import MOST_DENSE_INPUTS
from npuc.runtime.c import SOURCES

TEST_CALLS = SOURCES / "test/infer_test.c", SOURCES / "platform/platform.c"
INFERENCE_TEST = """
#include <axon/nrf_axon_platform.h>
#include <axon/nrf_axon_stringization.h>
#include <drivers/axon/nrf_axon_nn_infer_test.h>

#define NAME m
#include STRINGIZE_3_CONCAT(nrf_axon_model_, NAME, _.h)
#include STRINGIZE_3_CONCAT(nrf_axon_model_, NAME, _test_vectors_.h)
#include STRINGIZE_3_CONCAT(nrf_axon_model_, NAME, _layers_.h)
#define COUNT(array) (uint16_t)(sizeof array / sizeof *array)

int main(void)
{
    const nrf_axon_nn_compiled_model_s *models[] = {&model_m};
    const nrf_axon_nn_compiled_model_layer_s **layers[] = {model_m_layer_list};
    uint16_t counts[] = {COUNT(model_m_layer_list)};
    nrf_axon_nn_model_test_info_s info;
    int result;
    nrf_axon_nn_populate_model_test_info_s(
        &info, STRINGIZE_2_CONCAT(of_, NAME), (const int8_t **)m_input_test_vectors,
        (const int8_t **)m_expected_output_vectors, COUNT(m_input_test_vectors),
        (const int8_t **)m_layer_expected_output_vectors, COUNT(m_layer_expected_output_vectors));
    result = nrf_axon_nn_run_test_vectors(models, NULL, 1, layers, counts, &info);
    nrf_axon_platform_printf("returned %d\\n", result);
    return 0;
}
"""
WITH_LAYERS = "-DAXON_LAYER_TEST_VECTORS=1"


@pytest.fixture
def folder(tmp_path):
    """Five layers, one of which has three inputs, and two outputs. There are three vectors."""
    m, rng, folder = Model(), np.random.default_rng(0), tmp_path
    x = m.input((1, 3, 5, 2), "int8", 0.05, 3)
    pools = [m.pool("MAX_POOL_2D", x, size, (1, 1), 0) for size in ((2, 2), (3, 3))]
    joined = m.op("CONCATENATION", [*pools, x], m.like(x, (1, 3, 5, 6)), "Concatenation", axis=3)
    outputs = [weighted_layer(m, rng, joined, kind, 3) for kind in ("conv", "dense")]
    data = {"test_data": random_codes(rng, (3, 3, 5, 2), "int8"), "header_file_test_vector_cnt": 3}
    variants(folder, tflite_model=m.build(*outputs), classification_labels=["a"] * 45, **data)
    (folder / "main.c").write_text(INFERENCE_TEST)
    return folder


def counts(printed):
    """The cases announced, passed and failed, and what the call returned."""
    pattern = rb"of_m\tCASE COUNT\t(\d+).*PASS COUNT\t(\d+)\tFAIL COUNT\t(\d+)\nreturned (\S+)"
    return tuple(map(int, re.search(pattern, printed, re.DOTALL).groups()))


def run_test(folder, *flags, interlayer=1000):
    return run_embedded(folder / "main.c", folder, interlayer, *TEST_CALLS, *flags)


def test_the_test_calls_run_the_vectors_and_the_chosen_layers(folder):
    assert counts(run_test(folder, WITH_LAYERS)) == (8, 8, 0, 0)
    some = "-DAXON_LAYER_TEST_START_LAYER=2", "-DAXON_LAYER_TEST_STOP_LAYER=3"
    own_buffer = "-DNRF_AXON_MODEL_ALLOCATE_PACKED_OUTPUT_BUFFER=1"
    assert counts(run_test(folder, WITH_LAYERS, *some, own_buffer)) == (5, 5, 0, 0)
    assert counts(printed := run_test(folder, "-DAXON_MINIMUM_TEST_VECTORS=1")) == (6, 1, 5, -1)
    assert b"define AXON_LAYER_TEST_VECTORS" in printed


def test_the_test_calls_find_a_wrong_last_byte(folder):
    header = folder / "outputs/nrf_axon_model_m_test_vectors_.h"
    arrays = r"(m_(?:expected_output_vector_[01]|layer_values_4)\[\d+\] = \{[^}]*),\n\}"
    header.write_text(re.sub(arrays, r"\1 ^ 1}", header.read_text()))
    assert counts(printed := run_test(folder, WITH_LAYERS)) == (8, 5, 3, -1)
    assert printed.count(b"m: output 1 differs, first at byte 2 of 3") == 2


def test_the_layers_of_a_streaming_model_get_their_state(tmp_path):
    data = random_codes(np.random.default_rng(0), (2, 3, 40), "int8")
    model = shared("models/wakeword_stream_int8.tflite")
    variants(tmp_path, tflite_model=model, test_data=data, header_file_test_vector_cnt=2)
    (tmp_path / "main.c").write_text(INFERENCE_TEST)
    announced, passed, *rest = counts(run_test(tmp_path, WITH_LAYERS, interlayer=40_000))
    assert announced == passed > 30 and rest == [0, 0]


@pytest.mark.parametrize("compiler", ["g++ -std=c++17", "g++ -std=c++20 -Wpedantic"])
def test_the_headers_compile_as_cxx_and_link_with_c(compiler, folder):
    flags = *STRICT[1:], "-Ioutputs", WITH_LAYERS
    succeed(*compiler.split(), *flags, "-x", "c++", "-c", "main.c", cwd=folder)
    (folder / "other.c").write_text(
        '#include "npuc_axon.h"\nextern const nrf_axon_nn_compiled_model_s model_m;\n'
        "const void *seen_from_c = &model_m;\n"
    )
    parts = SOURCES / "embedded/npuc_axon.c", *TEST_CALLS, *objects().glob("executor/*.o")
    succeed("gcc", *STRICT, "-fsanitize=address,undefined", "main.o", "other.c", *parts, cwd=folder)
    assert counts(succeed(folder / "a.out").stdout) == (8, 8, 0, 0)


def test_the_written_runtime_is_a_module_for_a_stand_in_of_zephyr(folder):
    assert command("npuc", "c-runtime", folder / "c").returncode == 0
    assert {x.name for x in folder.glob("c/zephyr/*")} >= {"Kconfig", "module.yml"}
    (folder / "prj.conf").write_text(
        "CONFIG_NRF_AXON=y\nCONFIG_NRF_AXON_INTERLAYER_BUFFER_SIZE=999\nCONFIG_MAIN_STACK_SIZE=2048\n"
    )
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nfind_package(Zephyr REQUIRED)\nproject(mine C)\n"
        "target_sources(app PRIVATE main.c)\nzephyr_include_directories(outputs)\n"
        "zephyr_compile_definitions(AXON_LAYER_TEST_VECTORS=1)\n"
    )
    options = f"-DZephyr_DIR={ROOT}/benchmarks/nordic/zephyr", f"-DCONF_FILE={folder}/prj.conf"
    told = succeed("cmake", "-B", "b", *options, f"-DZEPHYR_EXTRA_MODULES={folder}/c", cwd=folder)
    assert b"CONFIG_MAIN_STACK_SIZE is 2048" in b" ".join(told.stderr.split())
    succeed("cmake", "--build", "b", cwd=folder)
    assert counts(succeed(folder / "b/app").stdout) == (8, 8, 0, 0)
    assert re.search(rb"0*3e8 B nrf_axon_interlayer", succeed("nm", "-S", folder / "b/app").stdout)


AT_THE_POINTER = """
#include <stdio.h>
#include <string.h>
#include "nrf_axon_model_m_.h"

int main(void)
{
    static const int8_t given[] = {GIVEN};
    int8_t got[NRF_AXON_MODEL_M_PACKED_OUTPUT_SIZE];
    const nrf_axon_nn_compiled_model_input_s *in = &model_m.inputs[model_m.external_input_ndx];
    printf("%u %u %u %u\\n", in->dimensions.height, in->dimensions.width,
           in->dimensions.channel_cnt, in->stride);
    for (int way = 0; way < 3; way++) {
        if (way == 0) memcpy(in->ptr, given, sizeof given);
        if (way == 1 && nrf_axon_nn_populate_input_vector(&model_m, given)) return 1;
        if (nrf_axon_nn_model_infer_sync(&model_m, way == 2 ? given : NULL, got)) return 1;
        fwrite(got, npuc_axon_output_size(&model_m, 0), 1, stdout);
    }
    return 0;
}
"""


def assert_takes_planes(folder, m, y, described, order, **settings):
    """`order` turns the input's axes into the application's. Gives the buffer's size."""
    interpreter = litert(model := m.build(y))
    (result,) = variants(folder, tflite_model=model, **settings)
    x = random_codes(np.random.default_rng(1), interpreter.get_input_details()[0]["shape"], "int8")
    given = ",".join(map(str, x.transpose(order).flat))
    (folder / "main.c").write_text(AT_THE_POINTER.replace("GIVEN", given))
    line, _, got = run_embedded(folder / "main.c", folder, result.interlayer_bytes).partition(b"\n")
    assert line.decode() == described
    assert got == 3 * invoke(interpreter, [x])[0].tobytes()
    return result.interlayer_bytes


@pytest.mark.parametrize(
    ("shape", "image", "described", "order", "transposed"),
    [
        ((1, 3, 5, 2), None, "3 5 2 5", (0, 3, 1, 2), False),
        ((1, 3, 5, 2), None, "5 3 2 3", (0, 3, 2, 1), True),
        ((1, 3, 7), (1, 1, 3, 7), "1 3 7 3", (2, 0, 1), False),
        ((1, 3, 7), (1, 3, 1, 7), "1 3 7 3", (2, 0, 1), False),
        ((1, 3, 7), (1, 3, 1, 7), "3 1 7 1", (2, 1, 0), True),
        ((1, 1, 7), (1, 1, 1, 7), "1 1 7 1", (2, 0, 1), False),
    ],
)
def test_an_input_is_packed_at_its_pointer(shape, image, described, order, transposed, tmp_path):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input(shape, "int8", 0.05, 3)
    if image:
        x = m.op("RESHAPE", [x, m.integers(image)], m.like(x, image))
    y = weighted_layer(m, rng, weighted_layer(m, rng, x, "conv", 4, (2, 2)), "dense", 8)
    assert_takes_planes(tmp_path, m, y, described, order, transpose_kernel=transposed)


@pytest.mark.parametrize(
    ("width", "tensors"), [(16, 1), (MOST_DENSE_INPUTS, 1), (MOST_DENSE_INPUTS + 4, 2)]
)
def test_a_small_dense_layer_overwrites_its_input(width, tensors, tmp_path):
    m, rng = Model(), np.random.default_rng(0)
    y = weighted_layer(m, rng, m.input((1, width), "int8", 0.05, 3), "dense", width)
    size = assert_takes_planes(tmp_path, m, y, f"1 {width} 1 {width}", (0, 1))
    assert size == tensors * width
