"""A list scheduler for `lir`: start whatever can start first, and prefer the critical path."""

from collections import Counter
from dataclasses import dataclass

from xdsl.passes import ModulePass

from npuc import analysis, plugins
from npuc.dialects import lir
from npuc.dialects.structure import ops_of


@plugins.add_pass
@dataclass(frozen=True)
class ListSchedule(ModulePass):
    """Reorder each part's instructions within their dependences. Insert the waits afterwards."""

    name = "list-schedule"
    needs = ("dfg-lower",)

    def apply(self, ctx, op):
        dependences, costs = analysis.dependences(op), analysis.cost(op)
        for part in ops_of(op, lir.PartOp):
            commands = [command for command in part.block.ops if command in costs]  # Not waits.
            for command in schedule(commands, dependences, costs):
                part.block.add_op(part.block.detach_op(command))


def schedule(commands, dependences, costs):
    users = {command: [] for command in commands}
    blockers = Counter()
    for command in commands:
        for source in {x.source for x in dependences[command]} & users.keys():
            users[source].append(command)
            blockers[command] += 1

    path = {}  # The cycles from a command's start to the end of all that depends on it.
    for command in reversed(commands):
        path[command] = costs[command].cycles + max((path[x] for x in users[command]), default=0)

    free, released = Counter(), Counter()  # When each engine is free, and each command's inputs.

    def start(command):
        return max([released[command], *(free[engine] for engine in costs[command].engines)])

    ready = [command for command in commands if not blockers[command]]
    while ready:
        best = min(ready, key=lambda command: (start(command), -path[command]))
        ready.remove(best)
        end = start(best) + costs[best].cycles
        for engine in costs[best].engines:
            free[engine] = end
        for user in users[best]:
            released[user] = max(released[user], end)
            blockers[user] -= 1
            if not blockers[user]:
                ready.append(user)
        yield best
