"""The placer on hard problems, as CSV files of `id,lower,upper,size` named NAME.CAPACITY.csv."""

import argparse
import csv
import time
from pathlib import Path
from statistics import geometric_mean

from npuc.passes.lir.allocate import THOROUGH
from npuc.planning.placement.offsets import LiveRange, height, lower_bound, place

PROBLEMS = Path(__file__).parents[2] / "shared/allocation"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=PROBLEMS)
    ratios = []
    print("problem  buffers  bound  first fit  search  seconds   (heights over the capacity)")
    for path in sorted(parser.parse_args().folder.glob("*.csv")):
        name, capacity, _ = path.name.split(".")
        rows = csv.DictReader(path.read_text().splitlines())
        ranges = [LiveRange(int(x["size"]), int(x["lower"]), int(x["upper"]) - 1) for x in rows]
        start = time.process_time()
        searched = height(ranges, place(ranges, THOROUGH))
        seconds = time.process_time() - start
        bound, greedy, found = (
            size / int(capacity)
            for size in (lower_bound(ranges), height(ranges, place(ranges)), searched)
        )
        ratios.append(found)
        print(f"{name:8}{len(ranges):8}{bound:7.3f}{greedy:11.3f}{found:8.3f}{seconds:9.1f}")
    print(f"geometric mean{geometric_mean(ratios):28.3f}")


if __name__ == "__main__":
    main()
