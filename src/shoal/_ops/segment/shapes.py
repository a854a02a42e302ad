"""What the segment primitives ask of their operands, and the shapes of their results."""

from shoal._core.dtypes import check_integer, counter_dtype
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Spec
from shoal._core.sizes import SIZE_LIMIT, check_rank
from shoal._core.symbolic import holds, same_shape
from shoal._ops.segment.params import (
    Adjacency,
    Cofactors,
    Divide,
    Dot,
    Group,
    Label,
    Normalise,
    Pick,
    Reduce,
    Spread,
    Summarise,
    rows_of,
)

Specs = tuple[Spec, ...]


def check_ids(ids: Spec, name: str) -> None:
    check_integer(ids.dtype, name)
    if len(ids.shape) != 1:
        raise InvalidProblemError(f"{name} has shape {ids.shape}; it must have one axis")


def check_data(data: Spec, op: str, name: str = "data") -> None:
    check_rank(data.shape, name)
    if op not in ("sum", "prod", "max", "min") and not data.dtype.is_float:
        raise UnsupportedError(f"{name} has type {data.dtype}; a {op} needs a floating-point type")


def check_same_type(data: Spec, op: str, name: str) -> None:
    """Check the data of a reduction whose result must keep the type of that data."""
    check_data(data, op, name)
    if op in ("sum", "prod") and data.dtype.kind == "bool":
        raise UnsupportedError(
            f"{name} has type bool; a {op} needs numbers, so cast it to an integer"
        )


def _check_membership(
    params: Reduce | Summarise | Normalise, data: Spec, ids: Spec, sources: Spec | None = None
) -> None:
    count, rows = ids.shape[-1], rows_of(data, sources)
    if params.order == "offsets":
        if not holds(count == params.num_segments + 1):
            raise InvalidProblemError(
                f"offsets has {count} boundaries; {params.num_segments} segments need "
                f"{params.num_segments + 1}"
            )
    elif not holds(count == rows):
        given = f"rows has {rows}" if sources else f"data has {rows} rows"
        raise InvalidProblemError(
            f"segment_ids has {count} ids, but {given}; it must have one id per row"
        )
    if not holds(params.num_segments * Spec(data.shape[1:], data.dtype).nbytes < SIZE_LIMIT // 8):
        raise InvalidProblemError(
            f"num_segments is {params.num_segments}; no memory holds a result of shape "
            f"{(params.num_segments, *data.shape[1:])}"
        )


def _check_alike(first: Spec, *others: Spec | None) -> None:
    """A kernel would read an operand of another type past its end."""
    for other in others:
        if other and other.dtype is not first.dtype:
            raise UnsupportedError(f"operands have the types {first.dtype} and {other.dtype}")


def of_reduce(
    params: Reduce, data: Spec, ids: Spec, sources: Spec | None, weights: Spec | None
) -> Specs:
    _check_membership(params, data, ids, sources)
    rows = (rows_of(data, sources), *data.shape[1:])
    if weights and not same_shape(weights.shape, rows[: max(len(weights.shape), 1)]):
        shapes = " or ".join(str(rows[: rank + 1]) for rank in range(len(rows)))
        raise InvalidProblemError(f"weights has shape {weights.shape}; it must have shape {shapes}")
    shape = (params.num_segments, *data.shape[1:])
    dtypes = params.dtype or data.dtype, params.index_dtype
    return tuple(Spec(shape, dtype) for dtype in dtypes if dtype)


def of_spread(
    params: Spread, table: Spec, ids: Spec, positions: Spec | None, weights: Spec | None
) -> Specs:
    return (Spec((params.num_rows, *table.shape[1:]), table.dtype),)


def of_pick(params: Pick, data: Spec, ids: Spec, positions: Spec) -> Specs:
    return (Spec(positions.shape, data.dtype),)


def of_dot(params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None) -> Specs:
    _check_alike(table, data)
    heads = table.shape[1 : len(table.shape) - params.head_axes]
    return (Spec((ids.shape[-1], *heads), params.dtype),)


def of_divide(params: Divide, table: Spec, divisors: Spec) -> Specs:
    _check_alike(table, divisors)
    return (Spec(table.shape, params.dtype),)


def of_cofactors(params: Cofactors, data: Spec, ids: Spec, *factors: Spec | None) -> Specs:
    _check_alike(data, *factors)
    return (data,)


def of_summarise(params: Summarise, data: Spec, ids: Spec) -> Specs:
    _check_membership(params, data, ids)
    return (Spec((params.num_segments, *data.shape[1:]), data.dtype),)


def of_normalise(params: Normalise, data: Spec, ids: Spec, weights: Spec | None) -> Specs:
    _check_membership(params, data, ids)
    _check_alike(data, weights)
    return (data,)


def of_group(params: Group, ids: Spec) -> Specs:
    return (Spec((3, ids.shape[0]), counter_dtype(ids.shape[0], params.num_segments)),)


def of_label(params: Label, offsets: Spec) -> Specs:
    return (Spec((params.num_rows,), counter_dtype(params.num_rows, offsets.shape[0] - 1)),)


def of_adjacency(params: Adjacency, targets: Spec, sources: Spec) -> Specs:
    shape, index = (params.entries(targets.shape[0]),), params.index_dtype(targets.shape[0])
    matrix = Spec(shape, index), Spec(shape, index), Spec(shape, params.dtype)
    return {"sum": matrix[:2], "mean": matrix, "gcn": 2 * matrix}[params.op]
