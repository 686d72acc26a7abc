"""The memory planner's search, on plans whose estimated and compiled figures the test gives."""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from helpers.programs import toy_machine
from npuc.passes.context import Figures
from npuc.passes.dfg.plan_memory import PlanMemory, search
from npuc.passes.dfg.tile import LONGEST_TRIAL
from npuc.planning.frontier import Segment
from npuc.support.errors import NpucWarning, OutOfWorkingMemory


class Way(NamedTuple):
    """One way to run a model of one step."""

    peak: int
    cycles: int
    real: tuple[int, int] | None = ()
    """The bytes and cycles once it is compiled, if they differ. None if it does not compile."""
    kind: str = "cascade"
    """Words of `plain`, `cascade`, `tied`, and `thorough` if only such a search lists it."""


def plain(peak, cycles=100, real=()):
    return Way(peak, cycles, real, "plain")


def machine(elastic=False, spill=None):
    changes = {"memories.near.size": 1000, "memories.near.elastic": elastic}
    sized = toy_machine().with_overrides(changes)
    return replace(sized, npu=replace(sized.npu, spill=spill))


ROOMY, TIGHT, SPILLING = machine(elastic=True), machine(), machine(spill="far")


@pytest.fixture
def choose(monkeypatch):
    """Returns the estimated peak of the chosen way. `choose.tried` has those that were compiled."""

    def choose(*ways, machine=ROOMY, overlap=False, instructions=1, context=(), **options):
        segments = {
            Segment(0, 0, x.peak, x.cycles, 1 if "cascade" in x.kind else None, 0, tie): x
            for x in ways
            for tie in [0 if "tied" in x.kind else None]
        }

        def cascades(longest, thorough):
            assert longest == (options.get("longest_cascade", 14) if thorough else 14)
            listed = (x for x, way in segments.items() if thorough or "thorough" not in way.kind)
            return [x for x in listed if x.axis]

        def builder(chosen, target, host):
            assert target is ctx.target and host == options.get("host", True)
            return SimpleNamespace(
                steps=[0],
                singles=lambda: [x for x in segments if not x.axis],
                cascades=cascades,
                devices_can_overlap=lambda: overlap,
                apply=chosen.extend,
            )

        def evaluate(module, edit):
            edit(chosen := [*module])
            choose.tried.append((way := segments[chosen[0]]).peak)
            if way.real is None:
                return None
            size, cycles = way.real or way[:2]
            return Figures(size, size, cycles, cycles, instructions)

        def fastest(module):
            rival = dict(context).get("rival")
            return rival and Figures(0, 0, rival + len(module), rival, 1)

        ctx = SimpleNamespace(target=SimpleNamespace(machine=machine), evaluate=evaluate)
        vars(ctx).update(
            {"may_search": True, "evaluating": False, "fastest": fastest}, **dict(context)
        )
        monkeypatch.setattr(search, "CascadeBuilder", builder)
        monkeypatch.setattr(search, "container_of", lambda module, _: module)
        choose.tried = []
        peak = search.Search(ctx, [], PlanMemory(**options)).choose().peak
        assert len(set(choose.tried)) == len(choose.tried), "a plan was compiled twice"
        return peak

    return choose


def test_for_latency_a_model_that_fits_works_in_place_where_that_is_free(choose):
    ways = plain(1000), Way(800, 101, kind="tied"), Way(700, 102, kind="tied"), Way(100, 100)
    assert choose(*ways, machine=TIGHT) == 800 and choose.tried == []
    assert choose(*ways, machine=TIGHT, in_place=False, host=False) == 1000


def test_for_latency_only_a_model_that_would_not_fit_is_cascaded(choose):
    cascades = Way(1001, 101), Way(1000, 110), Way(500, 120)
    assert choose(plain(1002), *cascades, machine=TIGHT) == 1000
    assert choose(plain(1000, 200), *cascades[1:], machine=TIGHT) == 1000
    assert choose(plain(999, 200), *cascades, machine=TIGHT) == 999
    assert choose(plain(1002), cascades[0], machine=TIGHT) == 1002
    assert choose(plain(1002), *cascades) == 1002


