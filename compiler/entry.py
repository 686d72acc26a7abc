"""`compile`, which asks the cache before it imports the compiler."""

from typing import Any

from ..support.compilation_record import recording
from ..support.files import PathLike, Source, read_source, require_writable, write_atomically
from ..support.files.overwrites import protecting_inputs
from ..support.files.suffixes import require_suffix
from .cache import CacheEntry
from .options import Options


@protecting_inputs()
def compile(
    source: Source,
    *,
    output: PathLike | None = None,
    dot_graph: PathLike | None = None,
    analyze_memory: PathLike | None = None,
    **options: Any,
) -> bytes:
    """Compile a model, or IR of any stage, given by path or as bytes.

    `options` are the fields of `Options`, and `config`, a file of them. The result is the ENF or,
    with `target_ir`, that stage's text in UTF-8. It is written to `output` too, if that is given.
    """
    settings = Options.checked(options)
    name, data = read_source(source)
    require_writable(output, dot_graph, analyze_memory)
    if settings.target_ir == "enf":
        require_suffix(output, ".enf")
    else:
        require_suffix(output, f".{settings.target_ir}", ".txt")
    require_suffix(dot_graph, ".dot", ".svg", ".png", ".pdf", ".txt")
    require_suffix(analyze_memory, ".html", ".json")
    entry = CacheEntry.of(name, data, settings)
    # Pictures and reports are made from the IR, which the cache does not hold.
    reports = dot_graph or analyze_memory or (settings.keep_outputs and output)
    if entry and not reports and (result := entry.get()) is not None:
        if output is not None:
            write_atomically(output, result)
        return result
    from .driver import compile_afresh

    with recording() as record:
        result = compile_afresh(name, data, settings, output, dot_graph, analyze_memory)
    if entry:
        entry.put(result, record)
    return result
