"""Cascade mathematics: fused kernels that compute their results in stripes along one axis.

In each round the last kernel computes its next stripe, after the earlier ones have computed the
rows that it needs. So an intermediate tensor needs only a rolling buffer. The rounds of the
prologue have negative numbers, and keep every stripe within the length of the steady ones.
A row is an index along the cascade's axis, whichever that is. A cascade that runs backwards is
the mirror image of one that runs forwards, so its rows count from the end.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ...kernels import Kernel, Spec

T = TypeVar("T")


class ReceptiveField(NamedTuple):
    """Output row `r` reads the `size` rows of an input from `r * stride - before` on."""

    stride: int = 1
    before: int = 0
    size: int = 1


class StripeSchedule(NamedTuple):
    """After round `t`, the rows below `rows * (t + 1) + lead` are done, as far as they exist."""

    rows: int
    lead: int = 0

    def done(self, turn: int, length: int) -> int:
        """How many of `length` rows are done after round `turn`."""
        return min(max(self.rows * (turn + 1) + self.lead, 0), length)

    def rounds(self, length: int) -> range:
        """The rounds in which it computes some of `length` rows."""
        return range(-self.lead // self.rows, -((self.lead - length) // self.rows))


class Demand(NamedTuple):
    """What the readers of a tensor ask of it."""

    schedule: StripeSchedule
    """On which its rows must be ready."""
    oldest: int
    """In round `t` they read no row below `schedule.rows * t + oldest`."""

    @property
    def slots(self) -> int:
        """The rows that a rolling buffer must hold."""
        return self.schedule.rows + max(self.schedule.lead - self.oldest, 0)


def receptive_fields(
    kernel: Kernel, inputs: Sequence[Spec], output: Spec, axis: int, backwards: bool = False
) -> list[ReceptiveField | None] | None:
    """The receptive field in each input, or None for an input that is not read row by row.

    The whole result is None if the kernel cannot be cut into stripes along `axis`.
    """
    if (
        len(output.shape) != 4
        or not output.size
        or kernel.tile_alignment(inputs, output)[axis] != 1
    ):
        return None
    if axis in (1, 2) and (window := kernel.sliding_window(inputs)):
        stride, before, size = (
            window.stride[axis - 1],
            window.padding[2 * axis - 2],
            window.reach(axis - 1),
        )
        after = (output.shape[axis] - 1) * stride + size - before - inputs[0].shape[axis]
        field = ReceptiveField(stride, after if backwards else before, size)
        return [field, *[None] * (len(inputs) - 1)]
    length, whole = output.shape[axis], output.whole
    fields: list[ReceptiveField | None] = [
        ReceptiveField() if x.shape[axis:][:1] == (length,) else None for x in inputs
    ]
    for row in dict.fromkeys((0, 1 % length, length // 2, length - 1)):
        span = range(row, row + 1)
        boxes = kernel.tile((*whole[:axis], span, *whole[axis + 1 :]), inputs, output)[1]
        fits = (len(box) == 4 and box[axis] == span for box in boxes)
        fields = [field if fit else None for field, fit in zip(fields, fits, strict=True)]
    return fields


def _demand(reader: StripeSchedule, field: ReceptiveField, others: Demand | None) -> Demand | None:
    """`others`, combined with one more reader's. None if they advance at different rates."""
    oldest = reader.lead * field.stride - field.before
    schedule = StripeSchedule(reader.rows * field.stride, oldest - field.stride + field.size)
    if others is None:
        return Demand(schedule, oldest)
    if others.schedule.rows != schedule.rows:
        return None
    return Demand(max(schedule, others.schedule), min(oldest, others.oldest))


def add_demands(
    demands: dict[T, Demand | None],
    inputs: Iterable[T],
    fields: Sequence[ReceptiveField | None],
    schedule: StripeSchedule,
) -> None:
    """Add one reader's demands on its inputs. None marks an input that is needed whole."""
    for key, field in zip(inputs, fields, strict=True):
        rolls = field and demands.get(key, True)
        demands[key] = _demand(schedule, field, demands.get(key)) if field and rolls else None


def stripes(
    schedules: Sequence[StripeSchedule], lengths: Sequence[int]
) -> Iterator[tuple[int, range]]:
    """Every stripe in execution order, as the number of its kernel and its rows."""
    rounds = [schedule.rounds(length) for schedule, length in zip(schedules, lengths, strict=True)]
    for turn in range(min(x.start for x in rounds), max(x.stop for x in rounds)):
        for member, (schedule, length) in enumerate(zip(schedules, lengths, strict=True)):
            if turn in rounds[member]:
                yield member, range(schedule.done(turn - 1, length), schedule.done(turn, length))


def head_start(
    read: Demand, input_row: int, written: StripeSchedule, length: int, output_row: int
) -> int:
    """By how many bytes an output must start before an input that it overwrites as it goes.

    `input_row` and `output_row` are the bytes of a row, and `length` is the output's rows.
    """
    last, moving = written.rounds(length)[-1], -read.oldest // read.schedule.rows
    # The gap is linear in the round, but for where reading leaves row 0 and where writing ends.
    turns = {min(max(turn, 0), last) for turn in (0, moving, moving + 1, last - 1, last)}
    return max(
        0,
        *(
            written.done(turn, length) * output_row
            - max(read.schedule.rows * turn + read.oldest, 0) * input_row
            for turn in turns
        ),
    )


def tie_distance(
    start: int, input_size: int, output_size: int, alignment: int, backwards: bool
) -> int:
    """By how many bytes an output with that head start begins before its input, once aligned.

    Backwards, it is the output's end that lies `start` bytes after the input's.
    """
    if backwards:
        return (output_size - input_size - start) // alignment * alignment
    return -(-start // alignment) * alignment
