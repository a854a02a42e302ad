"""Reductions by an index in any order."""

from torch import Tensor

from shoal.compat.torch_scatter._operator import _call, _pair


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the elements of `src` that have the same index along `dim`.

    An empty group gives 0, or 1 for "mul". `scatter_min` and `scatter_max` also give the first
    position of each value along `dim`, which is `src.size(dim)` if no element of `src` won.

    Args:
        index: The group of each element. With one axis it lies along `dim`; otherwise it gains
            trailing axes. It is then broadcast to `src`. An index out of range is an error.
        out: Combined with the result in place, and returned. A mean is (old + sum) / count.
        dim_size: The number of groups, unless `out` gives it. If omitted it is the greatest index
            plus one, and reading that synchronises.
        reduce: "sum", "add", "mul", "mean", "min" or "max".
    """
    return _call("scatter", src, index, out, dim_size, dim, reduce=reduce)[0]


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Sum each group. See `scatter`."""
    return _call("scatter_sum", src, index, out, dim_size, dim)[0]


def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Another name for `scatter_sum`."""
    return _call("scatter_add", src, index, out, dim_size, dim)[0]


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Multiply each group; 1 if it is empty. See `scatter`."""
    return _call("scatter_mul", src, index, out, dim_size, dim)[0]


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Average each group, rounding integers down. See `scatter`."""
    return _call("scatter_mean", src, index, out, dim_size, dim)[0]


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The least value of each group, and its position. See `scatter`."""
    return _pair(_call("scatter_min", src, index, out, dim_size, dim))


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The greatest value of each group, and its position. See `scatter`."""
    return _pair(_call("scatter_max", src, index, out, dim_size, dim))
