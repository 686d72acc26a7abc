"""Shrinks a model to a few operators, while a command still fails on it."""

import logging
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..compiler.pipelines.defaults import require_graph
from ..dialects import graph
from ..dialects.structure import container_of
from ..dialects.text import print_module
from ..frontends import read_module
from ..frontends.shapes import InputShapes
from ..support.command_output import captured_text, last_line
from ..support.errors import NpucError, UsageError, error_context
from ..support.files import Source, read_source
from ..support.text import count
from .excerpt import excerpt

log = logging.getLogger("npuc.progress")

T = TypeVar("T")
_NotOperators = graph.InputOp | graph.OutputOp | graph.ConstantOp


class Reduction(NamedTuple):
    text: str
    """Graph IR, with its weights."""
    operators_before: int
    operators: int
    runs: int
    failure: str
    """The last line of the command's output that holds the matched text."""


def reduce(
    source: Source,
    command: Sequence[str],
    *,
    match: str | None = None,
    timeout: float = 600,
    input_shape: InputShapes | None = None,
    signature: str | None = None,
) -> Reduction:
    """`{}` in `command` stands for a file of graph IR, which otherwise goes at its end.

    A smaller model counts if the command ends as it did for the whole one, and prints `match`.
    By default that is the start of its last line, which most often tells one fault from another.
    """
    if not command:
        raise UsageError("give the command that fails, after --")
    name, data = read_source(source)
    with error_context(name):
        module = read_module(data, name, input_shape, signature)
        require_graph(module, "reduce the model or its graph IR")
    model = container_of(module, graph.ModelOp)
    ops = [op for op in model.block.ops if not isinstance(op, _NotOperators)]
    with tempfile.TemporaryDirectory(prefix="npuc-reduce-") as folder:
        test = _FailureTest(command, Path(folder, "candidate.mlir"), timeout)
        status, output = test.run(module)
        wanted = test.signature_of(output) if match is None else match
        if status == 0 or wanted not in output:
            fault = "succeeds" if status == 0 else f"does not print {match!r}"
            said = f"; it ends with: {last_line(output)}" * bool(output.strip())
            raise NpucError(f"the command {fault} on the whole model, so it is no guide{said}")
        log.info("a failure counts if it has the same exit status and prints %r", wanted)
        last = output

        def fails(kept: Sequence[Operation]) -> bool:
            nonlocal last
            ended, printed = test.run(excerpt(model, set(kept)))
            if same := ended == status and wanted in printed:
                last = printed
            if same and kept:
                log.info("it still fails with %s", count(len(kept), "operator"))
            return same

        if fails([]):
            raise NpucError(f"the command fails on a model of no operators too: {last_line(last)}")
        kept = minimise(ops, fails)
    smallest = module if len(kept) == len(ops) else excerpt(model, set(kept))
    text = print_module(smallest, weights=True)
    matching = "\n".join(line for line in last.splitlines() if wanted in line)
    return Reduction(text, len(ops), len(kept), test.runs, last_line(matching or last))


class _FailureTest:
    def __init__(self, command: Sequence[str], file: Path, timeout: float) -> None:
        named = any("{}" in word for word in command)
        self.line = [word.replace("{}", str(file)) for word in command] + [str(file)] * (not named)
        self.file, self.timeout, self.runs = file, timeout, 0

    def signature_of(self, output: str) -> str:
        """The last line up to its first number, quotation or aside, which vary with the model."""
        pattern = rf"""(?:{re.escape(str(self.file))}|[^\d'",;(])*"""
        return re.findall(pattern, last_line(output))[0]

    def run(self, module: ModuleOp) -> tuple[int | None, str]:
        """The exit status, or None if the command hangs, and all that it prints."""
        self.file.write_text(print_module(module, weights=True), encoding="utf-8")
        self.runs += 1
        with tempfile.TemporaryFile() as printed:
            try:
                status = subprocess.call(
                    self.line,
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                    timeout=self.timeout,
                )
            except subprocess.TimeoutExpired:
                return None, f"it is still running after {self.timeout:g} s"
            except OSError as error:
                raise NpucError(f"cannot run {self.line[0]}: {error.strerror}") from None
            return status, captured_text(printed)


def minimise(items: list[T], fails: Callable[[Sequence[T]], bool]) -> list[T]:
    """Delta debugging: a sublist that still fails, from which no one item can be taken."""
    parts = 2
    while len(items) > 1:
        size = -(-len(items) // parts)
        starts = range(0, len(items), size)
        alone = [items[start : start + size] for start in starts]
        without = [items[:start] + items[start + size :] for start in starts if len(alone) > 2]
        if smaller := next(filter(fails, alone), None):
            items, parts = smaller, 2
        elif smaller := next(filter(fails, without), None):
            items, parts = smaller, max(parts - 1, 2)
        elif size == 1:
            break
        else:
            parts *= 2
    return items
