"""Orders of a dependence graph that keep little memory alive."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """Tasks are numbered so that each comes after all that it needs."""

    needs: frozenset[int]
    reads: frozenset[int]
    """The tasks whose bytes it reads. Through a view, they differ from those that it needs."""
    size: int
    kept: bool = False
    """Whether its bytes must outlive all tasks."""


def _readers(tasks: Sequence[Task]) -> Counter[int]:
    readers = Counter(read for task in tasks for read in task.reads)
    readers.update(number for number, task in enumerate(tasks) if task.kept)
    return readers


def peak_bytes(tasks: Sequence[Task], order: Sequence[int]) -> int:
    readers = _readers(tasks)
    live = peak = 0
    for number in order:
        live += tasks[number].size
        peak = max(peak, live)
        readers.subtract(tasks[number].reads)
        live -= sum(tasks[n].size for n in (number, *tasks[number].reads) if not readers[n])
    return peak


def depth_first(tasks: Sequence[Task]) -> list[int]:
    """Finish one branch before starting the next."""
    needed = {need for task in tasks for need in task.needs}
    stack = [(n, False) for n in reversed(range(len(tasks))) if n not in needed]
    order: dict[int, None] = {}
    while stack:
        number, ready = stack.pop()
        if ready:
            order[number] = None
        elif number not in order:
            stack.append((number, True))
            stack += [(need, False) for need in sorted(tasks[number].needs, reverse=True)]
    return list(order)


_CHOICES = 64
"""The ready tasks that are weighed at each step, which keeps very wide graphs linear."""


def greedy(tasks: Sequence[Task]) -> list[int]:
    """Always run the ready task that adds least to the live bytes."""
    readers = _readers(tasks)
    waiting = [len(task.needs) for task in tasks]
    followers: list[list[int]] = [[] for _ in tasks]
    for number, task in enumerate(tasks):
        for need in task.needs:
            followers[need].append(number)

    def growth(number: int) -> tuple[int, int]:
        freed = sum(tasks[read].size for read in tasks[number].reads if readers[read] == 1)
        return tasks[number].size - freed, number

    ready = [number for number in reversed(range(len(tasks))) if not waiting[number]]
    order: list[int] = []
    while ready:
        recent = range(max(0, len(ready) - _CHOICES), len(ready))
        number = ready.pop(min(recent, key=lambda index: growth(ready[index])))
        order.append(number)
        readers.subtract(tasks[number].reads)
        for follower in followers[number]:
            waiting[follower] -= 1
            if not waiting[follower]:
                ready.append(follower)
    return order


def best_order(tasks: Sequence[Task]) -> list[int]:
    """The given order, unless another has a lower peak."""
    candidates = [list(range(len(tasks))), depth_first(tasks), greedy(tasks)]
    return min(candidates, key=lambda order: peak_bytes(tasks, order))
