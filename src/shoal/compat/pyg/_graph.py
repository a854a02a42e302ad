"""A graph whose edges are sorted once, for fused propagation in both directions."""

import contextlib
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

import shoal
from shoal._core.errors import InvalidProblemError, UnsupportedError, prefix_errors
from shoal._core.options import current_options
from shoal._core.sizes import as_size
from shoal._interop.torch import ADAPTER, internals
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.segment.reduce import reduce
from shoal.compat.pyg._matrix import Matrix, Propagation, adjacency, multiply, product
from shoal.compat.pyg._reductions import reduced, reduction

Size = tuple[int, int]
_PLAIN = Tensor, torch.nn.Parameter
_MATRICES_KEPT = 32


class Graph:
    """The edges of a graph, sorted for `propagate`. It does not follow later changes to them.

    Args:
        edge_index: `[2, E]`: the source of each edge, and its target. An end that is out of range
            is an error when the graph is used.
        size: The number of nodes, or for a bipartite graph those of sources and of targets.
    """

    def __init__(self, edge_index: Tensor, size: int | Size) -> None:
        ends, size, keeps = ends_of(edge_index), _checked(size), may_keep()
        if keeps and current_options().check_indices:
            check_ends(edge_index, size)
        with torch.inference_mode(False) if keeps else contextlib.nullcontext():
            self._sort(*ends, size)
        self._kept: dict[Any, tuple[Matrix, Matrix]] | None = {}

    @classmethod
    def _transient(cls, sources: Tensor, targets: Tensor, size: Size) -> "Graph":
        """The graph of one call of a layer, which keeps nothing that it derives."""
        graph = cls.__new__(cls)
        graph._sort(sources, targets, size)
        graph._kept = None
        return graph

    def _sort(self, sources: Tensor, targets: Tensor, size: Size) -> None:
        """The ends are not checked here, since this is also how any stored graph opens."""
        self._size = size
        by_target = shoal.group(targets, size[1])._array
        self._targets: Tensor
        self._given_targets, self._targets, self._order = by_target.unbind()
        sources = sources.long()
        self._by_source = shoal.group(sources.index_select(0, self._order), size[0])
        self._is_checked = not sources.shape[0]
        # Grouping clamps the ends, but the CPU's error tells the value that was given.
        names_values = is_on_host(sources) and not self._is_checked
        self._extremes = _extremes(sources, targets) if names_values else None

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
            return self._reduce_unweighted(x, name, may_keep())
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
        if self._is_checked:
            return self._targets
        # A sort by id puts what is out of range last.
        ends = self._extremes or (self._by_source._array[1, -1:], self._targets[-1:])
        sources = check_bounds(ends[0], "edge_index", self._size[0])
        targets = check_bounds(ends[1], "edge_index", self._size[1])
        if may_keep():
            self._is_checked = True
            return self._targets
        # This changes no target. It reads both results, or a compiler would delete the checks.
        return self._targets.maximum(-torch.minimum(sources[0], targets[0]))

    def _reduce(self, x: Tensor, name: str, weights: Tensor | None) -> Tensor:
        dtype = as_tensor(x, "propagate: x").dtype
        arguments = x, self._checked_targets(), self._size[1]
        if weights is not None and name == "mean":
            table: Tensor = _mean_by_count(*arguments, self._by_source, weights)
            return table
        if weights is not None and not dtype.is_floating_point:
            dtype = torch.promote_types(dtype, weights.dtype)  # that of PyG's messages
        return reduced(f"segment_{name}", dtype, *arguments, rows=self._by_source, weights=weights)

    def _reduce_unweighted(self, x: Tensor, name: Any, keeps: bool) -> Tensor:
        """`keeps` is `may_keep()`."""
        # Without a gradient, all that a transient graph wants of its matrices is their check.
        wanted = keeps and name in ("sum", "mean") and self._multiplies(x)
        if wanted and (self._kept is None or _trains(x)):
            return self._multiply(x, name)
        return self._reduce(x, name, None)

    def _multiplies(self, x: Tensor) -> bool:
        """Whether `_multiply` takes `x`, where `may_keep()` holds."""
        return (
            type(x) in _PLAIN
            and x.is_floating_point()
            and internals.forward_ad_level() < 0
            and not current_options().check_indices
        )

    def _multiply(self, x: Tensor, op: Propagation, loops: bool = False) -> Tensor:
        """Propagate as `Adjacency` says. `x` has a row for each source."""
        arguments = op, x.dtype is torch.float64, loops
        if self._kept is None:
            matrices = self._matrices(*arguments)
        else:
            key = arguments, stream_of(self._targets)  # another stream would not wait for them
            if not (kept := self._kept.get(key)):
                if len(self._kept) >= _MATRICES_KEPT:
                    self._kept.clear()
                with torch.inference_mode(False):  # training may follow
                    kept = self._kept[key] = self._matrices(*arguments)
            matrices = kept
        table: Tensor = product(x, matrices) if _trains(x) else multiply(x, *matrices[0])
        return table

    def _matrices(self, op: Propagation, is_double: bool, loops: bool) -> tuple[Matrix, Matrix]:
        """The matrix and its transpose. A GPU checks the edges as it writes them."""
        targets = self._checked_targets() if self._extremes else self._targets
        sources, (num_sources, num_targets) = self._by_source._array, self._size
        parts = adjacency(targets, sources, op, num_sources, num_targets, is_double, loops)
        transpose = Matrix("sum", num_sources, *parts[:3])
        if op == "gcn":
            return Matrix("sum", num_targets, *parts[3:]), transpose
        return Matrix(op, num_targets, targets, sources), transpose

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the edges, so every release can open it."""
        sources = self._by_source._array[0, shoal.argsort(self._order)]
        return Graph, (torch.stack([sources.long(), self._given_targets.long()]), self._size)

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
    sources, targets = plain.unbind()
    return sources, targets


def check_ends(edge_index: Tensor, size: Size) -> None:
    """For `check_indices`. Once edges are sorted and clamped, an error could not say which."""
    for row, ends in enumerate(ends_of(edge_index)):
        with prefix_errors("Graph"):
            check_range(ADAPTER, ends, f"edge_index[{row}]", size[row] - 1)


def _checked(size: Any) -> Size:
    pair = size if isinstance(size, (tuple, list)) else (size, size)
    if len(pair) != 2:
        raise InvalidProblemError(f"Graph: size is {size}; it must be one number or two")
    return as_size(pair[0], "Graph: size"), as_size(pair[1], "Graph: size")


def _extremes(*rows: Tensor) -> list[Tensor]:
    return [torch.stack(row.long().aminmax()) for row in rows]


def _trains(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def is_on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def stream_of(tensor: Tensor) -> int:
    """The handle of the current stream on its device."""
    return ADAPTER.stream_getter(ADAPTER.device(tensor))()


def may_keep() -> bool:
    """Whether a tensor that is made now can serve later calls, and an earlier one this call."""
    return not (
        torch.compiler.is_compiling()
        or internals.are_transforms_active()
        or internals.is_jit_tracing()
        or internals.num_dispatch_modes()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )
