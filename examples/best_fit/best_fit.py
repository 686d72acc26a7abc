"""An allocator: the largest buffer first, each into the tightest gap that holds it."""

from npuc import plugins


def best_fit(problem: plugins.AllocationProblem) -> list[int]:
    """It ignores ties, so no result overwrites its input. Sizes come aligned, and so do gaps."""
    ranges, offsets = problem.ranges, {}
    for number in sorted(range(len(ranges)), key=lambda n: -ranges[n].size):
        live = ranges[number]
        taken = [(at, at + ranges[n].size) for n, at in offsets.items() if ranges[n].meets(live)]
        gaps, top = [], 0
        for start, end in sorted(taken):
            if start - top >= live.size:
                gaps.append((start - top, top))
            top = max(top, end)
        offsets[number] = min(gaps)[1] if gaps else top
    return [offsets[number] for number in range(len(ranges))]


plugins.add_allocator("best-fit", best_fit)
