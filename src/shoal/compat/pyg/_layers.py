"""PyTorch Geometric's layers that reduce the features of neighbors, here without messages."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn

import shoal
from shoal._core.errors import UnsupportedError
from shoal._interop.torch import internals
from shoal.compat.pyg._cache import is_worth_caching
from shoal.compat.pyg._fused import Features, FusedLayer, OptionalSize, as_pair, reduction_of
from shoal.compat.pyg._graph import Graph, as_tensor, can_cache, directed_endpoints, needs_grad
from shoal.compat.pyg._matrix import multiply_once
from shoal.compat.pyg._modules import has_hooks, is_ours
from shoal.compat.pyg._reductions import nodes_back, nodes_first


class NeighborLayer(FusedLayer):
    """A layer whose messages are the features of the sources, times an optional weight."""

    def _reductions(self) -> list[Any]:
        """Return the name of each aggregator, or None for one that has no fused form."""
        module = self._modules.get("aggr_module")  # This skips the slow `Module.__getattr__`.
        if not isinstance(module, nn.MultiAggregation):
            return [reduction_of(module)]
        if has_hooks(module) or not (type(module) is nn.MultiAggregation or is_ours(module)):
            return [None]
        names = [reduction_of(each) for each in module.aggrs]
        return names if len(set(names)) == len(names) else [None]  # PyG mishandles a repeated one.

    def _fuses_aggregation(self) -> bool:
        return None not in self._reductions()

    def _can_reduce(self, x: Features, edge_index: Any, edge_weight: Tensor | None = None) -> bool:
        if not self._can_fuse(x, edge_index):
            return False
        if not self._is_converted:
            return True
        # PyG splits the gradient of tied extremes evenly, for which it needs the messages.
        names, neighbors = self._reductions(), as_pair(x)[0]
        if ("max" in names or "min" in names) and self._may_differentiate(neighbors, edge_weight):
            return False
        return edge_weight is None or _weighs_rows(self, neighbors, edge_index, edge_weight)

    def _may_differentiate(self, neighbors: Tensor, edge_weight: Tensor | None) -> bool:
        if not can_cache() or internals.forward_ad_level() >= 0:
            return True
        learns_weights = edge_weight is not None and edge_weight.requires_grad
        learns = learns_weights or neighbors.requires_grad or getattr(self, "project", False)
        return learns and torch.is_grad_enabled()

    def _reduce(
        self, x: Features, edge_index: Tensor | Graph, size: Any, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Return what PyG's `propagate` would."""
        cacheable, axis = can_cache(), self.node_dim
        size, names = self._size(x, edge_index, size), self._reductions()
        rows = nodes_first(as_pair(x)[0], axis)
        if edge_weight is None and cacheable and _needs_no_graph(names, rows, edge_index):
            assert isinstance(edge_index, Tensor)
            ends = directed_endpoints(edge_index, size, self.flow == "target_to_source", cacheable)
            return nodes_back(multiply_once(rows, names[0], size[1], *ends), axis)
        graph = self._graph(edge_index, size, cacheable)
        if edge_weight is None:
            parts = [graph._reduce_unweighted(rows, name, cacheable) for name in names]
        else:
            argument = f"{type(self).__name__}: edge_weight"
            weights = graph._sorted_weights(as_tensor(edge_weight, argument).flatten(), argument)
            rows = rows.to(torch.promote_types(rows.dtype, weights.dtype))
            parts = [graph._reduce(rows, name, weights) for name in names]
        if len(parts) == 1:
            return nodes_back(parts[0], axis)
        out: Tensor = self.aggr_module.combine([nodes_back(part, axis) for part in parts])
        return out


def _needs_no_graph(names: list[Any], rows: Tensor, edge_index: Tensor | Graph) -> bool:
    """Return whether a graph would neither be cached nor speed up the gradient of a mean."""
    if not isinstance(edge_index, Tensor) or is_worth_caching(edge_index):
        return False
    return names == ["sum"] or (names == ["mean"] and not needs_grad(rows))


