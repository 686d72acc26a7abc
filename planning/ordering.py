"""Topological orders of a dependence graph with a low peak of live bytes."""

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
    live_out: bool = False
    """Whether its bytes must outlive all tasks."""


def _readers(tasks: Sequence[Task]) -> Counter[int]:
    readers = Counter(read for task in tasks for read in task.reads)
    readers.update(number for number, task in enumerate(tasks) if task.live_out)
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


def _users(tasks: Sequence[Task]) -> list[list[int]]:
    """For each task, those that need it."""
    users: list[list[int]] = [[] for _ in tasks]
    for number, task in enumerate(tasks):
        for need in task.needs:
            users[need].append(number)
    return users


def depth_first(tasks: Sequence[Task]) -> list[int]:
    """Finish one branch before starting the next."""
    ends = [number for number, users in enumerate(_users(tasks)) if not users]
    stack = [(number, False) for number in reversed(ends)]
    order, started = list[int](), set[int]()
    while stack:
        number, ready = stack.pop()
        if ready:
            order.append(number)
        elif number not in started:
            started.add(number)
            stack.append((number, True))
            stack += [(need, False) for need in sorted(tasks[number].needs, reverse=True)]
    return order


_CHOICES = 64
"""The ready tasks that are weighed at each step, which keeps very wide graphs linear."""


def greedy(tasks: Sequence[Task]) -> list[int]:
    """Always run the ready task that adds least to the live bytes."""
    readers, users = _readers(tasks), _users(tasks)
    missing = [len(task.needs) for task in tasks]

    def growth(number: int) -> tuple[int, int]:
        freed = sum(tasks[read].size for read in tasks[number].reads if readers[read] == 1)
        return tasks[number].size - freed, number

    ready = [number for number in reversed(range(len(tasks))) if not missing[number]]
    order: list[int] = []
    while ready:
        recent = range(max(0, len(ready) - _CHOICES), len(ready))
        number = ready.pop(min(recent, key=lambda index: growth(ready[index])))
        order.append(number)
        readers.subtract(tasks[number].reads)
        for user in users[number]:
            missing[user] -= 1
            if not missing[user]:
                ready.append(user)
    return order


def best_order(tasks: Sequence[Task]) -> list[int]:
    """The given order, unless another has a lower peak."""
    given = list(range(len(tasks)))
    lower_bound = max((x.size + sum(tasks[n].size for n in x.reads) for x in tasks), default=0)
    if all(n - 1 in tasks[n].needs for n in given[1:]) or peak_bytes(tasks, given) <= lower_bound:
        return given
    candidates = [given, depth_first(tasks), greedy(tasks)]
    return min(candidates, key=lambda order: peak_bytes(tasks, order))
