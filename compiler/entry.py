"""`compile`, which asks the cache before it imports the compiler."""

from collections.abc import Callable
from typing import Any

from ..support.compilation_record import recording
from ..support.errors import UsageError
from ..support.files import PathLike, Source, read_source, require_writable, write_atomically
from ..support.files.overwrites import protecting_inputs
from ..support.files.suffixes import require_suffix
from .cache import CacheEntry
from .options import Options


@protecting_inputs()
def compile(
    source: Source,
    *,
    output: PathLike | Callable[[str], PathLike] | None = None,
    dot_graph: PathLike | None = None,
    dot_layers: str | None = None,
    analyze_memory: PathLike | None = None,
    **options: Any,
) -> bytes:
    """Compile a model, or IR of any stage, given by path or as bytes.

    `options` are the fields of `Options`, and `config`, a file of them. The result is the program
    or, with `target_ir`, that stage's text in UTF-8. It is written to `output` too, if that is
    given. The suffix of `output` chooses among the target's program formats. For the
    default format, `output` may be a function that makes the path from that format's suffix.
    """
    settings = Options.checked(options)
    name, data = read_source(source)
    if callable(output) and settings.target_ir != "enf":
        output = output(f".{settings.target_ir}")
    path = None if callable(output) else output
    require_writable(path, dot_graph, analyze_memory)
    if settings.target_ir != "enf":  # The driver checks a program's suffix, as it needs the target.
        require_suffix(path, f".{settings.target_ir}", ".txt")
    require_suffix(dot_graph, ".dot", ".svg", ".png", ".pdf", ".txt")
    if dot_layers is not None and (dot_graph is None or type(dot_layers) is not str):
        raise UsageError("--dot-layers needs a range as text, such as '3:7', and --dot-graph")
    require_suffix(analyze_memory, ".html", ".json")
    entry = CacheEntry.of(name, data, settings)
    # Pictures and reports are made from the IR, which the cache does not hold.
    reports = dot_graph or analyze_memory or (settings.keep_outputs and output)
    if entry and not reports and (found := entry.get(path)):
        result, suffix = found
        if output is not None:
            write_atomically(output(suffix) if callable(output) else output, result)
        return result
    from .driver import compile_afresh

    with recording() as record:
        result = compile_afresh(name, data, settings, output, dot_graph, dot_layers, analyze_memory)
    if entry and record.cacheable:
        entry.put(result, record)
    return result
