"""Subclasses of PyG's aggregations that run on shoal's kernels, with PyG's arguments and results.

`convert` gives these classes to a model's aggregations, so pickled models refer to this module.
None adds any state. What shoal cannot run, such as complex data, is left to PyG's own code.
"""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import aggr
from torch_geometric.nn.aggr import fused

import shoal
from shoal.compat.pyg import _aggregators
from shoal.compat.pyg._modules import as_pyg, has_hooks
from shoal.compat.pyg._reductions import parse_reduction
from shoal.compat.pyg._segments import Segments, can_run, plain, reduce as reduce_groups

__all__ = [
    "AttentionalAggregation",
    "DegreeScalerAggregation",
    "FusedAggregation",
    "MaxAggregation",
    "MeanAggregation",
    "MedianAggregation",
    "MinAggregation",
    "MulAggregation",
    "MultiAggregation",
    "PowerMeanAggregation",
    "QuantileAggregation",
    "SoftmaxAggregation",
    "StdAggregation",
    "SumAggregation",
    "VarAggregation",
]


class _OnShoal(aggr.Aggregation):
    """Replaces `reduce`, which is all that most of PyG's `forward` methods need."""

    __prepare_scriptable__ = as_pyg  # `torch.jit.script` compiles PyG's class.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for part in self.modules():
            part.__class__ = SUBCLASSES.get(type(part), type(part))

    def reduce(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
        reduce: str = "sum",
    ) -> Any:
        if not can_run(x, index, dim):
            return super().reduce(x, index, ptr, dim_size, dim, reduce)
        op = parse_reduction(reduce, "reduce")
        return reduce_groups(op, x, Segments.of(index, ptr, dim_size), dim)


class _WithFormula(_OnShoal):
    """Replaces `forward` by `_aggregate`, which may return None to leave a call to PyG's."""

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Any:
        call = index, ptr, dim_size, dim
        out = self._aggregate(x, *call) if can_run(x, index, dim) else None
        return super().forward(x, *call) if out is None else out

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        raise NotImplementedError


class SumAggregation(_OnShoal, aggr.SumAggregation):
    """The sum of each group."""


class MeanAggregation(_OnShoal, aggr.MeanAggregation):
    """The mean of each group."""


class MaxAggregation(_OnShoal, aggr.MaxAggregation):
    """The maximum of each group. Ties share the gradient."""


class MinAggregation(_OnShoal, aggr.MinAggregation):
    """The minimum of each group. Ties share the gradient."""


class MulAggregation(_OnShoal, aggr.MulAggregation):
    """The product of each group."""


class PowerMeanAggregation(_OnShoal, aggr.PowerMeanAggregation):
    """The power mean of each group."""


class VarAggregation(_WithFormula, aggr.VarAggregation):
    """The variance of each group, which is accurate for any mean."""

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        return _aggregators.reduction("var", self.semi_grad, x, Segments.of(index, ptr, size), dim)


class StdAggregation(_OnShoal, aggr.StdAggregation):
    """The standard deviation of each group, from the `VarAggregation` that it holds."""


class SoftmaxAggregation(_WithFormula, aggr.SoftmaxAggregation):
    """The sum of each group, weighted by its own softmax."""

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        return _aggregators.tempered_softmax_sum(self, x, Segments.of(index, ptr, size), dim)


class _Quantiles(_WithFormula):
    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        return _aggregators.quantiles(self, x, Segments.of(index, ptr, size), dim)


class QuantileAggregation(_Quantiles, aggr.QuantileAggregation):
    """One or several quantiles of each group."""


class MedianAggregation(_Quantiles, aggr.MedianAggregation):
    """The lower median of each group."""


class AttentionalAggregation(_WithFormula, aggr.AttentionalAggregation):
    """The sum of each group, weighted by the softmax of a learned gate."""

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        def apply(mlp: Any, other: Any) -> Any:
            if mlp is not None:
                return mlp(x, batch=index, batch_size=size)
            return x if other is None else other(x)

        scores, rows = apply(self.gate_mlp, self.gate_nn), apply(self.mlp, self.nn)
        return _aggregators.softmax_sum(scores, rows, Segments.of(index, ptr, size), dim)