@pytest.mark.parametrize(
    ("peak", "real", "chosen"),
    [(701, (600, 99), 700), (701, (600, 101), 701), (701, None, 701), (699, (600, 99), 699)],
)
def test_a_cascade_is_chosen_over_spilling_if_it_proves_faster(choose, peak, real, chosen):
    assert choose(plain(peak), Way(700, 90, real), machine=SPILLING) == chosen


def test_a_model_spills_if_no_cascade_leaves_room_for_weights(choose):
    assert choose(plain(900), Way(701, 90), machine=SPILLING) == 900
    assert choose(plain(700), Way(600, 90), machine=SPILLING) == 700 and choose.tried == []


@pytest.mark.parametrize(
    ("peak", "cycles", "chosen"), [(1000, 90, 1000), (1000, 100, 600), (1001, 90, 600)]
)
def test_working_in_place_is_given_up_if_the_devices_then_overlap(choose, peak, cycles, chosen):
    ways = plain(peak, real=(peak, cycles)), Way(600, 100, kind="tied")
    assert choose(*ways, machine=TIGHT, overlap=True) == chosen


LADDER = plain(1000), *(Way(1000 - 100 * n, 100 + 10 * n) for n in range(1, 10))
"""Each step down saves 100 bytes and takes 10 cycles more."""


def ladder(**reals):
    return [x._replace(real=reals.get(f"at{x.peak}", ())) for x in LADDER]


def test_for_memory_a_plan_that_keeps_its_promise_is_the_only_one_compiled(choose):
    assert choose(*LADDER, goal="memory", slowdown=1.5) == 500 and choose.tried == [1000, 500]
    assert choose(*LADDER, goal="memory", slowdown=1) == 1000 and choose.tried == [1000]


def test_a_plan_that_proves_slow_shrinks_the_budget_in_proportion_and_by_half_at_most(choose):
    assert choose(*ladder(at500=(500, 165)), goal="memory", slowdown=1.5) == 700
    assert choose.tried == [1000, 500, 700]
    assert choose(*ladder(at500=None), goal="memory", slowdown=1.5) == 800
    assert choose(*ladder(at500=(500, 151)), goal="memory", slowdown=1.5) == 600


def test_if_every_cascade_proves_slow_none_is_used(choose):
    slow = [LADDER[0], *(x._replace(real=(x.peak, 151)) for x in LADDER[1:])]
    assert choose(*slow, goal="memory", slowdown=1.5) == 1000


def test_a_plan_that_is_hard_to_place_is_compared_with_others(choose):
    ways = plain(1000), Way(700, 110), Way(520, 150), Way(100, 200)
    for real, chosen, tried in ((515, 500, 2), (516, 500, 5), (521, 520, 5)):
        tied = Way(500, 150, (real, 150), "tied cascade")
        assert choose(*ways, tied, goal="memory", slowdown=1.5) == chosen
        assert len(choose.tried) == tried


def test_of_equally_small_plans_the_faster_is_chosen(choose):
    ways = plain(1000), Way(600, 120), Way(500, 150, (600, 150))
    assert choose(*ways, goal="memory", slowdown=1.5) == 600


def test_a_thorough_search_is_no_worse_than_the_ordinary_one(choose):
    ways = plain(1000), Way(600, 120), Way(500, 110, (900, 110), "thorough cascade")
    options = {"thorough": True, "longest_cascade": 20}
    assert choose(*ways, goal="memory", **options) == 600
    assert choose(*ways, limit=600, **options) == 600
    assert choose(*ways[:2], ways[2]._replace(real=()), goal="memory", **options) == 500


def test_the_slowdown_is_measured_against_the_latency_build(choose):
    options = {"goal": "memory", "slowdown": 1.25}
    assert choose(*LADDER, context={"rival": 88}, **options) == 900
    assert choose(*LADDER, context={"rival": 80}, **options) == 1000
    with pytest.warns(NpucWarning, match="takes 100 cycles, above the 98 of max-slowdown"):
        assert choose(*LADDER, context={"rival": 79}, **options) == 1000
    assert choose(*LADDER, context={"rival": 79, "evaluating": True}, **options) == 800
    assert choose(plain(1000, real=None), context={"rival": 79}, **options) == 1000


