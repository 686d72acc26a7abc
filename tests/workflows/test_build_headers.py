"""The headers of `npuc build`, under real C compilers."""

import csv
import shutil

import numpy as np
import pytest

from helpers.c_programs import EXECUTOR, STRICT, call, run_embedded, succeed
from helpers.paths import DIGITS, FIXTURES, ROOT, command, shared
from helpers.reference import invoke, litert
from helpers.tflite_models import Model, random_codes, weighted_layer
from helpers.workspaces import LABELS, SAMPLES, variants
from npuc.runtime.c import SOURCES
from npuc.workflows.build import build

MODEL_TEST = SOURCES / "test/model_test.c"


def with_vectors(folder, model, count=3, **settings):
    port = litert(model).get_input_details()[0]
    data = random_codes(np.random.default_rng(0), (count, *port["shape"][1:]), "int8")
    settings |= {"test_data": data, "header_file_test_vector_cnt": count}
    return variants(folder, tflite_model=model, **settings)


def application(folder, body, *names):
    includes = "".join(f'#include "nrf_axon_model_{name}_.h"\n' for name in names)
    (folder / "main.c").write_text(f"#include <stdio.h>\n#include <string.h>\n{includes}{body}")
    return folder / "main.c"


@pytest.mark.parametrize(
    "name", ["kws", "ic_resnet8", "vww", "ad", "sww", "wakeword_stream"], ids=str
)
def test_test_vectors_pass_in_a_buffer_of_the_reported_size(name, tmp_path):
    model = shared(f"models/{name}_int8.tflite").read_bytes()
    for result in with_vectors(tmp_path, model, optimize_for=["latency", "memory"]):
        flag = f"-DNPUC_MODEL={result.name}"
        assert run_embedded(MODEL_TEST, tmp_path, result.interlayer_bytes, flag).endswith(b"PASS\n")
    assert "outputs differ from LiteRT's" in (log := (tmp_path / "logs/job.log").read_text())
    assert " by 1" not in log


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("build*")), ids=lambda path: path.name)
def test_stored_headers_run_and_their_file_builds(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    assert run_embedded(MODEL_TEST, tmp_path, 1000, "-DNPUC_MODEL=tiny") == b"PASS\n"
    assert [job.code for job in build(tmp_path / "input.yaml")] == [0]


@pytest.mark.parametrize("abi", ["soft", "hard"])
def test_the_keyword_model_passes_on_a_cortex_m33(abi, tmp_path):
    (result,) = with_vectors(tmp_path, shared("models/kws_int8.tflite").read_bytes())
    board = SOURCES / "test/an505"
    sources = MODEL_TEST, SOURCES / "embedded/npuc_axon.c", board / "board.c", *EXECUTOR
    flags = "-mcpu=cortex-m33", "-mthumb", "-Os", "-ffreestanding", "-nostdlib", "-Ioutputs"
    flags += "-DNPUC_MODEL=m", f"-DNRF_AXON_INTERLAYER_BUFFER_SIZE={result.interlayer_bytes}"
    # This source executes an instruction of the FPU, if there is one, whatever the model needs.
    (tmp_path / "real.c").write_text(
        "volatile float real = 1.5f;\nint __real_main(void);\n"
        "int __wrap_main(void) { return real * real != 2.25f || __real_main(); }\n"
    )
    flags += f"-mfloat-abi={abi}", "real.c", "-Wl,--wrap=main"
    link = "-T", board / "board.ld", "-lgcc", "-o", "kws.elf"
    succeed("arm-none-eabi-gcc", *STRICT, *flags, *sources, *link, cwd=tmp_path)
    machine = "-M", "mps2-an505", "-nographic", "-semihosting", "-nic", "none"
    ran = succeed("qemu-system-arm", *machine, "-kernel", "kws.elf", cwd=tmp_path, input=b"")
    assert b"PASS" in ran.stdout + ran.stderr


def test_the_written_runtime_builds_with_cmake_and_its_test_can_fail(tmp_path):
    with_vectors(tmp_path, DIGITS.read_bytes(), 1)
    assert command("npuc", "c-runtime", tmp_path / "c").returncode == 0
    succeed("cmake", "-S", "c", "-B", "b", f"-DNPUC_OUTPUTS={tmp_path}/outputs", cwd=tmp_path)
    succeed("cmake", "--build", "b", cwd=tmp_path)
    assert b"100% tests passed" in succeed("ctest", cwd=tmp_path / "b").stdout

    header = tmp_path / "outputs/nrf_axon_model_m_test_vectors_.h"
    before, name, after = header.read_text().partition("m_expected_output_vector_0")
    header.write_text(before + name + after.replace("-128", "-127", 1))
    succeed("cmake", "--build", "b", cwd=tmp_path)
    assert call("ctest", cwd=tmp_path / "b").returncode

    (tmp_path / "c/CMakeLists.txt").write_text("mine")
    assert "give --force" in command("npuc", "c-runtime", tmp_path / "c").stderr
    assert (tmp_path / "c/CMakeLists.txt").read_text() == "mine"

    (tmp_path / "c/executor/products.c").write_text("of an earlier runtime")
    assert command("npuc", "c-runtime", tmp_path / "c", "--force").returncode == 0
    assert {x.name for x in tmp_path.glob("c/executor/*.c")} == {x.name for x in EXECUTOR}
    assert (tmp_path / "c/executor/products.c.old").read_text() == "of an earlier runtime"


def test_the_manuals_example_compiles(tmp_path):
    variants(tmp_path, model_name="digits")
    example = (ROOT / "docs/c-runtime.md").read_text().partition("```c\n")[2].partition("```")[0]
    (port,) = litert(DIGITS.read_bytes()).get_input_details()
    codes = np.round(SAMPLES[0] / port["quantization"][0] - 128).astype(int).reshape(-1)
    given = f"static const int8_t image[] = {{{', '.join(map(str, codes))}}};"
    main = 'int main(void) { printf("%d", classify(image)); return 0; }'
    (tmp_path / "main.c").write_text(f"#include <stdio.h>\n{example}{given}\n{main}\n")
    assert int(run_embedded(tmp_path / "main.c", tmp_path, 4096)) == LABELS[0]


CHAINED = """
static int8_t given[] = {GIVEN}, got[2][NRF_AXON_MODEL_M_PACKED_OUTPUT_SIZE];
static nrf_axon_nn_model_async_inference_wrapper_s jobs[2];

static void done(nrf_axon_result_e result, void *next)
{
    if (result) puts("failed");
    if (next) nrf_axon_nn_model_infer_async(next, given + sizeof given / 2, got[1], done, NULL);
}

int main(void)
{
    if (nrf_axon_platform_init() || nrf_axon_nn_model_async_init(jobs, &model_m) ||
        nrf_axon_nn_model_async_init(jobs + 1, &model_m_transposed_kernel) ||
        nrf_axon_nn_model_infer_async(jobs, given, got[0], done, jobs + 1)) return 1;
    return !fwrite(got, sizeof got, 1, stdout);
}
"""


def test_two_models_in_one_program_take_and_give_planes(tmp_path):
    m, rng = Model(), np.random.default_rng(0)
    x = m.input((1, 7, 5, 3), "int8", 0.05, 3)
    y = weighted_layer(m, rng, x, "conv", 6, (3, 2))
    model = m.build(weighted_layer(m, rng, y, "conv", 4, (1, 3), stride=(2, 1)))
    psum = {"conv2d_setting": "inner", "psum_buffer_placement": "dedicated_memory"}
    results = variants(tmp_path, tflite_model=model, transpose_kernel=[False, True], **psum)
    image = random_codes(rng, (1, 7, 5, 3), "int8")
    (expected,) = invoke(litert(model), [image])

    def planes(array):
        return np.concatenate([array[0].transpose(2, 0, 1).flat, array[0].transpose(2, 1, 0).flat])

    body = CHAINED.replace("GIVEN", ",".join(map(str, planes(image))))
    source = application(tmp_path, body, *(x.name for x in results))
    flag = f"-DNRF_AXON_PSUM_BUFFER_SIZE={max(x.psum_bytes for x in results)}"
    got = run_embedded(source, tmp_path, max(x.interlayer_bytes for x in results), flag)
    assert got == planes(expected).tobytes()


def test_a_header_refuses_the_vendors_driver_and_a_small_buffer(tmp_path):
    (result,) = variants(tmp_path)
    source = application(tmp_path, "", "m")
    (theirs := tmp_path / "vendor/drivers/axon").mkdir(parents=True)
    (theirs / "nrf_axon_nn_infer.h").write_text("typedef int nrf_axon_nn_compiled_model_s;\n")
    check = "gcc", "-fsyntax-only", "-Ioutputs", source
    refused = call(*check, "-Ivendor", cwd=tmp_path)
    assert refused.returncode and b"not on Nordic's driver" in refused.stderr
    small = f"-DNRF_AXON_INTERLAYER_BUFFER_SIZE={result.interlayer_bytes - 1}"
    assert b"must be at least" in call(*check, *STRICT, small, cwd=tmp_path).stderr


def test_labels_come_through_c_and_csv_intact(tmp_path):
    names = [
        'say "hi"',
        "*/ x /*",
        "größe 猫",
        "a,b",
        "back\\",
        "??/",
        "two\nlines",
        "%s",
        "é1",
        "'",
    ]
    data = {"test_data": SAMPLES, "test_labels": LABELS}
    (result,) = variants(tmp_path, classification_labels=names, **data)
    body = 'int main(void) { for (int n = 0; n < 10; n++) printf("%s|", model_m.labels[n]); }'
    printed = run_embedded(application(tmp_path, body, "m"), tmp_path, result.interlayer_bytes)
    assert printed.decode().split("|")[:-1] == names
    path = tmp_path / "outputs/nrf_axon_model_m_test_inference_labels_.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert [row["label_name"] for row in csv.DictReader(file)] == [names[n] for n in LABELS]


IN_PLACE = """
int main(void)
{
    const nrf_axon_nn_compiled_model_input_s *in = nrf_axon_nn_model_1st_external_input(&model_m);
    for (uint32_t row = 0; row < 3; row++)
        for (uint32_t n = 0; n < 5; n++) {
            uint32_t product = (uint32_t)(50.25f * (float)(row + n / 2) * (float)in->quant_mult);
            int code = (int)(product >> in->quant_round) + in->quant_zp;
            in->ptr[row * in->stride + n] = (int8_t)code;
        }
    if (nrf_axon_nn_model_infer_sync(&model_m, NULL, NULL)) return 1;
    return !fwrite(model_m.output_ptr, 4, 1, stdout);
}
"""


def test_an_application_quantises_in_32_bits_and_works_in_place(tmp_path):
    m = Model()
    x = m.input((1, 3, 5, 1), "int8", 0.9, -128)
    model = m.build(weighted_layer(m, np.random.default_rng(0), x, "dense", 4))
    (result,) = variants(tmp_path, tflite_model=model)
    reals = 50.25 * (np.arange(3)[:, None] + np.arange(5) // 2)
    codes = (reals // 0.9 - 128).astype("int8").reshape(1, 3, 5, 1)
    got = run_embedded(application(tmp_path, IN_PLACE, "m"), tmp_path, result.interlayer_bytes)
    assert got == invoke(litert(model), [codes])[0].tobytes()
