"""Dependences, against brute force on bytes and against the values of reordered programs."""

import itertools
import random
from typing import ClassVar

import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.irdl import irdl_op_definition

from helpers.modules import assert_runs_as, chain, lower, streaming
from npuc import analysis, compiler
from npuc.dialects import dfg, lir
from npuc.dialects.structure import ops_of
from npuc.isa.strides import Blocked
from npuc.isa.views import Ring, View
from npuc.kernels.movement import Copy


@irdl_op_definition
class OwnOp(lir.InstructionOp):
    """A target's own operation, which has only the interface."""

    name = "lab.move"
    UNIT: ClassVar[str] = "transfer"

    @property
    def kernel(self):
        return Copy()


def random_view(rng, shape, moving):
    strides = rng.choice([(8, 1), (1, 4), (-8, 1), (8, 2), (2, Blocked(2, 1, 12))])
    ring = Ring(0, 3, rng.randrange(3), rng.randrange(3) * moving)
    ring = ring if strides[0] > 0 and rng.random() < 0.3 else None
    step = rng.choice([0, 1, 4]) * moving
    return View("", rng.randrange(16, 32), "int8", shape, strides, step, ring)


def random_program(rng, placed):
    def buffer():
        where = {"address": 8 * rng.randrange(8)} if placed else {}
        tie = rng.choice([None, (0, 0), (0, 8), (1, 0)])
        memory, role = rng.choice(["sram", "sram", "dram"]), rng.choice(["working", "state"])
        params = {"memory": memory, "size": 96, "tie": tie, "role": role, **where}
        return lir.BufferOp.assemble((), [lir.BufferType()], **params)

    def instruction(moving=False):
        shape = rng.randint(1, 3), rng.randint(1, 4)
        reads, writes = ([random_view(rng, shape, moving)] for _ in range(2))
        kind, kernel = rng.choice([(lir.TransferOp, {"kernel": Copy()}), (OwnOp, {})])
        operands = [layer.result, *(x.result for x in rng.choices(buffers, k=2))]
        return kind.assemble(operands, engine="shuffle", reads=reads, writes=writes, **kernel)

    def command():
        if rng.random() < 0.7:
            return instruction()
        body = [instruction(True), lir.WaitOp.assemble(engine="a", on="b"), instruction(True)]
        return lir.RepeatOp.assemble((), (), body, times=rng.randint(1, 4))

    def port(kind):
        view = View("", 16, "int8", (24,), (1,))
        return kind.assemble([rng.choice(buffers).result], port="p", view=view)

    buffers = [buffer() for _ in range(4)]
    layer = lir.LayerOp.assemble((), [lir.LayerType()], operator="copy", device="npu")
    load, first, second = ([command() for _ in range(n)] for n in (2, 5, 5))
    parts = [("run", first), ("load", load), ("run", second)]
    parts = [lir.PartOp.assemble((), (), ops, when=when) for when, ops in parts]
    ports = port(lir.InputOp), port(lir.OutputOp)
    program = lir.ProgramOp.assemble((), (), [*buffers, *ports, layer, *parts], target="warboy")
    return ModuleOp([program]), [*load, ports[0], *first, *second, ports[1]]


def bytes_of(value, view, times):
    buffer, found = value.owner, set()
    space, base = (0, buffer.address) if buffer.address is not None else buffer.tie or (buffer, 0)
    for turn, row, column in itertools.product(range(times), *map(range, (*view.shape, 1)[:2])):
        if view.ring:
            row = (row + view.ring.start + turn * view.ring.step) % view.ring.slots
        at = view.address + turn * view.step + row * view.strides[0]
        if isinstance(stride := view.strides[-1], Blocked):
            at += column // stride.size * stride.block_stride + column % stride.size
        else:
            at += column * stride
        found.add((buffer.memory, space, base + at))
    return found


def brute_force(order):
    reads, writes = ({op: set() for op in order} for _ in range(2))
    for op in order:
        if isinstance(op, lir.PortOp):
            (writes if isinstance(op, lir.InputOp) else reads)[op] = bytes_of(op.buffer, op.view, 1)
        for instruction in ops_of(op, lir.InstructionOp):
            for side, accesses in zip((reads, writes), instruction.accesses(), strict=True):
                for access in accesses:
                    side[op] |= bytes_of(*access, getattr(op, "times", 1))
    kinds = {"true": (writes, reads), "anti": (reads, writes), "output": (writes, writes)}
    return {
        (order[b], order[a], kind)
        for a, b in itertools.combinations(range(len(order)), 2)
        for kind, (first, second) in kinds.items()
        if (first[order[a]] & second[order[b]]).difference(*(writes[x] for x in order[a + 1 : b]))
    }


@pytest.mark.parametrize("placed", [False, True])
def test_dependences_equal_those_of_single_bytes(placed):
    kinds = set()
    for seed in range(60):
        module, order = random_program(random.Random(seed), placed)
        found = analysis.dependences(module)
        assert list(found) == order
        edges = [(op, *x) for op, sources in found.items() for x in sources]
        assert len(edges) == len(set(edges)) and set(edges) == brute_force(order), seed
        kinds |= {kind for *_, kind in edges}
    assert kinds == {"true", "anti", "output"}


def shuffle(module, rng):
    """Into a random order that keeps the dependences. Returns how many commands moved."""
    dependences, moved = analysis.dependences(module), 0
    for part in ops_of(module, lir.PartOp):
        left = [op for op in part.block.ops if op in dependences]
        while left:
            waiting = set(left)
            ready = [op for op in left if not waiting & {x.source for x in dependences[op]}]
            moved += (op := rng.choice(ready[-2:])) is not left[0]
            left.remove(op)
            part.block.add_op(part.block.detach_op(op))
    return moved


CASES = {
    "cascade": (chain, "axon", {"optimize_for": "memory", "fe_args": "max-slowdown=4"}),
    "spills": (chain, "warboy-2pe", {"machine": {"memories.sram.size": 8192}, "optimize_level": 1}),
    "state": (streaming, "warboy", {}),
}


@pytest.mark.parametrize(
    ("case", "first"),
    [
        ("cascade", "lir-unroll"),
        ("cascade", "lir-allocate,lir-unroll"),
        ("spills", "lir-allocate"),
        ("spills", "lir-allocate,lir-unroll"),
        ("state", "lir-unroll"),
        ("state", "lir-allocate"),
    ],
)
def test_any_order_that_keeps_the_dependences_keeps_the_values(case, first):
    make, target, options = CASES[case]
    module = compiler.run_passes(lower(make(), "gir", target, **options), first)
    assert shuffle(module, random.Random(0))
    assert_runs_as(module, make(), runs=3)


def test_a_kernel_that_works_in_place_follows_the_other_readers_of_its_input():
    module = lower(chain(), "cdfg", fe_args="max-slowdown=1")
    first, *_, last, add = ops_of(module, dfg.KernelOp)
    (port,) = ops_of(module, dfg.InputOp)
    add.overwrites = None
    assert analysis.dependences(module)[add] == [(port, "true"), (last, "true")]
    add.overwrites = 0
    assert analysis.dependences(module)[add] == [(port, "true"), (first, "anti"), (last, "true")]
