"""Read edge lists and point clouds from .npy, .npz and text files.

A file that cannot be used ends the program with one line that gives the cause and the fix. When
the reader transposes a table or leaves part of it out, it says so on standard error.
"""

import argparse
import contextlib
import csv
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

FORMATS = "a .npy, .npz or text (CSV, TSV) file; FILE.npz:NAME selects one array of several"

# A decimal comma matches too, so that such a row is refused and not skipped as a title.
_NUMERIC = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan?|inf)", re.IGNORECASE)
# A spreadsheet's error value, such as #N/A or #DIV/0!, does not start a comment.
_COMMENT = re.compile(r"(?<!\S)#(?!N/A|[A-Z/0]+[!?]).*")
# A table of two or three rows and more columns than this is taken to be stored as [D, N].
_MAX_POINT_WIDTH = 32


class Table(NamedTuple):
    cells: NDArray[Any]  # A 2-D array of numbers, or of strings for a text file.
    names: Sequence[str] = ()  # The column names in lower case, if the file has them.
    lines: Sequence[int] = ()  # The line number of each row of a text file.


def add_options(parser: argparse.ArgumentParser, columns: str, count: int | str = 2) -> None:
    """Add the options that resolve an ambiguous file. `columns` describes the columns to pick."""
    add = parser.add_argument
    add("--columns", nargs=count, type=int, metavar="I", help=f"{columns}, counted from 0")
    add("--layout", choices=["rows", "columns"], help="where each edge or point is stored")


def read_edges(
    source: str, columns: Sequence[int] | None = None, layout: str | None = None
) -> NDArray[np.integer]:
    """Return the node ids of an edge list, with shape [E, 2]."""
    with _exit_on_error(source):
        table = _read_table(source)
        table = _orient(table, layout, likely_transposed=len(table.cells) == 2)
        columns = columns or _find_columns(table, ["source", "target"])
        if not columns and table.cells.shape[1] > 2:
            raise ValueError(
                f"it has {table.cells.shape[1]} columns, but edges are [E, 2] or [2, E]; "
                "select the two columns of node ids, as in --columns 0 1"
            )
        ids = _to_numbers(table, columns or [0, 1])
        checks = {"node ids must not be negative, so remove or renumber it": ids < 0}
        if ids.dtype.kind == "f":
            checks["node ids must be whole numbers"] = ~np.isfinite(ids) | (ids != np.floor(ids))
            inexact = ids >= 2.0 ** (np.finfo(ids.dtype).nmant + 1)
            checks[f"{ids.dtype} rounds ids this large, so save them as int64"] = inexact
        for rule, broken in checks.items():
            if broken.any():
                row, column = np.argwhere(broken)[0]
                raise ValueError(f"{_locate(table, row)} has the id {ids[row, column]}; {rule}")
        return ids if ids.dtype.kind in "iu" else ids.astype(np.int64)


def read_points(
    source: str,
    axes: str,
    columns: Sequence[int] | None = None,
    layout: str | None = None,
    keep_attributes: bool = False,
) -> NDArray[np.float64]:
    """Return the points whose coordinates are finite, with shape [N, D].

    `axes` is "xy" or "xyz". Without `columns`, the coordinates are the columns with these names,
    or else the first ones. With `keep_attributes`, the other columns follow them.
    """
    with _exit_on_error(source):
        table = _read_table(source)
        height, width = table.cells.shape
        table = _orient(table, layout, likely_transposed=height <= 3 and width > _MAX_POINT_WIDTH)
        if not columns:
            every = range(table.cells.shape[1])
            columns = _find_columns(table, axes) or list(every[: len(axes)])
            if keep_attributes:
                columns += [column for column in every if column not in columns]
        points = _to_numbers(table, columns).astype(np.float64)
        finite = np.isfinite(points[:, : len(axes)]).all(axis=1)
        if not finite.any():
            raise ValueError("every point has a missing, NaN or infinite coordinate; see --columns")
        if not finite.all():
            _note(f"left out {np.sum(~finite):,} of {len(points):,} points, which are not finite")
        return points[finite]


