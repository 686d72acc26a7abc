from ...kernels import Array

class Handle: ...

def instruction_sets() -> list[str]:
    """Those that this CPU has, fastest first."""

def create(names: bytes, memories: tuple[tuple[str, Array, int], ...], kernels: str, /) -> Handle:
    """An empty program. Each memory has a name, its bytes, and how many of those are constant."""

def append(program: Handle, command: bytes, /) -> tuple[int, bool] | None:
    """The instruction's number and whether it is vectorised. None if the C runtime refuses it."""

def run(program: Handle, first: int, stop: int, /) -> int:
    """Runs without the GIL. Gives `stop`, or the number of an instruction that failed."""
