"""Takes the arrays out of pandas, xarray, Arrow and Polars objects, and out of masked arrays.

No library is imported. Its objects are known by the module of their class, or by their methods.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._inputs import labels, masks
from shoal._inputs.call import PER_DIMENSION, Call
from shoal._interop.operands import is_chunked, is_container
from shoal._interop.registry import qualified_name

_DLPACK_CPU = 1


class Contents(NamedTuple):
    values: Array
    mask: Array = None  # which values are missing, if any is
    categories: Any = None  # a pandas `Index`, if the values are codes


def call(call: Call) -> Any:
    found = [leaf for leaf in call.leaves() if leaf[0] != "out" and _is_container(leaf[2])]
    if not found:
        return NotImplemented
    arrays, missing, sizes = {}, {}, {}
    for name, label, value in found:
        contents = _open(value, label)
        if contents.categories is not None:
            if label == "segment_ids" or (label, call.operation) == ("x", "bincount"):
                _check_codes(contents.categories, label)
                sizes = _sizes(call, len(contents.categories))
            else:
                contents = _decode(contents, label)
        if label != name and name not in PER_DIMENSION and is_chunked(contents.values):
            raise UnsupportedError(f"{label} is lazy; stack the list into one Dask array")
        arrays[label] = contents.values
        if contents.mask is not None:
            missing[label] = contents.mask
    labels.check_aligned(call)
    return masks.honor(call.with_leaves(arrays).replace(**sizes), missing).run()


def _is_container(value: Any) -> bool:
    return isinstance(value._meta, np.ma.MaskedArray) if is_chunked(value) else is_container(value)


def _open(value: Any, name: str) -> Contents:
    """Return what a container holds. Nothing is computed, or copied from a GPU."""
    if not _is_container(value):
        return Contents(value)
    if is_chunked(value):
        raise UnsupportedError(
            f"{name} has chunks of numpy.ma.MaskedArray, whose masks would be lost; fill them with "
            "dask.array.ma.filled, with NaN for values or with -1 for ids"
        )
    if isinstance(value, np.ma.MaskedArray):
        return Contents(np.asarray(value), value.mask if np.ma.is_masked(value) else None)
    library = labels.library_of(value)
    if library == "xarray" and hasattr(type(value), "data"):
        return _open(value.data, name)
    if library == "pandas":
        return _open_frame(value, name) if value.ndim == 2 else _open_column(value, name)
    _check_readable(value, name)
    if hasattr(value, "is_null") and hasattr(value, "null_count"):
        return _open_arrow(value, name)
    # A table of Arrow or Polars would turn its nulls into NaN too.
    keys = getattr(value, "column_names", getattr(value, "columns", ()))
    if hasattr(value, "schema") and len(keys):
        return _stack(((key, value[key]) for key in keys), name)
    return _open(_as_numpy(value, name), name)


def _as_numpy(value: Any, name: str) -> Array:
    try:
        return np.asanyarray(value)
    except (TypeError, ValueError, NotImplementedError) as error:
        kind = qualified_name(type(value))
        raise UnsupportedError(f"{name} is a {kind}, which makes no array: {error}") from error


def _check_readable(value: Any, name: str) -> None:
    """Refuse an object whose `__array__` would compute it, fetch it or drop its mask."""
    cls, remedy = type(value), None
    if hasattr(cls, "__dask_graph__") and value.__dask_graph__() is not None:
        remedy = "which is lazy; pass a Dask array, such as its to_dask_array(lengths=True)"
    elif hasattr(cls, "__cuda_array_interface__") or _is_on_accelerator(value):
        remedy = "which may be on a GPU; pass a CuPy, PyTorch or JAX array"
    elif isinstance(value, np.ndarray):
        remedy = "whose mask would be lost; pass a numpy.ma.MaskedArray"
    if remedy:
        raise UnsupportedError(f"{name} is a {qualified_name(cls)}, {remedy}")


def _is_on_accelerator(value: Any) -> bool:
    try:
        return bool(value.__dlpack_device__()[0] != _DLPACK_CPU)
    except (AttributeError, TypeError):  # Arrow has no DLPack for dates, or for nulls.
        return False


def _open_column(column: Any, name: str) -> Contents:
    """Open a pandas `Series`, `Index` or extension array."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return Contents(column.to_numpy())
    column = getattr(column, "array", column)
    if hasattr(dtype, "categories"):
        return Contents(column.codes, categories=dtype.categories)
    _check_naive(getattr(dtype, "pyarrow_dtype", dtype), name)
    plain = getattr(dtype, "numpy_dtype", None)
    if plain is None or plain.kind not in "biufmM":
        return Contents(np.asarray(column))
    if not (mask := np.asarray(column.isna())).any():
        return Contents(column.to_numpy(plain))
    return _expand(column.dropna().to_numpy(plain), mask)


