"""An aggregation for any message-passing layer."""

from typing import Any

from torch import Tensor
from torch_geometric.nn import aggr

from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal.compat.pyg import _aggregators
from shoal.compat.pyg._reductions import FUSED, parse_reduction
from shoal.compat.pyg._segments import Segments

# PyG's classes check the options, and name the parameters and the buffers.
_WITH_OPTIONS = {
    "var": aggr.VarAggregation,
    "std": aggr.VarAggregation,
    "median": aggr.MedianAggregation,
    "quantile": aggr.QuantileAggregation,
    "softmax": aggr.SoftmaxAggregation,
}


class Aggregation(aggr.Aggregation):
    """An aggregation to pass as the `aggr` of any layer. The layer still builds its messages.

    Its results, gradients and `state_dict` are those of PyG's aggregation of the same name.

    Parameters
    ----------
    reduce : str, default "sum"
        One of "sum", "add", "mean", "max", "min", "prod", "mul", "var", "std", "median", "quantile"
        and "softmax".
    deterministic : bool, optional
        As in `shoal.unsorted_segment_sum`.
    **options
        The arguments of PyG's class: `semi_grad` for "var" and "std", `fill_value` for "median",
        `q`, `interpolation` and `fill_value` for "quantile", and `t`, `learn`, `semi_grad` and
        `channels` for "softmax".

    Raises
    ------
    InvalidProblemError
        If `reduce` is another name, or an option has an invalid value.
    UnsupportedError
        If the reduction does not take an option, or lacks one that it needs.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import Aggregation
    >>> x, index = torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([1, 0, 1])
    >>> Aggregation("max")(x, index).tolist()
    [[2.0], [4.0]]
    >>> Aggregation("quantile", q=[0.5, 1.0])(x, index).tolist()
    [[2.0, 2.0], [2.5, 4.0]]
    """

    semi_grad = False

    def __init__(
        self, reduce: str = "sum", *, deterministic: bool | None = None, **options: Any
    ) -> None:
        super().__init__()
        op = parse_reduction(reduce, "Aggregation: reduce", (*FUSED, *_WITH_OPTIONS))
        try:
            self.__dict__.update(vars(_WITH_OPTIONS.get(op, aggr.Aggregation)(**options)))
        except (TypeError, ValueError) as error:
            kind = UnsupportedError if isinstance(error, TypeError) else InvalidProblemError
            raise kind(f"Aggregation({reduce!r}): {error}") from None
        self._reduction, self._wants_determinism = op, deterministic

    def reset_parameters(self) -> None:
        """Reset the temperature `t` of a softmax that learns it."""
        if self._reduction == "softmax":
            aggr.SoftmaxAggregation.reset_parameters(self)

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        """Reduce the messages `x` along `dim`, by `index` or else by the offsets `ptr`."""
        op, by = self._reduction, Segments.of(index, ptr, dim_size, self._wants_determinism)
        if op == "softmax":
            return _aggregators.tempered_softmax_sum(self, x, by, dim)
        if op in ("median", "quantile"):
            return _aggregators.quantiles(self, x, by, dim)
        return _aggregators.reduction(op, self.semi_grad, x, by, dim)

    def __repr__(self) -> str:
        q = f", q={self._q}" if self._reduction == "quantile" else ""
        return f"Aggregation({self._reduction!r}{q})"

    def __str__(self) -> str:
        return _Name(self._reduction) if self._reduction in ("sum", "mean") else repr(self)


class _Name(str):
    """What a layer keeps as its `aggr`, which PyG sets to the `str` of an aggregation.

    It equals the name of its reduction, because `FastRGCNConv` compares it with that. Its hash is
    not that name's, so a layer does not find it in the set of reductions for which it would bypass
    the aggregation with a sparse product of its own.
    """

    reduction: str

    def __new__(cls, reduction: str) -> "_Name":
        name = super().__new__(cls, f"Aggregation({reduction!r})")
        name.reduction = reduction
        return name

    def __eq__(self, other: object) -> bool:
        return other == self.reduction or str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep this private class out of a pickled layer."""
        return str, (Aggregation(self.reduction),)
