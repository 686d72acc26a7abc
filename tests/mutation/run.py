"""Mutation testing of the simulator and the memory passes: `make mutants`.

mutmut makes the mutants. Its own runner needs a folder named after each package, starts pytest anew
for each mutant and judges timeouts by the clock, so this one takes its place. The tests are
collected once. Each mutant gets a forked process, in which the function is replaced in memory and
the tests that reach the mutated statement run, fastest first, until one fails. No source file is
written.
"""

import argparse
import gc
import importlib
import json
import os
import signal
import sys
import time
import tomllib
import traceback
from collections import Counter, defaultdict
from functools import cache, partial
from hashlib import sha256
from itertools import accumulate
from multiprocessing import RawArray, RawValue
from pathlib import Path

import coverage
import pytest
from hypothesis import Phase, settings
from mutants import Mutant, find_mutants, source_files

EXPLAINED = Path(__file__).with_name("explained.toml")
LOG = Path("build/mutants.jsonl")
TESTS = [
    "tests/simulator",
    "tests/analysis/test_analyses.py",
    "tests/analysis/test_liveness.py",
    "tests/passes/test_allocate.py",
    "tests/passes/test_cascade_builder.py",
    "tests/passes/test_cascades.py",
    "tests/passes/test_frontier.py",
    "tests/passes/test_memory_search.py",
    "tests/passes/test_placement.py",
    "tests/passes/test_prefetch.py",
    "tests/plugins/test_cost_models.py",
    "tests/mutation/lit_cases.py",
]
LEFT_OUT = (
    "c_runtime calibration_fits commands_take machine_states_the_order on_compiled_programs "
    "on_random_programs one_row_too_loose package_publishes runs_faster_on_engines test_tampering "
    "within_a_tenth costs_of_instructions"
)
"""Parts of the names of tests that are slow, or start a process, which would not see the mutant."""
EXAMPLES = 20
"""The most that Hypothesis tries in a test."""


class Runner:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.mutated = False
        self.failed = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo) -> None:
        if self.mutated and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(1)

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return None if report.failed else ("", "", "")  # No dot for each test.

    def pytest_exception_interact(self, report: pytest.TestReport) -> None:
        self.failure = report.longreprtext

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            return True
        self.items, files = session.items, self.options.files or source_files()
        for item in self.items:
            _limit_examples(item.obj)
        for path in files:
            importlib.import_module(
                ".".join(("npuc", *path.with_suffix("").parts)).removesuffix(".__init__")
            )
        mutants = list(find_mutants(files))
        self.trace(files)
        if session.testsfailed:
            return True
        gc.collect()
        gc.freeze()  # A child then copies fewer pages.
        self.seconds, self.current = RawArray("d", len(self.items)), RawValue("i")
        if self.fork(partial(self.run_unmutated, mutants)):
            pytest.exit(f"{self.items[self.current.value].nodeid} fails with no mutant")
        self.failed = report(self.judge_all(mutants), len(mutants), self.options)
        return True

    def run_test(self, number: int) -> None:
        """Alone: no fixture or cached result is left for the next."""
        item = self.items[number]
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        for cached in self.caches:
            cached.cache_clear()

    def trace(self, files: list[Path]) -> None:
        """Find the tests that reach each line. This also does all their imports."""
        self.caches = [
            x
            for x in gc.get_objects()
            if isinstance(x, type(cache(print))) and x.__module__.startswith(("helpers", "tests"))
        ]
        tracer = coverage.Coverage(data_file=None, include=list(map(str, files)), config_file=False)
        tracer.set_option("run:disable_warnings", ["no-data-collected"])  # All then survive.
        with tracer.collect():
            for number in range(len(self.items)):
                tracer.switch_context(str(number))
                self.run_test(number)
        data = tracer.get_data()
        self.reaching = {str(path): data.contexts_by_lineno(str(path.resolve())) for path in files}

    def fork(self, work) -> int:
        """The exit code of `work` in a process of its own, or minus the signal that ended it."""
        sys.stdout.flush()
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(2)

    def run_unmutated(self, mutants: list[Mutant]) -> None:
        """Time the tests, with every function replaced by itself as it will be by a mutant."""
        for function in (x.function for x in mutants if x.number == 0):
            function.replace(function.source())
        for number in range(len(self.items)):
            self.current.value, start = number, time.process_time()
            self.run_test(number)
            self.seconds[number] = time.process_time() - start
            assert not self.items[number].session.testsfailed, self.failure

    def run_mutant(self, mutant: Mutant, tests: list[int]) -> None:
        self.mutated = True
        mutant.function.replace(mutant.source)
        for number in tests:
            self.current.value = number
            signal.setitimer(signal.ITIMER_PROF, 0.5 + 5 * self.seconds[number])  # In CPU time.
            self.run_test(number)

    def tests_of(self, mutant: Mutant) -> list[int]:
        """The fastest tests that reach the mutant, until `--seconds` are spent."""
        lines = self.reaching[mutant.function.file]
        tests = {int(test) for line in mutant.lines for test in lines.get(line, ())}
        tests = sorted(tests, key=self.seconds.__getitem__)
        starts = accumulate((self.seconds[x] for x in tests), initial=0)
        return [x for x, start in zip(tests, starts, strict=False) if start < self.options.seconds]

    def judge_all(self, mutants: list[Mutant]) -> list[dict]:
        options, kills = self.options, defaultdict(Counter)
        mutants.sort(key=lambda x: sha256(f"{options.seed} {x.identity}".encode()).digest())
        earlier = map(json.loads, LOG.read_text().splitlines()) if options.resume else ()
        dead = {x["identity"]: x for x in earlier if x["outcome"] != "survived"}
        LOG.parent.mkdir(exist_ok=True)
        results = []
        with LOG.open("a" if options.resume else "w") as log:
            for mutant in mutants[: options.sample]:
                if not (result := dead.get(mutant.identity)):
                    result = self.judge(mutant, kills[mutant.function.file, mutant.function.name])
                    print(json.dumps(result), file=log, flush=True)
                results.append(result)
        return results

    def judge(self, mutant: Mutant, kills: Counter[int]) -> dict:
        """A test that has killed mutants of the same function goes first."""
        tests = sorted(self.tests_of(mutant), key=lambda number: -kills[number])
        code = self.fork(partial(self.run_mutant, mutant, tests)) if tests else 0
        if code in (2, -signal.SIGKILL, -signal.SIGTERM):
            pytest.exit(f"no verdict on {mutant.name}: its process ended with {code}")
        result = {"identity": mutant.identity, "file": mutant.function.file}
        if code == 0:
            place = {"name": mutant.name, "line": mutant.lines.start, "tests": len(tests)}
            return result | {"outcome": "survived"} | place
        kills[self.current.value] += 1
        outcome = "timed out" if code == -signal.SIGPROF else "killed"
        return result | {"outcome": outcome, "by": self.items[self.current.value].nodeid}


