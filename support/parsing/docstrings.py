"""The documentation of classes and their fields, for listings and generated pages."""

import ast
import inspect
import textwrap
from itertools import pairwise


def field_docs(cls: type) -> dict[str, str]:
    """The string under each attribute of a class or its bases, which only the source holds."""
    docs: dict[str, str] = {}
    for owner in reversed(cls.__mro__):
        try:
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        except (OSError, TypeError, SyntaxError, ValueError):
            continue
        for field, below in pairwise(getattr(definition, "body", [])):
            match field, below:
                case (
                    ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    docs[name] = " ".join(text.split())
                case _:
                    pass
    return docs


def summary(cls: type) -> str:
    """The first paragraph of a class's own docstring."""
    text = vars(cls).get("__doc__") or ""
    made_up = text.startswith(f"{cls.__name__}(")  # A dataclass without one gets its signature.
    return "" if made_up else " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())