class FusedAggregation(_WithFormula, fused.FusedAggregation):
    """The list of simple reductions that a `MultiAggregation` takes of a matrix."""

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        ops = [_OPS[name] for name in self.aggr_names]
        # PyG leaves a repeated reduction unfinished, and a trained model may rely on that.
        if len(set(ops)) < len(ops) or x.ndim != 2 or dim not in (0, -2):
            return None
        by = Segments.of(index, ptr, size)
        if len(ops) == 1:  # A `MultiAggregation` returns this one as it is, so it must be no view.
            return [_aggregators.reduction(ops[0], self.semi_grad, x, by, dim)]
        return _aggregators.reductions(ops, [self.semi_grad] * len(ops), x, by, dim)


class MultiAggregation(_WithFormula, aggr.MultiAggregation):
    """Several aggregations. The simple ones share one check of the index, and one gradient."""

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        if index is not None and x.ndim == 2:
            return None  # PyG passes these to its `FusedAggregation`.
        parts = list(self.aggrs)
        simple = {at: each for at, each in enumerate(map(_as_reduction, parts)) if each}
        if len(simple) < 2:
            return None
        ops, semi_grads = zip(*simple.values(), strict=True)
        results = iter(
            _aggregators.reductions(ops, semi_grads, x, Segments.of(index, ptr, size), dim)
        )
        return self.combine(
            [
                next(results) if at in simple else part(x, index, ptr, size, dim)
                for at, part in enumerate(parts)
            ]
        )


class DegreeScalerAggregation(_WithFormula, aggr.DegreeScalerAggregation):
    """An aggregation whose results are scaled by functions of each group's size, as in PNA."""

    def _aggregate(self, x: Tensor, index: Any, ptr: Any, size: Any, dim: int) -> Any:
        is_scaled = any(name != "identity" for name in self.scaler)
        if index is None or not is_scaled or not all(name in _SCALERS for name in self.scaler):
            return None
        out = self.aggr(x, index, ptr, size, dim)
        shape = [1] * out.ndim
        shape[dim] = -1
        degrees = shoal.ids_to_lengths(plain(index), size).view(shape)
        wide = degrees.to(torch.promote_types(out.dtype, torch.float32))
        factors = torch.stack([_SCALERS[name](self, wide) for name in self.scaler], -2)
        dtype = torch.promote_types(out.dtype, self.avg_deg_log.dtype)
        return (out.unsqueeze(-2) * factors.to(dtype)).flatten(-2)


_SCALERS: dict[str, Any] = {
    "identity": lambda _, degrees: torch.ones_like(degrees),
    "amplification": lambda module, degrees: degrees.log1p() / module.avg_deg_log,
    "attenuation": lambda module, degrees: module.avg_deg_log / degrees.clamp(min=1).log1p(),
    "linear": lambda module, degrees: degrees / module.avg_deg_lin,
    "inverse_linear": lambda module, degrees: module.avg_deg_lin / degrees.clamp(min=1),
}
_OPS = {f"{op.title()}Aggregation": op for op in ("sum", "mean", "max", "min", "var", "std")}
_OPS["MulAggregation"] = "prod"
_SIMPLE = {globals()[name]: op for name, op in _OPS.items()}
# The last base of each class is the one of PyG's that it replaces.
SUBCLASSES = {globals()[name].__bases__[-1]: globals()[name] for name in __all__}


def _as_reduction(module: Any) -> tuple[str, bool] | None:
    """Return the reduction and the `semi_grad` of a module, if nothing would miss its call."""
    op = _SIMPLE.get(type(module))
    if not op or has_hooks(module):
        return None
    if op == "std":
        variance = _as_reduction(module.var_aggr)
        return (op, variance[1]) if variance and variance[0] == "var" else None
    return op, op == "var" and module.semi_grad
