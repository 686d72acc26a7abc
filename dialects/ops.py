"""The base of every npuc operation: typed parameters, one syntax, one form of error.

%y = dialect.name LEADING-PARAMETERS %a, %b {key = value} : RESULT-TYPES from "layer" {BODY}
"""

import inspect
import re
from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache, cached_property
from typing import Any, ClassVar, NoReturn, Self, cast

from immutabledict import immutabledict
from xdsl.context import Context
from xdsl.ir import Attribute, Block, Data, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition, prop_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..support.errors import NpucError, error_context, unknown
from ..support.parsing.values import Converter, convert_fields, converter, same
from .migrations import migrate
from .syntax import format_entries, format_value, parse_entries, parse_text, parse_value
from .tensors import Tensor, tensor_of

_OPERAND = re.compile(r"(?!%[\w.$-]+(:\d+)?(\s*,\s*%[\w.$-]+(:\d+)?)*\s*=)%")
"""A value that is not the result of the next operation."""
_FIELDS = {field.name for field in fields(Operation)}


class InvalidIR(NpucError, VerifyException):
    """A verifier's verdict on one operation."""

    def __init__(self, op: Operation, message: str) -> None:
        layer = op.layer if isinstance(op, Op) else ""
        super().__init__(f"{layer}: {op.name}: {message}" if layer else f"{op.name}: {message}")
        self.op = op


@irdl_attr_definition
class ParamsAttr(Data[immutabledict[str, Any]]):
    """All parameters of an operation as plain values, which xDSL builds three times as fast."""

    name = "graph.params"

    @cached_property
    def lookup(self) -> Callable[[str, Any], Any]:
        """`data.get`, three times as fast."""
        return dict(self.data).get

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_entries(self.data.items(), printer)}>")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> immutabledict[str, Any]:
        return immutabledict(parse_entries(parser, parser.Delimiter.ANGLE))


class _Param(property):
    def __init__(self, default: Any) -> None:
        self.default = default

    def __set_name__(self, owner: type, key: str) -> None:
        default = self.default

        def read(op: Any) -> Any:
            return op.properties["params"].lookup(key, default)

        def write(op: "Op", value: Any) -> None:
            op.properties["params"] = op.pack({key: value}, op.params)

        super().__init__(read, write)


def param(default: Any = MISSING) -> Any:
    """Declare a parameter: `stride: Pair = param((1, 1))`. It is checked against its annotation."""
    return _Param(default)


@cache
def _schema(cls: type["Op"]) -> tuple[dict[str, Converter], dict[str, Any]]:
    checks: dict[str, Converter] = {}
    defaults: dict[str, Any] = {}
    for owner in reversed(cls.__mro__):
        for key, member in vars(owner).items():
            if isinstance(member, _Param):
                checks[key] = converter(inspect.get_annotations(owner, eval_str=True)[key])
                defaults[key] = member.default
    return checks, defaults


class _OpClass(ABCMeta):
    """No operation has virtual subclasses, and `ABCMeta`'s search for them slows every pass."""

    __instancecheck__ = type.__instancecheck__


