"""Random inputs that are generated on the device, and the labels used in workload names."""

import torch

K, M = 2**10, 2**20
# The distribution "few" has this many distinct values.
_FEW_VALUES = 100
_DTYPE_LABELS = {"float32": "f32", "float64": "f64", "bfloat16": "bf16"}


def size_label(size: int) -> str:
    """Return a short form of a size, such as "4M" for 4 * 2**20."""
    unit, letter = next(u for u in [(M, "M"), (K, "K"), (1, "")] if size % u[0] == 0)
    return f"{size // unit}{letter}"


def middling_size(size: int) -> int:
    """Return an odd size, about 1/44 of `size`. Launches count there, and no tile divides it."""
    return size // 44 | 1


def dtype_label(dtype: str) -> str:
    return _DTYPE_LABELS.get(dtype, dtype)


def join_labels(*parts: str) -> str:
    """Join the labels that are not empty into a workload name."""
    return " ".join(filter(None, parts))


def optional_dtype_label(dtype: str) -> str:
    """Return a label for any dtype but float32, which names leave out."""
    return {"float32": "", "bfloat16": "bf16"}.get(dtype, dtype)


def zipf(labels: torch.Tensor, count: int) -> torch.Tensor:
    """Draw `count` labels by Zipf's law with exponent 1. The first label is the most frequent."""
    ranks = torch.arange(1, len(labels) + 1, dtype=torch.float64, device=labels.device)
    cumulative = ranks.reciprocal().cumsum(0)
    draws = torch.rand(count, dtype=torch.float64, device=labels.device) * cumulative[-1]
    return labels[torch.searchsorted(cumulative[:-1], draws)]


def segment_ids(distribution: str, count: int, segments: int, device: str) -> torch.Tensor:
    """Return `count` unsorted int64 segment ids.

    The distribution is "uniform", "zipf", "all-in-one" (every id is the same), "one-each" (a
    permutation of the segments) or "mostly-empty" (uniform over one segment in a hundred).
    """
    if distribution == "uniform":
        return torch.randint(segments, (count,), device=device)
    labels = torch.randperm(segments, device=device)
    if distribution == "one-each":
        return labels
    if distribution == "all-in-one":
        return labels[:1].repeat(count)
    if distribution == "mostly-empty":
        return labels[torch.randint(max(segments // 100, 1), (count,), device=device)]
    return zipf(labels, count)


def offsets_of(ids: torch.Tensor, segments: int) -> torch.Tensor:
    """Return the int32 CSR offsets that the segments have once the ids are sorted."""
    counts = torch.bincount(ids, minlength=segments)
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)]).int()


def keys(distribution: str, shape: tuple[int, ...], dtype: str, device: str) -> torch.Tensor:
    """Return keys to sort or search.

    The distribution is "random", "presorted" or "reversed" along the last axis, "few" (few distinct
    values) or "constant". Random floats are standard normal. Random integers are uniform from 0 up
    to the limit of the dtype, and below 2^62.
    """
    kind = getattr(torch, dtype)
    if distribution == "constant":
        return torch.ones(shape, dtype=kind, device=device)
    if distribution == "few":
        return torch.randint(_FEW_VALUES, shape, dtype=kind, device=device)
    if kind.is_floating_point:
        x = torch.randn(shape, dtype=kind, device=device)
    else:
        x = torch.randint(min(torch.iinfo(kind).max + 1, 2**62), shape, dtype=kind, device=device)
    if distribution == "random":
        return x
    return x.sort(descending={"presorted": False, "reversed": True}[distribution]).values
