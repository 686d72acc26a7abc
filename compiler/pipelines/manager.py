"""Running passes, under the eyes of instruments."""

import shlex
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.text import new_context, print_module, verify_module
from ...passes.catalogue import format_pass
from ...support import plugins
from ...support.errors import NpucError, error_context
from ...support.files import write_atomically
from .vendor_like import mark, vendor_like_steps


class Instrument:
    """Sees the module before and after each pass. `number` counts the passes from 1."""

    def before(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        pass

    def after(self, number: int, step: ModulePass, module: ModuleOp) -> None:
        pass


class PassCrash(NpucError):
    """A pass raised something other than an `NpucError`, or left IR that does not verify."""


def run_passes(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    instruments: Sequence[Instrument] = (),
    reread: Callable[[], ModuleOp] | None = None,
    trusting: bool = False,
) -> None:
    """The module is verified after each pass, so that a broken one gets the blame.

    `reread` gives the module afresh, for the reproducer of a crash. Running the earlier passes
    again then is far cheaper than keeping a copy before each.

    With `trusting`, npuc's own passes are verified only at the end, which halves the time. If
    anything then fails, all run again with every check, to find the one to blame.
    """
    if trusting and reread:
        try:
            return _run(module, passes, instruments, None, len(passes))
        except PassCrash:
            _run(reread(), passes, (), reread, 0)
            raise
    return _run(module, passes, instruments, reread, 0)


def _run(
    module: ModuleOp,
    passes: Sequence[ModulePass],
    instruments: Sequence[Instrument],
    reread: Callable[[], ModuleOp] | None,
    first_verified: int,
) -> None:
    context, vendor_like = new_context(), vendor_like_steps(module, passes)
    for number, step in enumerate(passes, 1):
        for instrument in instruments:
            instrument.before(number, step, module)
        stage = "crashed:"
        try:
            with error_context(step.name):
                step.apply(context, module)
            mark(module, number in vendor_like)
            stage = "left invalid IR:"
            if number >= first_verified:
                verify_module(module)
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError) or (
                stage == "crashed:" and isinstance(error, NpucError)
            ):
                raise
            cause = error if isinstance(error, NpucError) else plugins.describe(error)
            way_out = (
                f"; reproduce it with: {_reproducer(reread, passes[:number])}" if reread else ""
            )
            raise PassCrash(f"{step.name} {stage} {cause}{way_out}") from error
        for instrument in reversed(instruments):
            instrument.after(number, step, module)


def _reproducer(reread: Callable[[], ModuleOp], passes: Sequence[ModulePass]) -> str:
    """Write the IR that the last pass was given, with its command and the present traceback."""
    trace = traceback.format_exc().splitlines()
    module = reread()
    run_passes(module, passes[:-1])
    path = Path(tempfile.mkdtemp(prefix="npuc-crash-"), "reproducer.mlir")
    loads = [word for file in plugins.loaded_files for word in ("--load", str(file))]
    command = shlex.join(["npuc-opt", str(path), *loads, "-p", format_pass(passes[-1])])
    header = "".join(f"// {line}\n" for line in (*command.splitlines(), "", *trace))
    write_atomically(path, header + print_module(module, weights=True))
    return command
