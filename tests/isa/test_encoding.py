"""The numbers of the encoding, and units that a target adds."""

from typing import get_args

import pytest

from helpers.paths import DIGITS
from helpers.programs import copy, view
from helpers.reference import assert_equals_litert, build
from npuc.isa.encoding import DTYPE_CODES, Encoder, decode_piece
from npuc.isa.enf import read_enf
from npuc.isa.instructions import BUILTIN_UNITS, Repeat, Wait, written_instructions
from npuc.isa.packing import unpack
from npuc.isa.views import DType
from npuc.runtime import NpucError

X = view("m", 0, 4)


def fields(command):
    encoder = Encoder()
    data = encoder.piece((command,))
    assert decode_piece(data, list(encoder.names)) == (command,)
    return unpack(data)[0]


def test_opcodes_keep_their_numbers():
    units = "transfer", "mac", "vector", "table", "host"
    moved = [copy("e", X, X)._replace(unit=unit) for unit in (*units, "pool", "fft")]
    commands = [*moved[:5], Wait("e", "e"), Repeat(2, ()), *moved[5:]]
    assert [fields(command)[0] for command in commands] == [0, 1, 2, 3, 4, 5, 6, 7, 7]
    assert set(BUILTIN_UNITS) == set(units)


def test_element_types_keep_their_numbers():
    names = "bool int8 uint8 int16 int32 int64 float32 float64 float16 uint16 uint32 uint64"
    for code, dtype in enumerate(names.split()):
        assert fields(copy("e", view("m", 0, 4, dtype=dtype), X))[4][0][2] == code
    assert set(DTYPE_CODES) == set(get_args(DType))


@pytest.mark.parametrize(("target", "engine"), [("axon", "npu"), ("warboy", "pe0")])
def test_a_targets_own_unit_takes_its_kernels_in_the_simulator_and_in_c(target, engine):
    cost = {"kind": "processor", "cycles_per_mac": 50, "cycles_per_operation": 1}
    machine = {f"engines.{engine}.units.slow": {"cost": cost, "kernels": {"conv": {}}}}
    figures = assert_equals_litert(DIGITS.read_bytes(), targets=[target], machine=machine)
    program = read_enf(build(DIGITS, target, machine=machine))
    units = {x.unit for x in written_instructions(program.run) if x.call.kernel == "conv"}
    assert units == {"slow"}
    assert figures.cycles > 50 * sum(x.macs for x in figures.layers if x.operator == "conv") > 0


def test_a_targets_own_unit_must_list_its_kernels():
    unit = {"cost": {"kind": "lanes", "lanes": 4}}
    with pytest.raises(NpucError, match=r"units\.pool: .* list its kernels"):
        build(DIGITS, "axon", machine={"engines.npu.units.pool": unit})
