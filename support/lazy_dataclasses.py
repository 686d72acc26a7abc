"""Compile the generated methods of a dataclass when they are first used.

Before Python 3.13, `@dataclass` writes and compiles up to six methods, one at a time, and no
bytecode is cached for them. xDSL and npuc define over 350 dataclasses, so that took a fifth of a
small compilation, which calls few of those methods.
"""

import dataclasses
import sys
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

_PACKAGES = ("npuc.", "xdsl.")


class _LazyMethod(property):
    """Stands in a class for a method, until the first look-up replaces it by that method.

    It is a `property` only because xDSL rejects other kinds of object in the class of an attribute.
    """

    def __init__(self, name: str, create: Callable[[], FunctionType]) -> None:
        super().__init__()
        self.__name__, self.create = name, cache(create)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        method = self.create()
        for cls in (owner or type(instance)).__mro__:
            if vars(cls).get(self.__name__) is self:
                method.__qualname__ = f"{cls.__qualname__}.{self.__name__}"
                setattr(cls, self.__name__, method)
        return method.__get__(instance, owner)

    def __call__(self, instance: object) -> object:
        """`__repr__` is not looked up, as `dataclasses` calls it from a guard against recursion."""
        return self.create()(instance)


def defer_dataclass_methods() -> None:
    """For the classes that xDSL and npuc define from now on.

    It replaces two private functions of `dataclasses`, so it is for commands and not for libraries.
    """
    if sys.version_info >= (3, 13):
        return
    private = dataclasses.__dict__
    create_now, process = private["_create_fn"], private["_process_class"]

    def create_later(name: str, *source: Any, **scope: Any) -> object:
        create = partial(create_now, name, *source, **scope)
        module: str = scope["globals"].get("__name__", "")
        return _LazyMethod(name, create) if module.startswith(_PACKAGES) else create()

    def process_documented(cls: type, *options: Any) -> type:
        """A class without a docstring would get its signature as one, which needs `__init__`."""
        if not cls.__doc__ and cls.__module__.startswith(_PACKAGES):
            cls.__doc__ = cls.__name__
        return process(cls, *options)

    private.update(_create_fn=create_later, _process_class=process_documented)
