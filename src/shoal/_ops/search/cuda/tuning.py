"""The numbers that the GPU's searches are tuned by, measured on an H100."""

# A tree is built for at least this many queries in all, this many in a row, and one for so many
# entries of the table. Fewer bisect it.
LEAST_QUERIES = 2**19
LEAST_ROW_QUERIES = 2048
MOST_ENTRIES_PER_QUERY = 16
# Threads, the queries that each takes at once, and blocks to a multiprocessor: for a bisection, a
# small tree, and one over LARGE_TREE_BYTES or with an index. More queries take more registers.
BISECTING_SHAPE = (256, 1, 1)
SMALL_SHAPE = (512, 8, 3)
LARGE_SHAPE = (1024, 4, 1)
LARGE_TREE_BYTES = 32 * 1024
# A larger tree spares levels of the index, and takes memory from the first-level cache.
MOST_TREE_BYTES = 128 * 1024
NODE_BYTES = 32
# If there are enough, a block takes this many queries for each key of its tree, and this many
# batches, to repay building it. More leave the last blocks running alone for longer.
QUERIES_PER_KEY = 8
LEAST_BATCHES = 2
