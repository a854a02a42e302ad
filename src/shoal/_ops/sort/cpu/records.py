"""The groups of arguments that the CPU's sorting kernels take, and the format of a pair.

Most of these sorts work on key-index pairs. A pair is one int64, with an element's sort key in the
high bits and its index in the low bits. Pairs are distinct, so any sort of them is stable.
"""

from typing import Any, NamedTuple

# A pair is a signed integer of this many bits, so that `bitonic.py` can compare it as a float.
PAIR_BITS = 62
MAX_PAIR = 2 ** (PAIR_BITS - 1) - 1
# What the pairs hold when `pairs.sort_elements` is called: nothing yet, or only their indices.
UNPACKED, INDICES_ONLY = -2, -1


class Problem(NamedTuple):
    """Write the ranks [first, last) of each slice of `x` to `values` and `indices`."""

    x: Any
    values: Any  # null if only the indices are wanted
    indices: Any
    num_slices: int
    length: int
    first: int
    last: int


class PairSorter(NamedTuple):
    """The kernels that sort pairs. They are called by address, so each is compiled only once."""

    sort_elements: int
    sort_pairs: int  # one of the kernels in `quicksort.py`, which serve every dtype
    flip: int  # -1 to descend and 0 to ascend; keys are XORed with it
    index_bits: int


class Histogram(NamedTuple):
    """The radix sort's histogram of one slice. The bin of a key is `(key >> shift) - base`."""

    x: Any
    flip: int
    length: int
    parts: int
    counters: Any  # [part, bin]
    bins: int
    shift: int
    base: int
