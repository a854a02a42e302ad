"""The ragged operations, composed of torch's dense ones. There are three ways to do so:

- Sort all the rows by segment and value, and read the results from that order.
- Scan all the rows, and undo the effect of the earlier segments.
- Pad the segments to one length, and work along that axis.

Each function takes a `Layout` and then the data, which has no NaN or infinity.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

TOP_K = 10
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Layout(NamedTuple):
    """The segments, in every form that a composition may want. None of this is timed."""

    ids: Tensor
    ids32: Tensor  # These sort twice as fast.
    offsets: Tensor  # These apply to the rows once they are sorted by id.
    starts: Tensor
    lengths: Tensor
    longest: int

    @classmethod
    def of(cls, ids: Tensor, offsets: Tensor) -> "Layout":
        offsets = offsets.long()
        lengths = offsets.diff()
        return cls(ids.long(), ids.int(), offsets, offsets[:-1], lengths, int(lengths.max()))

    def mask(self, places: int) -> Tensor:
        """Return whether each segment fills each of its first places."""
        return torch.arange(places, device=self.ids.device) < self.lengths[:, None]


def _per_row(index: Tensor, x: Tensor) -> Tensor:
    """Return a view of `index` that broadcasts along the columns of `x`."""
    return index[..., None] if x.ndim > 1 else index


def _arange(x: Tensor) -> Tensor:
    return torch.arange(len(x), device=x.device)


# By a sort of all the rows


# It takes `descending`, and returns the rows of each column in the order of segment and value.
Argsort = Callable[[Layout, Tensor, bool], Tensor]


def _flip_negatives(bits: Tensor) -> Tensor:
    """Map the bits of float32 values to int32 keys in the same order, or back."""
    return (bits >> 31).bitwise_and_(0x7FFFFFFF).bitwise_xor_(bits)


def _packed_keys(layout: Layout, x: Tensor, descending: bool = False) -> Tensor:
    keys = _flip_negatives(x.detach().view(torch.int32))
    return torch.add(~keys if descending else keys, _per_row(layout.ids, x), alpha=2**32)


def packed_argsort(layout: Layout, x: Tensor, descending: bool) -> Tensor:
    return _packed_keys(layout, x, descending).argsort(dim=0, stable=True)


def argsort_twice(layout: Layout, x: Tensor, descending: bool) -> Tensor:
    by_value = x.detach().argsort(dim=0, descending=descending, stable=True)
    return by_value.gather(0, layout.ids32[by_value].argsort(dim=0, stable=True))


def sort(argsort: Argsort, layout: Layout, x: Tensor) -> tuple[Tensor, Tensor]:
    order = argsort(layout, x, False)
    return x.gather(0, order), order


def topk(argsort: Argsort, layout: Layout, x: Tensor) -> tuple[Tensor, Tensor]:
    places = layout.starts[:, None] + torch.arange(TOP_K, device=x.device)
    rows = argsort(layout, x, True)[places.clamp_(max=len(x) - 1)]
    filled = layout.mask(TOP_K)
    return x[rows].where(filled, 0), rows.where(filled, len(x))


def rank(argsort: Argsort, layout: Layout, x: Tensor) -> Tensor:
    order = argsort(layout, x, False)
    return torch.empty_like(order).scatter_(0, order, _arange(x)).sub_(layout.starts[layout.ids])


def median(argsort: Argsort, layout: Layout, x: Tensor) -> Tensor:
    order = argsort(layout, x, False)
    return median_of_sorted(layout, x, lambda places: x.gather(0, order[places]))


def median_of_sorted(layout: Layout, x: Tensor, take: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the medians, given a function that reads the sorted values at some places."""
    upper = (layout.starts + (layout.lengths >> 1)).clamp_(max=len(x) - 1)
    lower = layout.starts + ((layout.lengths - 1) >> 1)
    return ((take(lower) + take(upper)) / 2).where(_per_row(layout.lengths > 0, x), 0)


def quantile(argsort: Argsort, layout: Layout, x: Tensor) -> Tensor:
    order = argsort(layout, x, False)
    ranks = torch.stack([q * (layout.lengths - 1).double() for q in QUANTILES])
    lower, upper = (
        x[order[(layout.starts + whole.long()).clamp_(max=len(x) - 1)]]
        for whole in (ranks.floor(), ranks.ceil())
    )
    return lower.lerp(upper, ranks.frac().to(x.dtype)).where(layout.lengths > 0, 0)


# By a scan of all the rows


def cumsum(layout: Layout, x: Tensor) -> Tensor:
    """Subtract what the earlier segments add up to. A large total costs a segment its accuracy."""
    # On a GPU, a scan along the first axis has only one thread for each column.
    totals = x.t().cumsum(-1).t() if x.is_cuda else x.cumsum(0)
    bases = totals[layout.starts - 1].where(_per_row(layout.starts > 0, x), 0)
    return totals - bases.index_select(0, layout.ids)


def cumprod(layout: Layout, x: Tensor) -> Tensor:
    """Add logarithms, which works only for positive values."""
    return cumsum(layout, x.log()).exp()


def cummax(layout: Layout, x: Tensor) -> Tensor:
    """Scan packed keys, since each segment's are greater than all the earlier ones."""
    return _flip_negatives(_packed_keys(layout, x).cummax(0).values.int()).view(x.dtype)


