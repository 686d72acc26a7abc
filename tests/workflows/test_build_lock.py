"""The embedded runtime's lock, under threads and under interrupts."""

import numpy as np
import pytest

from helpers.c_programs import EXECUTOR, STRICT, call, objects, succeed
from helpers.tflite_models import Model, random_codes, weighted_layer
from helpers.workspaces import variants
from npuc.runtime.c import SOURCES

API, BOARD = SOURCES / "embedded/npuc_axon.c", SOURCES / "test/an505"
SETUP = """
#include "nrf_axon_model_m_.h"
#include "nrf_axon_model_m_test_vectors_.h"

static int is_right(const int8_t *got, int vector)
{
    for (size_t n = 0; n < npuc_axon_output_size(&model_m, 0); n++)
        if (got[n] != m_expected_output_vectors[vector][n]) return 0;
    return 1;
}
"""

THREADS = """
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

static void called(nrf_axon_result_e result, void *got)
{
    sched_yield();
    if (!result) nrf_axon_nn_copy_output_to_packed_buffer(&model_m, got);
}

/* Each thread has its own vector, and its own way to use the API. */
static void *work(void *argument)
{
    int way = (int)(intptr_t)argument;
    const int8_t *input = m_input_test_vectors[way];
    nrf_axon_nn_model_async_inference_wrapper_s job;
    intptr_t wrong = nrf_axon_nn_model_async_init(&job, &model_m) != 0;
    for (int round = 0; round < 60; round++) {
        int8_t got[m_test_buffer_size] = {0};
        if (way == 0) nrf_axon_nn_model_infer_sync(&model_m, input, got);
        if (way == 1) nrf_axon_nn_model_infer_async(&job, input, NULL, called, got);
        if (way == 2) npuc_axon_set_input(&model_m, 0, input);
        if (way >= 3) {
            wrong += !nrf_axon_platform_reserve_for_user() || !nrf_axon_platform_reserve_for_user();
            nrf_axon_nn_populate_input_vector(&model_m, input);
        }
        sched_yield();
        if (way == 2 || way == 3) nrf_axon_nn_model_infer_sync(&model_m, NULL, got);
        if (way == 4) called(nrf_axon_nn_model_infer_sync(&model_m, NULL, NULL), got);
        if (way == 0 || way == 4) nrf_axon_platform_free_reservation_from_user();
        wrong += !is_right(got, way);
    }
    return (void *)wrong;
}

int main(void)
{
    pthread_t threads[5];
    intptr_t wrong = 0;
    for (intptr_t n = 0; n < 5; n++) pthread_create(threads + n, NULL, work, (void *)n);
    for (int n = 0; n < 5; n++) {
        void *own;
        pthread_join(threads[n], &own);
        wrong += (intptr_t)own;
    }
    printf("%d", (int)wrong);
    return 0;
}
"""

KERNEL_H = """
#include <pthread.h>
#define K_MUTEX_DEFINE(name) pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER
#define k_mutex_lock(mutex, timeout) pthread_mutex_lock(mutex)
#define k_mutex_unlock pthread_mutex_unlock
#define k_current_get pthread_self
#define k_is_in_isr() 0
"""

NO_LOCK = """
uintptr_t npuc_axon_thread(void) { return 1; }
bool npuc_axon_lock(void) { return true; }
void npuc_axon_unlock(void) {}
"""

