"""Modules to and from text, with errors of one line."""

from functools import partial
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Dialect, Operation
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ..support.errors import NpucError
from ..support.plugins import load_plugin, plugin_names
from .appendix import OPENING, Appendix, AppendixError, parse_appendix
from .dfg import Dfg
from .faults import error_at, headline, lexical_fault, syntax_fault
from .generic.parser import GenericParser
from .generic.resources import split_resources
from .graph import Graph
from .lir import Lir
from .ops import InvalidIR
from .structure import container_of
from .syntax import TextPrinter


def new_context() -> Context:
    context = Context()
    for dialect in (Builtin, Graph, Dfg, Lir):
        context.load_dialect(dialect)
    for name in set(plugin_names("dialect")) - {
        dialect.name for dialect in context.loaded_dialects
    }:
        context.register_dialect(name, partial(_plugin_dialect, name))
    return context


def _plugin_dialect(name: str) -> Dialect:
    dialect = load_plugin("dialect", name)
    if not isinstance(dialect, Dialect) or dialect.name != name:
        raise NpucError(f"the dialect plugin {name!r} is not an xDSL Dialect of that name")
    return dialect


def print_module(
    module: ModuleOp, *, weights: bool = False, flat: bool = False, generic: bool = False
) -> str:
    """The module as text. Without `weights`, large blobs are elided.

    Flat text suits FileCheck: one operation on each line, no aliases, and numbered values.
    Generic text is in the syntax that every MLIR tool reads.
    """
    from .generic.printer import GenericPrinter  # A compilation to a program prints nothing.
    from .printer import ReadablePrinter

    if generic:
        return GenericPrinter(module, weights, flat).text()
    if not flat:
        return ReadablePrinter(module, weights).text()
    stream = StringIO()
    TextPrinter(stream, weights=weights).print_ops(module)
    return stream.getvalue()


def verify_module(module: ModuleOp) -> None:
    try:
        container_of(module)
        module.verify()
    except NpucError:
        raise
    except DiagnosticException as error:
        raise NpucError(headline(error)) from None


class _Parser(GenericParser):
    """Remembers where each operation began, so that a verifier's error can name its line."""

    def __init__(self, text: str, appendix: Appendix, resources: dict[str, bytes]) -> None:
        self.texts, self.blobs = appendix
        self.resources = resources
        self.starts: dict[Operation, int] = {}
        self.latest = 0
        super().__init__(new_context(), text)

    def parse_operation(self) -> Operation:
        start = self.latest = self.pos
        op = super().parse_operation()
        self.starts[op] = start
        return op


def parse_module(text: str, first_line: int = 1) -> ModuleOp:
    """Parse and verify."""
    failure = partial(error_at, text, first_line=first_line)
    try:
        body, resources = split_resources(text)
        body, opening, _ = body.partition(OPENING)
        appendix = parse_appendix(text, len(body + opening)) if opening else Appendix({}, {})
    except AppendixError as error:
        raise failure(error.position, error) from None
    if fault := lexical_fault(body):
        raise failure(*fault)
    parser = None
    try:
        parser = _Parser(body, appendix, resources)
        module = parser.parse_module()
    except ParseError as error:
        raise failure(*syntax_fault(error, body)) from None
    except Exception as error:  # xDSL's builtin attributes raise whatever their input provokes.
        raise failure(parser.latest if parser else 0, error) from None
    try:
        verify_module(module)
    except InvalidIR as error:
        raise failure(parser.starts.get(error.op, 0), error) from None
    return module
