"""The constants that the CPU's algorithms for distinct items and their kernels agree on."""

# The items whose marks share an int64.
GROUP = 64

# Hashing is tried from this many elements for each thread. Fewer do not repay its extra steps.
MIN_HASHED_PART = 1 << 13
# Keys index tables directly if those have no more than a slot for this many elements. With fewer,
# the two positions of each slot would outgrow the sort's workspace.
MIN_ELEMENTS_PER_SLOT = 2
# A hash table is given up when more than one in this many elements is new. Sorting what survives
# would then cost nearly as much as sorting everything.
MIN_REPEATS = 4
# Slots for each element that a table may hold. More shorten the probes, and take more cache.
SLOTS_PER_SURVIVOR = 2
MAX_SURVIVORS = 2**31 // SLOTS_PER_SURVIVOR  # a hash has 31 bits
# The sample that estimates the number of classes, in square roots of the number of elements.
SAMPLE_ROOTS = 8
