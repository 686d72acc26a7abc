"""Runs TFLite files in TFLite Micro, in a child process, as it aborts on some that it lacks."""

import os
import pickle
import warnings

from tflite_micro.python.tflite_micro import runtime


def _run(model, inputs, outputs):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 24)
    for n, array in enumerate(inputs):
        interpreter.set_input(array, n)
    interpreter.invoke()
    return [interpreter.get_output(n) for n in range(outputs)]


def run_in_micro(model, inputs, outputs=1):
    """None if it cannot run the model."""
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # The child touches no other thread's locks.
        child = os.fork()
    if not child:
        try:
            with open(writer, "wb") as stream:
                pickle.dump(_run(model, inputs, outputs), stream)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as stream:
        answer = stream.read()
    os.waitpid(child, 0)
    return pickle.loads(answer) if answer else None
