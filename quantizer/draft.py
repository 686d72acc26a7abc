"""A model's quantisation while it is being chosen. Each step measures it, and may improve it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..passes.quantize.plan import Scheme
from ..passes.quantize.ranges import Ranges
from ..reports.quantization import OutputError, Raised
from .float_front import float_front
from .narrow_channels import NarrowChannels
from .precision import Precision, choose_types
from .search import Choice, Search
from .sqnr import POOR_DB, SqnrMeter


@dataclass
class Draft:
    ranges: Ranges
    scheme: Scheme
    choice: Choice | None = None
    """What calibration chose. None if the user gave the ranges."""
    measured: SqnrMeter | None = None
    """On the held-out samples, before they joined the calibration."""
    final_db: float | None = None
    """If that was poor, their SQNR afterwards."""
    lost: list[OutputError] = field(default_factory=list[OutputError])
    raised: list[Raised] = field(default_factory=list[Raised])

    @staticmethod
    def calibrated(
        search: Search, first: Choice, options: Mapping[str, Sequence[Any]], on_all: bool
    ) -> "Draft":
        """Unless `on_all`, the held-out samples stay out of the ranges, for later measuring."""
        choice = search.choose(first, options)
        ranges = search.finish(choice) if on_all else search.ranges(choice)
        if not choice.bias_correction:
            ranges.channels.clear()
        scheme = replace(search.scheme, bias_correction=choice.bias_correction)
        draft = Draft(ranges, scheme, choice, search.trials.get(choice))
        if on_all and draft.measured and draft.measured.worst.sqnr_db < POOR_DB:
            draft.final_db = search.measure([choice])[0].worst.sqnr_db
        return draft

    def keep_front_float(self, search: Search) -> None:
        if self.choice and self.measured:
            front, self.measured = float_front(search, self.choice, self.measured)
            self.ranges.floats.update(front)

    def find_lost_channels(self, search: Search, rescue: bool) -> None:
        narrow = NarrowChannels(search)
        self.lost = narrow.lost(self.ranges, self.scheme)
        if self.lost and self.choice and rescue:
            self.ranges = narrow.rescued(self.ranges, self.scheme)
            self.lost = narrow.lost(self.ranges, self.scheme)

    def choose_types(self, search: Search, precision: Precision) -> None:
        strength = self.choice.equalization if self.choice else None
        mix = choose_types(search, self.ranges, self.scheme, precision, strength)
        self.ranges, self.scheme, self.raised = mix.ranges, mix.scheme, mix.raised
        self.measured = mix.measured if search.held_out else None
