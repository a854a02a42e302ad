"""A cache of the `Graph` of each `edge_index` tensor that a layer is passed.

An entry is validated by comparing the edges with a copy, because PyTorch's version counter misses a
write through `.data`, by another library or by a CUDA graph. The comparison synchronizes a GPU, but
it reads the edges once, and a new graph would sort them twice. A GPU sorts a small graph in less
time than a synchronization takes, so small graphs are not cached there.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex

from shoal.compat.pyg._graph import Graph, Size, directed_endpoints, is_on_host, stream_of

MAX_CACHED_GRAPHS = 4  # For one tensor, with different sizes, directions or self-loops.
MAX_REBUILT_EDGES = 2**20  # A GPU sorts up to this many edges again at every call.


class _Entry(NamedTuple):
    state: tuple[Any, ...]
    contents: Tensor
    graphs: dict[Hashable, Graph]


_CACHE = WeakIdKeyDictionary()


def graph_of(
    edge_index: Tensor, size: Size, reverse: bool, cacheable: bool, loops: int | None = None
) -> Graph:
    """Return a cached or a new graph, with `loops` as in `Graph._of`.

    `cacheable` is the result of `can_cache()`.
    """
    sources, targets = directed_endpoints(edge_index, size, reverse, cacheable)
    if (
        not (cacheable and is_worth_caching(edge_index))
        or (graphs := _graphs_of(edge_index)) is None
    ):
        return Graph._of(sources, targets, size, loops, caches=False)
    if (graph := graphs.get(key := (size, reverse, loops))) is None:
        if len(graphs) >= MAX_CACHED_GRAPHS:
            graphs.clear()
        with torch.inference_mode(False):  # Training may follow.
            graph = graphs[key] = Graph._of(sources, targets, size, loops, caches=True)
    return graph


def is_worth_caching(edge_index: Tensor) -> bool:
    return is_on_host(edge_index) or edge_index.numel() > 2 * MAX_REBUILT_EDGES


def _graphs_of(given: Any) -> dict[Hashable, Graph] | None:
    """Return the cached graphs of these edges, or None unless a plain tensor holds them."""
    edges = given.as_tensor() if isinstance(given, EdgeIndex) else given
    if type(edges) is not Tensor or edges.is_meta:
        return None
    entry: _Entry | None = _CACHE.get(edges)
    state = edges.dtype, edges.device, stream_of(edges)  # Another stream would not wait for a sort.
    if entry is None or entry.state != state or not torch.equal(entry.contents, edges):
        entry = _CACHE[edges] = _Entry(state, edges.clone(), {})
    return entry.graphs
