"""How the samples are shared out among blocks, and how much of the table each block keeps."""

from typing import NamedTuple

from shoal._core.algorithm import DeviceProps
from shoal._core.dtypes import INT32_COUNTER_LIMIT
from shoal._core.sizes import ceil_div, prev_power_of_2, round_up
from shoal._ops.histogram.cuda import tuning
from shoal._runtime.cuda.module import WARP
from shoal._runtime.symbols import sym_max, sym_min

_TAG_BYTES = 4


class Parts(NamedTuple):
    """The fields of `Args` with these names. Unless the slots are `whole`, they are sampled."""

    block_rows: int
    parts: int
    part_length: int
    slots: int = 0
    replicas: int = 1

    def is_whole(self, cells: int) -> bool:
        return self.slots == self.block_rows * cells

    def shared_bytes(self, cells: int, slot_bytes: int) -> int:
        return self.slots * (self.replicas * slot_bytes + _TAG_BYTES * (not self.is_whole(cells)))


def parts_for(
    props: DeviceProps,
    rows: int,
    length: int,
    cells: int,
    threads: int,
    items: int,
    slot_bytes: int,
    room: int,
) -> Parts:
    """Each of a block's `threads` takes `items` samples at once. Slots have `room` bytes."""
    blocks = props.multiprocessors * (tuning.RESIDENT_THREADS // threads)
    dense = cells <= tuning.CELLS_PER_SAMPLE * length
    most = sym_min(threads * items * tuning.SHORT_ROW_BATCHES // length, ceil_div(rows, blocks))
    if dense and room:
        most = sym_min(
            most, sym_min(room, tuning.SHORT_ROW_BYTES) // (sym_max(cells, 1) * slot_bytes)
        )
    if (block_rows := sym_min(most, INT32_COUNTER_LIMIT // sym_max(cells, 1))) > 1:
        return Parts(block_rows, 1, length, block_rows * cells if dense and room else 0)

    wanted = sym_max(ceil_div(length, ceil_div(blocks, rows)), threads * tuning.LEAST_ITEMS)
    part = sym_min(sym_min(round_up(wanted, threads), INT32_COUNTER_LIMIT), length)
    parts = Parts(1, ceil_div(length, part), part)
    if cells * slot_bytes <= room and cells <= tuning.CELLS_PER_SAMPLE * part:
        copies = sym_min(
            sym_min(room, tuning.REPLICATED_BYTES * threads // tuning.RESIDENT_THREADS)
            // slot_bytes,
            part // tuning.SAMPLES_PER_REPLICA,
        )
        replicas = prev_power_of_2(sym_min(copies // sym_max(cells, 1), WARP))
        return parts._replace(slots=cells, replicas=sym_max(replicas, 1))
    most = sym_min(tuning.SAMPLED_SLOTS, room // (slot_bytes + _TAG_BYTES))
    slots = sym_min(most, part // tuning.SAMPLES_PER_SLOT)
    return parts._replace(slots=slots)


def passes_for(
    props: DeviceProps, tables: int, length: int, cells: int, cell_bytes: int, sample_bytes: int
) -> int:
    """How often the samples are read, if blocks add to this many `tables` at a time."""
    room = int(props.cache_bytes * tuning.PASS_CACHE_SHARE)
    passes = ceil_div(tables * cells * cell_bytes, room)
    dense = 0 < cells <= tuning.PASS_CELLS_PER_SAMPLE * length
    return passes if dense and passes * sample_bytes <= tuning.PASS_SAMPLE_BYTES else 1
