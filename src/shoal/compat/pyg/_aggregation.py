"""An aggregation for any message-passing layer."""

from torch import Tensor
from torch_geometric.nn import aggr

from shoal._core.sizes import as_size
from shoal._ops.indexing.api import check_bounds
from shoal.compat.pyg._reductions import FUSED, nodes_back, nodes_first, reduced, reduction

_LEAST_DEVIATION = 1e-5**0.5  # PyG gives 0 up to here, and its models are trained that way


class Aggregation(aggr.Aggregation):
    """What to pass as a layer's `aggr`. The layer still builds its messages.

    Args:
        reduce: "sum" or "add", "mean", "max", "min", "prod" or "mul", "var" or "std".
        deterministic: As in `shoal.unsorted_segment_sum`.
    """

    def __init__(self, reduce: str = "sum", *, deterministic: bool | None = None) -> None:
        super().__init__()
        self._reduction = reduction(reduce, "Aggregation: reduce", (*FUSED, "var", "std"))
        self._wants_determinism = deterministic

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        rows, function = nodes_first(x, dim), f"segment_{self._reduction}"
        if index is None:
            offsets = check_bounds(ptr, "ptr", rows.shape[0] + 1, True)
            table = reduced(function, x.dtype, rows, offsets=offsets)
        else:
            if dim_size is None:  # only if `forward` is called directly
                dim_size = int(index.max()) + 1 if index.numel() else 0
            size = as_size(dim_size, "Aggregation: dim_size")
            arguments = x.dtype, rows, check_bounds(index, "index", size), size
            if ptr is None:
                deterministic = self._wants_determinism
                table = reduced(f"unsorted_{function}", *arguments, deterministic=deterministic)
            else:  # the index is then sorted, and only it shows a row that belongs to no group
                table = reduced(function, *arguments)
        if self._reduction == "std":
            table = table.masked_fill(table <= _LEAST_DEVIATION, 0)
        return nodes_back(table, dim)

    def __repr__(self) -> str:
        return f"Aggregation({self._reduction!r})"
