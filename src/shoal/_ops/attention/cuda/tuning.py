"""The tuning constants of the GPU's attention kernels, measured on an H200."""

THREADS = 128
VECTOR_BYTES = 16  # the most that one instruction loads
# The channels of a head that a lane holds, at least a whole vector. With more, fewer lanes repeat
# the arithmetic of the softmax, but each needs more registers.
LANE_CHANNELS = 8
# The threads of a group. The edges are staged once for each chunk of the heads, which costs more
# than narrower chunks gain in the cache.
GROUP_THREADS = 32
# The bytes of gathered rows that a lane keeps in flight, and the most edges in such a batch.
BATCH_BYTES = 96
BATCH_EDGES = 4
# The registers that a thread needs beside its rows and its partial result.
OTHER_REGISTERS = 32
MAX_RESIDENT_THREADS = 1024
# A span's length is chosen so that its threads fill the GPU this many times, within these bounds.
# Longer spans leave fewer carries, but balance worse and lengthen the chain of roundings.
WAVES = 4
SPAN_EDGES = 8, 512
# The edges that a block stages at once, which take room from the L1 cache.
STAGED_EDGES = 1024
# More spans in a merge save launches, but one team merges all the carries of a hub.
MERGED_SPANS = 32
# A lane loads this many carries at once, if each has at most that many bytes.
BATCH_CARRIES = 4
BATCHED_CARRY_BYTES = 160
DROPOUT_ITEMS = 8