def _weighs_rows(layer: Any, x: Tensor, edge_index: Any, edge_weight: Tensor | None) -> bool:
    """Return whether PyG, which broadcasts a column of weights, gives each edge a real factor."""
    return layer.node_dim in (-2, x.ndim - 2) and (
        edge_weight is None
        or isinstance(edge_index, Graph)
        or (edge_weight.numel() == edge_index.shape[-1] and edge_weight.is_floating_point())
    )


class SAGEConv(NeighborLayer, nn.SAGEConv):
    """PyG's GraphSAGE layer, fused so that it builds no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.SAGEConv`. It is fused if
    `aggr` is a reduction of `Graph.propagate`, by name or as a module, or a list of those.
    `edge_index` may also be a `Graph`.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import SAGEConv
    >>> SAGEConv(8, 4)(torch.ones(3, 8), torch.tensor([[0, 1, 2], [1, 2, 1]])).shape
    torch.Size([3, 4])
    """

    def forward(self, x: Features, edge_index: Tensor | Graph, size: OptionalSize = None) -> Any:
        """Return the new features of the targets. `x` is a pair for a bipartite graph."""
        if not self._can_reduce(x, edge_index):
            return super().forward(x, *self._for_pyg(x, edge_index, size))
        neighbors, roots = as_pair(x)
        if self.project:
            neighbors = self.lin(neighbors).relu()
        out = self.lin_l(self._reduce((neighbors, roots), edge_index, size))
        if self.root_weight and roots is not None:
            out = out + self.lin_r(roots)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out


class GINConv(NeighborLayer, nn.GINConv):
    """PyG's graph isomorphism layer, fused so that it builds no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.GINConv`. `aggr` and
    `edge_index` are as in `SAGEConv`.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import GINConv
    >>> GINConv(torch.nn.Identity())(torch.ones(3, 1), torch.tensor([[0, 2], [1, 1]])).tolist()
    [[1.0], [3.0], [1.0]]
    """

    def forward(self, x: Features, edge_index: Tensor | Graph, size: OptionalSize = None) -> Any:
        """Return the new features of the targets. `x` is a pair for a bipartite graph."""
        if not self._can_reduce(x, edge_index):
            return super().forward(x, *self._for_pyg(x, edge_index, size))
        out, roots = self._reduce(x, edge_index, size), as_pair(x)[1]
        return self.nn(out if roots is None else out.addcmul(roots, 1 + self.eps))


class GraphConv(NeighborLayer, nn.GraphConv):
    """PyG's `GraphConv`, fused so that it builds no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.GraphConv`. `aggr` and
    `edge_index` are as in `SAGEConv`.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import GraphConv
    >>> GraphConv(8, 4)(torch.ones(3, 8), torch.tensor([[0, 1], [1, 2]]), torch.ones(2)).shape
    torch.Size([3, 4])
    """

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_weight: Tensor | None = None,
        size: OptionalSize = None,
    ) -> Any:
        """Return the new features of the targets. `edge_weight` has one entry for each edge."""
        if not self._can_reduce(x, edge_index, edge_weight):
            edge_index, size = self._for_pyg(x, edge_index, size)
            return super().forward(x, edge_index, edge_weight, size)
        out, roots = self.lin_rel(self._reduce(x, edge_index, size, edge_weight)), as_pair(x)[1]
        return out if roots is None else out + self.lin_root(roots)


