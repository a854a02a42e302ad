"""A graph whose edges are sorted once, for fused propagation in both directions."""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

import shoal
from shoal._core.errors import InvalidProblemError, UnsupportedError, prefix_errors
from shoal._core.options import current_options
from shoal._interop.torch import ADAPTER, internals, pytrees
from shoal._ops.indexing.api import check_bounds
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.segment.reduce import reduce
from shoal.compat._sizes import parse_size
from shoal.compat.pyg._matrix import Matrix, Propagation, adjacency, multiply, product
from shoal.compat.pyg._reductions import parse_reduction, reduce_as

Size = tuple[int, int]
_PLAIN = Tensor, torch.nn.Parameter
_MAX_CACHED = 32
Derived = TypeVar("Derived")


class Graph:
    """The edges of a graph, sorted once for `propagate` and for the fused layers.

    It stays on the device of `edge_index`, and does not follow later changes to that tensor.

    Parameters
    ----------
    edge_index : Tensor of shape (2, E), of integers
        The source and the target of each edge. A node that is out of range is an error when the
        graph is first used.
    size : int or (int, int)
        The number of nodes, or the numbers of sources and targets of a bipartite graph.

    Raises
    ------
    InvalidProblemError, UnsupportedError
        If `edge_index` or `size` has the wrong shape, or `edge_index` is sparse or not of integers.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import Graph
    >>> graph = Graph(torch.tensor([[0, 1, 2], [1, 2, 1]]), 3)
    >>> graph.propagate(torch.tensor([1.0, 2.0, 4.0]), "sum")
    tensor([0., 5., 2.])
    """

    def __init__(self, edge_index: Tensor, size: int | Size) -> None:
        ends, size, cacheable = endpoints(edge_index), _parse_pair(size), can_cache()
        if cacheable and current_options().check_indices:
            check_endpoints(edge_index, size)
        with torch.inference_mode(False) if cacheable else contextlib.nullcontext():
            self._sort(*ends, size)
        self._cache: dict[Any, Any] | None = {}

    @classmethod
    def _of(
        cls, sources: Tensor, targets: Tensor, size: Size, loops: int | None, caches: bool
    ) -> "Graph":
        """Return the graph of a layer. It keeps what it derives only if it `caches`.

        With `loops`, that many first nodes get a new self-loop, at the end. The old self-loops stay
        as edges from the source -1, which kernels skip, since removing them would synchronize.
        """
        if loops is not None:
            sources = check_bounds(sources, "edge_index", size[0])
            targets = check_bounds(targets, "edge_index", size[1])
            nodes = torch.arange(loops, dtype=targets.dtype, device=targets.device)
            sources = torch.cat([sources.masked_fill(sources == targets, -1), nodes])
            targets = torch.cat([targets, nodes])
        graph = cls.__new__(cls)
        graph._sort(sources, targets, size, is_checked=loops is not None)
        graph._cache = {} if caches else None
        return graph

    def _sort(self, sources: Tensor, targets: Tensor, size: Size, is_checked: bool = False) -> None:
        """Sort the edges. They are not checked here, because any stored graph must open."""
        self._size, self._by_target = size, shoal.group(targets, size[1])._array
        self._rows: Sequence[Tensor] | None = self._by_target.unbind()
        sources = sources if sources.dtype is torch.int32 else sources.long()
        self._by_source = shoal.group(sources.index_select(0, self._order), size[0])
        self._is_checked = is_checked or not sources.shape[0]
        # Grouping clamps the endpoints, but the CPU's error message needs the original values.
        self._extremes = None
        if is_on_host(sources) and not (self._is_checked or torch.compiler.is_exporting()):
            self._extremes = [torch.stack(ends.long().aminmax()) for ends in (sources, targets)]

    def _row(self, at: int) -> Tensor:
        """Return a row of the grouped targets. `torch.export.save` mishandles a constant view."""
        rows = (
            self._by_target if self._rows is None or torch.compiler.is_exporting() else self._rows
        )
        row: Tensor = rows[at]
        return row

    @property
    def _given_targets(self) -> Tensor:
        return self._row(0)

    @property
    def _targets(self) -> Tensor:
        return self._row(1)

    @property
    def _order(self) -> Tensor:
        return self._row(2)

    def _split(self) -> tuple[list[Tensor], Size]:
        """Return the arrays and the sizes that an exported program takes in place of a graph."""
        return [self._by_target, self._by_source._array], self._size

    @classmethod
    def _join(cls, arrays: Sequence[Tensor], sizes: Sequence[int]) -> "Graph":
        graph = cls.__new__(cls)
        graph._size, graph._by_target, graph._rows = (sizes[0], sizes[1]), arrays[0], None
        graph._by_source = shoal.Groups._unflatten(arrays[1], sizes[0])
        graph._is_checked, graph._extremes, graph._cache = False, None, {}
        return graph

    @property
    def size(self) -> Size:
        """The number of sources, and of targets."""
        return self._size

    def propagate(
        self, x: Tensor, reduce: str = "sum", edge_weight: Tensor | None = None
    ) -> Tensor:
        """Reduce the rows of each target's sources, without building a message for each edge.

        The result and its gradients are deterministic.

        Parameters
        ----------
        x : Tensor of shape (sources, ...)
            The features of the sources.
        reduce : {"sum", "add", "mean", "max", "min", "prod", "mul"}, default "sum"
            The reduction. A target without edges gets 0, or 1 for a product.
        edge_weight : Tensor of shape (E,) or (E, heads), optional
            The factor of each edge, in the order of `edge_index`. A mean still divides by the
            number of edges.

        Returns
        -------
        Tensor of shape (targets, ...)

        Raises
        ------
        InvalidProblemError
            If a shape does not match the graph, or `reduce` is unknown. On the CPU, also if a node
            is out of range. On a GPU that fails a device assertion.
        """
        name = parse_reduction(reduce, "propagate: reduce")
        if isinstance(x, Tensor) and x.shape[:1] != self._size[:1]:
            raise InvalidProblemError(
                f"propagate: x has shape {tuple(x.shape)}; it must have one row for each of "
                f"{self._size[0]} sources"
            )
        if edge_weight is None:
            return self._reduce_unweighted(x, name, can_cache())
        return self._reduce(x, name, self._sorted_weights(edge_weight, "propagate: edge_weight"))

    def _cached(self, build: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """Return `build(self, *arguments)`, from the cache if possible. `can_cache()` is true."""
        if self._cache is None:
            return build(self, *arguments)
        key = build, arguments, stream_of(self._by_target)  # Another stream would not wait for it.
        found: Derived | None = self._cache.get(key)
        if found is None:
            if len(self._cache) >= _MAX_CACHED:
                self._cache.clear()
            with torch.inference_mode(False):  # Training may follow.
                found = self._cache[key] = build(self, *arguments)
        return found

    def _given_sources(self) -> Tensor:
        """Return the sources in the order of `edge_index`."""
        sources: Tensor = self._by_source._array[0]
        return torch.zeros_like(sources).index_put((self._order,), sources)

    def _edge_index(self) -> Tensor:
        return torch.stack([self._given_sources().long(), self._given_targets.long()])

    def _with_loops(self, loops: int) -> "Graph":
        """Return this graph with new self-loops, as `_of` describes them."""
        if self._extremes:  # Only these still hold the endpoints that an error should name.
            self._checked_targets()
        return Graph._of(self._given_sources(), self._given_targets, self._size, loops, True)

    def _sorted_weights(self, edge_weight: Tensor, argument: str) -> Tensor:
        if as_tensor(edge_weight, argument).shape[:1] != self._order.shape:
            raise InvalidProblemError(
                f"{argument} has shape {tuple(edge_weight.shape)}; it must have one "
                f"entry for each of {len(self._order)} edges"
            )
        return edge_weight.index_select(0, self._order)

    def _checked_targets(self) -> Tensor:
        """Return the sorted targets, after checking that every endpoint is in range."""
        if self._is_checked:
            return self._targets
        # Grouping puts the ids that are out of range last. An exported graph may have no last edge.
        last = slice(None if torch.compiler.is_exporting() else -1, None)
        ends = self._extremes or (self._by_source._array[1, last], self._targets[last])
        sources = check_bounds(ends[0], "edge_index", self._size[0])
        targets = check_bounds(ends[1], "edge_index", self._size[1])
        if can_cache():
            self._is_checked = True
            return self._targets
        # This changes no target. It uses both results so that a compiler cannot delete the checks.
        return self._targets.maximum(-torch.minimum(sources, targets).any().int())

    def _reduce(self, x: Tensor, name: str, weights: Tensor | None) -> Tensor:
        dtype = as_tensor(x, "propagate: x").dtype
        arguments = x, self._checked_targets(), self._size[1]
        if weights is not None and name == "mean":
            out: Tensor = _mean_by_count(*arguments, self._by_source, weights)
            return out
        if weights is not None and not dtype.is_floating_point:
            dtype = torch.promote_types(dtype, weights.dtype)  # PyG's messages have this dtype.
        return reduce_as(dtype, name, *arguments, rows=self._by_source, weights=weights)

    def _reduce_unweighted(self, x: Tensor, name: Any, cacheable: bool) -> Tensor:
        """Propagate without weights. `cacheable` is the result of `can_cache()`."""
        # Matrices speed up the gradient. An uncached graph also builds them to check its edges.
        wanted = cacheable and name in ("sum", "mean") and self._can_multiply(x)
        if wanted and (self._cache is None or needs_grad(x)):
            return self._multiply(x, name)
        return self._reduce(x, name, None)

    def _can_multiply(self, x: Tensor) -> bool:
        """Return whether `_multiply` accepts `x`, provided that `can_cache()` is true."""
        return (
            type(x) in _PLAIN
            and x.is_floating_point()
            and internals.forward_ad_level() < 0
            and not current_options().check_indices
        )

    def _multiply(self, x: Tensor, op: Propagation, loops: bool = False) -> Tensor:
        """Multiply `x`, which has a row for each source, by the matrix that `Adjacency` builds."""
        matrices = self._cached(Graph._matrices, op, x.dtype is torch.float64, loops)
        out: Tensor = product(x, matrices) if needs_grad(x) else multiply(x, *matrices[0])
        return out

    def _matrices(self, op: Propagation, is_double: bool, loops: bool) -> tuple[Matrix, Matrix]:
        """Return the matrix and its transpose. A GPU checks the edges as it writes them."""
        targets = self._checked_targets() if is_on_host(self._by_target) else self._targets
        sources, (num_sources, num_targets) = self._by_source._array, self._size
        parts = adjacency(targets, sources, op, num_sources, num_targets, is_double, loops)
        transpose = Matrix("sum", num_sources, *parts[:3])
        if op == "gcn":
            return Matrix("sum", num_targets, *parts[3:]), transpose
        return Matrix(op, num_targets, targets, sources), transpose

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the edges and the size, so that every release can open the file."""
        return Graph, (self._edge_index(), self._size)

    def __setstate__(self, state: Any) -> None:
        """Refuse any stored state, because the kernels trust the sorted arrays."""
        raise UnsupportedError("Graph: a stored one holds only its edges and its size")

    def __repr__(self) -> str:
        return f"<Graph of {len(self._order)} edges from {self._size[0]} to {self._size[1]} nodes>"


pytrees.declare(pytrees.Node(Graph, "shoal.compat.pyg.Graph", Graph._split, Graph._join))


@public
def _mean_by_count(x: Tensor, targets: Tensor, size: int, sources: Any, weights: Tensor) -> Any:
    """Divide by the number of edges as PyG does, and not by the sum of the weights."""
    return reduce("mean", x, ("sorted", targets), size, sources, weights, by_count=True)


def as_tensor(value: object, argument: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise UnsupportedError(f"{argument} is a {type(value).__name__}; it must be a tensor")
    return value


def endpoints(edge_index: Any) -> tuple[Tensor, Tensor]:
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


def directed_endpoints(
    edge_index: Tensor, size: Size, reverse: bool, cacheable: bool
) -> tuple[Tensor, Tensor]:
    """Return a layer's sources and targets. `cacheable` is the result of `can_cache()`."""
    if cacheable and current_options().check_indices:  # An error names the edge as it was given.
        check_endpoints(edge_index, size[::-1] if reverse else size)
    first, second = endpoints(edge_index)
    return (second, first) if reverse else (first, second)


def check_endpoints(edge_index: Tensor, size: Size) -> None:
    """Check edges for `check_indices`, before sorting and clamping hide which one is wrong."""
    for row, ends in enumerate(endpoints(edge_index)):
        with prefix_errors("Graph"):
            check_range(ADAPTER, ends, f"edge_index[{row}]", size[row] - 1)


def _parse_pair(size: Any) -> Size:
    pair = size if isinstance(size, (tuple, list)) else (size, size)
    if len(pair) != 2:
        raise InvalidProblemError(f"Graph: size is {size}; it must be one number or two")
    return parse_size(pair[0], "Graph: size"), parse_size(pair[1], "Graph: size")


def needs_grad(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def is_on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def stream_of(tensor: Tensor) -> int:
    """Return the handle of the current stream on the tensor's device."""
    return ADAPTER.stream_getter(ADAPTER.device(tensor))()


def can_cache() -> bool:
    """Return whether tensors may be reused between calls: nothing is tracing or capturing."""
    return not (
        torch.compiler.is_compiling()
        or internals.are_transforms_active()
        or internals.is_jit_tracing()
        or internals.num_dispatch_modes()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )
