"""Tuning constants of the CPU's `unique`, shared by the algorithms and their kernels."""

# The number of items whose end-of-run flags share one int64 mask.
MASK_BITS = 64

# Direct-address tables and hash tables are tried from these numbers of elements. Fewer do not repay
# the extra steps.
MIN_DIRECT_ELEMENTS = 1 << 9
MIN_HASHED_ELEMENTS = 3 << 10
# Each thread's table takes at least this many elements. Every table repeats the frequent values, so
# smaller ones fill sooner, and leave more to merge.
MIN_TABLE_ELEMENTS = 1 << 15
# Direct-address tables are used if there are at least this many elements per slot. With fewer, the
# two counters of each slot would outgrow the sort's workspace.
MIN_ELEMENTS_PER_SLOT = 2
# A hash table is abandoned if more than one in this many elements is new. Sorting its entries
# would then cost nearly as much as sorting everything.
MIN_ELEMENTS_PER_ENTRY = 4
# The inverse of a hash table's greatest load factor. More shorten the probes, but take more cache.
SLOTS_PER_ENTRY = 2
MAX_ENTRIES = 2**31 // SLOTS_PER_ENTRY  # A hash has 31 bits.
# The number of distinct values is estimated from a sample of `SAMPLE_FACTOR * sqrt(n)` elements.
# They lie at least this far apart, so that the sample costs little beside a sort.
SAMPLE_FACTOR = 8
MIN_SAMPLE_STEP = 32

# Between these numbers of 32-bit integers, one thread sorts them by their digits. Fewer do not
# repay its counters, and more are sorted faster by several threads.
MIN_DIGIT_SORT_ELEMENTS = 3 << 10
MAX_DIGIT_SORT_ELEMENTS = 1 << 16
