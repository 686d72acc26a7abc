"""Tries each foreign model in a child process first, as LiteRT aborts on some invalid ones."""

import subprocess
import sys
from contextlib import suppress

from ...support.errors import NpucError

_CHILD = """
import os, sys
replies = os.fdopen(os.dup(1), "wb", buffering=0)
os.dup2(2, 1)
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
replies.write(b".")
while header := sys.stdin.buffer.readline():
    size, invoke = map(int, header.split())
    model = sys.stdin.buffer.read(size)
    for fill in (np.zeros, np.ones):
        try:
            trial = Interpreter(
                model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
            )
            trial.allocate_tensors()
            if invoke:
                for port in trial.get_input_details():
                    trial.set_tensor(port["index"], fill(port["shape"], port["dtype"]))
                trial.invoke()
        except Exception:
            pass  # The parent meets the same error, and reports it.
    replies.write(b".")
"""


class Preflight:
    """The child process. One serves a whole model, and starts at its first foreign operator."""

    def __init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None
        self.ready = False

    def check(self, model: bytes, *, invoke: bool) -> None:
        if self.child is None:
            self._start()
        if not (self.ready and self.child and self.child.stdin and self.child.stdout):
            return  # An embedded Python may be unable to start another. It goes unguarded.
        with suppress(BrokenPipeError):
            self.child.stdin.write(b"%d %d\n" % (len(model), invoke) + model)
            self.child.stdin.flush()
        if not self.child.stdout.read(1):
            raise NpucError("litert crashes on it, so it is not a valid operator")

    def _start(self) -> None:
        command, pipe = [sys.executable, "-P", "-c", _CHILD], subprocess.PIPE
        with suppress(OSError):
            self.child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            )
            self.ready = bool(self.child.stdout and self.child.stdout.read(1))

    def close(self) -> None:
        if self.child:
            self.child.kill()
            self.child.communicate()
