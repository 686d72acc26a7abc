"""Predicting a measured time, on machines that differ in their free parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from ...compiler import compile
from ...isa.formats import detect_format, read_program
from ...isa.machine import Machine
from ...isa.overrides import difference
from ...passes.target import load_target
from ...simulator.attribution import driver_cycles, split_time
from ...simulator.steps import expand, with_costs_of
from ...simulator.timing import simulate_timing
from ...support.errors import NpucError
from ...support.files import read_source
from ...support.parsing.values import plain
from .measurements import Measurement


def overrides_for(target: str, machine: Machine) -> dict[str, object]:
    return difference(plain(load_target(target).machine), plain(machine))


def model_digest(measurement: Measurement) -> str:
    """The same for two copies of a model."""
    data = read_source(measurement.path)[1]
    if detect_format(data):
        raise NpucError(f"{measurement.model} is compiled already; give its model")
    return sha256(data).hexdigest()


class Trial:
    """One model, compiled for one machine. Timing it under other costs keeps its schedule."""

    def __init__(
        self, row: Measurement, machine: Machine, options: Mapping[str, Any], host_is_free: bool
    ) -> None:
        own: dict[str, Any] = {
            "target_npu": row.target,
            "machine": overrides_for(row.target, machine),
        }
        batch: dict[str, Any] = {"batch_size": row.batch} if row.batch else {}
        program = read_program(compile(row.path, **{**options, **own, **batch}))
        self.scope, self.program = row.scope, replace(program, segments=())
        self.steps = expand(program, program.run)
        self.macs = sum(step.cost.macs for step in self.steps)
        run = simulate_timing(machine, self.steps)
        parts = split_time(machine, run)
        hosted = not parts["npu"] or (row.scope != "npu" and parts["host"] > run.cycles / 2)
        if hosted and not host_is_free:
            raise NpucError(
                f"{row.model} runs mostly on the host, so its time says little of the NPU; "
                "`npuc scan` tells why"
            )
        self.known: dict[Sequence[float], float] = {}

    def microseconds(self, machine: Machine, key: tuple[float, ...] = ()) -> float:
        """`key` stands for the machine, so that no timing is done twice."""
        if key not in self.known:
            run = simulate_timing(machine, with_costs_of(self.steps, machine))
            driver = driver_cycles(replace(self.program, machine=machine))
            if self.scope == "npu":
                cycles = split_time(machine, run)["npu"]
            else:
                cycles = run.cycles + sum(driver) - driver.inputs * (self.scope == "prepared")
            self.known[key] = max(cycles, 1) / machine.clock_mhz
        return self.known[key]
