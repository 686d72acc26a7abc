"""Grouping a graph's nodes into convex regions that each lie on one device."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ..isa.machine import Device

Node = TypeVar("Node")


def group_into_regions(
    devices: Mapping[Node, Device], predecessors: Callable[[Node], Iterable[Node]]
) -> list[list[Node]]:
    """The regions in execution order, for nodes that are given in topological order.

    Regions alternate between the devices, and each node joins the earliest that comes no sooner
    than those of its predecessors. So values flow only forwards, and every region is convex. Of
    the two devices to start on, it takes the one that gives fewer regions.
    """

    def starting_on(first: Device) -> list[list[Node]]:
        numbers: dict[Node, int] = {}
        regions: dict[int, list[Node]] = {}
        for node, device in devices.items():
            earliest = max((numbers[before] for before in predecessors(node)), default=0)
            numbers[node] = earliest + (earliest + (device != first)) % 2
            regions.setdefault(numbers[node], []).append(node)
        return [regions[number] for number in sorted(regions)]

    return min(starting_on("npu"), starting_on("host"), key=len)