class GCNConv(FusedLayer, nn.GCNConv):
    """PyG's graph convolution, fused so that it builds no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.GCNConv`. It is fused if `aggr`
    is a sum. `edge_index` may also be a `Graph`. `cached` is ignored unless the layer came from
    `convert`: the normalization of unweighted edges is cached for as long as their graph is.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import GCNConv
    >>> GCNConv(8, 4)(torch.ones(3, 8), torch.tensor([[0, 1, 2], [1, 2, 1]])).shape
    torch.Size([3, 4])
    """

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None
    ) -> Any:
        """Return the new features of the nodes. `edge_weight` has one entry for each edge."""
        if not self._can_fuse(x, edge_index) or self._would_differ(x, edge_index, edge_weight):
            if not self._is_converted:
                self._cached_edge_index = self._cached_adj_t = None
            return super().forward(x, self._for_pyg(x, edge_index)[0], edge_weight)
        if not isinstance(x, Tensor):
            raise UnsupportedError("GCNConv: x must be one tensor; SAGEConv takes two")
        axis, cacheable, normalizes = self.node_dim, can_cache(), self.normalize
        if self._is_converted and normalizes and self._cached_edge_index is not None:
            (edge_index, edge_weight), normalizes = self._cached_edge_index, False
        graph = self._graph(edge_index, (x.shape[axis], x.shape[axis]), cacheable)
        rows = nodes_first(self.lin(x), axis)
        if self._is_converted and (normalizes or edge_weight is not None):
            weights_dtype = (x if edge_weight is None else edge_weight).dtype
            rows = rows.to(torch.promote_types(rows.dtype, weights_dtype))
        if edge_weight is None and not normalizes:
            out = graph._reduce_unweighted(rows, "sum", cacheable)
        elif edge_weight is None and cacheable and graph._can_multiply(rows):
            out = graph._multiply(rows, "gcn", bool(self.add_self_loops))
        else:
            dtype = torch.promote_types(x.dtype, torch.float32) if normalizes else None
            out = self._weighted(graph, rows, edge_weight, dtype)
        out = nodes_back(out, axis)
        return out if self.bias is None else out + self.bias

    def _would_differ(self, x: Any, edge_index: Any, edge_weight: Tensor | None) -> bool:
        """Return whether a converted layer needs PyG's `forward` to behave as before."""
        if not self._is_converted:
            return False
        if not (isinstance(x, Tensor) and _weighs_rows(self, x, edge_index, edge_weight)):
            return True
        if self.normalize and self._cached_edge_index is not None:
            return False
        # PyG must fill its cache. It also gives a gradient to the self-loops that it discards.
        learns_loops = self.add_self_loops and edge_weight is not None and edge_weight.requires_grad
        return bool(self.normalize and (self.cached or learns_loops))

    def _weighted(
        self, graph: Graph, rows: Tensor, edge_weight: Tensor | None, dtype: torch.dtype | None
    ) -> Tensor:
        """Propagate with every derivative. Given a `dtype`, normalize in it or a wider one."""
        loop, loops = 1.0 if self.add_self_loops else None, None
        if edge_weight is None:  # PyG then ignores `improved`.
            weights = torch.ones_like(graph._targets, dtype=dtype)
        else:
            given = as_tensor(edge_weight, "GCNConv: edge_weight").flatten()
            weights = graph._sorted_weights(given, "GCNConv: edge_weight")
            loop = 2.0 if loop and self.improved else loop
        if dtype is not None:
            wide = weights.to(torch.promote_types(dtype, weights.dtype))
            weights, loops = _normalization(graph, wide, loop)
        out = graph._reduce(rows, "sum", weights)
        if loops is None:
            return out
        return out.addcmul(rows, loops.view(-1, *[1] * (rows.ndim - 1))).to(rows.dtype)


def _normalization(
    graph: Graph, weights: Tensor, loop: float | None
) -> tuple[Tensor, Tensor | None]:
    """Divide the weight of each sorted edge by the square roots of its endpoints' degrees.

    If `loop` is given, also return the normalized weight of each node's self-loop. A node without
    one gets the weight `loop`. If it has several, the last counts, as in PyG. Self-loops are
    returned separately so that the edges need not be sorted again.
    """
    sources, targets = graph._by_source._array[0], graph._targets
    nodes, loops = graph.size[1], None
    if loop is not None:
        is_loop = sources == targets
        places = torch.arange(targets.shape[0], device=targets.device).where(is_loop, -1)
        last = shoal.segment_max(places, targets, nodes, fill_value=-1)
        loops = shoal.gather(weights, 0, last).where(last >= 0, loop)
        weights = weights.where(~is_loop, 0)
    degrees = shoal.segment_sum(weights, targets, nodes)
    degrees = degrees if loops is None else degrees + loops
    scales = degrees.where(degrees != 0, torch.inf).rsqrt()
    weights = shoal.gather(scales, 0, sources) * weights * shoal.gather(scales, 0, targets)
    return weights, None if loops is None else loops * scales * scales
