"""The graphs of the `edge_index` tensors that layers are given, kept while those stay the same.

Only the contents show that: PyTorch does not count a write through `.data`, by another library or
by a CUDA graph. Comparing them waits for a GPU, but reads the edges once where a new graph would
sort them twice. A GPU sorts a small graph sooner than the host could wait for it, so that is built
again for each call.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex

from shoal._core.options import current_options
from shoal.compat.pyg._graph import Graph, Size, check_ends, ends_of, is_on_host, stream_of

GRAPHS_KEPT = 4  # for one tensor, with different sizes or directions
REBUILT_EDGES = 2**20  # on a GPU, the most edges that are sorted again rather than compared


class _Entry(NamedTuple):
    state: tuple[Any, ...]
    contents: Tensor
    graphs: dict[Hashable, Graph]


_KEPT = WeakIdKeyDictionary()


def graph_of(edge_index: Tensor, size: Size, reverse: bool, keeps: bool) -> Graph:
    """`keeps` is `may_keep()`."""
    if keeps and current_options().check_indices:  # also if their graph is kept, or is flipped
        check_ends(edge_index, size[::-1] if reverse else size)
    ends = ends_of(edge_index)
    sources, targets = ends[::-1] if reverse else ends
    compares = keeps and (is_on_host(sources) or sources.shape[0] > REBUILT_EDGES)
    if not compares or (graphs := _graphs_of(edge_index)) is None:
        return Graph._transient(sources, targets, size)
    if (graph := graphs.get((size, reverse))) is None:
        if len(graphs) >= GRAPHS_KEPT:
            graphs.clear()
        edges = torch.stack([sources, targets]) if reverse else edge_index
        graph = graphs[size, reverse] = Graph(edges, size)
    return graph


def _graphs_of(given: Any) -> dict[Hashable, Graph] | None:
    """None unless the edges are a plain tensor."""
    edges = given.as_tensor() if isinstance(given, EdgeIndex) else given
    if type(edges) is not Tensor:
        return None
    entry: _Entry | None = _KEPT.get(edges)
    state = edges.dtype, edges.device, stream_of(edges)  # another stream would not wait for a sort
    if entry is None or entry.state != state or not torch.equal(entry.contents, edges):
        entry = _KEPT[edges] = _Entry(state, edges.clone(), {})
    return entry.graphs