@contextlib.contextmanager
def _exit_on_error(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SystemExit(f"cannot read {source}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        fix = "unpack it if it is compressed, or save it in one of these formats"
        raise SystemExit(f"cannot use {source}: it is not .npy, .npz or UTF-8; {fix}") from None
    except (ValueError, TypeError, csv.Error, MemoryError) as error:
        raise SystemExit(f"cannot use {source}: {error}") from None


def _note(message: str) -> None:
    print(f"Note: {message}.", file=sys.stderr)


def _read_table(source: str) -> Table:
    source = os.path.expanduser(source)  # Some shells leave the tilde in `make demo EDGES=~/file`.
    match = re.fullmatch(r"(.*\.np[yz])(?::(.+))?", source, re.IGNORECASE)
    table = _read_numpy(match[1], match[2]) if match else _read_text(source)
    if table.cells.ndim != 2 or table.cells.shape[1] < 2 or not table.cells.size:
        shape = list(table.cells.shape)
        raise ValueError(f"its shape is {shape}; save a 2-D table with rows of 2 or more numbers")
    return table


def _read_numpy(path: str, selection: str | None) -> Table:
    """Read a .npy file, or the arrays of a .npz file that `selection` lists, side by side."""
    with open(path, "rb") as file:
        try:
            loaded = np.load(file)
            stored = [""] if isinstance(loaded, np.ndarray) else loaded.files
            wanted = selection.split(",") if selection else stored[:1]
            found = [loaded[name] if name else loaded for name in wanted if name in stored]
        except MemoryError:
            raise
        except Exception as error:  # NumPy, zipfile and zlib each raise their own types.
            pickled = "Object arrays" in str(error)
            cause = "holds pickled objects" if pickled else "is not a complete NumPy file"
            raise ValueError(f"it {cause}; save an array of numbers with numpy.save") from None
    if len(found) != len(wanted) or (len(stored) != 1 and not selection):
        raise ValueError(
            f"it holds the arrays {stored}; select one with {path}:NAME, "
            f"or one for each column with {path}:NAME,NAME"
        )
    cells = np.column_stack(found) if len(found) > 1 else np.asarray(found[0])
    names = [name.lower() for name in cells.dtype.names or ()]
    cells = structured_to_unstructured(cells) if names else cells
    if cells.dtype.kind not in "biuf":
        raise ValueError(f"its dtype is {cells.dtype}; save it as integers or real floats")
    # A field that is itself an array makes several columns, so the names no longer line up.
    return Table(cells, names if cells.shape[1:] == (len(names),) else ())


def _read_text(path: str) -> Table:
    """Read delimited text. Comments, blank rows, titles and a header are not data."""
    text = _COMMENT.sub("", Path(path).read_text(encoding="utf-8-sig"))
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip('\t;|, "')}
    middle = list(lines.values())[len(lines) // 2].strip() if lines else ""
    separator = next((each for each in ";|\t," if each in middle), None)
    if separator:
        fields = csv.reader(lines.values(), delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in fields]
    else:
        rows = [line.split() for line in lines.values()]

    start = next((index for index, row in enumerate(rows) if _is_data(row)), None)
    if start is None:
        fix = "replace any names with numbers, and write one record to a line, as in 0,1"
        raise ValueError(f"it has no rows of numbers; {fix}")
    numbers, width = list(lines)[start:], len(rows[start])
    for number, row in zip(numbers, rows[start:], strict=False):
        if len(row) != width:
            raise ValueError(
                f"line {numbers[0]} has {width} fields, but line {number} has {len(row)}; "
                "complete the row, or start the line with # if it is not data"
            )
    if start > 1:
        _note(f"skipped the text above line {numbers[0]}")
    cells = np.array(rows[start:], dtype=object)
    header = rows[start - 1] if start and len(rows[start - 1]) == width else []
    # pandas and R write row labels in a first column without a name, and a trailing separator
    # makes an empty last column.
    data = slice(int(header[:1] == [""]), width if any(cells[:, -1]) else -1)
    return Table(cells[:, data], [name.lower() for name in header[data]], numbers)


def _is_data(row: list[str]) -> bool:
    """Return whether a row holds numbers, as opposed to a title or column names."""
    if row == ["", *map(str, range(len(row) - 1))]:  # This is the default header of pandas.
        return False
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in row) >= min(2, len(row) / 2)


def _orient(table: Table, layout: str | None, likely_transposed: bool) -> Table:
    """Return the table with one record to a row. A wide table may be stored either way."""
    height, width = table.cells.shape
    if layout is None and not table.names and 1 < height < width:
        if not likely_transposed:
            raise ValueError(
                f"its shape [{height}, {width}] is ambiguous; pass --layout rows if each row "
                "is a record, or --layout columns if each column is"
            )
        _note(f"read each column of the [{height}, {width}] table as a record; see --layout")
        layout = "columns"
    return Table(table.cells.T) if layout == "columns" else table


def _find_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns with these names, or nothing if one is missing."""
    return [table.names.index(name) for name in names] if set(names) <= set(table.names) else []


def _locate(table: Table, row: int) -> str:
    return f"line {table.lines[row]}" if table.lines else f"record {row}"


def _to_numbers(table: Table, columns: Sequence[int]) -> NDArray[Any]:
    """Return the given columns as numbers. An empty or NA cell of a text file becomes NaN."""
    width = table.cells.shape[1]
    if not all(0 <= column < width for column in columns):
        raise ValueError(f"it has no columns {columns}; --columns must be from 0 to {width - 1}")
    if table.names:
        _note(f"using the columns {[table.names[column] for column in columns]}")
    cells = table.cells[:, columns]
    if cells.dtype != object:
        return cells
    with contextlib.suppress(ValueError, OverflowError):
        return cells.astype(np.int64)  # A float64 would round ids above 2**53.
    values = np.empty(cells.shape)
    for index, cell in enumerate(cells.flat):
        try:
            values.flat[index] = "nan" if cell in ("", "NA") else cell
        except ValueError:
            raise ValueError(
                f"{_locate(table, index // len(columns))} has {cell!r}, which is not a number; "
                "write it like 1234.5, start the line with #, or select other --columns"
            ) from None
    return values