def _limit_examples(test) -> None:
    """Fewer examples, and no shrinking of one that fails."""
    if old := getattr(test, "_hypothesis_internal_use_settings", None):
        test._hypothesis_internal_use_settings = settings(
            old,
            max_examples=min(old.max_examples, EXAMPLES),
            phases=(Phase.explicit, Phase.generate),
            report_multiple_bugs=False,
        )


def report(results: list[dict], total: int, options: argparse.Namespace) -> bool:
    """Print the score: the share that is killed or times out. True if any is unexplained."""
    tables = tomllib.loads(EXPLAINED.read_text(encoding="utf-8"))
    keys = [(file, part) for file, table in tables.items() for part in table]
    survivors = [x for x in results if x["outcome"] == "survived"]

    def keys_of(x: dict) -> list[tuple[str, str]]:
        return [
            (file, part) for file, part in keys if file in ("*", x["file"]) and part in x["name"]
        ]

    unexplained = [x for x in survivors if not keys_of(x)]
    for x in sorted(unexplained, key=lambda x: (x["file"], x["line"])):
        print(f"{x['file']}:{x['line']}: survives {x['tests']} tests: {x['name']}")
    if len(results) == total and not options.files:
        for file, part in sorted(set(keys).difference(*map(keys_of, survivors))):
            print(f"{file}: explains no survivor: {part}")
    counts = Counter(x["outcome"] for x in results)
    print(
        f"{len(results):,} of {total:,} mutants (seed {options.seed}): "
        f"{counts['killed']:,} killed, {counts['timed out']:,} timed out, "
        f"{len(survivors) - len(unexplained):,} explained, "
        f"{len(unexplained):,} unexplained. Score: {1 - len(survivors) / len(results):.1%}"
    )
    return bool(unexplained)


def main() -> int:
    parser = argparse.ArgumentParser(description="Run from the project's root.")
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="mutate only these files")
    add("--sample", type=int, metavar="N", help="try N mutants, drawn at random")
    add("--seed", type=int, default=0, help="the seed of the sample")
    add("--seconds", type=float, default=1.0, help="the CPU time of the tests for each mutant")
    add("--resume", action="store_true", help=f"keep the kills that {LOG} records")
    add("--tests", nargs="+", default=TESTS, metavar="PATH", help="run these tests instead")
    options = parser.parse_args()
    for path in sorted(set(options.files) - set(source_files())):
        parser.error(f"{path} is not among the files of [tool.mutmut] in pyproject.toml")
    if options.sample is not None and options.sample < 1:
        parser.error("--sample must be 1 or more")
    if options.resume and not LOG.exists():
        parser.error(f"there is no {LOG} to resume")
    runner = Runner(options)
    flags = ["-qq", "--tb=short", "--capture=sys", "--assert=plain", "-p", "no:cacheprovider"]
    quick = " and ".join(f"not {word}" for word in LEFT_OUT.split())
    status = pytest.main([*flags, "-k", quick, *options.tests], [runner])
    return status or runner.failed


if __name__ == "__main__":
    sys.exit(main())
