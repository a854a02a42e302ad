"""PyTorch Geometric's GCN and SAGE layers, which propagate without a message for each edge."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn

import shoal
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal.compat.pyg._cache import graph_of
from shoal.compat.pyg._graph import Graph, Size, as_tensor, can_cache
from shoal.compat.pyg._reductions import nodes_back, nodes_first, parse_reduction

_HOOKS = ["explain"] + [
    f"_{step}_forward{when}_hooks"
    for step in ("propagate", "message", "aggregate")
    for when in ("_pre", "")
]


def _check_steps(layer: Any, base: type) -> None:
    for step in ("message", "aggregate", "update"):
        if getattr(type(layer), step) is not getattr(base, step):
            raise UnsupportedError(
                f"{type(layer).__name__}: a fused layer never calls {step}; derive from PyG's own"
            )


def _graph(layer: Any, edge_index: Tensor | Graph, size: Size, cacheable: bool) -> Graph:
    for name in _HOOKS:
        if getattr(layer, name):
            raise UnsupportedError(
                f"{type(layer).__name__}: a fused layer has no messages to explain or to pass to a "
                "hook; use PyG's own layer"
            )
    reverse = layer.flow == "target_to_source"
    if not isinstance(edge_index, Graph):
        return graph_of(edge_index, size, reverse, cacheable)
    if reverse:
        raise InvalidProblemError(
            f"{type(layer).__name__}: flow is 'target_to_source', but a Graph runs from source to "
            "target; leave flow out, and build the Graph of flipped edges"
        )
    if edge_index.size != size:
        raise InvalidProblemError(
            f"{type(layer).__name__}: edge_index is a Graph of size {edge_index.size}; it must "
            f"have {size[0]} sources and {size[1]} targets"
        )
    return edge_index


def _sage_size(sources: int, targets: int | None, size: Any, edge_index: Tensor | Graph) -> Size:
    """Return the numbers of sources and targets, from `x` and from `size`, which must agree."""
    if size is not None:
        if not hasattr(size, "__len__") or len(size) != 2:
            raise UnsupportedError(
                f"SAGEConv: size is {size!r}; it must be the numbers of sources and of targets"
            )
        for given, found, kind in (size[0], sources, "sources"), (size[1], targets, "targets"):
            if given is not None and found is not None and given != found:
                raise InvalidProblemError(f"SAGEConv: size is {size}, but x has {found} {kind}")
        targets = size[1] if targets is None else targets
    if targets is None:
        targets = edge_index.size[1] if isinstance(edge_index, Graph) else sources
    return sources, targets


class SAGEConv(nn.SAGEConv):
    """PyG's GraphSAGE layer, fused so that it builds no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.SAGEConv`. `aggr` must be a
    name that `Graph.propagate` accepts. `edge_index` may also be a `Graph`.

    Raises
    ------
    UnsupportedError
        For a sparse matrix, `explain`, a hook on propagation, or a subclass with its own `message`.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import SAGEConv
    >>> SAGEConv(8, 4)(torch.ones(3, 8), torch.tensor([[0, 1, 2], [1, 2, 1]])).shape
    torch.Size([3, 4])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _check_steps(self, nn.SAGEConv)
        parse_reduction(self.aggr, "SAGEConv: aggr")

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Tensor | Graph,
        size: tuple[int | None, int | None] | None = None,
    ) -> Tensor:
        """Return the new features of the targets. `x` is a pair for a bipartite graph."""
        if self.flow == "target_to_source" and isinstance(x, (tuple, list)):
            raise UnsupportedError("SAGEConv: a bipartite graph must flow from source to target")
        neighbors, roots = x if isinstance(x, (tuple, list)) else (x, x)
        axis = self.node_dim
        sources = as_tensor(neighbors, "SAGEConv: x").shape[axis]
        targets = None if roots is None else as_tensor(roots, "SAGEConv: x").shape[axis]
        cacheable, name = can_cache(), parse_reduction(self.aggr, "SAGEConv: aggr")
        graph = _graph(self, edge_index, _sage_size(sources, targets, size, edge_index), cacheable)
        if self.project:
            neighbors = self.lin(neighbors).relu()
        reduced = graph._reduce_unweighted(nodes_first(neighbors, axis), name, cacheable)
        out: Tensor = self.lin_l(nodes_back(reduced, axis))
        if self.root_weight and roots is not None:
            out = out + self.lin_r(roots)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out


class GCNConv(nn.GCNConv):
    """PyG's graph convolution, fused so that it builds no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.GCNConv`, and the errors of
    `SAGEConv`. `aggr` must be a sum. `edge_index` may also be a `Graph`. `cached` is ignored: the
    normalization of unweighted edges is cached for as long as their graph is.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import GCNConv
    >>> GCNConv(8, 4)(torch.ones(3, 8), torch.tensor([[0, 1, 2], [1, 2, 1]])).shape
    torch.Size([3, 4])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _check_steps(self, nn.GCNConv)
        if parse_reduction(self.aggr, "GCNConv: aggr") != "sum":
            raise InvalidProblemError(f"GCNConv: aggr is {self.aggr!r}; it must be sum")

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Return the new features of the nodes. `edge_weight` has one entry for each edge."""
        if not isinstance(x, Tensor):
            raise UnsupportedError("GCNConv: x must be one tensor; SAGEConv takes two")
        axis, cacheable = self.node_dim, can_cache()
        graph = _graph(self, edge_index, (x.shape[axis], x.shape[axis]), cacheable)
        rows = nodes_first(self.lin(x), axis)
        if edge_weight is None and not self.normalize:
            out = graph._reduce_unweighted(rows, "sum", cacheable)
        elif edge_weight is None and cacheable and graph._can_multiply(rows):
            out = graph._multiply(rows, "gcn", bool(self.add_self_loops))
        else:
            dtype = torch.promote_types(x.dtype, torch.float32)
            out = self._weighted(graph, rows, edge_weight, dtype)
        out = nodes_back(out, axis)
        return out if self.bias is None else out + self.bias

    def _weighted(
        self, graph: Graph, rows: Tensor, edge_weight: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        """Propagate with support for every derivative. Normalize in `dtype` or a wider one."""
        loop, loops = 1.0 if self.add_self_loops else None, None
        if edge_weight is None:  # PyG then ignores `improved`.
            weights = torch.ones_like(graph._targets, dtype=dtype)
        else:
            given = as_tensor(edge_weight, "GCNConv: edge_weight").flatten()
            weights = graph._sorted_weights(given, "GCNConv: edge_weight")
            loop = 2.0 if loop and self.improved else loop
        if self.normalize:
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
