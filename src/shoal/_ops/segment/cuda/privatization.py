"""How much of a table each block keeps in shared memory. `slots.cuh` is the kernels' side of it."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.segment.cuda import tuning

_RESERVED_BYTES = 1024  # of shared memory, for each block


class Privatization(NamedTuple):
    """A block takes `rows` rows. It has `size` slots, which is the table's size if that fits."""

    rows: int
    size: int
    shared_bytes: int


def privatize(
    props: DeviceProps,
    rows: int,
    places: int,
    batch: int,
    tiles: int,
    slot_bytes: int,
    tag_bytes: int,
) -> Privatization:
    """For `tiles` tables of `places`, each with `rows` rows, taken `batch` at a time."""

    def longest(shared_bytes: int) -> int:
        """The most rows that leave no multiprocessor idle."""
        fitting = (props.shared_bytes + _RESERVED_BYTES) // (shared_bytes + _RESERVED_BYTES)
        blocks = min(fitting, tuning.ATOMIC_RESIDENT_BLOCKS) * props.multiprocessors
        return ceil_div(rows, max(blocks // tiles, 1))

    usual, whole_bytes = batch * tuning.ATOMIC_BATCHES, round_up(places * slot_bytes, 16) + 16
    if whole_bytes <= props.shared_bytes:
        part = min(max(usual, places * tuning.ROWS_PER_PLACE), longest(whole_bytes))
        if part * tuning.MOST_PLACES_PER_ROW >= places:
            return Privatization(
                round_up(ceil_div(rows, ceil_div(rows, part)), batch), places, whole_bytes
            )
    part = round_up(min(usual, longest(tuning.SAMPLED_BYTES)), batch)
    count = min(part, rows) // tuning.ROWS_PER_SAMPLE
    count = min(count, tuning.SAMPLED_BYTES // (slot_bytes + tag_bytes), places - 1)
    if rows < tuning.MIN_SAMPLED_ROWS or count < 1:
        return Privatization(batch, 0, 0)
    return Privatization(part, count, round_up(count * (slot_bytes + tag_bytes), 16) + 16)
