"""The lit suite leaves out no operation, no verifier message and no pass.

What must be covered is found in the source, and what is covered by running the lit files' cases.
"""

import ast
import re
import shlex
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from xdsl.passes import ModulePass

from npuc.compiler.pipelines.defaults import parse_passes, stage_of
from npuc.compiler.pipelines.manager import run_passes
from npuc.dialects.dfg import Dfg
from npuc.dialects.graph import Graph
from npuc.dialects.lir import Lir
from npuc.dialects.text import parse_module, print_module
from npuc.passes import PASSES, find_pass
from npuc.support import plugins
from npuc.support.errors import NpucError

ROOT = Path(__file__).resolve().parents[2]
LIT = ROOT / "lit"
EXPECTED = re.compile(r"//\s*expected-error\s*\{\{(.*)\}\}")
MUST_NOT_FIRE = re.compile(r"^// MUST NOT FIRE ?(\{.*?\})?:", re.MULTILINE)

UNREACHABLE = {
    ("dialects/tensors.py", "npuc has no"): "only frontends can name a type that has no syntax",
    ("dialects/graph/builder.py", "unfold to"): "the builder judges calls, not IR",
    ("dialects/graph/builder.py", "do not fill"): "the builder judges calls, not IR",
    ("dialects/graph/builder.py", "an operand is"): "the builder judges calls, not IR",
    ("dialects/graph/builder.py", "set(axes)"): "the builder judges calls, not IR",
    ("dialects/graph/builder.py", "[axis], tensor.rank"): "the builder judges calls, not IR",
    ("dialects/graph/builder.py", "[axis], len(whole)"): "the builder judges calls, not IR",
    ("dialects/graph/base.py", "NpucError(str(error))"): "`make` judges calls, not IR",
    ("dialects/graph/movement.py", "needs a `shape`"): "`make` judges calls, not IR",
    ("dialects/graph/resize.py", "needs a `shape`"): "`make` judges calls, not IR",
    ("dialects/graph/builder.py", "{op.name}: {error}"): "the builder judges calls, not IR",
    ("dialects/structure.py", "module holds a"): "the order of npuc's passes is checked first",
    ("dialects/lir/commands.py", "has no address"): "the order of npuc's passes is checked first",
    ("kernels/windows.py", "require(min(self.stride)"): "only frontends ask for SAME padding",
    ("kernels/rounding.py", "worst"): "it judges the values of a run",
    ("kernels/foreign.py", "len(results) == expected"): "it judges a foreign runtime's results",
    ("kernels/foreign.py", "spec_of(result) == spec"): "it judges a foreign runtime's results",
    ("kernels/foreign.py", "there is room for"): "it judges a foreign runtime's results",
}
"""Messages that no verifier can give, by file and a part of the site's source, with the reason."""


@pytest.fixture(autouse=True, scope="module")
def custom_operators():
    """What `%custom` loads, kept from the other tests of this process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plugins, "_added", {})
        patch.setattr(plugins, "loaded_files", [])
        patch.setattr(sys, "path", list(sys.path))
        plugins.load_file(LIT / "custom_operators.py")
        yield


class Case(NamedTuple):
    """The text between two `// -----`."""

    path: Path
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path.relative_to(ROOT)}:{self.line}"


def cases_of(path: Path) -> Iterator[Case]:
    line = 1
    for text in path.read_text(encoding="utf-8").split("// -----\n"):
        yield Case(path, line, text)
        line += text.count("\n") + 1


def commands_of(path: Path) -> list[str]:
    return re.findall(r"^// RUN: (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)


def cases_run_with(word: str) -> list[Case]:
    paths = [p for p in sorted(LIT.rglob("*.mlir")) if any(word in c for c in commands_of(p))]
    return [case for path in paths for case in cases_of(path)]


@cache
def passes_of(path: Path) -> list[ModulePass]:
    """What the file's first command runs."""
    words = shlex.split(commands_of(path)[0].replace("%S", str(path.parent)))
    return parse_passes(words[words.index("-p") + 1]) if "-p" in words else []


def test_every_operation_has_a_round_trip():
    modules = [parse_module(case.text, case.line) for case in cases_run_with("%roundtrip")]
    seen = {op.name for module in modules for op in module.walk()}
    defined = {op.name for dialect in (Graph, Dfg, Lir) for op in dialect.operations}
    assert sorted(defined - seen) == []


class Site(NamedTuple):
    """A place in the source that refuses something."""

    file: str
    lines: range
    source: str

    def __str__(self) -> str:
        return f"{self.file}:{self.lines.start}: {self.source}"


