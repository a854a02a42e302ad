"""PyTorch Geometric's GCN and SAGE layers, which propagate without a row for each edge."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn

import shoal
from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal.compat.pyg._graph import Graph, Size, as_tensor, may_keep
from shoal.compat.pyg._kept import graph_of
from shoal.compat.pyg._reductions import nodes_back, nodes_first, reduction

_WATCHERS = ["explain"] + [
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


def _graph(layer: Any, edge_index: Tensor | Graph, size: Size, keeps: bool) -> Graph:
    for name in _WATCHERS:
        if getattr(layer, name):
            raise UnsupportedError(
                f"{type(layer).__name__}: a fused layer has no messages to explain or to pass to a "
                "hook; use PyG's own layer"
            )
    reverse = layer.flow == "target_to_source"
    if not isinstance(edge_index, Graph):
        return graph_of(edge_index, size, reverse, keeps)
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
    """The numbers of nodes in `x`, which `size` must agree with, and may complete."""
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
    """PyG's layer, with its arguments and parameters. It also takes a `Graph` as `edge_index`.

    `aggr` is a name that `Graph.propagate` takes.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _check_steps(self, nn.SAGEConv)
        reduction(self.aggr, "SAGEConv: aggr")

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Tensor | Graph,
        size: tuple[int | None, int | None] | None = None,
    ) -> Tensor:
        if self.flow == "target_to_source" and isinstance(x, (tuple, list)):
            raise UnsupportedError("SAGEConv: a bipartite graph must flow from source to target")
        neighbours, roots = x if isinstance(x, (tuple, list)) else (x, x)
        axis = self.node_dim
        sources = as_tensor(neighbours, "SAGEConv: x").shape[axis]
        targets = None if roots is None else as_tensor(roots, "SAGEConv: x").shape[axis]
        keeps, name = may_keep(), reduction(self.aggr, "SAGEConv: aggr")
        graph = _graph(self, edge_index, _sage_size(sources, targets, size, edge_index), keeps)
        if self.project:
            neighbours = self.lin(neighbours).relu()
        table = graph._reduce_unweighted(nodes_first(neighbours, axis), name, keeps)
        out: Tensor = self.lin_l(nodes_back(table, axis))
        if self.root_weight and roots is not None:
            out = out + self.lin_r(roots)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out


class GCNConv(nn.GCNConv):
    """PyG's layer, with its arguments and parameters. It also takes a `Graph` as `edge_index`.

    The normalisation of unweighted edges is kept as long as their graph, whatever `cached` says.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _check_steps(self, nn.GCNConv)
        if reduction(self.aggr, "GCNConv: aggr") != "sum":
            raise InvalidProblemError(f"GCNConv: aggr is {self.aggr!r}; it must be sum")

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None
    ) -> Tensor:
        if not isinstance(x, Tensor):
            raise UnsupportedError("GCNConv: x must be one tensor; SAGEConv takes two")
        axis, keeps = self.node_dim, may_keep()
        graph = _graph(self, edge_index, (x.shape[axis], x.shape[axis]), keeps)
        rows = nodes_first(self.lin(x), axis)
        if edge_weight is None and not self.normalize:
            table = graph._reduce_unweighted(rows, "sum", keeps)
        elif edge_weight is None and keeps and graph._multiplies(rows):
            table = graph._multiply(rows, "gcn", bool(self.add_self_loops))
        else:
            dtype = torch.promote_types(x.dtype, torch.float32)
            table = self._weighted(graph, rows, edge_weight, dtype)
        out = nodes_back(table, axis)
        return out if self.bias is None else out + self.bias

    def _weighted(
        self, graph: Graph, rows: Tensor, edge_weight: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        """The propagation with every derivative, normalised in at least `dtype`."""
        loop, loops = 1.0 if self.add_self_loops else None, None
        if edge_weight is None:  # PyG then ignores `improved`
            weights = torch.ones_like(graph._targets, dtype=dtype)
        else:
            given = as_tensor(edge_weight, "GCNConv: edge_weight").flatten()
            weights = graph._sorted(given, "GCNConv: edge_weight")
            loop = 2.0 if loop and self.improved else loop
        if self.normalize:
            wide = weights.to(torch.promote_types(dtype, weights.dtype))
            weights, loops = _normalisation(graph, wide, loop)
        table = graph._reduce(rows, "sum", weights)
        if loops is None:
            return table
        return table.addcmul(rows, loops.view(-1, *[1] * (rows.ndim - 1))).to(rows.dtype)


def _normalisation(
    graph: Graph, weights: Tensor, loop: float | None
) -> tuple[Tensor, Tensor | None]:
    """The weights of the sorted edges, each over the roots of its ends' degrees.

    With `loop`, a second result has that of each node's edge to itself, which weighs `loop` unless
    the graph has one. Of several, the last counts, as in PyG. Keeping loops apart leaves the edges,
    and so their order, as they are.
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