INTERRUPTS = """
int puts(const char *line);
static volatile int refused, served, wrong;

void systick(void)
{
    int8_t got[m_test_buffer_size];
    int result = nrf_axon_nn_model_infer_sync(&model_m, m_input_test_vectors[1], got);
    nrf_axon_platform_free_reservation_from_user(); /* It is not this caller's to free. */
    if (result == NRF_AXON_RESULT_MUTEX_FAILED) refused++;
    else if (!result && is_right(got, 1)) served++;
    else wrong++;
}

static void interrupt(void)
{
    *(volatile uint32_t *)0xE000ED04 = 1u << 26; /* Sets SysTick pending. */
    __asm__ volatile("dsb\\n\\tisb" : : : "memory");
}

static void called(nrf_axon_result_e result, void *got)
{
    interrupt();
    if (!result) nrf_axon_nn_copy_output_to_packed_buffer(&model_m, got);
}

int main(void)
{
    int8_t got[2][m_test_buffer_size];
    nrf_axon_nn_model_async_inference_wrapper_s job;
    if (!nrf_axon_platform_reserve_for_user()) return 1;
    nrf_axon_nn_populate_input_vector(&model_m, m_input_test_vectors[0]);
    interrupt();
    nrf_axon_nn_model_infer_sync(&model_m, NULL, got[0]);
    interrupt();
    nrf_axon_nn_model_async_init(&job, &model_m);
    nrf_axon_nn_model_infer_async(&job, m_input_test_vectors[2], NULL, called, got[1]);
    interrupt();
    if (refused != 2 || served != 2 || wrong || !is_right(got[0], 0) || !is_right(got[1], 2))
        return 1;

    /* As a task of an RTOS, which cannot be told from the others. */
    __asm__ volatile("mov r0, sp\\n\\tmsr psp, r0\\n\\tmovs r1, #2\\n\\tmsr control, r1\\n\\t"
                     "isb\\n\\tsubs r0, #248\\n\\tmsr msp, r0" : : : "r0", "r1", "cc", "memory");
    if (npuc_axon_set_input(&model_m, 0, m_input_test_vectors[3])) return 1;
    interrupt();
    if (nrf_axon_nn_model_infer_sync(&model_m, NULL, got[0])) return 1;
    interrupt();
    return refused != 3 || served != 3 || wrong || !is_right(got[0], 3) || puts("PASS");
}
"""

