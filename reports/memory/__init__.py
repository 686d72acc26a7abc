"""What lies where in each memory, and when: the report of `--analyze-memory`.

The buffers come from IR (`from_ir`) or from a compiled program's instructions (`from_program`).
"""

import json
import os
from dataclasses import asdict

from ...support.files import PathLike
from .analysis import MemoryAnalysis
from .page import memory_page


def memory_report(path: PathLike, name: str, analysis: MemoryAnalysis, **source: object) -> str:
    """JSON, with the keys of `source` too, if the path ends in .json. Otherwise HTML."""
    if os.fspath(path).lower().endswith(".json"):
        return f"{json.dumps(asdict(analysis) | source, indent=2)}\n"
    return memory_page(name, analysis)