def called(node: ast.AST | None) -> str:
    """The last part of the name that a call calls, or nothing if `node` is not a call."""
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def refuses(node: ast.AST) -> bool:
    if isinstance(node, ast.Raise):
        return called(node.exc) in ("NpucError", "InvalidIR")
    if called(node) == "require_32_bits":  # It judges the values of a run, which no verifier sees.
        return False
    return bool(re.fullmatch(r"_?require(_\w+)?|raise_error", called(node)))


def sites_in(folder: str) -> Iterator[Site]:
    for path in sorted((ROOT / folder).rglob("*.py")):
        file = path.relative_to(ROOT).as_posix()
        for node in filter(refuses, ast.walk(ast.parse(path.read_text(encoding="utf-8")))):
            yield Site(file, range(node.lineno, node.end_lineno + 1), ast.unparse(node))


def judges_a_plugin(site: Site) -> bool:
    """Such a message is about a plugin's Python, and no verdict on IR."""
    return site.file == "kernels/custom.py" or " plugin " in site.source


def lines_behind(error: BaseException | None) -> Iterator[tuple[Path, int]]:
    """Errors are reworded on their way out, so the first site is deep in the chain."""
    while error:
        for frame, line in traceback.walk_tb(error.__traceback__):
            yield Path(frame.f_code.co_filename), line
        error = error.__context__


@cache
def silent_sites() -> list[Site]:
    """The sites that no `expected-error` case fires."""
    fired = set()
    for case in cases_run_with("--verify-diagnostics"):
        if expected := EXPECTED.findall(case.text):
            with pytest.raises(NpucError) as caught:
                run_passes(parse_module(case.text, case.line), passes_of(case.path))
            assert all(text in str(caught.value) for text in expected), f"{case}: {caught.value}"
            fired.update(lines_behind(caught.value))
    fired = {(path.resolve(), line) for path, line in fired}
    sites = [s for s in (*sites_in("dialects"), *sites_in("kernels")) if not judges_a_plugin(s)]
    return [s for s in sites if not any((ROOT / s.file, line) in fired for line in s.lines)]


def excused(file: str, part: str) -> list[Site]:
    return [site for site in silent_sites() if site.file == file and part in site.source]


def test_every_verifier_message_has_a_negative_case():
    exempt = {site for key in UNREACHABLE for site in excused(*key)}
    missing = [str(site) for site in silent_sites() if site not in exempt]
    assert not missing, "\n".join(["no expected-error case under lit/ fires:", *missing])


def test_each_exemption_excuses_exactly_one_silent_site():
    assert [key for key in UNREACHABLE if len(excused(*key)) != 1] == []


def lit_file_of(name: str) -> Path:
    """`npuc.passes.graph.fold` has `lit/passes/graph/fold.mlir`."""
    return LIT.joinpath(*find_pass(name).__module__.split(".")[1:]).with_suffix(".mlir")


class Outcome(NamedTuple):
    before: str
    after: str
    refused: bool
    new_stage: bool


def outcome_of(name: str, case: Case, options: str | None = None) -> Outcome:
    """Run the file's first command as far as the pass, and see what the pass itself does."""
    passes = passes_of(case.path)
    position = [step.name for step in passes].index(name)
    module = parse_module(case.text, case.line)
    run_passes(module, passes[:position])
    before, stage, refused = print_module(module), stage_of(module), False
    try:
        run_passes(module, parse_passes(name + options) if options else [passes[position]])
    except NpucError:
        if not EXPECTED.search(case.text):
            raise
        refused = True
    return Outcome(before, print_module(module), refused, stage_of(module) != stage)


@pytest.mark.parametrize("name", PASSES)
def test_every_pass_has_a_case_where_it_must_not_fire(name):
    """Such a case has a comment `// MUST NOT FIRE: why`, or `// MUST NOT FIRE {option=1}: why`.

    A pass that takes all that it accepts to the next stage can only decline by refusing, so for
    such a pass alone an `expected-error` case counts. It too must leave the module as it was.
    """
    cases = list(cases_of(lit_file_of(name)))
    marked = [(case, mark) for case in cases if (mark := MUST_NOT_FIRE.search(case.text))]
    assert marked, f"{lit_file_of(name).relative_to(ROOT)} has no `// MUST NOT FIRE: why` case"
    accepted = [outcome_of(name, case) for case in cases if not EXPECTED.search(case.text)]
    assert any(x.after != x.before for x in accepted), "the pass fires in none of its cases"
    always_converts = all(x.new_stage for x in accepted)
    for case, mark in marked:
        outcome = outcome_of(name, case, mark[1])
        assert outcome.after == outcome.before, f"{case}: the pass fired"
        assert always_converts or not outcome.refused, f"{case}: a refusal does not count"
