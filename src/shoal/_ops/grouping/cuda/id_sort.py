"""Chooses the sort of segment ids, and launches `id_sort.cuh`."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, DType, bits_dtype, counter_dtype
from shoal._core.sizes import Arena, ceil_div, round_up
from shoal._ops.sort.cuda import HEADERS
from shoal._ops.sort.cuda.onesweep import onesweep_sort
from shoal._ops.sort.cuda.single_launch import counting_sort
from shoal._ops.sort.cuda.slices import Slices, Stage
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import sym_max, sym_min

_MODULE = Module(__file__, "id_sort.cuh", HEADERS)
_NAME = "bucket_sort"
_STATIC_BYTES = 4096  # an upper bound on a block's other shared memory
_PROGRESS_BYTES, _CHUNK_BYTES = 64, 16

# A block sorts up to THREADS * ITEMS ids at once.
THREADS = 384
ITEMS = 24
RESIDENT_BLOCKS = 2
# Uniform ids fill at most this percentage of a block, so that few buckets need chunks.
FILL = 90
# Tiles and buckets shrink to the first length to give every block some, and chunks to the second.
MIN_TILE_LENGTH = 1024
MIN_CHUNK_LENGTH = 2048
# More buckets leave shorter pieces, and more buckets or digits need more counters.
MAX_BUCKETS = 1025
MAX_DIGIT_BITS = 11
# Onesweep is faster for more ids than these, or than the second number if a payload is carried.
MAX_IDS = 2**24 + 2**21
MAX_CARRYING_IDS = 2**26
# It is also faster for fewer segments than these, which take it only one pass.
MIN_SEGMENTS = 256
MIN_CARRYING_SEGMENTS = 32


def id_sorter(
    props: DeviceProps,
    arena: Arena,
    ids: Spec,
    limit: int,
    is_unsorted: int | None = None,
    payload: DType | None = None,
) -> Stage:
    """Return the fastest sort of segment ids. Any id outside [0, limit) becomes `limit`.

    The sorted ids and their indices both have the dtype `counter_dtype(len(ids), limit)`. The
    workspace offset `is_unsorted` may hold an int64 that is their length, or 0 to skip the sort.
    Given a `payload`, a sort that `can_carry` writes its operand `payloads` in sorted order, in
    place of the indices.
    """
    index = counter_dtype(ids.shape[0], limit)
    keys = Slices(1, ids.shape[0], ids.dtype, False, index, index)
    return (
        counting_sort(props, keys, limit)
        or _bucket_sort(props, arena, keys, limit, is_unsorted, payload)
        or onesweep_sort(props, arena, keys, limit, is_unsorted)
    )


def can_carry(sort: Stage) -> bool:
    return sort.name == _NAME


def _bucket_sort(
    props: DeviceProps,
    arena: Arena,
    ids: Slices,
    limit: int,
    is_unsorted: int | None,
    payload: DType | None,
) -> Stage | None:
    """Return the bucket sort, or None if Onesweep is faster."""
    length, index, capacity = ids.length, ids.out_index, THREADS * ITEMS
    max_ids = MAX_CARRYING_IDS if payload else MAX_IDS
    min_segments = MIN_CARRYING_SEGMENTS if payload else MIN_SEGMENTS
    if index is not INT32 or not 0 < length <= max_ids or limit < min_segments:
        return None

    # Take the widest digit that leaves the wanted number of buckets, which gives up to twice that.
    wanted = sym_min(props.multiprocessors, ceil_div(length, MIN_TILE_LENGTH))
    wanted = sym_max(wanted, ceil_div(length, capacity * FILL // 100))
    bits = sym_min((limit // (2 * wanted)).bit_length(), MAX_DIGIT_BITS)
    bits = sym_max(bits, (limit // MAX_BUCKETS).bit_length())
    buckets, digits = (limit >> bits) + 1, 1 << bits
    resident = RESIDENT_BLOCKS * props.multiprocessors
    if bits > MAX_DIGIT_BITS or buckets > sym_max(2 * wanted, resident):
        return None
    split_bytes = _shared_bytes(buckets)
    bucket_bytes = _shared_bytes(digits) + 4 * sym_max(digits, 4)
    if sym_max(split_bytes, bucket_bytes) + _STATIC_BYTES > props.shared_bytes:
        return None

    tiles = round_up(ceil_div(length, capacity), resident)  # These are whole waves of blocks.
    tile_length = sym_max(round_up(ceil_div(length, tiles), WARP), MIN_TILE_LENGTH)
    tiles, chunk_length = ceil_div(length, tile_length), sym_max(tile_length, MIN_CHUNK_LENGTH)
    chunks = length // chunk_length + length // capacity
    sizes = {"length": length, "limit": limit, "tile_length": tile_length, "tiles": tiles}
    sizes |= {"buckets": buckets, "digit_bits": bits, "chunk_length": chunk_length}
    sizes["tree_words"] = chunks * (digits + 1)
    parts = {
        "entries": arena.take(4 * length),
        "carried": arena.take(min(payload.size, 4) * length if payload else 0),
        "pieces": arena.take(4 * buckets * tiles),
        "decreases": arena.take(4 * tiles),
        "trees": arena.take(4 * sizes["tree_words"]),
        "chunks": arena.take(_CHUNK_BYTES * chunks),
        "progress": arena.take(_PROGRESS_BYTES),
    } | ({} if is_unsorted is None else {"is_unsorted": is_unsorted})
    settings = Settings(
        value=ids.dtype,
        payload=bits_dtype(payload or index),
        carries=payload is not None,
        threads=THREADS,
        items=ITEMS,
        resident_blocks=RESIDENT_BLOCKS,
    )
    launches = [
        Launch(Kernel(_MODULE, "split_tiles", settings), tiles, sizes, parts, split_bytes),
        Launch(Kernel(_MODULE, "sort_buckets", settings), resident, sizes, parts, bucket_bytes),
    ]
    return Stage(_NAME, launches)


def _shared_bytes(digits: int) -> int:
    """Return the memory that a `DigitSort` needs."""
    counters = THREADS // WARP // 2 * (digits + 1)
    return 4 * (THREADS * ITEMS + sym_max(THREADS * ITEMS, round_up(counters, 4)))
