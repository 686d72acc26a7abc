from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.graphs import program
from helpers.paths import DIGITS, TARGETS
from npuc.runtime import sync
from npuc.runtime.devices.names import Device
from npuc.runtime.devices.schedule import Clock, Phase, Scheduler, Timeline

PES = [Device("warboy", 0, range(n, n + 1)) for n in (0, 1)]
PHASES = st.builds(Phase, st.sampled_from(["host", "npu", "link:up"]), st.integers(1, 6))


@given(st.lists(PHASES, min_size=1, max_size=5), st.lists(st.integers(0, 9), max_size=9), st.data())
def test_bookings_equal_a_simulation_tick_by_tick(phases, gaps, data):
    workers = data.draw(st.integers(1, 4))
    scheduler = Scheduler(Clock(), dict.fromkeys(PES, phases), workers)
    bookings = [scheduler.book(sum(gaps[: n + 1])) for n in range(len(gaps))]
    left = [[place for place, length in phases for _ in range(length)] for _ in bookings]
    ends = {}
    for now in range(400):
        taken = set()
        unfinished = [n for n, x in enumerate(bookings) if left[n] and x.arrival <= now]
        for number in unfinished[:workers]:
            place = left[number][0]
            resource = {"host": number, "npu": bookings[number].device}.get(place, place)
            if resource not in taken:
                taken.add(resource)
                left[number].pop(0)
                ends[number] = now + 1
    assert [booking.end for booking in bookings] == [ends[n] for n in range(len(bookings))]


def test_a_timeline_forgets_the_distant_past():
    timeline = Timeline()
    for number in range(20_000):
        timeline.take(10 * number + 5, 2)
        timeline.trim()
    assert len(timeline._starts) <= 4097
    assert timeline.gaps(199_984, 10) == [(199_984, 1), (199_987, 8), (199_997, 1)]


@pytest.mark.parametrize("target", TARGETS)
def test_runs_in_turn_each_take_the_estimated_latency(target):
    with sync.create_queue(program(DIGITS, target)) as (submitter, _):
        inputs = submitter.allocate()
    with sync.create_runner(program(DIGITS, target)) as runner:
        latency = runner.estimate().latency_us
        assert [runner.run_timed(inputs)[1] for _ in range(3)] == pytest.approx([latency] * 3)
        assert runner.simulated_us == pytest.approx(3 * latency)


def test_workers_and_devices_overlap_requests():
    def makespan(device, workers):
        options = {"device": device, "worker_num": workers}
        with sync.create_queue(program(DIGITS, "warboy"), **options) as (submitter, receiver):
            for _ in range(24):
                submitter.submit(submitter.allocate())
            submitter.close()
            assert len(list(receiver)) == 24
            return receiver.simulated_us, receiver.estimate()

    (serial, figures), *others = (
        makespan(*x) for x in [("warboy*1", 1), ("warboy*1", 2), ("warboy*1", 24), ("warboy*2", 24)]
    )
    assert serial == pytest.approx(24 * figures.latency_us)
    assert all(a > b for a, b in pairwise([serial, *(time for time, _ in others)]))
    assert 24 * figures.npu_us < others[1][0]
