"""A graph whose edges are sorted once, for fused propagation in both directions."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch_geometric import EdgeIndex

import shoal
from shoal._core.dtypes import INT32_MAX
from shoal._core.errors import InvalidProblemError, UnsupportedError, naming
from shoal._core.options import current_options
from shoal._core.sizes import as_size
from shoal._frameworks.torch import ADAPTER
from shoal._frameworks.torch.bound import PLAIN, Bound
from shoal._ops.indexing.checks import check_bounds
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.segment.reducing import reduce
from shoal.compat.pyg._matrix import matrix_of, product
from shoal.compat.pyg._reductions import reduced, reduction

Size = tuple[int, int]
Kept = TypeVar("Kept")
_WIDE = torch.float32, torch.float64  # a narrower type would round 1 / degree
_DERIVED_KEPT = 32


class Graph:
    """The edges of a graph, sorted for `propagate`. It does not follow later changes to them.

    Args:
        edge_index: `[2, E]`: the source of each edge, and its target. An end that is out of range
            is an error when the graph is used.
        size: The number of nodes, or for a bipartite graph those of sources and of targets.
    """

    def __init__(self, edge_index: Tensor, size: int | Size) -> None:
        sources, targets = ends_of(edge_index)
        self._size, keeps = _checked(size), may_keep()
        if keeps and current_options().check_indices:
            check_ends(edge_index, self._size)
        with torch.inference_mode(False) if keeps else contextlib.nullcontext():
            self._targets: Tensor
            self._targets, self._order = shoal.sort(_compact(targets, self._size[1]))
            self._sources = _compact(sources, self._size[0])[self._order]
            self._by_source = shoal.group(self._sources, self._size[0])
            # The least and the greatest of each row, until they are checked. That is not done here,
            # since this is also how a stored graph opens, whatever its edges.
            self._extremes = _extremes(sources, targets) if sources.shape[0] else None
        self._derived: dict[Any, Any] = {}

    @property
    def size(self) -> Size:
        """The number of sources, and of targets."""
        return self._size

    def propagate(
        self, x: Tensor, reduce: str = "sum", edge_weight: Tensor | None = None
    ) -> Tensor:
        """Reduce at each target the rows of `x` of its sources, without a row for each edge.

        Every run gives the same bits, also in the gradients.

        Args:
            x: `[sources, ...]`.
            reduce: "sum" or "add", "mean", "max", "min", or "prod" or "mul".
            edge_weight: What each row is multiplied by: `[E]` or `[E, heads]`, in the order of
                `edge_index`. A mean still divides by the number of edges.
        """
        name = reduction(reduce, "propagate: reduce")
        if isinstance(x, Tensor) and x.shape[:1] != self._size[:1]:
            raise InvalidProblemError(
                f"propagate: x has shape {tuple(x.shape)}; it must have one row for each of "
                f"{self._size[0]} sources"
            )
        if edge_weight is None:
            return self._reduce_fixed(x, name, None, name, may_keep())
        return self._reduce(x, name, self._sorted(edge_weight, "propagate: edge_weight"))

    def _sorted(self, edge_weight: Tensor, argument: str) -> Tensor:
        if as_tensor(edge_weight, argument).shape[:1] != self._order.shape:
            raise InvalidProblemError(
                f"{argument} has shape {tuple(edge_weight.shape)}; it must have one "
                f"entry for each of {len(self._order)} edges"
            )
        return edge_weight.index_select(0, self._order)

    def _checked_targets(self) -> Tensor:
        """The sorted targets, once both ends of every edge are known to be in range."""
        if (extremes := self._extremes) is None:
            return self._targets
        sources = check_bounds(extremes[0], "edge_index", self._size[0])
        targets = check_bounds(extremes[1], "edge_index", self._size[1])
        if may_keep():
            self._extremes = None
            return self._targets
        # This changes no target. It reads both results, or a compiler would delete the checks.
        return self._targets.maximum(torch.minimum(sources[0], targets[0]))

    def _reduce(self, x: Tensor, name: str, weights: Tensor | None) -> Tensor:
        dtype = as_tensor(x, "propagate: x").dtype
        arguments = x, self._checked_targets(), self._size[1]
        if weights is not None and name == "mean":
            table: Tensor = _mean_by_count(*arguments, self._by_source, weights)
            return table
        if weights is not None and not dtype.is_floating_point:
            dtype = torch.promote_types(dtype, weights.dtype)  # that of PyG's messages
        return reduced(f"segment_{name}", dtype, *arguments, rows=self._by_source, weights=weights)

    def _reduce_fixed(
        self, x: Tensor, name: Any, weights: Tensor | None, key: Hashable, keeps: bool
    ) -> Tensor:
        """`_reduce`, with the same `weights` for each use of `key`. `keeps` is `may_keep()`."""
        is_plain = (
            keeps
            and name in ("sum", "mean")
            and type(x) in PLAIN
            and (dtype := x.dtype) in _WIDE
            and x.shape[:1] == self._size[:1]
            and x.device == self._targets.device
            and forward_ad._current_level < 0
            and not current_options().check_indices
        )
        if not is_plain:
            return self._reduce(x, name, weights)
        trains = x.requires_grad and torch.is_grad_enabled()
        matrix, transpose = self._kept(
            (key, dtype, trains), lambda: self._matrices(name, weights, dtype, trains)
        )
        table: Tensor = product(x, matrix, transpose) if trains else matrix.launch(x)
        return table

    def _matrices(
        self, name: Any, weights: Tensor | None, dtype: torch.dtype, trains: bool
    ) -> tuple[Bound, Bound | None]:
        weights = None if weights is None else weights.to(dtype)
        matrix = matrix_of(name, self._checked_targets(), self._size[1], self._sources, weights)
        if not trains:
            return matrix, None
        return matrix, self._transpose(self._shares(dtype) if name == "mean" else weights)

    def _shares(self, dtype: torch.dtype) -> Tensor:
        """The weights of a mean."""
        degrees = shoal.bincount(self._targets, length=self._size[1])
        shares: Tensor = shoal.gather(degrees.to(dtype).reciprocal(), 0, self._targets)
        return shares

    def _transpose(self, weights: Tensor | None) -> Bound:
        order, size = self._by_source.order, self._size[0]
        weights = None if weights is None else weights[order]
        return matrix_of("sum", self._sources[order], size, self._targets[order], weights)

    def _kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` derives from the edges alone. Another stream would not wait for it."""
        kept: Kept | None = self._derived.get(key := (key, stream_of(self._targets)))
        if kept is None:
            if len(self._derived) >= _DERIVED_KEPT:
                self._derived.clear()
            with torch.inference_mode(False):  # training may follow
                kept = self._derived[key] = make()
        return kept

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the edges, so every release can open it."""
        ends = torch.stack([self._sources.long(), self._targets.long()])
        return Graph, (ends[:, shoal.argsort(self._order)], self._size)

    def __setstate__(self, state: Any) -> None:
        """Kernels trust what it holds, so a file may not set that."""
        raise UnsupportedError("Graph: a stored one holds only its edges and its size")

    def __repr__(self) -> str:
        return f"<Graph of {len(self._order)} edges from {self._size[0]} to {self._size[1]} nodes>"


@public
def _mean_by_count(x: Tensor, targets: Tensor, size: int, sources: Any, weights: Tensor) -> Any:
    """PyG's mean of weighted messages. `shoal.segment_mean` divides by the sum of the weights."""
    return reduce("mean", x, ("sorted", targets), size, sources, weights, by_count=True)