def _open_arrow(column: Any, name: str) -> Contents:
    """Open an Arrow array or a Polars `Series`, which NumPy would round to floats for a null."""
    _check_naive(column.type if hasattr(column, "type") else column.dtype, name)
    if not (column.null_count() if callable(column.null_count) else column.null_count):
        return Contents(_as_numpy(column, name))
    valid = column.drop_null() if hasattr(column, "drop_null") else column.drop_nulls()
    return _expand(_as_numpy(valid, name), np.asarray(column.is_null()))


def _open_frame(frame: Any, name: str) -> Contents:
    dtypes = set(frame.dtypes)
    if len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return Contents(frame.to_numpy())
    return _stack(frame.items(), name)


def _stack(items: Iterable[tuple[Any, Any]], name: str) -> Contents:
    """Open the named columns of a table, and put them side by side."""
    columns = []
    for key, column in items:
        contents = _open(column, label := f"{name}[{key!r}]")
        columns.append(contents if contents.categories is None else _decode(contents, label))
    dtypes = {each.values.dtype for each in columns}
    if len(dtypes) > 1 and any(dtype.kind not in "biufc" for dtype in dtypes):
        raise UnsupportedError(
            f"{name} has columns of the types {', '.join(sorted(map(str, dtypes)))}, which make no "
            "one array; select the numeric columns, or pass one column at a time"
        )
    values = np.stack([each.values for each in columns], 1)
    if all(each.mask is None for each in columns):
        return Contents(values)
    present = np.zeros(len(values), bool)
    return Contents(values, np.stack([present if x.mask is None else x.mask for x in columns], 1))


def _expand(valid: Array, mask: Array) -> Contents:
    """Put the values that are not missing back in their places."""
    values = np.zeros((len(mask), *valid.shape[1:]), valid.dtype)
    values[~mask] = valid
    return Contents(values, mask)


def _check_naive(dtype: Any, name: str) -> None:
    if zone := getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None):
        raise UnsupportedError(
            f"{name} has the time zone {zone}, which a NumPy result would lose; remove it first, "
            "in pandas with tz_convert(None) for UTC or with tz_localize(None) for local times"
        )


def _check_codes(categories: Any, name: str) -> None:
    """Raise if the categories could themselves be the ids, and differ from their codes."""
    if categories.dtype.kind in "biu" and list(categories) != list(range(len(categories))):
        raise InvalidProblemError(
            f"{name} is categorical, and either its integers or their codes could be the ids; "
            "pass its codes, or its astype(int)"
        )


def _sizes(call: Call, count: int) -> dict[str, int]:
    """Return the argument that gives every category a result, even one that does not occur."""
    if call.operation == "bincount":
        return {} if "minlength" in call.arguments else {"minlength": count}
    wanted = call.takes("num_segments") and call.get("num_segments") is None
    return {"num_segments": count} if wanted else {}


def _decode(contents: Contents, name: str) -> Contents:
    """Return the values of a categorical, if they have the order of its categories."""
    codes, _, categories = contents
    if categories.dtype.kind not in "biufmM" or not categories.is_monotonic_increasing:
        raise UnsupportedError(
            f"{name} is categorical, and its categories are not increasing numbers or dates; "
            "pass its codes"
        )
    values, mask = _open_column(categories, name).values, codes < 0
    return _expand(values[codes[~mask]], mask) if mask.any() else Contents(values[codes])
