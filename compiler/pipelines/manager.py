"""The pass manager: it runs a pipeline, verifies the IR, and names the pass that is at fault."""

import shlex
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.text import new_context, print_module, verify_module
from ...passes.catalogue import format_pass
from ...passes.context import Figures, PassContext, RemainingPipeline
from ...passes.lir.allocate import Allocate, AllocatorError
from ...support import plugins
from ...support.compilation_record import muted
from ...support.errors import NpucError
from ...support.files import write_atomically
from .invariants import Invariants
from .order import check_order, is_builtin
from .pipeline import Pipeline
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
) -> None:
    PassManager(Pipeline.of(module, passes), instruments, reread).run(module)


@dataclass(frozen=True)
class PassManager:
    pipeline: Pipeline
    instruments: Sequence[Instrument] = ()
    reread: Callable[[], ModuleOp] | None = None
    """Gives the module afresh, for the reproducer of a crash. Running the earlier passes again
    then is far cheaper than keeping a copy before each."""
    verify_each: bool = True
    """If not, npuc's own passes are verified only at the end, which halves the time. After a
    failure, all run again with every check, to find the one at fault."""
    evaluating: bool = False

    def run(self, module: ModuleOp, start: int = 0, stop: int | None = None) -> None:
        """Run `passes[start:stop]`, by default as far as the stage that was asked for."""
        stop = self.pipeline.stop if stop is None else stop
        try:
            self._run(module, start, stop)
        except PassCrash:
            if self.reread and not self.verify_each and not self.evaluating:
                replace(self, instruments=(), verify_each=True).run(self.reread(), start, stop)
            raise

    def finish(self, module: ModuleOp, start: int) -> None:
        """Run the passes from `start` on, and then any default ones that `lir` still needs."""
        end = len(self.pipeline.passes)
        self.run(module, start, end)
        rest = self.pipeline.completed(module)
        replace(self, pipeline=rest, reread=None).run(module, end, len(rest.passes))

    def context(self, module: ModuleOp, at: int) -> PassContext:
        """The context of `passes[at]`."""
        has_plugins = not all(map(_is_stock, self.pipeline.passes[at + 1 :]))
        evaluate = partial(self._evaluate, at + 1)
        remaining = RemainingPipeline(self.pipeline.target.load, evaluate, has_plugins)
        return replace(self._shared_context, module=module, remaining=remaining)

    @cached_property
    def _shared_context(self) -> PassContext:
        return PassContext(**vars(new_context()), evaluating=self.evaluating)

    def _evaluate(self, start: int, candidate: Callable[[], ModuleOp]) -> Figures | None:
        manager = PassManager(self.pipeline, (), candidate, verify_each=False, evaluating=True)
        try:
            with muted():
                manager.finish(module := candidate(), start)
            return Figures.of(module)
        except (PassCrash, AllocatorError):
            raise
        except NpucError:
            return None

    def _run(self, module: ModuleOp, start: int, stop: int) -> None:
        passes, real = self.pipeline.passes, not self.evaluating
        vendor_like = vendor_like_steps(module, passes[start:]) if real else ()
        invariants = Invariants(passes[:stop], self._shared_context)
        for at, step in enumerate(passes[start:stop], start):
            for instrument in self.instruments:
                instrument.before(at + 1, step, module)
            plugin, failure, guilty = not is_builtin(step), "crashed:", at
            try:
                check_order(module, passes, at, self.pipeline.resumed)
                if plugin and real:
                    invariants.before(module)
                step.apply(self.context(module, at), module)
                mark(module, at + 1 - start in vendor_like)
                failure = "left invalid IR:"
                if plugin or self.verify_each or (real and at + 1 == stop):
                    verify_module(module)
                if plugin and real and (found := invariants.after(module, at)):
                    guilty, message = found
                    raise NpucError(message)
            except (Exception, SystemExit) as error:
                nested = isinstance(error, AllocatorError) and not isinstance(step, Allocate)
                if nested or isinstance(error, MemoryError | PassCrash):
                    raise  # It comes from inside `evaluate`, and names its own pass.
                if failure == "crashed:" and isinstance(error, NpucError):
                    error.args = (f"{step.name}: {error}",)
                    raise
                cause = error if isinstance(error, NpucError) else plugins.describe(error)
                way_out = self._reproducer(start, guilty)
                raise PassCrash(f"{passes[guilty].name} {failure} {cause}{way_out}") from error
            for instrument in reversed(self.instruments):
                instrument.after(at + 1, step, module)

    def _reproducer(self, start: int, at: int) -> str:
        """Write the IR that `passes[at]` was given, with its command and the present traceback."""
        if not self.reread or not (self.verify_each or self.evaluating):
            return ""
        trace, module = traceback.format_exc().splitlines(), self.reread()
        replace(self, instruments=(), reread=None).run(module, start, at)
        path = Path(tempfile.mkdtemp(prefix="npuc-crash-"), "reproducer.mlir")
        loads = [word for file in plugins.loaded_files for word in ("--load", str(file))]
        step = format_pass(self.pipeline.passes[at])
        command = shlex.join(["npuc-opt", str(path), *loads, "-p", step])
        header = "".join(f"// {line}\n" for line in (*command.splitlines(), "", *trace))
        write_atomically(path, header + print_module(module, weights=True))
        return f"; reproduce it with: {command}"


def _is_stock(step: ModulePass) -> bool:
    """Whether the pass runs no plugin's code."""
    allocator = step.allocator if isinstance(step, Allocate) else Allocate.allocator
    return is_builtin(step) and allocator == Allocate.allocator
