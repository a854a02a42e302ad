"""The constants that several families' algorithms and kernels agree on."""

CACHE_LINE_BYTES = 64
# For loops of any length. More take fewer steps along a long one, and waste more on a short one.
LANES = 16
# Rows listed at a time. More take first-level cache; fewer restart the prefetching more often.
BATCH_ROWS = 1024
# How far ahead the loads of scattered rows start. Further hides more latency, and takes more cache.
PREFETCH_BYTES = 4096
MAX_PREFETCH_ROWS = 32
# From this size on, the wait for a table's cells is most of the work of updating them, and
# repays listing them to be prefetched.
MIN_PREFETCHED_BYTES = 1 << 23
# The most terms that a float32 total may take, a power of two. With more, its error could pass
# 5e-6 of the sum of their magnitudes.
MAX_FLOAT32_TERMS = 64
