"""The launch of `transpose.cuh`, and the tiles of any kernel built on `transpose_tile.cuh`."""

from pathlib import Path
from typing import Any

from shoal._core.dtypes import DType, bits_dtype
from shoal._core.sizes import ceil_div
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch

HEADERS = (Path(__file__).parent,)
_MODULE = Module(__file__, "transpose.cuh")
_TILE_BITS = 12  # log2 of the number of elements in a tile


def transpose_settings(dtype: DType, **others: Any) -> Settings:
    return Settings(value=bits_dtype(dtype), tile_size=2**_TILE_BITS, **others)


def transpose_grid(batch: int, rows: int, columns: int) -> tuple[int, dict[str, int]]:
    """Return the number of blocks, and the sizes in `TransposeArgs`."""
    # A tile is square unless the matrix is narrower than that. Any room left spans the batch.
    row_bits, column_bits = (rows - 1).bit_length(), (columns - 1).bit_length()
    column_bits = min(column_bits, max(_TILE_BITS // 2, _TILE_BITS - row_bits))
    row_bits = min(row_bits, _TILE_BITS - column_bits)
    row_tiles, column_tiles = ceil_div(rows, 2**row_bits), ceil_div(columns, 2**column_bits)
    batch_tiles = ceil_div(batch, 2 ** (_TILE_BITS - row_bits - column_bits))
    sizes = {"batch": batch, "rows": rows, "columns": columns}
    sizes |= {"row_bits": row_bits, "column_bits": column_bits}
    sizes |= {"row_tiles": row_tiles, "column_tiles": column_tiles}
    return row_tiles * column_tiles * batch_tiles, sizes


def transpose_launch(dtype: DType, batch: int, rows: int, columns: int) -> Launch:
    """Return the launch that writes the transposes of the matrices in `source` to `target`."""
    kernel = Kernel(_MODULE, "transpose_tiles", transpose_settings(dtype))
    return Launch(kernel, *transpose_grid(batch, rows, columns))