def first(layout: Layout, x: Tensor) -> Tensor:
    return x[layout.starts.clamp(max=len(x) - 1)].where(layout.lengths > 0, 0)


# By padding


_jagged_to_padded: Callable[..., Tensor] = torch.ops.aten._jagged_to_padded_dense_forward
_padded_to_jagged: Callable[..., Tensor] = torch.ops.aten._padded_dense_to_jagged_forward


class Padding(NamedTuple):
    pad: Callable[[Tensor, float], Tensor]  # It takes the fill value.
    unpad: Callable[[Tensor], Tensor]


def indexed_padding(layout: Layout) -> Padding:
    """Compute each row's place in the padded array, and copy by that index."""
    shape = (len(layout.starts), layout.longest)

    def split(flat: Tensor) -> Tensor:
        return flat.view(*shape, *flat.shape[1:])

    if math.prod(shape) == len(layout.ids):  # The lengths are equal, so views will do.
        return Padding(lambda x, _: split(x), lambda padded: padded.flatten(0, 1))
    shifts = _arange(layout.starts).mul_(layout.longest).sub_(layout.starts)
    places = shifts.index_select(0, layout.ids).add_(_arange(layout.ids))

    def pad(x: Tensor, fill: float) -> Tensor:
        flat = x.new_full((math.prod(shape), *x.shape[1:]), fill)
        return split(flat.index_copy_(0, places, x))

    return Padding(pad, lambda padded: padded.flatten(0, 1).index_select(0, places))


def jagged_padding(layout: Layout) -> Padding:
    """Call the kernels of jagged nested tensors directly, without the cost of their subclass."""
    offsets = [layout.offsets]

    def pad(x: Tensor, fill: float) -> Tensor:
        return _jagged_to_padded(x, offsets, [layout.longest], fill)

    def unpad(padded: Tensor) -> Tensor:
        columns = padded if padded.ndim > 2 else padded[..., None]
        rows = _padded_to_jagged(columns, offsets, len(layout.ids))
        return rows if padded.ndim > 2 else rows.squeeze(1)

    return Padding(pad, unpad)


def to_padded(padding: Padding, layout: Layout, x: Tensor) -> tuple[Tensor, Tensor]:
    return padding.pad(x, 0), layout.mask(layout.longest)


def from_padded(padding: Padding, _: Layout, padded: Tensor) -> Tensor:
    return padding.unpad(padded)


def padded_sort(padding: Padding, layout: Layout, x: Tensor) -> tuple[Tensor, Tensor]:
    values, places = padding.pad(x, math.inf).sort(dim=1, stable=True)
    return padding.unpad(values), padding.unpad(places + layout.starts[:, None])


def padded_topk(padding: Padding, layout: Layout, x: Tensor) -> tuple[Tensor, Tensor]:
    padded = padding.pad(x, -math.inf)
    if layout.longest < TOP_K:
        padded = torch.nn.functional.pad(padded, (0, TOP_K - layout.longest), value=-math.inf)
    values, places = padded.topk(TOP_K)
    filled = values > -math.inf
    return values.where(filled, 0), places.add_(layout.starts[:, None]).where(filled, len(x))


def padded_median(padding: Padding, layout: Layout, x: Tensor) -> Tensor:
    """Sort the padded segments, and average the two middle values of each."""
    ordered = padding.pad(x, math.inf).sort(dim=1, stable=True).values
    middle = torch.stack([(layout.lengths - 1).clamp_(min=0), layout.lengths], 1) >> 1
    pairs = ordered.gather(1, _per_row(middle, x).expand(-1, -1, *x.shape[1:]))
    return pairs.mean(1).nan_to_num(posinf=0)


def padded_nanmedian(padding: Padding, _: Layout, x: Tensor) -> Tensor:
    """Select twice, because `nanmedian` returns the lower of the two middle values."""
    padded = padding.pad(x, math.nan)
    return ((padded.nanmedian(1).values - padded.neg().nanmedian(1).values) / 2).nan_to_num()


def padded_cumsum(padding: Padding, _: Layout, x: Tensor) -> Tensor:
    return padding.unpad(padding.pad(x, 0).cumsum(1))


def padded_cumprod(padding: Padding, _: Layout, x: Tensor) -> Tensor:
    return padding.unpad(padding.pad(x, 1).cumprod(1))


def padded_cummax(padding: Padding, _: Layout, x: Tensor) -> Tensor:
    return padding.unpad(padding.pad(x, 0).cummax(1).values)


BY_SORTING: dict[str, Callable[..., Tensor | tuple[Tensor, Tensor]]] = {
    "sort": sort,
    "topk": topk,
    "rank": rank,
    "median": median,
    "quantile": quantile,
}
BY_SCANNING = {"cumsum": cumsum, "cumprod": cumprod, "cummax": cummax}
BY_PADDING: dict[str, Callable[..., Tensor | tuple[Tensor, Tensor]]] = {
    "sort": padded_sort,
    "topk": padded_topk,
    "median": padded_median,
    "cumsum": padded_cumsum,
    "cumprod": padded_cumprod,
    "cummax": padded_cummax,
    "to_padded": to_padded,
    "from_padded": from_padded,
}
