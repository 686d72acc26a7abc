"""The longest compilation of each Tiny model, over all sizes of an NPU's working memory.

It times whole processes, and a refusal counts as a compilation does.
"""

import argparse
import subprocess
import tempfile
import time

from peers import MODELS, NPUC, TINY

SWEEPS = {
    "warboy-2pe": "--target-npu warboy-2pe --set memories.sram.size={}",
    "axon": "--target-npu axon --set memories.interlayer.size={}",
    "axon-limit": "--target-npu axon --memory-limit {}",
    "ethos-u-limit": "--target-npu ethos-u55-128 --memory-limit {}",
    "generic": "--target-npu generic --set memories.scratchpad.size={}",
}
GOAL_SECONDS = 20


def sizes(smallest: int, largest: int, steps: int) -> list[int]:
    """So many even steps from each power of two to the next."""
    powers = (1 << power for power in range(largest.bit_length()))
    every = {power + power * step // steps for power in powers for step in range(steps)}
    return sorted(size for size in every if smallest <= size <= largest)


def compile_once(model: str, flags: str, folder: str) -> tuple[float, bool]:
    """Wall seconds, and whether it was refused."""
    command = [NPUC, "compile", "--no-cache", MODELS / f"{model}.tflite", *flags.split()]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode and "npuc: error: " not in done.stderr:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, done.returncode != 0


def report(results: dict[int, tuple[float, bool]]) -> str:
    worst = max(results, key=results.__getitem__)
    refusals = [seconds for seconds, refused in results.values() if refused]
    slow = [f"{size:,}" for size, (seconds, _) in results.items() if seconds > GOAL_SECONDS]
    refused = f"{len(refusals):9}{max(refusals, default=0):9.1f}"
    return f"{results[worst][0]:9.1f}{worst:10,}{refused}  {' '.join(slow)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", nargs="+", default=list(SWEEPS), choices=SWEEPS)
    parser.add_argument("--models", nargs="+", default=TINY, choices=TINY)
    parser.add_argument("--smallest", type=int, default=32, help="in bytes")
    parser.add_argument("--largest", type=int, default=256 << 10, help="in bytes")
    parser.add_argument("--steps", type=int, default=2, help="sizes in each octave")
    arguments = parser.parse_args()
    grid = sizes(arguments.smallest, arguments.largest, arguments.steps)
    print(f"{'':32}  worst s  at bytes  refused  worst s  over {GOAL_SECONDS} s at")
    with tempfile.TemporaryDirectory() as folder:
        for sweep in arguments.sweeps:
            for model in arguments.models:
                flags = SWEEPS[sweep]
                results = {size: compile_once(model, flags.format(size), folder) for size in grid}
                print(f"{sweep:15}{model:17}{report(results)}", flush=True)


if __name__ == "__main__":
    main()
