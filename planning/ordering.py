"""Topological orders of a dependence graph with a low peak of live bytes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import networkx as nx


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


def _dependence_graph(tasks: Sequence[Task]) -> "nx.DiGraph[int]":
    """Has an edge from each task to each that it needs."""
    import networkx as nx

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(tasks)))
    graph.add_edges_from((n, need) for n, task in enumerate(tasks) for need in sorted(task.needs))
    return graph


def depth_first(tasks: Sequence[Task]) -> list[int]:
    """Finish one branch before starting the next."""
    import networkx as nx

    graph, end = _dependence_graph(tasks), len(tasks)
    graph.add_node(end)
    graph.add_edges_from([(end, n) for n in range(end) if not graph.pred[n]])
    return list(nx.dfs_postorder_nodes(graph, end))[:-1]


_CHOICES = 64
"""The ready tasks that are weighed at each step, which keeps very wide graphs linear."""


def greedy(tasks: Sequence[Task]) -> list[int]:
    """Always run the ready task that adds least to the live bytes."""
    readers, graph = _readers(tasks), _dependence_graph(tasks)

    def growth(number: int) -> tuple[int, int]:
        freed = sum(tasks[read].size for read in tasks[number].reads if readers[read] == 1)
        return tasks[number].size - freed, number

    ready = [number for number in reversed(range(len(tasks))) if not graph.succ[number]]
    order: list[int] = []
    while ready:
        recent = range(max(0, len(ready) - _CHOICES), len(ready))
        number = ready.pop(min(recent, key=lambda index: growth(ready[index])))
        order.append(number)
        readers.subtract(tasks[number].reads)
        ready += [user for user in graph.predecessors(number) if len(graph.succ[user]) == 1]
        graph.remove_node(number)
    return order


def best_order(tasks: Sequence[Task]) -> list[int]:
    """The given order, unless another has a lower peak."""
    given = list(range(len(tasks)))
    lower_bound = max((x.size + sum(tasks[n].size for n in x.reads) for x in tasks), default=0)
    # Most models end here, and so never import networkx, which takes 0.15 s.
    if all(n - 1 in tasks[n].needs for n in given[1:]) or peak_bytes(tasks, given) <= lower_bound:
        return given
    candidates = [given, depth_first(tasks), greedy(tasks)]
    return min(candidates, key=lambda order: peak_bytes(tasks, order))
