"""The records of int64s that algorithms lay out once, and that kernels are passed by address."""

from typing import NamedTuple


class Axis(NamedTuple):
    """A size, and the step of each operand."""

    size: int
    table: int
    indices: int
    listed: int


class Steps(NamedTuple):
    """The steps in elements of a tile's two loops. The table also takes `place` times an index."""

    place: int
    table_outer: int
    index_outer: int
    listed_outer: int
    table_inner: int
    index_inner: int
    listed_inner: int


# What threads share out: tasks of whole tiles, or in every tile the places or the rows of `index`.
TASKS, PLACES, ROWS = range(3)


class Walk(NamedTuple):
    """What is done to each tile. A kernel is given by its address, which is 0 if it is not run."""

    shared: int
    tiles: int
    tasks: int
    slot_bytes: int  # of each task's scratch memory
    extent: int
    line: int  # the address of its axis, whose steps are in bytes
    grid: int  # the address of `rank` axes, whose steps are in bytes
    rank: int
    split: int
    width: int
    columns: int
    along: int
    by_lines: int
    steps: int  # the address of those of the operands
    visited_steps: int  # the address of those that `reset` and `visit` take
    # Offsets in the scratch memory, which starts with the totals.
    counts: int = 0
    labels: int = 0
    cells: int = 0
    buckets: int = 0
    # The kernels, in the order that they run in.
    label: int = 0
    open: int = 0
    reset: int = 0
    visit: int = 0
    close: int = 0
