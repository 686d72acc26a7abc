import random
from dataclasses import replace

import pytest

from helpers.paths import DIGITS
from helpers.programs import conv, copy, mover, toy_machine, toy_program, view
from helpers.reference import build
from helpers.tflite_models import branching_network
from npuc.isa.enf import read_enf
from npuc.isa.instructions import Repeat, Wait
from npuc.isa.machine import Ordering, Stream, Unit
from npuc.simulator import Fault, Simulation
from npuc.simulator.steps import expand
from npuc.simulator.timing import QUANTA_PER_BYTE, simulate_timing


def fill_queues(program):
    """Each engine's (cost, waits), from the commands. Only the prices are the simulator's."""
    costs = iter(step.cost for step in expand(program, program.run))
    queues = {name: [] for name in program.machine.engines}
    waits = {name: [] for name in queues}
    for command in program.run[0]:
        for item in command.body * command.times if isinstance(command, Repeat) else [command]:
            if isinstance(item, Wait):
                most = program.machine.engines[item.on].ordering.max_lag
                lag = item.lag if most is None else min(item.lag, most)
                waits[item.engine].append((item.on, len(queues[item.on]) - lag))
            else:
                queues[item.engine].append((next(costs), waits[item.engine]))
                waits[item.engine] = []
    return queues