def as_tensor(value: object, argument: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise UnsupportedError(f"{argument} is a {type(value).__name__}; it must be a tensor")
    return value


def ends_of(edge_index: Any) -> tuple[Tensor, Tensor]:
    if as_tensor(edge_index, "Graph: edge_index").layout is not torch.strided:
        raise UnsupportedError("Graph: edge_index is sparse; it must be dense, of shape [2, E]")
    if edge_index.is_floating_point() or edge_index.dtype is torch.bool:
        raise UnsupportedError(f"Graph: edge_index has type {edge_index.dtype}; it must be integer")
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        raise InvalidProblemError(
            f"Graph: edge_index has shape {tuple(edge_index.shape)}; it must have shape [2, E]"
        )
    plain = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
    return plain[0], plain[1]


def check_ends(edge_index: Tensor, size: Size) -> None:
    """For `check_indices`. Once edges are sorted and clamped, an error could not say which."""
    for row, ends in enumerate(ends_of(edge_index)):
        with naming("Graph"):
            check_range(ADAPTER, ends, f"edge_index[{row}]", size[row] - 1)


def _checked(size: Any) -> Size:
    pair = size if isinstance(size, (tuple, list)) else (size, size)
    if len(pair) != 2:
        raise InvalidProblemError(f"Graph: size is {size}; it must be one number or two")
    return as_size(pair[0], "Graph: size"), as_size(pair[1], "Graph: size")


def _extremes(*rows: Tensor) -> list[Tensor]:
    return [torch.stack(row.long().aminmax()) for row in rows]


def _compact(nodes: Tensor, count: int) -> Tensor:
    """In 32 bits if they fit, which halves what each step reads of them."""
    return nodes.long().clamp(-1, count).to(torch.int32 if count < INT32_MAX else torch.int64)


def stream_of(tensor: Tensor) -> int:
    """The handle of the current stream on its device."""
    return ADAPTER.streams(ADAPTER.device(tensor))()


def may_keep() -> bool:
    """Whether a tensor that is made now can serve later calls, and an earlier one this call."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )
