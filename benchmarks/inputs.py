"""Random inputs that the families share, made on the device, and the words that name them."""

import torch

K, M = 2**10, 2**20
_FEW = 100  # distinct values in data of the spread "few"
_TYPE_WORDS = {"float32": "f32", "float64": "f64", "bfloat16": "bf16"}


def size_word(size: int) -> str:
    unit, letter = next(u for u in [(M, "M"), (K, "K"), (1, "")] if size % u[0] == 0)
    return f"{size // unit}{letter}"


def type_word(dtype: str) -> str:
    return _TYPE_WORDS.get(dtype, dtype)


def words(*parts: str) -> str:
    return " ".join(filter(None, parts))


def unusual_type_word(dtype: str) -> str:
    return {"float32": "", "bfloat16": "bf16"}.get(dtype, dtype)


def zipf(labels: torch.Tensor, count: int) -> torch.Tensor:
    """`count` draws from `labels`, with exponent 1: the first is the most frequent."""
    ranks = torch.arange(1, len(labels) + 1, dtype=torch.float64, device=labels.device)
    cumulative = ranks.reciprocal().cumsum(0)
    draws = torch.rand(count, dtype=torch.float64, device=labels.device) * cumulative[-1]
    return labels[torch.searchsorted(cumulative[:-1], draws)]


def segment_ids(spread: str, count: int, segments: int, device: str) -> torch.Tensor:
    """`count` int64 ids in any order, that are uniform, zipf, all-in-one or one-each."""
    if spread == "uniform":
        return torch.randint(segments, (count,), device=device)
    labels = torch.randperm(segments, device=device)
    if spread == "one-each":
        return labels
    if spread == "all-in-one":
        return labels[:1].repeat(count)
    return zipf(labels, count)


def offsets_of(ids: torch.Tensor, segments: int) -> torch.Tensor:
    """The int32 boundaries between segments, once the ids are sorted."""
    counts = torch.bincount(ids, minlength=segments)
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)]).int()


def keys(spread: str, shape: tuple[int, ...], dtype: str, device: str) -> torch.Tensor:
    """Keys that are random, presorted or reversed along the last axis, few, or constant.

    Random floats are standard normal. Random integers are uniform from 0, and below 2^62.
    """
    kind = getattr(torch, dtype)
    if spread == "constant":
        return torch.ones(shape, dtype=kind, device=device)
    if spread == "few":
        return torch.randint(_FEW, shape, dtype=kind, device=device)
    if kind.is_floating_point:
        x = torch.randn(shape, dtype=kind, device=device)
    else:
        x = torch.randint(min(torch.iinfo(kind).max + 1, 2**62), shape, dtype=kind, device=device)
    if spread == "random":
        return x
    return x.sort(descending={"presorted": False, "reversed": True}[spread]).values