class Op(IRDLOperation, metaclass=_OpClass):
    """Subclasses declare operands, results and `param`s, and put their rules in `check`."""

    LEADING: ClassVar[tuple[str, ...]] = ()
    """The parameters that are written without their keys, before the operands."""

    params_attr = prop_def(ParamsAttr, prop_name="params")

    layer: str = param("")
    """The name of the source model's layer."""

    @classmethod
    def pack(cls, params: Mapping[str, Any], checked: Mapping[str, Any] = {}) -> ParamsAttr:
        """Check `params`, and put them on top of those that are `checked` already."""
        checks, defaults = _schema(cls)
        try:
            given = {**checked, **convert_fields(checks, params, "parameter")}
        except NpucError:
            with error_context(cls.name):
                raise
        values: dict[str, Any] = {}
        for key, default in defaults.items():
            if (value := given.get(key, default)) is MISSING:
                raise NpucError(f"{cls.name}: {key} is missing")
            if value is not default and not same(value, default):
                values[key] = value
        packed = ParamsAttr(immutabledict(values))
        vars(packed).update(lookup=values.get, packed_by=cls)
        return packed

    @classmethod
    def create(cls, *, properties: Mapping[str, Attribute] = {}, **parts: Any) -> Self:
        """Every way of making an operation ends here, so its parameters are always well typed."""
        packed = properties.get("params")
        if not isinstance(packed, ParamsAttr):
            packed = cls.pack({})
        elif vars(packed).get("packed_by") is not cls:  # A clone's need no second check.
            packed = cls.pack(packed.data)
        return super().create(properties={**properties, "params": packed}, **parts)

    @classmethod
    def assemble(
        cls,
        operands: Sequence[SSAValue] = (),
        results: Iterable[Tensor | Attribute] = (),
        body: Iterable[Operation] | None = None,
        /,
        **params: Any,
    ) -> Self:
        return super().create(
            operands=operands,
            result_types=[r.type if isinstance(r, Tensor) else r for r in results],
            properties={"params": cls.pack(params)},
            regions=[] if body is None else [Region(Block(body))],
        )

    @property
    def params(self) -> Mapping[str, Any]:
        """The parameters that differ from their defaults."""
        return cast("ParamsAttr", self.properties["params"]).data

    def check(self) -> None:
        """Raise `NpucError` if the operation is wrong."""

    def emit_error(self, message: str, underlying_error: Exception) -> NoReturn:
        """xDSL would print the whole module here, and leave the operation unnamed."""
        if (
            isinstance(underlying_error, VerifyException)
            and type(underlying_error) is not InvalidIR
        ):
            raise InvalidIR(self, " ".join(str(underlying_error).split())) from None
        raise underlying_error

    def verify_(self) -> None:
        try:
            if self.attributes:
                raise NpucError(f"unknown attribute {next(iter(self.attributes))!r}")
            if stray := [key for key in vars(self).keys() - _FIELDS if key[0] != "_"]:
                problem = unknown("parameter", min(stray), _schema(type(self))[0])
                raise NpucError(f"a plugin set an {problem}")
            self.check()
        except InvalidIR:
            raise
        except NpucError as error:
            raise InvalidIR(self, str(error)) from None

    def print(self, printer: Printer) -> None:
        for key in self.LEADING:
            printer.print_string(f" {self.format_leading(key, printer)}")
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_operand)
        rest = [x for x in self.written_params().items() if x[0] not in (*self.LEADING, "layer")]
        if rest:
            printer.print_string(f" {{{format_entries(rest, printer)}}}")
        if self.results and self.implied_type() is None:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)
        if self.layer:
            printer.print_string(f" from {format_value(self.layer, printer)}")
        for region in self.regions:
            printer.print_string(" do ")
            printer.print_region(region, print_empty_block=False)

    def written_params(self) -> Mapping[str, Any]:
        return self.params

    def format_leading(self, key: str, printer: Printer) -> str:
        return format_value(getattr(self, key), printer)

    @classmethod
    def implied_type(cls) -> Attribute | None:
        """The type of the one result, if it is always the same and so goes unwritten."""
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        params = {key: parse_value(parser) for key in cls.LEADING}
        operands: list[SSAValue] = []
        if _OPERAND.match(parser.lexer.input.content, parser.pos):
            operands = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: parse_operand(parser)
            )
        params |= cls.parse_params(parser)
        types: Sequence[Attribute] = [implied] if (implied := cls.implied_type()) else []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        if parser.parse_optional_keyword("from"):
            params["layer"] = parse_text(parser)
        params = migrate(parser, cls.name, params, types)
        op = cls.assemble(operands, types, **cls.read_params(params, types))
        if cls.get_irdl_definition().regions:
            parser.parse_keyword("do")
            op.load_dialects(parser.ctx)
            region = parser.parse_region()
            op.add_region(region if region.blocks else Region(Block()))
        return op

    @classmethod
    def parse_params(cls, parser: Parser) -> dict[str, Any]:
        """The parameters between braces."""
        return parse_entries(parser, parser.Delimiter.BRACES)

    def load_dialects(self, context: Context) -> None:
        """Load any further dialects that the body needs, before it is parsed."""

    @classmethod
    def read_params(cls, params: dict[str, Any], types: Sequence[Attribute]) -> dict[str, Any]:
        """A chance to turn what was written into what is stored."""
        return params


def parse_operand(parser: Parser) -> SSAValue:
    """An operand whose type goes unwritten, since its definition must have come first."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is used before its definition", operand.span)
    return values[operand.index]


def tensors_of(values: Iterable[SSAValue]) -> list[Tensor]:
    """The `tensor_of` of each value."""
    return [tensor_of(value) for value in values]


def defined_ops(namespace: Mapping[str, Any]) -> list[type[Operation]]:
    """The operations among a dialect module's names, without the base classes of their families."""
    classes = [member for member in namespace.values() if isinstance(member, type)]
    return [cls for cls in classes if issubclass(cls, Op) and "name" in vars(cls)]


def joined_layers(*ops: Op) -> str:
    """The name of an operator that does the work of several."""
    names = (name for op in ops for name in op.layer.split(";") if name)
    unique = list(dict.fromkeys(names))
    return ";".join(unique if len(unique) <= 16 else [*unique[:15], unique[-1]])
