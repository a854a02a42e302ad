"""Sizes the privatized accumulators that a block keeps in shared memory, for `slots.cuh`."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.sizes import ceil_div, round_up
from shoal._ops.segment.cuda import tuning

_RESERVED_BYTES = 1024  # CUDA reserves this much shared memory for each block.


class Privatization(NamedTuple):
    rows: int  # per block
    size: int  # the number of slots: one per segment if all fit, or else enough for a sample
    shared_bytes: int


def privatize(
    props: DeviceProps,
    rows: int,
    segments: int,
    batch: int,
    copies: int,
    slot_bytes: int,
    tag_bytes: int,
) -> Privatization:
    """Plan `copies` independent sums of `rows` rows into `segments`, `batch` rows at a time."""

    def max_block_rows(shared_bytes: int) -> int:
        """Return the most rows per block that leave no multiprocessor idle."""
        resident = (props.shared_bytes + _RESERVED_BYTES) // (shared_bytes + _RESERVED_BYTES)
        blocks = min(resident, tuning.ATOMIC_RESIDENT_BLOCKS) * props.multiprocessors
        return ceil_div(rows, max(blocks // copies, 1))

    usual, all_bytes = batch * tuning.ATOMIC_BATCHES, round_up(segments * slot_bytes, 16) + 16
    if all_bytes <= props.shared_bytes:
        wanted = max(usual, segments * tuning.PRIVATIZED_ROWS_PER_SEGMENT)
        block_rows = min(wanted, max_block_rows(all_bytes))
        if block_rows * tuning.MAX_PRIVATIZED_SEGMENTS_PER_ROW >= segments:
            even_rows = ceil_div(rows, ceil_div(rows, block_rows))
            return Privatization(round_up(even_rows, batch), segments, all_bytes)
    block_rows = round_up(min(usual, max_block_rows(tuning.SAMPLED_BYTES)), batch)
    slots = min(block_rows, rows) // tuning.ROWS_PER_SAMPLE
    slots = min(slots, tuning.SAMPLED_BYTES // (slot_bytes + tag_bytes), segments - 1)
    if rows < tuning.MIN_SAMPLED_ROWS or slots < 1:
        return Privatization(batch, 0, 0)
    return Privatization(block_rows, slots, round_up(slots * (slot_bytes + tag_bytes), 16) + 16)
