"""The numbers that the GPU's histograms are tuned by, measured on an H100."""

# The threads of a multiprocessor are one block, which keeps one table. Those of a batch of
# histograms are several, so that one can count while another clears or writes its table.
RESIDENT_THREADS = 1024
BATCHED_THREADS = 512
# A thread has this many values in flight, from at most MOST_ITEMS samples. More take registers.
VALUES = 24
MOST_ITEMS = 16
# A row is split only into parts of at least this many samples for each thread.
LEAST_ITEMS = 4
# Bins are computed in float32 if at most this share of one is then too close to an edge to tell.
# Above the second, even in float64, they are searched.
FLOAT32_MARGIN = 1 / 64
MOST_MARGIN = 1 / 4
# Edges are searched in shared memory if they take at most this share of it.
TREE_SHARE = 1 / 4
# A block keeps a whole table if it has at most this many cells for each sample.
CELLS_PER_SAMPLE = 2
# A table is replicated up to this size, if a block has this many samples for each copy of a cell.
REPLICATED_BYTES = 128 * 1024
SAMPLES_PER_REPLICA = 16
# More slots for sampled cells catch more popular ones, and take longer to set up.
SAMPLED_SLOTS = 4096
SAMPLES_PER_SLOT = 8
# An atomic that misses the cache takes four times as long. So tables are counted in passes that
# each fill this share of it, if they have at most this many cells for each sample, and the passes
# read at most this many bytes of each in all.
PASS_CACHE_SHARE = 0.6
PASS_CELLS_PER_SAMPLE = 2
PASS_SAMPLE_BYTES = 48
# A block takes short rows until it has this many batches, or their tables take this much memory.
SHORT_ROW_BATCHES = 2
SHORT_ROW_BYTES = 96 * 1024
