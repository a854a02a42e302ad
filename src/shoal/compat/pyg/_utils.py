"""PyG's utility functions and global pools, with PyG's arguments and results."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils.num_nodes import maybe_num_nodes

import shoal
from shoal._core.errors import InvalidProblemError
from shoal._ops.docstrings import inherit_docs
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import internal
from shoal.compat._sizes import max_plus_one, parse_size
from shoal.compat.pyg._reductions import FUSED, parse_reduction
from shoal.compat.pyg._segments import Segments, checked, normalize, plain, reduce as reduce_groups

_MISSING = "???"  # PyG's default for `edge_attr`. None is a value that `coalesce` returns.
_REDUCTIONS = (*FUSED, "any")


def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the slices of `src` that share an index, as `torch_geometric.utils.scatter` does.

    Parameters
    ----------
    src : Tensor
        The values, of any real dtype or bool, on the CPU or on CUDA.
    index : Tensor of integers, shape [N]
        The group of each slice along `dim`, in any order.
    dim : int, default 0
        The axis of `src` that has size N.
    dim_size : int, optional
        The number of groups. The default is the greatest index plus one, and reading that
        synchronizes with the GPU.
    reduce : {"sum", "add", "mean", "max", "amax", "min", "amin", "mul", "any"}, default "sum"
        The reduction. "any" takes the last slice. Tied maxima or minima share their gradient.

    Returns
    -------
    Tensor
        One slice for each group. An empty group gets 0, or 1 for "mul". The dtype is that of `src`,
        except that the mean of integers is a float.

    Raises
    ------
    InvalidProblemError
        If shapes disagree, or an argument is out of range. On a GPU, an index that is out of range
        fails a device assertion instead.
    UnsupportedError
        If a dtype or a device is not supported.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import scatter
    >>> scatter(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2, 0, 2]), reduce="mean")
    tensor([2.0000, 0.0000, 2.5000])
    """
    op = parse_reduction(reduce, "reduce", _REDUCTIONS)
    return reduce_groups(op, src, Segments.of(index, None, dim_size), dim)


@inherit_docs(scatter)
def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    """Compute the softmax of each group, as `torch_geometric.utils.softmax` does.

    Parameters
    ----------
    ptr : Tensor of integers, shape [S + 1], optional
        The boundaries of consecutive groups. If it is given, `index` is not needed.
    num_nodes : int, optional
        The number of groups. Without it or `ptr`, the call synchronizes with the GPU.

    Returns
    -------
    Tensor
        One value for each element of `src`. A group that is all -inf gets 0, where PyG has NaN.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import softmax
    >>> softmax(torch.tensor([7.0, 7.0, 7.0]), torch.tensor([2, 0, 2]))
    tensor([0.5000, 1.0000, 0.5000])
    """
    if ptr is not None and (index is None or ptr.ndim == 1):
        index = None
    return normalize(src, Segments.of(index, ptr, num_nodes), dim)