def step_every_cycle(program):
    """The timing rules of docs/simulator.md, one cycle at a time. None on a deadlock."""
    machine, queues = program.machine, fill_queues(program)
    done = dict.fromkeys(queues, 0)
    active, draining = {}, {name: [] for name in queues}
    cycle = 0
    while True:
        for name, queue in queues.items():
            free = name not in active
            free &= len(draining[name]) < machine.engines[name].ordering.in_flight
            if free and queue and all(done[on] >= n for on, n in queue[0][1]):
                cost = queue.pop(0)[0]
                left = {memory: size * QUANTA_PER_BYTE for memory, size in cost.traffic}
                schedule = {memory: -(-quanta // cost.busy) for memory, quanta in left.items()}
                active[name] = {"left": left, "pace": schedule} | cost._asdict()
        if not active and not any(draining.values()):
            return None if any(queues.values()) else cycle
        streaming = []
        for job in (active[name] for name in queues if name in active):
            if job["fill"]:
                job["fill"] -= 1
            else:
                job["busy"] = max(job["busy"] - 1, 0)
                streaming.append(job)
        for memory, description in machine.memories.items():
            supply = round(description.bandwidth * QUANTA_PER_BYTE)
            asking = [job for job in streaming if memory in job["left"]]
            asking.sort(key=lambda job: job["pace"][memory])
            for served, job in enumerate(asking):
                granted = min(job["pace"][memory], supply // (len(asking) - served))
                supply -= granted
                job["left"][memory] -= granted
                if job["left"][memory] <= 0:
                    del job["left"][memory]
        cycle += 1
        for name in queues:
            draining[name] = [left - 1 for left in draining[name]]
            if (job := active.get(name)) and not (job["fill"] or job["busy"] or job["left"]):
                draining[name].append(active.pop(name)["drain"])
            while draining[name] and draining[name][0] <= 0:
                del draining[name][0]
                done[name] += 1


def random_program(seed, overlapping=False):
    rng = random.Random(seed)
    movers = {n: mover(rng.choice([0.7, 4, 32]), rng.randrange(9), rng.randrange(4)) for n in "abc"}
    for name, engine in movers.items() if overlapping else ():
        ordering = Ordering(in_flight=rng.randint(1, 3), max_lag=rng.choice([None, 0, 1]))
        quick, slow = (Unit(cost=Stream(width=8, drain=n)) for n in (1, rng.randrange(60)))
        units = {"transfer": slow, "quick": replace(quick, kernels={"copy": {}})}
        movers[name] = replace(engine, ordering=ordering, units=units)
    machine = toy_machine(rng.choice([0.3, 2.5, 16]), rng.choice([1, 7.7, 64]), **movers)
    engines = [*movers, "mac"]

    def command():
        roll = rng.random()
        if roll < 0.3:
            return Wait(rng.choice(engines), rng.choice(engines), rng.choice([0] * 9 + [1, 2, -1]))
        if roll < 0.45:
            return conv(rng.randint(1, 20), rng.randint(1, 7), rng.randint(1, 8))
        size = rng.randint(1, 90)
        ends = (view(rng.choice(["far", "near"]), at, size) for at in (0, 2048))
        moved = copy(rng.choice("abc"), *ends)
        return moved._replace(unit="quick") if overlapping and size % 3 == 0 else moved

    commands = [
        Repeat(rng.randint(1, 4), tuple(command() for _ in range(3)))
        if rng.random() < 0.1
        else command()
        for _ in range(rng.randint(1, 30))
    ]
    return toy_program(*commands, machine=machine)


def timeline(program):
    return simulate_timing(program.machine, expand(program, program.run))


@pytest.mark.parametrize("overlapping", [False, True])
def test_events_give_the_cycles_of_a_plain_stepper_on_random_programs(overlapping):
    deadlocks = contended = 0
    for program in (random_program(seed, overlapping) for seed in range(400)):
        expected = step_every_cycle(program)
        if expected is None:
            deadlocks += 1
            with pytest.raises(Fault, match="deadlock"):
                timeline(program)
            continue
        result = timeline(program)
        assert result.cycles == expected
        assert all(account.total() == expected for account in result.accounts.values())
        contended += any("bandwidth:far" in account for account in result.accounts.values())
    assert 20 < deadlocks < 200
    assert contended > 100


@pytest.mark.parametrize("seed", range(400, 412))
def test_every_cycle_of_a_random_program_is_accounted_for(seed):
    program = random_program(seed, overlapping=seed % 2)
    waits = (x for x in program.run[0] if not isinstance(x, Wait) or x.lag >= 0)
    program = replace(program, run=(tuple(x for x in waits if not isinstance(x, Repeat)),))
    result = timeline(program)
    assert {x.total() for x in result.accounts.values()} == {step_every_cycle(program)}
    assert max(span.end for span in result.spans) == result.cycles


def test_steps_in_flight_overlap_their_drains_and_end_in_order():
    engine = replace(mover(4, fill=1, drain=30), ordering=Ordering(in_flight=2))
    moves = [copy("a", view("far", 0, 40), view("near", at, 40)) for at in (0, 40, 80)]
    result = timeline(toy_program(*moves, machine=toy_machine(a=engine)))
    assert [span[1:] for span in result.spans] == [(0, 41), (11, 52), (41, 82)]
    assert result.accounts == {"a": {"fill": 3, "useful": 30, "drain": 19 + 30}}


def test_a_late_step_is_charged_to_the_memory_that_it_waits_for_longest():
    for far, near, slower in ((1, 2, "far"), (2, 1, "near")):
        result = timeline(toy_program(download("a", 0), machine=toy_machine(far, near)))
        assert result.accounts["a"] == {"useful": 100, f"bandwidth:{slower}": 300}


def test_the_slowest_memory_still_gives_a_quantum_a_cycle_to_one_step_at_a_time():
    moves = [copy(engine, view("far", 0, 1), view("near", 0, 1)) for engine in "ab"]
    assert timeline(toy_program(*moves, machine=toy_machine(1e-6))).cycles == 2 * QUANTA_PER_BYTE


@pytest.mark.parametrize(
    ("model", "target", "machine"),
    [(DIGITS, "axon", {}), (branching_network(), "warboy-2pe", {"memories.sram.size": 30_000})],
    ids=["axon", "tiled"],
)
def test_events_give_the_cycles_of_a_plain_stepper_on_compiled_programs(model, target, machine):
    program = read_enf(build(model, target, machine=machine))
    expected = step_every_cycle(program)
    assert Simulation(program).run.cycles == expected


def download(engine, at):
    return copy(engine, view("far", 0, 400), view("near", at, 400))


def test_engines_share_a_memorys_bandwidth():
    assert timeline(toy_program(download("a", 1024))).cycles == 100
    both = download("a", 1024), download("b", 2048)
    shared = timeline(toy_program(*both))
    assert shared.cycles == 200
    assert shared.accounts["a"] == {"useful": 100, "bandwidth:far": 100}
    assert timeline(toy_program(*both, machine=toy_machine(far_bandwidth=8))).cycles == 100


def test_a_wait_is_charged_to_the_engine_that_it_waits_for():
    result = timeline(toy_program(download("a", 1024), Wait("b", "a"), download("b", 2048)))
    assert result.accounts == {
        "a": {"useful": 100, "idle": 100},
        "b": {"useful": 100, "wait:a": 100},
    }


def test_the_array_fills_drains_and_loses_lanes_to_awkward_shapes():
    assert timeline(toy_program(conv(8, 2))).accounts["mac"] == {"fill": 3, "useful": 4, "drain": 2}
    # Two passes along the row and two over the channels, for 9 x 3 x 4 MACs on 16 lanes.
    awkward = timeline(toy_program(conv(9, 3))).accounts["mac"]
    assert awkward == {"fill": 3, "useful": 7, "lanes": 9, "drain": 2}


def test_macs_are_counted_from_the_executed_instructions():
    estimate = Simulation(toy_program(Repeat(5, (conv(9, 3),)))).estimate()
    assert (estimate.macs, estimate.instructions) == (5 * 9 * 3 * 4, 5)


def test_a_step_ends_only_when_its_last_quantum_has_moved():
    machine = toy_machine(far_bandwidth=255 / QUANTA_PER_BYTE)
    one_byte = copy("a", view("far", 0, 1), view("near", 0, 1))
    assert timeline(toy_program(one_byte, machine=machine)).cycles == 2
