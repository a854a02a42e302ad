"""The graphs of the `edge_index` tensors that layers are given, kept while those stay the same."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex

from shoal._core.options import current_options
from shoal.compat.pyg._graph import Graph, Size, check_ends, ends_of


class _Entry(NamedTuple):
    state: tuple[Any, ...]
    contents: Tensor | None  # on the CPU, where comparing them waits for nothing
    graphs: dict[tuple[Size, bool], Graph]


_KEPT = WeakIdKeyDictionary()


def graph_of(edge_index: Tensor, size: Size, reverse: bool, keeps: bool) -> Graph:
    """`keeps` is `may_keep()`."""
    if keeps and current_options().check_indices:  # also if their graph is kept, or is flipped
        check_ends(edge_index, size[::-1] if reverse else size)
    graphs = _graphs_of(edge_index) if keeps else None
    if graphs is None:
        return _built(edge_index, size, reverse)
    if (size, reverse) not in graphs:
        graphs[size, reverse] = _built(edge_index, size, reverse)
    return graphs[size, reverse]


def _graphs_of(given: Any) -> dict[tuple[Size, bool], Graph] | None:
    """None if a change to the edges could go unnoticed."""
    edges = given.as_tensor() if isinstance(given, EdgeIndex) else given
    if type(edges) is not Tensor or edges.layout is not torch.strided:
        return None
    entry: _Entry | None = _KEPT.get(edges)
    if edges.is_cpu:
        if entry is None or entry.contents is None or not torch.equal(entry.contents, edges):
            entry = _KEPT[edges] = _Entry((), edges.clone(), {})
        return entry.graphs
    if edges.is_inference():
        return None
    state = given._version, edges._version, edges.data_ptr(), edges.shape, edges.stride()
    if entry is None or entry.state != state:
        # Storage that cannot be resized is another's to write, as a CUDA graph's outputs are.
        if not edges.untyped_storage().resizable():
            return None
        entry = _KEPT[edges] = _Entry(state, None, {})
    return entry.graphs


def _built(edge_index: Tensor, size: Size, reverse: bool) -> Graph:
    return Graph(torch.stack(ends_of(edge_index)[::-1]) if reverse else edge_index, size)
