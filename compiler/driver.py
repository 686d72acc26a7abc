"""The driver: read the source, run the pipeline, emit the result, and write the reports."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from ..dialects import lir
from ..dialects.structure import container_of
from ..dialects.text import print_module
from ..frontends import read_module
from ..isa.enf import command_bytes
from ..isa.formats import choose_format, detect_format
from ..isa.program_format import ProgramFormat
from ..passes.lir.allocate import require_within
from ..passes.lir.emit import emit, emit_file, with_vendor_memory
from ..passes.target import load_target
from ..simulator.accuracy import why_unmeasured
from ..simulator.limits import check_footprints, oversize_by_memory
from ..support.compilation_record import current, note, warn
from ..support.errors import NpucError, error_context
from ..support.files import PathLike, Source, read_source, require_writable, write_atomically
from .options import Options
from .pipelines.defaults import stage_of
from .pipelines.diagnostics import Diagnostics
from .pipelines.manager import Instrument, PassManager
from .pipelines.pipeline import Pipeline
from .pipelines.save_temps import SaveTemps
from .pipelines.text import format_passes

if TYPE_CHECKING:
    from ..reports.frontier import Point


class Compilation:
    """A source's module and its pipeline. The options are resolved here, and change no more."""

    def __init__(self, name: str, data: bytes, options: Options) -> None:
        self.name, self.data, self.options = name, data, options.resolved()
        if self.options.target_npu:
            load_target(self.options.target_npu)  # A misspelt name should not wait for an import.
        with error_context(name):
            self.module = self.read()
            self.pipeline = Pipeline.build(self.module, self.options)

    def read(self) -> ModuleOp:
        return read_module(self.data, self.name, self.options.input_shape, self.options.signature)

    def program_format(self, output: PathLike | None) -> ProgramFormat:
        emitters = load_target(self.pipeline.target.target).emitters
        form = choose_format(emitters, output)
        if record := current():
            record.suffix = form.suffix
            # The key has no suffix, so it stands for the default format.
            record.cacheable &= form.name == emitters[0]
        return form

    def run(self, instruments: Sequence[Instrument] = (), output: PathLike | None = None) -> bytes:
        """Run the passes, and give the stage's text, or the program in the format for `output`."""
        options, diagnostics = self.options, Diagnostics()
        form = self.program_format(output) if options.target_ir == "enf" else None
        checks: list[Instrument] = []
        if options.check_values:
            from .pipelines.value_check import ValueCheck

            checks.append(ValueCheck(count=options.check_samples))
        instruments = [*checks, diagnostics, *instruments]
        manager = PassManager(self.pipeline, instruments, self.read, verify_each=bool(checks))
        with error_context(self.name):
            manager.run(self.module)
            if form:
                result = _emit(form, self.module, diagnostics.warnings, options.memory_limit)
            else:
                generic = options.print_op_generic
                result = print_module(self.module, weights=True, generic=generic).encode()
        if diagnostics.warnings:
            warn("; and ".join(diagnostics.warnings))
        return result


def compile_afresh(
    name: str,
    data: bytes,
    options: Options,
    output: PathLike | Callable[[str], PathLike] | None,
    dot_graph: PathLike | None,
    dot_layers: str | None,
    analyze_memory: PathLike | None,
) -> bytes:
    """`compile`, without the cache."""
    if dot_graph is not None:
        from ..reports.dot import renderer_for

        renderer_for(dot_graph)  # A missing Graphviz should not wait for the passes.
    if analyze_memory is not None and detect_format(data):
        way_out = "`npuc estimate --analyze-memory` shows its memory"
        raise NpucError(f"{name}: it is a compiled program already; {way_out}")
    compilation = Compilation(name, data, options)
    if callable(output):
        require_writable(output := output(compilation.program_format(None).suffix))
    temps = SaveTemps(compilation.pipeline) if options.keep_outputs and output else None
    result = compilation.run([temps] if temps else [], output)
    if output is not None:
        write_atomically(output, result)
    if temps or dot_graph or analyze_memory:
        from .reporting import write_reports

        write_reports(compilation, temps, output, dot_graph, dot_layers, analyze_memory)
    return result


def frontier(source: Source, **options: Any) -> list["Point"]:
    """A few programs from the fastest to the smallest. None below -O2, or for tiled IR."""
    from .reporting import trace_frontier

    compilation = Compilation(*read_source(source), Options.checked(options))
    with error_context(compilation.name):
        return trace_frontier(compilation.module, compilation.options)


def pipeline_text(source: Source | None, **options: Any) -> str:
    """The passes that `compile` would run, as `npuc-opt -p` takes them. None stands for a model."""
    name, data = read_source(b"graph.model do {}" if source is None else source)
    pipeline = Compilation(name, data, Options.checked(options)).pipeline
    return format_passes(pipeline.passes[: pipeline.stop])


def _emit(form: ProgramFormat, module: ModuleOp, warnings: list[str], limit: int | None) -> bytes:
    if (stage := stage_of(module)) != "lir":
        raise NpucError(f"the passes end at the {stage} stage, and a program needs lir")
    program = emit(container_of(module, lir.ProgramOp))
    check_footprints(program)
    if program.vendor_like and not why_unmeasured(program.machine):
        program = with_vendor_memory(program)
    for layer in program.layers:
        if layer.reason:
            note(f"{layer.name}: {layer.reason}; it runs on the host")
    fetches = any(engine.fetches_from for engine in program.machine.engines.values())
    if excesses := oversize_by_memory(program, command_bytes(program) if fetches else 0):
        working, problem = program.machine.npu.working, "; ".join(excesses.values())
        hint = f" (try --memory-limit {program.machine.memories[working].size})"
        way_out = hint if working in excesses else ""
        warnings.append(f"{problem}; it simulates, but would not fit the chip{way_out}")
    data = emit_file(form, program, module)
    if limit is not None:  # A format may need more, as for the temporaries of the host's operators.
        with form.error_context():
            require_within(form.decode(data).working_bytes, limit)
    return data
