"""The GPU algorithm of the scans and of the recurrence. `tiles.cuh` explains it."""

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, identity_of, opmath_dtype, scalar_bits
from shoal._core.sizes import ceil_div
from shoal._ops.grouping.cuda import HEADERS
from shoal._ops.grouping.cuda.partition import PartitionedSequence
from shoal._ops.scan.op import MAX_EXPONENT, RECURRENCE, SCAN, Op, Recurrence, Scan
from shoal._ops.segment.op import width_of
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch
from shoal._runtime.symbols import sym_max, sym_min

_TILES = Module(__file__, "tiles.cuh", HEADERS)

THREADS = 256
# Rows per thread, which must be odd. More keep more loads in flight, and take more registers.
SCAN_ITEMS, RECURRENCE_ITEMS = 17, 9
# The registers that a thread may use. With fewer, more blocks are resident, until they spill.
REGISTERS = {"sum": 64, "max": 80, "min": 80, "prod": 128}
REGISTERS_FOR_64_BITS = 128
# Up to this many elements, tiles are made narrower and taller if one can then hold all the rows.
MAX_NARROWED_ELEMENTS = 1 << 16
# The carries that a lane of the last pass may join. Joining more can save the second launch.
MAX_UNSCANNED_CARRIES, MAX_SCANNED_CARRIES = 16, 4
# With more boundaries than this for each of its rows, a tile searches them instead of reading all.
MAX_BOUNDARIES_PER_ROW = 32
CHECKED_OFFSETS_PER_BLOCK = 4096

_REGISTERS_PER_MULTIPROCESSOR = 1 << 16
_WARP_BITS, _THREAD_BITS = WARP.bit_length() - 1, THREADS.bit_length() - 1


def _ceil_log2(size: int) -> int:
    return (size - 1).bit_length()


def _spare_bits(num_rows: int, items: int) -> int:
    """Return the log of the number of whole columns that one block can hold."""
    return _THREAD_BITS - _ceil_log2(ceil_div(num_rows, items))


def _column_bits(num_rows: int, width: int, items: int) -> int:
    """Return the log of the number of columns in a tile."""
    bits = sym_min(_ceil_log2(width), _WARP_BITS)
    if num_rows <= THREADS * items and num_rows * width <= MAX_NARROWED_ELEMENTS:
        return sym_min(bits, _spare_bits(num_rows, items))
    return bits


class _ReduceThenScan(PartitionedSequence):
    def __init__(
        self,
        props: DeviceProps,
        params: Scan | Recurrence,
        op: Op,
        data: Spec,
        ids: Spec,
        output: DType,
        switches: dict[str, int],
    ) -> None:
        num_rows, width = data.shape[0], width_of(data)
        super().__init__(props, params.order, ids, num_rows, params.num_segments, renumbers=True)
        self.name, self.accumulator = f"{self.name}reduce_then_scan", opmath_dtype(output)
        is_recurrence, is_scaled = isinstance(params, Recurrence), op == "prod" and output.is_float
        registers = REGISTERS_FOR_64_BITS if 8 in (data.dtype.size, output.size) else REGISTERS[op]
        settings = Settings(
            **self._settings,
            op=op,
            value=data.dtype,
            output=output,
            is_recurrence=is_recurrence,
            skip_nan=params.skip_nan,
            threads=THREADS,
            items=RECURRENCE_ITEMS if is_recurrence else SCAN_ITEMS,
            min_blocks=_REGISTERS_PER_MULTIPROCESSOR // (registers * THREADS),
            carry_bytes=8 << is_recurrence << is_scaled,
            max_exponent=MAX_EXPONENT,
            max_boundaries_per_row=MAX_BOUNDARIES_PER_ROW,
        )

        bits = _column_bits(num_rows, width, settings.items)
        tiles = ceil_div(num_rows, (THREADS >> bits) * settings.items)
        carries, column_tiles = tiles - 1, ceil_div(width, 1 << bits)
        sizes = {"width": width, "tiles": tiles, "column_bits": bits, "column_tiles": column_tiles}
        sizes |= {"exclusive": params.exclusive, **switches}
        parts = {
            "edges": self._arena.take(carries * 2 * self._index.size),
            "carries": self._arena.take(carries * width * settings.carry_bytes),
        }
        self.workspace_bytes = self._arena.size
        launches: list[Launch] = []

        def add(name: str, blocks: int, **fields: int) -> None:
            if not launches and params.order == "offsets":
                fields["checked_segments"] = params.num_segments
                blocks = sym_max(blocks, ceil_div(params.num_segments, CHECKED_OFFSETS_PER_BLOCK))
            launches.append(Launch(Kernel(_TILES, name, settings), blocks, sizes | fields, parts))

        if carries:
            add("reduce_tiles", ceil_div(carries * column_tiles, THREADS // WARP))
        if carries > MAX_UNSCANNED_CARRIES * (WARP >> bits):
            span_bits = _ceil_log2(ceil_div(carries, MAX_SCANNED_CARRIES * (WARP >> bits)))
            sizes["span_bits"] = span_bits = sym_max(span_bits, _THREAD_BITS - bits)
            narrow_bits = sym_max(_THREAD_BITS - span_bits, 0)  # a longer span takes fewer columns
            narrow_tiles = ceil_div(width, 1 << narrow_bits)
            blocks = ceil_div(carries, 1 << span_bits) * narrow_tiles
            add("scan_carries", blocks, column_bits=narrow_bits, column_tiles=narrow_tiles)
        fold_bits = sym_max(_spare_bits(num_rows, settings.items) - _WARP_BITS, 0)
        column_tiles = ceil_div(column_tiles, 1 << fold_bits)
        add("scan_tiles", tiles * column_tiles, column_tiles=column_tiles, fold_bits=fold_bits)
        self.launches = launches


@SCAN.register("cuda")
class ScanTiles(_ReduceThenScan):
    def __init__(self, props: DeviceProps, params: Scan, data: Spec, ids: Spec) -> None:
        residuals = ("mantissas", "exponents") if params.op == "prod" else ("records",)
        self.operands = "data", "ids", "output", *residuals
        start = identity_of(params.op, params.dtype, params.skip_nan)
        identity = scalar_bits(start, params.dtype, "the identity")
        switches = {"reverse": params.reverse, "identity": identity}
        super().__init__(props, params, params.op, data, ids, params.dtype, switches)


@RECURRENCE.register("cuda")
class SolveTiles(_ReduceThenScan):
    operands = "data", "ids", "factors", "records", "mantissas", "exponents", "output"

    def __init__(
        self,
        props: DeviceProps,
        params: Recurrence,
        data: Spec,
        ids: Spec,
        factors: Spec | None,
        *residuals: Spec | None,
    ) -> None:
        switches: dict[str, int] = {"transposed": params.transposed}
        switches["reverse"] = params.reverse != params.transposed
        super().__init__(props, params, params.op(factors), data, ids, data.dtype, switches)
