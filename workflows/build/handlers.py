"""The user's own functions, which a build file names."""

import sys
import traceback
import types
from collections.abc import Callable, Generator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from ...support.files import read_file
from .log import BuildError, Code
from .settings import Settings


@contextmanager
def _users_code(workspace: Path, failure: str, advice: str = "") -> Generator[None]:
    """Run the user's code with the workspace on `sys.path`. Its errors name its own line."""
    folder = workspace.absolute()
    sys.path.insert(0, str(folder))
    try:
        yield
    except (Exception, SystemExit) as error:
        places = [(Path(x.filename), x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        own = [f" ({path.name}:{line})" for path, line in places if path.parent == folder]
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise BuildError(Code.HANDLER, f"{failure}: {cause}{''.join(own[-1:])}{advice}") from None
    finally:
        if str(folder) in sys.path:
            sys.path.remove(str(folder))


def load_handler(settings: Settings, name: str) -> Callable[..., Any]:
    """`module.function`, from the workspace if the module is there."""
    module_name, _, function = name.rpartition(".")
    module_name = module_name or "user_handler_functions"
    path = settings.workspace.absolute().joinpath(*module_name.split(".")).with_suffix(".py")
    advice = f"; put {path.name} beside the YAML file" * (not path.is_file())
    with _users_code(settings.workspace, f"the handler {name} does not load", advice):
        if not path.is_file():
            return getattr(import_module(module_name), function)
        # Not imported, so that two workspaces may each have a module of this name.
        module = types.ModuleType(f"workspace.{module_name}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        exec(compile(read_file(path), path, "exec"), vars(module))
        return getattr(module, function)


def call_handler(settings: Settings, name: str, *arguments: Any) -> Any:
    handler = load_handler(settings, name)
    with _users_code(settings.workspace, f"the handler {name} failed"):
        return handler(*arguments)
