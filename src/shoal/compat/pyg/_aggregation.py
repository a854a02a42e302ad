"""An aggregation for any message-passing layer."""

from torch import Tensor
from torch_geometric.nn import aggr

from shoal._core.sizes import as_size
from shoal._ops.indexing.api import check_bounds
from shoal.compat.pyg._reductions import FUSED, nodes_back, nodes_first, parse_reduction, reduce_as

_MIN_STD = 1e-5**0.5  # PyG returns 0 up to this value, and trained models rely on that.


class Aggregation(aggr.Aggregation):
    """An aggregation to pass as the `aggr` of any layer. The layer still builds its messages.

    Parameters
    ----------
    reduce : {"sum", "add", "mean", "max", "min", "prod", "mul", "var", "std"}, default "sum"
        The reduction. Any other name raises `shoal.InvalidProblemError`.
    deterministic : bool, optional
        As in `shoal.unsorted_segment_sum`.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import Aggregation
    >>> Aggregation("max")(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([1, 0, 1])).tolist()
    [[2.0], [4.0]]
    """

    def __init__(self, reduce: str = "sum", *, deterministic: bool | None = None) -> None:
        super().__init__()
        self._reduction = parse_reduction(reduce, "Aggregation: reduce", (*FUSED, "var", "std"))
        self._wants_determinism = deterministic

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        """Reduce the messages `x` along `dim`, by `index` or else by the offsets `ptr`."""
        rows, op = nodes_first(x, dim), self._reduction
        if index is None:
            offsets = check_bounds(ptr, "ptr", rows.shape[0] + 1, True)
            out = reduce_as(x.dtype, op, rows, offsets=offsets)
        else:
            if dim_size is None:  # This happens only if `forward` is called directly.
                dim_size = int(index.max()) + 1 if index.numel() else 0
            size = as_size(dim_size, "Aggregation: dim_size")
            arguments = x.dtype, op, rows, check_bounds(index, "index", size), size
            if ptr is None:
                deterministic = self._wants_determinism
                out = reduce_as(*arguments, is_sorted=False, deterministic=deterministic)
            else:  # The index is sorted. Unlike `ptr`, it reveals a row that is in no group.
                out = reduce_as(*arguments)
        if op == "std":
            out = out.masked_fill(out <= _MIN_STD, 0)
        return nodes_back(out, dim)

    def __repr__(self) -> str:
        return f"Aggregation({self._reduction!r})"
