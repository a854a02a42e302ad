"""Tuning constants that the algorithms and kernels of several families share."""

CACHE_LINE_BYTES = 64
# Vector width for loops of any length. Wider is faster on long loops and wasteful on short ones.
LANES = 16
# Rows per batch. Larger batches take more L1 cache; smaller ones restart prefetching more often.
BATCH_ROWS = 1024
# Prefetch distance for scattered rows. A longer one hides more latency and takes more cache.
PREFETCH_BYTES = 4096
MAX_PREFETCH_ROWS = 32
# From this output size on, cache misses dominate, so it pays to batch updates and prefetch them.
MIN_PREFETCHED_BYTES = 1 << 23
# The most terms in one float32 accumulator, a power of two. With more, its error could exceed 5e-6
# of the sum of their magnitudes.
MAX_FLOAT32_TERMS = 64
