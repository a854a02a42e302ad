"""The search primitive. `params` says what it computes."""

from shoal._core.dtypes import check_integer
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import CONSTANT, Primitive, Spec
from shoal._ops.search.params import Search


def _infer(params: Search, table: Spec, queries: Spec, sorter: Spec | None) -> tuple[Spec, ...]:
    batch = table.shape[:-1]
    if queries.shape[: len(batch)] != batch:
        raise InvalidProblemError(
            f"values has shape {queries.shape}, and sorted_seq {table.shape}; with a table for "
            f"each row, values must start with the axes {batch}"
        )
    if sorter:
        check_integer(sorter.dtype, "sorter")
    if sorter and sorter.shape != table.shape:
        raise InvalidProblemError(
            f"sorter has shape {sorter.shape}; it must have that of sorted_seq, {table.shape}"
        )
    return (Spec(queries.shape, params.index_dtype),)


SEARCH = Primitive(
    "search",
    infer=_infer,
    derivative=CONSTANT,
    selector=f"{__package__}.{{}}.search",
    batch_axes=(0, 0, 0),
    output_batch_axis=0,
)
