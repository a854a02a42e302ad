"""Checks that pandas and xarray arguments agree in their labels, since values pair by position."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from shoal._core.errors import InvalidProblemError
from shoal._inputs.call import Call


class _Axis(NamedTuple):
    slot: Hashable  # axes with the same slot pair element by element
    dim: Hashable | None  # its name in xarray
    labels: Any  # a pandas `Index`, or None


def library_of(value: Any) -> str | None:
    """Return "pandas" or "xarray" for an object of those libraries, or of a subclass."""
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((each for each in packages if each in ("pandas", "xarray")), None)


def check_aligned(call: Call) -> None:
    whole = (leaf for leaf in call.leaves() if leaf[0] in (leaf[1], "sample"))
    found = [(name, label, axes) for name, label, x in whole if (axes := _labels_of(x))]
    if len(found) < 2:
        return
    labelled = {}
    for name, label, axes in found:
        slots = _slots(call, name, len(axes))
        labelled[label] = [_Axis(slot, *axis) for slot, axis in zip(slots, axes, strict=False)]
    for first, second in itertools.combinations(labelled, 2):
        pairs = list(itertools.product(labelled[first], labelled[second]))
        if any(a.dim is not None and a.dim == b.dim and _are_crossed(a, b) for a, b in pairs):
            raise _transposed(first, second, labelled)
        if any(a.slot == b.slot and _differ(a, b) for a, b in pairs):
            raise InvalidProblemError(
                f"{first} and {second} have different indexes, but their values are paired by "
                "position; align them first, as with reindex_like, or pass one's to_numpy()"
            )


def _labels_of(value: Any) -> list[tuple[Hashable | None, Any]]:
    """Return the name and the index of each axis. Either may be None."""
    library = library_of(value)
    if library == "pandas":
        return [(None, index) for index in getattr(value, "axes", ())]
    if library == "xarray":
        indexes = getattr(value, "indexes", {})
        return [(dim, indexes.get(dim)) for dim in value.dims]
    return []


def _slots(call: Call, name: str, rank: int) -> Sequence[Hashable]:
    """Return a slot for each axis of an argument. An axis that pairs with none gets the name."""
    slots: list[Hashable] = list(range(rank))
    if name in ("data", "input", "sorted_seq", "sorter"):
        own: Sequence[int] = [rank - 1]
        if name == "input":
            own = call.labelled_axes((0,) * rank)
        elif name == "data":
            own = () if call.get("rows") is None else call.labelled_axes((0,) * rank)
        return [name if slot in own else slot for slot in slots]
    if name in ("segment_ids", "rows", "weights") and "data" in call.arguments:
        data_rank = getattr(call.get("data"), "ndim", rank)
        axes = call.labelled_axes((0,) * data_rank)
        if rank == len(axes):
            return axes
        return slots if name == "weights" and (rank == data_rank or axes == (0,)) else ()
    paired = "x", "y", "sample", "weights", "index", "updates", "values", "segment_ids", "rows"
    return slots if name in (*paired, "bias") else ()


def _are_crossed(first: _Axis, second: _Axis) -> bool:
    return type(first.slot) is type(second.slot) is int and first.slot != second.slot


def _differ(first: _Axis, second: _Axis) -> bool:
    if first.labels is None or second.labels is None:
        return False
    return not first.labels.equals(second.labels)


def _transposed(first: str, second: str, labelled: dict[str, list[_Axis]]) -> InvalidProblemError:
    dims = {name: tuple(axis.dim for axis in labelled[name]) for name in (first, second)}
    remedy = "transpose one to match the other"
    if set(dims) == {"data", "segment_ids"} and set(dims["segment_ids"]) <= set(dims["data"]):
        axes = tuple(map(dims["data"].index, dims["segment_ids"]))
        remedy = f"pass axis={axes if len(axes) > 1 else axes[0]}"
    return InvalidProblemError(
        f"{first} has the dims {dims[first]} and {second} has {dims[second]}, which do not pair "
        f"by position; {remedy}"
    )