ONE_TASK = """
#include <assert.h>
enum { REFUSED = NRF_AXON_RESULT_MUTEX_FAILED };
static nrf_axon_nn_model_async_inference_wrapper_s job;
static int8_t got[m_test_buffer_size];
static int calls;

static void called(nrf_axon_result_e result, void *context)
{
    assert(!result && is_right(got, calls));
    assert((int)nrf_axon_nn_model_infer_sync(&model_m, NULL, got) == REFUSED);
    if (++calls < 4)
        assert(!nrf_axon_nn_model_infer_async(&job, m_input_test_vectors[calls], got, called, 0));
    (void)context;
}

int main(void)
{
    nrf_axon_nn_compiled_model_s other = model_m;
    for (int n = 0; n < 2; n++) {
        assert(nrf_axon_platform_reserve_for_user() && !nrf_axon_platform_reserve_for_user());
        assert(!nrf_axon_nn_populate_input_vector(&model_m, m_input_test_vectors[n]));
        assert(!nrf_axon_nn_model_infer_sync(&model_m, NULL, NULL));
        nrf_axon_nn_copy_output_to_packed_buffer(&model_m, got);
        nrf_axon_platform_free_reservation_from_user();
        assert(is_right(got, n));
    }
    assert(!npuc_axon_set_input(&model_m, 0, m_input_test_vectors[2]));
    assert((int)nrf_axon_nn_model_infer_sync(&other, m_input_test_vectors[0], got) == REFUSED);
    assert(!nrf_axon_nn_model_infer_sync(&model_m, NULL, got) && is_right(got, 2));
    assert(!nrf_axon_nn_model_async_init(&job, &model_m));
    assert(!nrf_axon_nn_model_infer_async(&job, m_input_test_vectors[0], got, called, NULL));
    assert(!nrf_axon_nn_model_infer_sync(&other, m_input_test_vectors[4], got) && is_right(got, 4));
    return calls != 4;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    m, rng, folder = Model(), np.random.default_rng(0), tmp_path_factory.mktemp("lock")
    x = weighted_layer(m, rng, m.input((1, 4, 4, 2), "int8", 0.05), "conv", 3, (3, 3))
    data = {"test_data": random_codes(rng, (5, 4, 4, 2), "int8"), "header_file_test_vector_cnt": 5}
    variants(folder, tflite_model=m.build(weighted_layer(m, rng, x, "dense", 8)), **data)
    (folder / "zephyr").mkdir()
    (folder / "zephyr/kernel.h").write_text(KERNEL_H)
    return folder


def wrong_results(folder, flag, more=""):
    (folder / "threads.c").write_text(SETUP + THREADS + more)
    parts = "threads.c", API, *objects().glob("executor/*.o"), "-fsanitize=address,undefined"
    succeed("gcc", *STRICT, flag, "-Ioutputs", "-I.", *parts, "-pthread", cwd=folder)
    return int(succeed(folder / "a.out").stdout)


@pytest.mark.parametrize("flag", ["-U__ZEPHYR__", "-D__ZEPHYR__"])
def test_threads_get_their_own_results(flag, folder):
    assert wrong_results(folder, flag) == 0


def test_thread_sanitizer_finds_a_race_only_without_the_lock(folder):
    (sanitized := folder / "sanitized").mkdir()
    flags = *STRICT, "-fsanitize=thread", f"-I{folder}/outputs", "-pthread"
    succeed("gcc", *flags, "-c", *EXECUTOR, cwd=sanitized)

    def run(flag, more):
        (sanitized / "threads.c").write_text(SETUP + THREADS + more)
        succeed("gcc", *flags, flag, "threads.c", API, *sanitized.glob("*.o"), cwd=sanitized)
        return call(sanitized / "a.out")

    locked = run("-UNPUC_AXON_OWN_LOCK", "")
    assert (locked.returncode, locked.stdout, locked.stderr) == (0, b"0", b"")
    assert b"ThreadSanitizer: data race" in run("-DNPUC_AXON_OWN_LOCK", NO_LOCK).stderr


def test_an_applications_own_lock_is_used_and_an_empty_one_is_caught(folder):
    assert wrong_results(folder, "-DNPUC_AXON_OWN_LOCK", NO_LOCK) > 0


@pytest.mark.parametrize("hidden", [(), ("-U__GNUC__", "-U__GCC_ATOMIC_POINTER_LOCK_FREE")])
def test_one_task_has_the_whole_api_on_an_unknown_platform_and_compiler(hidden, folder):
    (folder / "one.c").write_text(SETUP + ONE_TASK)
    flags = *STRICT, "-Ioutputs"
    succeed("gcc", *flags, "-ffreestanding", *hidden, "-c", API, "-o", "api.obj", cwd=folder)
    parts = "one.c", "api.obj", *objects().glob("executor/*.o"), "-fsanitize=address,undefined"
    succeed("gcc", *flags, *parts, cwd=folder)
    succeed(folder / "a.out")


def test_an_interrupt_is_refused_while_the_buffer_is_in_use(folder):
    (folder / "interrupts.c").write_text(SETUP + INTERRUPTS)
    flags = *STRICT, "-mthumb", "-ffreestanding", "-nostdlib", "-Ioutputs"
    sources = "interrupts.c", BOARD / "board.c", *EXECUTOR
    succeed("arm-none-eabi-gcc", *flags, "-mcpu=cortex-m33", "-c", *sources, cwd=folder)
    machine = "-M", "mps2-an505", "-nographic", "-semihosting", "-nic", "none"
    for cpu in ("cortex-m33", "cortex-m0"):  # The second masks interrupts, and an M33 runs it too.
        succeed("arm-none-eabi-gcc", *flags, "-Os", f"-mcpu={cpu}", "-c", API, cwd=folder)
        link = *folder.glob("*.o"), "-T", BOARD / "board.ld", "-lgcc", "-o", "lock.elf"
        succeed("arm-none-eabi-gcc", *flags, "-mcpu=cortex-m33", *link, cwd=folder)
        ran = succeed("qemu-system-arm", *machine, "-kernel", "lock.elf", cwd=folder, input=b"")
        assert b"PASS" in ran.stdout + ran.stderr
