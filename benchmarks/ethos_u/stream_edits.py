"""Which single edits to Vela's command streams the checker and the hazard check catch.

Each edit is made to each operation that it applies to, one at a time. The edited operation is
judged together with the work before it that could still be in flight.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from npuc.isa.program import Footprint, Layer, Program
from npuc.simulator import Fault, Simulation, overlap
from npuc.targets.ethos_u.chip import MOST_BLOCKDEP, TABLE_BYTES, Chip
from npuc.targets.ethos_u.container.file import CONSTANTS, Container
from npuc.targets.ethos_u.machine import FLASH, SRAM, TABLES, machine_of
from npuc.targets.ethos_u.operations import Elementwise, Operation
from npuc.targets.ethos_u.stream.checks import check_stream
from npuc.targets.ethos_u.stream.commands import Action, pack_payload
from npuc.targets.ethos_u.stream.decoding import Region, Work, decode_stream, to_commands
from npuc.targets.ethos_u.stream.registers import Registers


def edits(work: Work) -> Iterator[tuple[str, Work]]:
    for wait in work.waits:
        yield f"{wait.name} removed", work._replace(waits=tuple(x for x in work.waits if x != wait))
    if not isinstance(kernel := work.kernel, Operation):
        return
    r = work.registers
    changes = {
        "IFM_IB_END past AB_START": {"IFM_IB_END": r["AB_START"] + 1},
        "AB_START raised by 1": {"AB_START": r["AB_START"] + 1},
        "block twice as wide": {"OFM_BLK_WIDTH_M1": 2 * r["OFM_BLK_WIDTH_M1"] + 1},
    }
    if not isinstance(kernel, Elementwise):
        changes["IFM_IB_END lowered by 1"] = {"IFM_IB_END": r["IFM_IB_END"] - 1}
    elif kernel.has_ifm2:
        changes["IFM2_IB_START lowered by 1"] = {"IFM2_IB_START": r["IFM2_IB_START"] - 1}
    if r["BLOCKDEP"] < MOST_BLOCKDEP:
        changes["BLOCKDEP raised by 1"] = {"BLOCKDEP": r["BLOCKDEP"] + 1}
        changes["BLOCKDEP raised to 3"] = {"BLOCKDEP": MOST_BLOCKDEP}
    for name, change in changes.items():
        yield name, work._replace(registers=Registers(r | change))


def in_flight(earlier: Sequence[Work]) -> Sequence[Work]:
    """From the last operation but one, or from the last transfer if no wait has ended it."""
    starts = [n for n, work in enumerate(earlier) if isinstance(work.kernel, Operation)][-2:]
    transfer: list[int] = []
    for number, work in enumerate(earlier):
        if not isinstance(work.kernel, Operation):
            transfer = [number]
        elif any(wait.name == "DMA_WAIT" for wait in work.waits):
            transfer = []
    return earlier[min([*starts, *transfer]) :]


def passes(chip: Chip, stream: Sequence[Work], regions: Sequence[Region], waits: bool) -> bool:
    """Only an edit to `waits` needs the hazard check. All of memory counts as written."""
    actions = (
        Action(x.name, x.value, work.registers)
        for work in stream
        for x in (*work.waits, work.command)
    )
    sizes = {FLASH: regions[0].size, SRAM: regions[1].size, TABLES: TABLE_BYTES}
    try:
        _, stream = decode_stream(pack_payload(chip, actions), regions)
        check_stream(chip, stream)
        if waits:
            footprints = tuple(Footprint(memory, 0, size, 0) for memory, size in sizes.items())
            segments = tuple((memory, 0, bytes(size)) for memory, size in sizes.items())
            run = tuple(x for work in stream for x in to_commands(work, 0, FLASH))
            parts = footprints, segments, (Layer("edited", "", "npu"),), (), (run,)
            Simulation(Program(chip.target, machine_of(chip), (), (), *parts))
    except Fault:
        return False
    return True


def why_harmless(edit: str, work: Work, earlier: Sequence[Work]) -> str:
    if edit.startswith("block"):
        return "the larger block still fits its banks"
    if not edit.startswith("BLOCKDEP"):
        return "nothing in flight shares a byte with it"
    operations = [x for x in earlier if isinstance(x.kernel, Operation)]
    if work.drained or not operations:
        return "no operation is in flight"
    if not any(overlap(view, operations[-1].outputs[0]) for view in work.inputs):
        return "it reads nothing that the operation before writes"
    return "its first jobs read nothing of the last blocks"


def judge(file: Path, verdicts: dict[str, Counter[str]]) -> None:
    container = Container(file.read_bytes())
    for position, (chip, stream) in container.streams.items():
        regions = [
            region._replace(memory=FLASH if region.memory == CONSTANTS else SRAM, address=0)
            for region in container.sections[position].regions
        ]
        before: Sequence[Work] = []
        for work in stream:
            last = [x for x in before if isinstance(x.kernel, Operation)][-1:]
            if work.waits:
                assert passes(chip, [*before, work], regions, waits=True), work.title
            for name, edited in edits(work):
                waits = edited.waits != work.waits
                harmless = passes(chip, [*(before if waits else last), edited], regions, waits)
                verdicts[name][why_harmless(name, work, before) if harmless else "caught"] += 1
            before = in_flight([*before, work])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="files that Vela compiled")
    verdicts = defaultdict[str, Counter[str]](Counter)
    for file in parser.parse_args().files:
        judge(file, verdicts)
    for name, counts in sorted(verdicts.items()):
        total, caught = counts.total(), counts.pop("caught", 0)
        print(f"{name}: {caught:,} of {total:,} caught ({caught / total:.1%})")
        for reason, count in counts.most_common():
            print(f"    {count:,} pass, as {reason}")


if __name__ == "__main__":
    main()