@inherit_docs(scatter)
def to_dense_batch(
    x: Tensor,
    batch: Tensor | None = None,
    fill_value: float | Tensor = 0.0,
    max_num_nodes: int | None = None,
    batch_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Pad the graphs of a batch to one size, as `torch_geometric.utils.to_dense_batch` does.

    Parameters
    ----------
    x : Tensor, shape [N, ...]
        The nodes' features.
    batch : Tensor of integers, shape [N], optional
        The graph of each node. Unlike PyG's, it need not be sorted. By default there is one graph.
    fill_value : scalar or Tensor, default 0
        The value of the padding.
    max_num_nodes : int, optional
        The number of places for each graph, L. A larger graph keeps its first L nodes. The default
        is the size of the largest, and reading that synchronizes with the GPU.
    batch_size : int, optional
        The number of graphs, B. Without it, the call synchronizes with the GPU.

    Returns
    -------
    out : Tensor, shape [B, L, ...]
        The features and their padding.
    mask : Tensor of bools, shape [B, L]
        Whether each place holds a node.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import to_dense_batch
    >>> to_dense_batch(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 1, 1]))[0].tolist()
    [[1.0, 0.0], [2.0, 4.0]]
    """
    if batch is None:
        if max_num_nodes is None:
            return x.unsqueeze(0), x.new_ones((1, x.shape[0]), dtype=torch.bool)
        batch = x.new_zeros(x.shape[0], dtype=torch.int32)
        batch_size = 1 if batch_size is None else batch_size
    if isinstance(fill_value, Tensor):
        out, mask = _pad(x, plain(batch), batch_size, max_num_nodes, 0)
        return out.where(mask.view(mask.shape + (1,) * (x.ndim - 1)), fill_value.to(x)), mask
    if not x.is_floating_point():
        fill_value = bool(fill_value) if x.dtype is torch.bool else int(fill_value)
    elif abs(fill_value) > torch.finfo(x.dtype).max:  # PyG lets it overflow, and shoal would raise.
        fill_value *= torch.inf
    out, mask = _pad(x, plain(batch), batch_size, max_num_nodes, fill_value)
    return out, mask


@internal
def _pad(x: Tensor, batch: Tensor, dim_size: int | None, length: int | None, fill: float) -> Any:
    ids, size = checked(x, batch, "sorted", dim_size)
    return shoal.to_padded(x, ids, size, max_length=length, fill_value=fill)


@inherit_docs(scatter)
def coalesce(
    edge_index: Tensor | tuple[Tensor, Tensor],
    edge_attr: Tensor | list[Tensor] | str | None = _MISSING,
    num_nodes: int | None = None,
    reduce: str = "sum",
    is_sorted: bool = False,
    sort_by_row: bool = True,
) -> Any:
    """Sort edges and merge the repeated ones, as `torch_geometric.utils.coalesce` does.

    It synchronizes with the GPU to read the number of distinct edges.

    Parameters
    ----------
    edge_index : Tensor or EdgeIndex, shape [2, E], or a tuple of its rows
        The edges.
    edge_attr : Tensor of shape [E, ...], a list of them, or None, optional
        The edges' features, which `reduce` merges.
    num_nodes : int, optional
        The number of nodes. Without it, the call synchronizes once more.
    is_sorted : bool, default False
        Whether the edges are already in order, so that only neighbors need to be compared.
    sort_by_row : bool, default True
        Whether to sort by the first row of `edge_index` and then by the second, or the reverse.

    Returns
    -------
    edge_index : Tensor, EdgeIndex or tuple
        The distinct edges. It is returned alone unless `edge_attr` is passed.
    edge_attr : Tensor, list or None
        Their features.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import coalesce
    >>> edges, weights = coalesce(torch.tensor([[1, 0, 1], [0, 1, 0]]), torch.tensor([1, 2, 4]))
    >>> edges.tolist(), weights.tolist()
    ([[0, 1], [1, 0]], [2, 5])
    """
    op = parse_reduction(reduce, "reduce", _REDUCTIONS)
    is_exported = torch.compiler.is_exporting()
    if is_exported and num_nodes is None:
        num_nodes = max_plus_one(torch.cat([*edge_index]), "edge_index", "num_nodes")
    num_nodes = parse_size(maybe_num_nodes(edge_index, num_nodes), "num_nodes")
    if not is_exported and num_nodes**2 >= 2**63:  # An exported program asserts a lower limit.
        raise InvalidProblemError(f"num_nodes is {num_nodes}; its square would overflow int64")
    edges = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
    if len(edges) != 2 or edges[0].ndim != 1 or edges[0].shape != edges[1].shape:
        raise InvalidProblemError("edge_index must have two rows of equal length")
    major, minor = map(plain, edges if sort_by_row else (edges[1], edges[0]))
    # A minor index that is out of range would give two different edges the same key.
    keys = torch.add(check_bounds(minor, "edge_index", num_nodes), major.long(), alpha=num_nodes)
    features = [edge_attr] if isinstance(edge_attr, Tensor) else edge_attr
    features = list(features) if isinstance(features, (list, tuple)) else []
    unique = shoal.unique_consecutive if is_sorted else shoal.unique
    _, first, *inverse = unique(keys, return_index=True, return_inverse=bool(features))

    merged: Any = (
        edges.index_select(1, first)
        if isinstance(edges, Tensor)
        else tuple(plain(row).index_select(0, first) for row in edges)
    )
    if isinstance(edge_index, EdgeIndex):
        merged = EdgeIndex(
            merged,
            sparse_size=edge_index.sparse_size(),
            sort_order="row" if sort_by_row else "col",
            is_undirected=edge_index.is_undirected,
        )
    for at, each in enumerate(features):
        if each.shape[:1] != keys.shape:
            raise InvalidProblemError(
                f"edge_attr has shape {tuple(each.shape)}, but there are {len(keys)} edges"
            )
        # PyG reduces nothing if no edge repeats, so integers stay integers.
        if not is_exported and first.shape == keys.shape:
            features[at] = each.index_select(0, first)
        else:
            by = Segments(inverse[0], "sorted" if is_sorted else "unsorted", first.shape[0])
            features[at] = reduce_groups(op, each, by, 0)
    if isinstance(edge_attr, str):
        return merged
    if isinstance(edge_attr, Tensor):
        return merged, features[0]
    return merged, None if edge_attr is None else features


@inherit_docs(scatter)
def global_add_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """Sum the nodes of each graph, as `torch_geometric.nn.global_add_pool` does.

    Parameters
    ----------
    x : Tensor, shape [N] or [..., N, C]
        The nodes' features.
    batch : Tensor of integers, shape [N], or None
        The graph of each node. Any order is correct, and sorted is fastest. None means one graph.
    size : int, optional
        The number of graphs, B. Without it, the call synchronizes with the GPU.

    Returns
    -------
    Tensor, shape [B] or [..., B, C]
        A graph without nodes gets 0. If `batch` is None and `x` has over two axes, B is left out.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import global_add_pool
    >>> global_add_pool(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([0, 1, 1])).tolist()
    [[1.0], [6.0]]
    """
    return _pool("sum", x, batch, size)


@inherit_docs(global_add_pool)
def global_mean_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """Average the nodes of each graph, as `torch_geometric.nn.global_mean_pool` does.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import global_mean_pool
    >>> global_mean_pool(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([0, 1, 1])).tolist()
    [[1.0], [3.0]]
    """
    return _pool("mean", x, batch, size)


@inherit_docs(global_add_pool)
def global_max_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """Return each channel's maximum in each graph, as `torch_geometric.nn.global_max_pool` does.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import global_max_pool
    >>> global_max_pool(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([0, 1, 1])).tolist()
    [[1.0], [4.0]]
    """
    return _pool("max", x, batch, size)


def _pool(op: str, x: Tensor, batch: Tensor | None, size: int | None) -> Tensor:
    dim = -min(x.ndim, 2)
    if batch is not None:
        return reduce_groups(op, x, Segments(plain(batch), "sorted", size), dim)
    dense: Any = getattr(x, op)(dim, keepdim=x.ndim <= 2)  # One graph is not irregular data.
    result: Tensor = dense.values if op == "max" else dense
    return result
