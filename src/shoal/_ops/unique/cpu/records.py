"""The groups of arguments that the CPU's `unique` kernels take."""

from typing import Any, NamedTuple


class Outputs(NamedTuple):
    """The outputs of `Unique`, with room for `size` values. One that is not wanted is null."""

    values: Any
    inverse: Any
    counts: Any
    first: Any
    size: int


class Runs(NamedTuple):
    """Items of `width` elements, in an order that puts equal items next to each other."""

    items: Any  # elements in that order, or rows in their original order
    order: Any  # the original position of each item; null if nothing was moved
    ends: Any  # a bit for each item, set if it ends a run
    part_runs: Any  # the number of runs that end in each part
    parts: int
    num_items: int
    width: int


class DirectTables(NamedTuple):
    """A direct-address table for each part of `x`, for the keys [low, low + num_keys)."""

    x: Any
    slots: Any  # [part, key, 2]: the key's count and its first position
    low: int
    num_keys: int
    parts: int