def test_inside_another_search_the_estimates_stand_in(choose):
    context = {"may_search": False, "rival": 1}
    assert choose(*ladder(at500=None), goal="memory", slowdown=1.5, context=context) == 500
    assert choose(*ladder(at700=None), limit=750, context=context) == 700
    assert choose(*LADDER, limit=99, context=context | {"evaluating": True}) == 100
    assert choose.tried == []


def test_a_limit_gets_the_fastest_plan_within_it(choose):
    assert choose(*LADDER, limit=1000) == 1000 and choose.tried == [1000]
    assert choose(*LADDER, limit=700) == 700 and choose.tried == [1000, 700]
    assert choose(*ladder(at700=(900, 130)), limit=700) == 500 and choose.tried == [1000, 700, 500]
    assert choose(*ladder(at1000=None), limit=990) == 700 and choose.tried == [1000, 700]


def test_a_limit_binds_the_goal_memory_only_if_it_is_lower(choose):
    options = {"goal": "memory", "slowdown": 1.5}
    assert [choose(*LADDER, limit=limit, **options) for limit in (900, 499)] == [500, 400]
    assert choose(*ladder(at600=(500, 140)), limit=500, **options) == 500
    assert choose.tried == [1000, 500]


def test_a_plan_within_the_limit_that_is_hard_to_place_is_compared_with_samples(choose):
    assert choose(*ladder(at700=(750, 130), at800=(740, 120)), limit=750) == 800
    assert sorted(choose.tried) == [100, 300, 500, 600, 700, 800, 1000]
    assert choose(*ladder(at700=(750, 130)), limit=750) == 700


@pytest.mark.parametrize(("instructions", "trials"), [(LONGEST_TRIAL, 6), (LONGEST_TRIAL + 1, 2)])
def test_a_limit_that_no_plan_meets_is_an_error_with_the_least_size(choose, instructions, trials):
    message = "^no program fits in 99 bytes of working memory; the smallest needs 120$"
    with pytest.raises(OutOfWorkingMemory, match=message):
        choose(*ladder(at100=(120, 190)), limit=99, instructions=instructions)
    assert len(choose.tried) == trials
    assert choose(*ladder(at100=(120, 190)), limit=120, instructions=instructions) == 100


def test_the_smallest_untied_plan_is_among_the_samples(choose):
    ways = plain(1000), Way(300, 130), Way(200, 120, (400, 120), "tied cascade")
    assert choose(*ways, limit=300) == 300


def test_a_missed_limit_is_no_error_inside_a_trial_or_where_nothing_compiles(choose):
    assert choose(*LADDER, limit=99, context={"evaluating": True}) == 100
    assert choose(*(x._replace(real=None) for x in LADDER), limit=500) == 1000


def test_an_unbounded_slowdown_gets_the_smallest_plan_that_compiles(choose):
    assert choose(*LADDER, goal="memory", slowdown=float("inf")) == 100
    assert choose(*ladder(at100=None), goal="memory", slowdown=float("inf")) == 300


def test_a_plan_that_meets_a_limit_to_the_byte_ends_the_search(choose):
    options = {"goal": "memory", "slowdown": 1.5}
    ways = ladder(at500=(510, 150), at600=(400, 140), at1000=(900, 100))
    assert choose(*ways, limit=510, **options) == 500
    assert choose(*ladder(at1000=(1100, 100)), limit=1100) == 1000 and choose.tried == [1000]
    assert choose(*LADDER, limit=700) == 700 and choose.tried == [1000, 700]


def test_the_error_quotes_the_least_compiled_size_not_the_least_estimate(choose):
    with pytest.raises(OutOfWorkingMemory, match=r"the smallest needs 300$"):
        choose(*ladder(at100=(400, 190)), limit=99)
