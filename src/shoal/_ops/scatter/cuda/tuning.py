"""The numbers that the GPU's scatters and gathers are tuned by, measured on an H100."""

# Larger blocks share one table in shared memory.
THREADS = 512
# Lines of a table in this range of sizes leave room for one block to a multiprocessor, or few.
MOST_THREADS = 1024
LARGE_LINE_BYTES = (4 * 1024, 220 * 1024)
# A block that finishes lines waits at its start and its end, which more and smaller blocks overlap,
# if there are this many lines and each is at most this size.
LEAST_THREADS = 256
MANY_LINES = 1024
SMALL_LINE_BYTES = 16 * 1024
# More loads in flight for each thread make up for the few blocks that large tables leave room for:
# those of several lines side by side, or of one line that is over this size.
ITEMS = 4
MOST_ITEMS = 8
CROWDED_LINE_BYTES = 64 * 1024
# On a short line, more would spread the loads of a warp over many lines.
SHORT_LENGTH = 32
SHORT_ITEMS = 2
# By the number of loads. Fewer blocks to a multiprocessor have more registers.
RESIDENT_BLOCKS = {1: 4, 2: 4, 4: 3, 8: 2}
# A block that gathers takes this many batches. More find their line less often.
BATCHES = 2
# The lines that a block takes side by side. More read longer pieces of memory, but have more table
# to keep in shared memory: it takes fewer, down to the second, if that is over the third.
ACROSS_LINES = 32
LEAST_ACROSS_LINES = 8
ACROSS_TABLE_BYTES = 128 * 1024
# A table that takes more than this even so is left in global memory. A block then takes more lines,
# so that rows of an odd width are cut into fewer pieces.
MOST_ACROSS_TABLE_BYTES = 220 * 1024
MOST_ACROSS_LINES = 128
# A block that gathers from lines side by side copies them to shared memory first, if it reads at
# least this many elements for each of their cells.
GATHERS_PER_CELL = 2
# Where atomics need no workspace, whole rows are sorted only if each of the table's gets at least
# this many on average, since the sorted kernel waits for each row of the table that it reads.
SORTED_ROWS_PER_PLACE = 4
# A block finishes whole lines by itself if they have at most this many places for each update; and
# if every multiprocessor then has a block, or a block has at most this many elements.
OWNED_PLACES_PER_UPDATE = 8
OWNED_BRIEF_ELEMENTS = 2**15
# It waits for its part of the table. With more updates than this for each place, and more bytes of
# them than this, copying the table first is faster: soonest for sums of 32-bit numbers.
OWNED_UPDATES_PER_PLACE = 8
OWNED_SUMMANDS_PER_PLACE = 3
OWNED_BYTES = 2**25
