"""The profiler, with the names that the Warboy SDK gives it."""

import csv
import importlib
import io
import os
from collections import defaultdict
from collections.abc import Generator
from contextlib import contextmanager
from enum import Enum
from typing import IO, Any, Self

import numpy as np

from ...reports.tables import table
from ...support.errors import NpucError
from ...support.files import PathLike, require_writable, write_atomically
from ...support.files.overwrites import LateOutput
from ...support.files.suffixes import require_suffix
from ...support.text import as_cell
from ..errors import InvalidSessionOption
from . import recording
from .spans import COLUMNS, Span, chrome_trace, spans_of

__all__ = ["RecordFormat", "Resource", "profile"]


class Resource(Enum):
    All = ALL = "all"
    Cpu = CPU = "Runtime"
    Npu = NPU = "NPU"


class RecordFormat(Enum):
    ChromeTrace = "json"
    PandasDataFrame = "csv"


class profile:
    """Records every runner and queue of the process while it is entered.

    When it is left, it writes to `file`, which is a path or an open file.
    """

    def __init__(
        self,
        resource: Resource = Resource.All,
        format: RecordFormat = RecordFormat.ChromeTrace,
        file: PathLike | IO[Any] | None = None,
    ) -> None:
        for name, value, kind in (
            ("resource", resource, Resource),
            ("format", format, RecordFormat),
        ):
            if type(value) is not kind:
                raise InvalidSessionOption(f"{name} must be a {kind.__name__}, not {value!r}")
        if isinstance(file, str | os.PathLike):
            require_suffix(file, f".{format.value}", ".txt")
            require_writable(file)
        elif file is not None and not (hasattr(file, "write") and file.writable()):
            raise InvalidSessionOption("file must be a path, or a file that is open for writing")
        self._resource, self._format, self._file = resource, format, file
        self._recorder = recording.Recorder()

    def __enter__(self) -> Self:
        if isinstance(self._file, str | os.PathLike):
            self._output = LateOutput(self._file)
        recording.recorders.append(self._recorder)
        return self

    def __exit__(self, *exception: object) -> None:
        recording.recorders.remove(self._recorder)
        if (file := self._file) is None:
            return
        as_trace = self._format is RecordFormat.ChromeTrace
        text = chrome_trace(self.spans()) if as_trace else self._csv()
        if isinstance(file, str | os.PathLike):
            self._output.close()
            write_atomically(file, text)
        else:
            textual = isinstance(file, io.TextIOBase) or "b" not in getattr(file, "mode", "b")
            file.write(text if textual else text.encode())
            file.flush()

    @contextmanager
    def record(self, name: str = "", warm_up: bool = False) -> Generator[None]:
        """A span of wall time. With `warm_up`, nothing inside it is recorded."""
        token = recording.muted.set(warm_up or recording.muted.get())
        try:
            with recording.span(str(name)):
                yield
        finally:
            recording.muted.reset(token)

    def pause(self) -> None:
        self._recorder.paused = True

    def resume(self) -> None:
        self._recorder.paused = False

    def spans(self) -> list[Span]:
        spans = spans_of(self._recorder)
        return [span for span in spans if self._resource.value in ("all", span.cat)]

    def _csv(self) -> str:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([COLUMNS, *(map(as_cell, span) for span in self.spans())])
        return text.getvalue()

    def export_chrome_trace(self, filename: PathLike) -> None:
        require_suffix(filename, ".json", ".txt")
        write_atomically(filename, chrome_trace(self.spans()))

    def get_pandas_dataframe(self) -> Any:
        try:
            pandas: Any = importlib.import_module("pandas")
        except ImportError:
            raise NpucError("a data frame needs pandas: `pip install pandas`") from None
        return pandas.DataFrame(self.spans(), columns=COLUMNS)

    def get_pandas_dataframe_with_filter(self, column: str, value: object) -> Any:
        frame = self.get_pandas_dataframe()
        return frame[frame[column] == value]

    def get_cpu_pandas_dataframe(self) -> Any:
        return self.get_pandas_dataframe_with_filter("cat", "Runtime")

    def get_npu_pandas_dataframe(self) -> Any:
        return self.get_pandas_dataframe_with_filter("cat", "NPU")

    def _of_kind(self, *kinds: str) -> list[Span]:
        return [span for span in spans_of(self._recorder) if span.kind in kinds]

    def print_inferences(self) -> None:
        spans = self._of_kind("record", "inference")
        walls = {span.span_id: span.dur for span in spans if span.clock == "wall"}
        rows = [
            [str(x.execution_index), f"{x.dur:,.0f}", f"{walls[x.parent_span_id or 0]:,.0f}"]
            for x in spans
            if x.kind == "inference"
        ]
        _print("Inferences", [["inference", "simulated ns", "wall ns"], *rows])

    def print_npu_executions(self) -> None:
        """Total is from a request's first transfer to its last, and Run its time on the device."""
        times = defaultdict[object, dict[str, float]](lambda: {"execution": 0, "run": 0})
        for span in self._of_kind("execution", "run"):
            times[span.execution_index][span.kind] += span.dur
        rows = [
            [str(number), *(f"{x:,.0f}" for x in (total, run, total - run))]
            for number, own in times.items()
            for total, run in [own.values()]
        ]
        _print("NPU executions, simulated ns", [["inference", "Total", "Run", "IoWait"], *rows])

    def print_npu_operators(self) -> None:
        self._print_operators("NPU operators", "operator", "transfer")

    def print_external_operators(self) -> None:
        self._print_operators("Host operators", "host")

    def _print_operators(self, title: str, *kinds: str) -> None:
        totals, runs = defaultdict[str, float](float), defaultdict[str, set[object]](set)
        for span in self._of_kind(*kinds):
            totals[span.name] += span.dur
            runs[span.name].add((span.execution_index, span.instruction_index))
        rows = [
            [name, f"{total / len(runs[name]):,.0f}", f"{len(runs[name]):,}", f"{total:,.0f}"]
            for name, total in sorted(totals.items(), key=lambda item: -item[1])
        ]
        _print(f"{title}, simulated ns", [["name", "mean", "count", "total"], *rows])

    def print_summary(self) -> None:
        spans = self._of_kind("record", "inference")
        simulated = [span for span in spans if span.kind == "inference"]
        parents = {span.parent_span_id for span in simulated}
        rows = [["ns", "min", "mean", "p50", "p90", "p99", "max"]]
        walls = [span for span in spans if span.span_id in parents]
        for clock, own in (("simulated", simulated), ("wall", walls)) if simulated else ():
            times = np.array([span.dur for span in own])
            figures = times.min(), times.mean(), *np.percentile(times, [50, 90, 99]), times.max()
            rows.append([clock, *(f"{figure:,.0f}" for figure in figures)])
        _print(f"Inferences: {len(simulated):,}", rows)


def _print(title: str, rows: list[list[str]]) -> None:
    print(title, *table(rows, 1), sep="\n")
