"""The two ways in which a layer attends over edges: fused, or with a weight for each edge."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import shoal
from shoal._interop import as_arrays
from shoal._ops.attention.api import attend
from shoal._ops.attention.op import Score
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import internal
from shoal._ops.segment.op import BROADCAST, DOT, Broadcast, Dot
from shoal.compat.pyg._graph import Graph, Size, can_cache, directed_endpoints


@internal
def fused_attention(
    score: Score,
    query: Tensor,
    key: Tensor,
    value: Tensor | None,
    targets: Tensor,
    sources: Tensor,
    vector: Tensor | None,
    keep: Tensor | None,
    negative_slope: float,
    dropout: float,
) -> Tensor:
    """Apply `Attend` to the sorted `targets` and the grouped `sources` of a `Graph`."""
    framework, _ = as_arrays(("x", "x", "edge_index"), query, key, targets)
    operands = query, key, value, targets, sources, None, vector, keep
    out: Tensor = attend(framework, operands, score, None, negative_slope, dropout)
    return out


def dropout_mask(
    graph: Graph, heads: int, rate: float, dtype: torch.dtype, compacts: bool
) -> Tensor:
    """Draw the mask that PyG would draw, and return it in the order of the sorted edges.

    If `compacts`, the skipped self-loops draw nothing, as in PyG. Counting them synchronizes.
    """
    places, count = graph._cached(_places) if compacts else (graph._order, graph._order.shape[0])
    ones = torch.ones((count, heads), dtype=dtype, device=places.device)
    return functional.dropout(ones, rate).bool().index_select(0, places).to(torch.uint8)


def _places(graph: Graph) -> tuple[Tensor, int]:
    """Return the position of each sorted edge among those that are not skipped, and their count."""
    counts = (graph._given_sources() >= 0).cumsum(0, dtype=graph._order.dtype)
    places = counts.index_select(0, graph._order).sub_(1).clamp_(min=0)
    return places, int(counts[-1]) if counts.shape[0] else 0


class Edges(NamedTuple):
    """Edges in their given order, for a layer that computes a score for each one."""

    sources: shoal.Groups
    targets: shoal.Groups

    @classmethod
    def of(cls, edge_index: Tensor, size: Size, reverse: bool) -> "Edges":
        sources, targets = directed_endpoints(edge_index, size, reverse, can_cache())
        return cls(
            shoal.group(check_bounds(sources, "edge_index", size[0]), size[0]),
            shoal.group(check_bounds(targets, "edge_index", size[1]), size[1]),
        )

    def at_sources(self, x: Tensor) -> Tensor:
        return _gather(x, self.sources._array)

    def at_targets(self, x: Tensor) -> Tensor:
        return _gather(x, self.targets._array)

    def dot(self, query: Tensor, key: Tensor) -> Tensor:
        """Return the product of each edge's query and key in each head, without gathering them."""
        return _dot(query, self.targets._array, key, self.sources._array)

    def softmax(self, scores: Tensor) -> Tensor:
        weights: Tensor = shoal.segment_softmax(scores, self.targets)
        return weights

    def sum(self, values: Tensor, weights: Tensor, are_per_edge: bool = False) -> Tensor:
        """Return each target's weighted sum of the values of its sources, or of its edges."""
        rows = None if are_per_edge else self.sources
        out: Tensor = shoal.segment_sum(values, self.targets, rows=rows, weights=weights)
        return out.to(torch.promote_types(values.dtype, weights.dtype))


@internal
def _gather(x: Tensor, grouped: Tensor) -> Tensor:
    framework, _ = as_arrays(("x", "edge_index"), x, grouped)
    params = Broadcast("grouped", grouped.shape[1])
    out: Tensor = framework.apply(BROADCAST, params, (x, grouped, None, None), True)[0]
    return out


@internal
def _dot(query: Tensor, targets: Tensor, key: Tensor, sources: Tensor) -> Tensor:
    framework, _ = as_arrays(("x", "x", "edge_index"), query, key, targets)
    params = Dot("grouped", 1, framework.spec(query, "x").dtype)
    out: Tensor = framework.apply(DOT, params, (query, targets, key, sources), True)[0]
    return out
