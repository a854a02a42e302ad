"""Huge pages for the large arrays that a call allocates. NumPy requests them; PyTorch does not.

An allocator maps fresh memory for each large array, and faulting that in 4 KB at a time takes
longer than most kernels take to fill it.
"""

import ctypes
import mmap

from shoal._runtime.native import LIBC

# A smaller array seldom holds a whole huge page.
MIN_HUGE_BYTES = 1 << 22

_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # only Linux has it


def prefer_huge_pages(address: int, size: int) -> None:
    """Request huge pages for the whole pages inside an array. The system may refuse."""
    if size >= MIN_HUGE_BYTES and _ADVICE is not None:
        skipped = -address % mmap.PAGESIZE
        length = (size - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        start = ctypes.c_void_p(address + skipped)
        LIBC.madvise(start, ctypes.c_size_t(length), _ADVICE)
