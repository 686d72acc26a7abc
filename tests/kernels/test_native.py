"""The C runtime's kernels leave the memory that NumPy's leave, on every instruction set.

NPUC_RANDOM_GRAPHS scales the number of cases.
"""

import platform
from pathlib import Path

import numpy as np
import pytest

from helpers.c_programs import EXECUTOR, HOST, SANITIZED, STRICT, objects, succeed
from helpers.native_cases import all_cases, cases_of
from helpers.random_kernels import FAMILIES
from npuc.isa.packing import pack, unpack
from npuc.runtime.c import SOURCES, kernel_names
from npuc.simulator.native import instruction_sets
from npuc.simulator.native.program import NativeProgram

DRIVER = Path(__file__).with_name("run_cases.c")
VECTORIZED = "conv", "depthwise_conv", "dense", "rescaling", "conversion"


def case_file(cases):
    return pack([x for c in cases for x in (*c.encoded(), c.before.tobytes(), c.after.tobytes())])


def assert_all_right(result, cases):
    lines = (result.stdout or result.stderr).splitlines()
    *wrong, word, count = (
        line for line in lines if not line.startswith(b"qemu-system-arm: warning")
    )
    assert (word, int(count)) == (b"of", len(cases))
    assert not [cases[int(number)].instruction for number in wrong]


def assert_program_passes(*command):
    """Gives the instruction sets that it has."""
    names = succeed(*command).stdout.decode().split()
    for name in (*names, "executor"):
        cases = [x for x in all_cases() if name != "executor" or not x.overlaps_freely]
        assert_all_right(succeed(*command, name, input=case_file(cases)), cases)
    return names


@pytest.fixture(scope="module")
def sanitized():
    parts = *objects().glob("executor/*.o"), *objects().glob("sdk/host_*.o")
    succeed("gcc", *SANITIZED, DRIVER, *parts, "-o", objects() / "run_cases")
    return objects() / "run_cases"


def test_the_cases_cover_every_kernel():
    assert {case.instruction.call.kernel for case in all_cases()} == kernel_names()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_simulators_extension_equals_numpy(family):
    assert instruction_sets(), "the extension was not built"
    for kernels in instruction_sets():
        vectorized = []
        for instruction, before, after, _ in cases_of(family):
            program = NativeProgram([instruction], {"m": (memory := before.copy())}, {}, kernels)
            assert program.decoded[0], instruction
            assert program.run(0, 1) == 1, instruction
            assert np.array_equal(memory, after), (kernels, instruction)
            vectorized.append(program.decoded[0].vectorized)
        if family in VECTORIZED:
            assert np.mean(vectorized) == 0 if kernels == "c99" else np.mean(vectorized) > 0.75


def test_the_sanitizers_find_nothing(sanitized):
    assert assert_program_passes(sanitized) == instruction_sets()


def damaged(value, rng):
    """A command in which one number, or one list's length, is another."""
    if not isinstance(value, list | tuple):
        near = value + int(rng.integers(-3, 4)) if isinstance(value, int) else 0
        return [near, near, near, 0, 1, -1, (1 << 31) - 1, 1 << 30, -(1 << 31), 1e300][
            rng.integers(10)
        ]
    if not value or rng.integers(12) == 0:
        return [[*value, 1], value[1:]][rng.integers(2)]
    sizes = np.array([len(pack(item)) for item in value])
    place = rng.choice(len(value), p=sizes / sizes.sum())
    return [*value[:place], damaged(value[place], rng), *value[place + 1 :]]


def test_a_damaged_instruction_touches_no_other_memory(sanitized):
    rng, parts = np.random.default_rng(0), []
    for case in [x for x in all_cases() if x.before.size < 20_000] * 4:
        names, code = case.encoded()
        (command,) = unpack(unpack(code)[0])
        for _ in range(rng.integers(1, 3)):
            command = damaged(command, rng)
        parts += names, pack([pack([command])]), rng.permutation(case.before).tobytes(), b""
    for name in (*instruction_sets(), "executor"):
        assert_all_right(succeed(sanitized, name, input=pack(parts)), range(len(parts) // 4))


def test_neon_equals_numpy(tmp_path):
    sources, program = (DRIVER, *EXECUTOR, *HOST), tmp_path / "run_cases"
    succeed("aarch64-linux-gnu-gcc", *STRICT, "-O1", "-static", *sources, "-o", program)
    assert assert_program_passes("qemu-aarch64", "-cpu", "max", program) == [
        "neon-dot",
        "neon",
        "c99",
    ]
    assert succeed("qemu-aarch64", "-cpu", "cortex-a53", program).stdout.split() == [
        b"neon",
        b"c99",
    ]


def test_clang_gives_the_same_and_an_older_cpu_gets_only_what_it_has(tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("it emulates older CPUs of this computer's own kind")
    succeed("clang", *STRICT, "-O2", DRIVER, *EXECUTOR, *HOST, "-o", program := tmp_path / "run")
    assert assert_program_passes(program) == instruction_sets()
    assert succeed("qemu-x86_64", "-cpu", "Nehalem", program).stdout.split() == [b"c99"]
    assert assert_program_passes("qemu-x86_64", "-cpu", "Haswell", program) == ["avx2", "c99"]


def test_a_cortex_m33_equals_numpy(tmp_path):
    board = SOURCES / "test/an505"
    flags = "-mcpu=cortex-m33", "-mthumb", "-Os", "-ffreestanding", "-nostdlib"
    link = "-T", board / "board.ld", "-lgcc", "-o", "cases.elf"
    succeed(
        "arm-none-eabi-gcc",
        *STRICT,
        *flags,
        DRIVER,
        board / "board.c",
        *EXECUTOR,
        *link,
        cwd=tmp_path,
    )
    machine = (
        "-M",
        "mps2-an505",
        "-nographic",
        "-semihosting",
        "-nic",
        "none",
        "-kernel",
        "cases.elf",
    )
    machine += "-device", "loader,file=cases,addr=0x80000000"
    fitting = [x for x in all_cases() if not x.overlaps_freely and x.before.size < 40_000]
    for start in range(0, len(fitting), 200):
        (tmp_path / "cases").write_bytes(case_file(cases := fitting[start : start + 200]))
        assert_all_right(succeed("qemu-system-arm", *machine, cwd=tmp_path, input=b""), cases)


@pytest.mark.parametrize("level", ["-O0", "-Os"])
def test_it_compiles_without_warnings_at_other_levels(level, tmp_path):
    sources = *EXECUTOR, *SOURCES.glob("sdk/*.c"), *SOURCES.glob("embedded/*.c")
    assert not succeed("gcc", *STRICT, level, "-c", *sources, cwd=tmp_path).stderr
