"""The older API of the Warboy SDK, over `sync`."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from ..kernels import Array
from . import sync
from .devices.context import Config, ModelSource
from .errors import SessionClosed
from .handles import warn_unless_closed
from .model import Model, TensorDesc
from .signature import Inputs
from .tensor import Tensor, TensorArray, zeros

__all__ = ["AsyncSession", "CompletionQueue", "Session", "create", "create_async"]

_QUEUE_SIZE = 1 << 16
"""Programs for this API submit everything before they receive, so its queues are large."""


def _tensors(arrays: Iterable[Array]) -> TensorArray:
    return TensorArray(map(Tensor.of, arrays))


class _SessionBase(Model):
    def __init__(self, handle: sync.Runner | sync.Submitter | sync.Receiver) -> None:
        self.model, self._handle, self._closed = handle.model, handle, False
        super().__init__(self.model.inputs(), self.model.outputs(), self.model.stateful)

    def inputs(self) -> list[TensorDesc]:
        self._require_open()
        return super().inputs()

    def outputs(self) -> list[TensorDesc]:
        self._require_open()
        return super().outputs()

    def _require_open(self) -> None:
        if self._closed:
            raise SessionClosed("the session is closed")

    def close(self) -> bool:
        self._closed = True
        return self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        warn_unless_closed(self.close())


class Session(_SessionBase):
    def __init__(self, runner: sync.Runner) -> None:
        super().__init__(runner)
        self._runner = runner

    def run(self, inputs: Inputs) -> TensorArray:
        return _tensors(self._runner.run(inputs))

    def run_with(self, outputs: Iterable[str], inputs: Mapping[str, Array]) -> TensorArray:
        return _tensors(self._runner.run_with(outputs, inputs))

    def allocate_inputs(self) -> TensorArray:
        """A zeroed tensor for each input."""
        return _tensors(map(zeros, self.inputs()))


class AsyncSession(_SessionBase):
    def __init__(self, submitter: sync.Submitter) -> None:
        super().__init__(submitter)
        self._submitter = submitter

    def submit(self, inputs: Inputs, context: Any = None) -> None:
        self._submitter.submit(inputs, context)


class CompletionQueue(_SessionBase):
    def __init__(self, receiver: sync.Receiver) -> None:
        super().__init__(receiver)
        self._receiver = receiver

    def recv(self, timeout: float | None = None) -> tuple[Any, TensorArray]:
        """`timeout` is in milliseconds."""
        context, outputs = self._receiver.recv(None if timeout is None else timeout / 1000)
        return context, _tensors(outputs)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, TensorArray]:
        context, outputs = next(self._receiver)
        return context, _tensors(outputs)


def create(
    model: ModelSource,
    device: str | None = None,
    worker_num: int | None = None,
    batch_size: int | None = None,
    compiler_config: Config = None,
    compiler_hints: bool | None = None,
) -> Session:
    """`compiler_hints` has no effect."""
    counts = {"worker_num": worker_num, "batch_size": batch_size}
    return Session(
        sync.create_runner(model, device=device, compiler_config=compiler_config, **counts)
    )


def create_async(
    model: ModelSource,
    *,
    context_ty: type | None = None,
    device: str | None = None,
    worker_num: int | None = None,
    batch_size: int | None = None,
    input_queue_size: int | None = None,
    output_queue_size: int | None = None,
    compiler_config: Config = None,
    compiler_hints: bool | None = None,
) -> tuple[AsyncSession, CompletionQueue]:
    """`context_ty` and `compiler_hints` have no effect."""
    submitter, receiver = sync.create_queue(
        model,
        device=device,
        worker_num=worker_num,
        batch_size=batch_size,
        compiler_config=compiler_config,
        input_queue_size=_QUEUE_SIZE if input_queue_size is None else input_queue_size,
        output_queue_size=_QUEUE_SIZE if output_queue_size is None else output_queue_size,
    )
    return AsyncSession(submitter), CompletionQueue(receiver)
