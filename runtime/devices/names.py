"""Simulated cards, and the strings that name their processing elements (PEs).

A family of chips is a target's name. If a target `FAMILY-Npe` exists too, a card has N PEs, which
work alone or fused.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...support.errors import unknown
from ...support.plugins import DEFAULT_TARGET, plugin_names
from ...support.text import count
from ..errors import InvalidSessionOption

MAX_CARDS = 64
_FUSED = re.compile(r"(.+)-([1-9][0-9]?)pe")
_ANY = re.compile(r"([A-Za-z][\w.-]*)(?:\(([0-9]{1,3})\))?\*([0-9]{1,6})")
_EXACT = re.compile(
    r"npu:([0-9]{1,6})(?::([0-9]{1,3})(?:-([0-9]{1,3}))?)?"
    r"|(?:/dev/)?npu([0-9]{1,6})(?:pe([0-9]{1,3})(?:-([0-9]{1,3}))?)?"
)
_FORMS = "FAMILY(PES)*COUNT, npu:CARD:PE or npu:CARD:FIRST-LAST"


class Device(NamedTuple):
    """One PE of a card, or several that are fused."""

    family: str
    card: int
    pes: range

    @property
    def target(self) -> str:
        return self.family if len(self.pes) == 1 else f"{self.family}-{len(self.pes)}pe"

    @property
    def _span(self) -> str:
        return str(self.pes[0]) + f"-{self.pes[-1]}" * (len(self.pes) > 1)

    @property
    def name(self) -> str:
        return f"npu:{self.card}:{self._span}"

    @property
    def file_name(self) -> str:
        """The name as a device file, such as `npu0pe0-1`."""
        return f"npu{self.card}pe{self._span}"

    def overlaps(self, other: "Device") -> bool:
        return self.card == other.card and not set(self.pes).isdisjoint(other.pes)


def family_of(target: str) -> tuple[str, int]:
    """The target's family, and how many PEs it fuses."""
    fused = _FUSED.fullmatch(target)
    return (fused[1], int(fused[2])) if fused else (target, 1)


def fusions(family: str) -> list[int]:
    """The numbers of PEs that a device of this family may have, in rising order."""
    known = [family_of(name) for name in plugin_names("target")]
    if not (sizes := sorted(size for name, size in known if name == family)):
        raise InvalidSessionOption(unknown("family of NPUs", family, {name for name, _ in known}))
    return sizes


def divide(family: str, card: int, size: int) -> list[Device]:
    """A card as devices of `size` PEs."""
    firsts = range(0, fusions(family)[-1] - size + 1, size)
    return [Device(family, card, range(first, first + size)) for first in firsts]


def cards() -> list[str]:
    """Each card's family. `NPUC_CARDS` is a count, or a list such as `warboy*2,axon`."""
    text, default = os.environ.get("NPUC_CARDS", "").replace(" ", ""), family_of(DEFAULT_TARGET)[0]
    families: list[str] = []
    for part in (text or "1").split(","):
        found = re.fullmatch(r"([0-9]{1,6})|([A-Za-z][\w.-]*)(?:\*([0-9]{1,6}))?", part)
        if not found:
            example = f"write a count, or {default}*2"
            raise InvalidSessionOption(f"NPUC_CARDS is {text!r}; {example}")
        family, number = found[2] or default, int(found[1] or found[3] or 1)
        try:
            fusions(family)
        except InvalidSessionOption as error:
            raise InvalidSessionOption(f"NPUC_CARDS: {error}") from None
        if len(families) + number > MAX_CARDS:
            raise InvalidSessionOption(f"NPUC_CARDS is above the limit of {MAX_CARDS} cards")
        families += [family] * number
    return families


def named_devices(device: str | None) -> str | None:
    """The argument, or else what the environment names."""
    if device is not None:
        if not isinstance(device, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise InvalidSessionOption(f"the device must be a string, not {device!r}")
        return device
    given = (os.environ.get(name, "").strip() for name in ("FURIOSA_DEVICES", "NPU_DEVNAME"))
    return next(filter(None, given), None)


def parse_devices(text: str) -> list[list[Device]]:
    """The candidates for each requested device. The most specific requests come first."""
    families = cards()
    requests = [
        candidates for part in text.split(",") for candidates in _candidates(part.strip(), families)
    ]
    return sorted(requests, key=lambda candidates: (len(candidates) > 1, -len(candidates[0].pes)))


def _candidates(text: str, families: list[str]) -> Iterator[list[Device]]:
    more = "set NPUC_CARDS to simulate others"
    if found := _ANY.fullmatch(text.replace(" ", "")):
        family, size, number = found[1].lower(), int(found[2] or 1), int(found[3])
        if size not in fusions(family):
            sizes = " or ".join(map(str, fusions(family)))
            raise InvalidSessionOption(f"{text}: a device of {family} has {sizes} PEs, not {size}")
        numbers = (card for card, name in enumerate(families) if name == family)
        choices = [device for card in numbers for device in divide(family, card, size)]
        if not 1 <= number <= len(choices):
            exist = f"the cards have {count(len(choices), 'such device')}"
            raise InvalidSessionOption(f"{text} asks for {number}, and {exist}; {more}")
        yield from [choices] * number
        return
    if not (found := _EXACT.fullmatch(text)):
        advice = f"write {_FORMS}"
        if text.lower() in plugin_names("target"):
            family, pes = family_of(text.lower())
            advice = f"claim {family}({pes})*1, or only compile for it with the option target_npu"
        raise InvalidSessionOption(f"{text!r} names no device; {advice}")
    card, *ends = (int(x) for x in found.groups() if x is not None)
    if card >= len(families):
        raise InvalidSessionOption(
            f"{text}: of {count(len(families), 'card')}, none is {card}; {more}"
        )
    family = families[card]
    exist = [device for size in fusions(family) for device in divide(family, card, size)]
    device = Device(family, card, range(ends[0], ends[-1] + 1)) if ends else exist[-1]
    if device not in exist:
        raise InvalidSessionOption(f"{text}: that card has {', '.join(x.name for x in exist)}")
    yield [device]
