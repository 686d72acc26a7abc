"""mutmut's mutants of the files that `[tool.mutmut]` names, and a way to run one in memory."""

import __future__

import ast
import gc
import re
import textwrap
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from types import FunctionType

import libcst
from mutmut.configuration import config
from mutmut.mutation.file_mutation import Mutation, create_mutations

DECORATOR = re.compile(r"^( *)@(?=(property|cached_property|cache|contextmanager)$)", re.MULTILINE)
"""mutmut passes over decorated functions, so these are hidden from it."""
CONTEXT = 4
"""The tokens on each side of a change that a mutant's name shows."""


@dataclass
class Function:
    file: str
    name: str
    tree: libcst.FunctionDef
    syntax: ast.FunctionDef
    live: FunctionType
    """The object that the tests call."""

    def source(self, tree: libcst.CSTNode | None = None) -> str:
        return libcst.Module([]).code_for_node((tree or self.tree).with_changes(decorators=()))

    def replace(self, source: str) -> None:
        """Give the live function another body, in this process alone."""
        owner, _, name = self.name.rpartition(".")
        if owner:  # `super()` compiles only inside a class.
            source = f"class {owner}:\n{textwrap.indent(source, '    ')}"
        scope = dict(self.live.__globals__)
        exec(compile(source, self.file, "exec", __future__.annotations.compiler_flag), scope)
        new = vars(scope[owner])[name] if owner else scope[name]
        for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(self.live, attribute, getattr(new, attribute))

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(ast.unparse(self.syntax).encode())

    @cached_property
    def _statements(self) -> list[int]:
        nodes = list(ast.walk(self.syntax))
        lines = {x.lineno for x in nodes if isinstance(x, ast.stmt)}
        lines |= {x.pattern.lineno for x in nodes if isinstance(x, ast.match_case)}
        return sorted(lines | {self.syntax.end_lineno + 1})

    def statement_at(self, line: int) -> range:
        """The lines of the innermost statement there. A signature stands for the whole body."""
        if line < self.syntax.body[0].lineno:
            return range(self._statements[0], self._statements[-1])
        start = max(x for x in self._statements if x <= line)
        return range(start, min(x for x in self._statements if x > line))


@dataclass
class Mutant:
    function: Function
    number: int
    mutation: Mutation

    @property
    def identity(self) -> str:
        """The same for as long as the function's code is."""
        function = self.function
        return f"{function.file} {function.name} {function.checksum:08x} {self.number}"

    @property
    def lines(self) -> range:
        return self.function.statement_at(self.mutation.source_span.start_line)

    @cached_property
    def source(self) -> str:
        function, change = self.function, self.mutation
        return function.source(
            function.tree.deep_replace(change.original_node, change.mutated_node)
        )

    @property
    def name(self) -> str:
        """Such as `f: return a {+ => -} b`. Edits elsewhere in the function leave it the same."""
        old, new = _tokens(self.function.source()), _tokens(self.source)
        head = _common(old, new)
        tail = _common(old[head:][::-1], new[head:][::-1])
        before, after = old[:head][-CONTEXT:], old[len(old) - tail :][:CONTEXT]
        change = " => ".join(_shorten(x[head : len(x) - tail]) for x in (old, new))
        return f"{self.function.name}: {_shorten(before)} {{{change}}} {_shorten(after)}".strip()


def _tokens(source: str) -> list[str]:
    text = " ".join(ast.unparse(ast.parse(source)).replace('"', "'").split())
    return re.findall(r" ?(?:\d[\w.]*|\w+|[-+*/<>=!|&]+|\S)", text)


def _common(a: list[str], b: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, a, b)))


def _shorten(tokens: list[str]) -> str:
    text = "".join(tokens).strip()
    return text if len(text) <= 44 else f"{text[:20]}...{text[-20:]}"


def source_files() -> list[Path]:
    paths = config().source_paths
    return [x for path in paths for x in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]


def find_mutants(files: list[Path]) -> Iterator[Mutant]:
    """The files must have been imported, and from this checkout."""
    live = {
        (x.__code__.co_filename, x.__code__.co_qualname): x
        for x in gc.get_objects()
        if isinstance(x, FunctionType)
    }
    for path in files:
        text = DECORATOR.sub(r"\1#", path.read_text(encoding="utf-8"))
        _, mutations, *_ = create_mutations(str(path), text)
        for name, syntax in _definitions(ast.parse(text)):
            own = [
                x
                for x in mutations
                if x.source_span and syntax.lineno <= x.source_span.start_line <= syntax.end_lineno
            ]
            if own:
                tree = own[0].contained_by_top_level_function
                function = Function(str(path), name, tree, syntax, live[str(path.resolve()), name])
                yield from (Mutant(function, number, x) for number, x in enumerate(own))


def _definitions(module: ast.Module) -> Iterator[tuple[str, ast.FunctionDef]]:
    classes = [(f"{x.name}.", x) for x in module.body if isinstance(x, ast.ClassDef)]
    for prefix, scope in [("", module), *classes]:
        yield from ((prefix + x.name, x) for x in scope.body if isinstance(x, ast.FunctionDef))
