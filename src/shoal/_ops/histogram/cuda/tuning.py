"""Tuning constants for histograms on the GPU, measured on an H100."""

# A multiprocessor runs one block, with one private histogram. For a batch of histograms it runs
# several, so that one can count while another clears or flushes its histogram.
RESIDENT_THREADS = 1024
BATCHED_THREADS = 512
# A thread has this many values in flight, from at most MAX_ITEMS samples. More take registers.
VALUES = 24
MAX_ITEMS = 16
# A slice is split only into parts that have at least this many samples for each thread. A block
# adds the weights of a popular bin one at a time, so its part is shorter.
MIN_ITEMS = 4
MIN_WEIGHTED_ITEMS = 1
# Bins are computed in float32 if at most this fraction of a bin is then too close to an edge to
# decide. If the fraction exceeds MAX_MARGIN even in float64, the edges are searched.
FLOAT32_MARGIN = 1 / 64
MAX_MARGIN = 1 / 4
# Edges are searched in shared memory if they take at most this fraction of it.
TREE_SHARE = 1 / 4
# A block privatizes a whole histogram if that has at most this many bins for each sample.
BINS_PER_SAMPLE = 2
# A histogram is replicated up to this size, if a block has this many samples for each copied bin.
REPLICATED_BYTES = 128 * 1024
SAMPLES_PER_COPIED_COUNT = 16
SAMPLES_PER_COPIED_WEIGHT = 2
# Weights are added by compare-and-swap, whose retries grow with the square of the warps that share
# a slot. So few bins get a slot for each thread, as long as this many threads share a replica.
THREADS_PER_WEIGHT_REPLICA = 4
# More slots for sampled bins catch more hot ones, but take longer to set up.
SAMPLED_SLOTS = 4096
SAMPLES_PER_SLOT = 8
# An atomic that misses the L2 cache takes four times as long. So a large histogram is counted in
# passes that each fill this fraction of the cache, if it has at most this many bins for each sample
# and all passes together read at most this many bytes for each sample.
PASS_CACHE_SHARE = 0.6
PASS_BINS_PER_SAMPLE = 2
PASS_SAMPLE_BYTES = 48
# A block takes short slices until it has this many batches, or their histograms take this much.
SHORT_SLICE_BATCHES = 2
SHORT_SLICE_BYTES = 96 * 1024
# A histogram that does not fit in shared memory is partitioned from this many samples for each
# dimension. Atomics hide the time that it takes to search edges or to bin more dimensions than
# this, so those are partitioned only if they outgrow the L2 cache.
MIN_PARTITIONED_SAMPLES = 3 * 2**20
MAX_PARTITIONED_DIMENSIONS = 3
# Fewer buckets would leave multiprocessors idle. More have shorter runs in each tile.
MIN_BUCKETS = 256
# (threads, samples of a tile for each thread, blocks on a multiprocessor) of the partition. A GPU
# whose shared memory does not hold half of such a tile uses atomics.
PARTITION_SHAPE = (512, 32, 2)
# A thread loads this many groups of a bucket's samples at once. Larger groups need more padding.
BUCKET_BATCH = 8
BUCKET_GROUP = 4
