"""Samples that cover each value of each dimension. Most share a few kernel variants.

Forward mode compiles other families' kernels for each shape, so few have the tag "gradient".
`ops/test_attention.py` checks reverse mode on all of them.
"""

import numpy as np

from tests.cases.attention.reference import ATTENTION
from tests.cases.records import Sample
from tests.cases.segment import inputs

SCORES = "dot", "additive", "gatv2"
PATTERNS = inputs.PATTERNS | {
    "hub": lambda rng: [1, 20_000, 0, 3],  # on a GPU, several launches merge its carries
    "around_a_block": lambda rng: [63, 64, 65, 0, 128, 129, 1],
}


def build(
    rng,
    score,
    pattern,
    order="unsorted",
    dtype="float32",
    ids="int64",
    heads=(2,),
    dims=(4, 4),
    sources=20,
    biased=True,
    edit=None,
    **options,
):
    """`dims` are the channels of a key and of a value. Without the second, keys are values.

    With `sources=None`, each edge has its own source.
    """
    count, _, arguments = inputs.segments(rng, pattern, order, ids, PATTERNS)
    targets = len(arguments["offsets"]) - 1 if order == "offsets" else arguments.pop("num_segments")

    def floats(*shape, scale=1):
        return (rng.normal(0, scale, shape)).astype(dtype)

    row = heads if score == "additive" else (*heads, dims[0])
    keys = count if sources is None else sources
    nodes = {"query": floats(targets, *row), "key": floats(keys, *row)}
    nodes["value"] = floats(keys, *heads, dims[1]) if dims[1:] else None
    if sources is not None:
        strays = pattern == "wild" or not sources
        arguments["rows"] = rng.integers(-strays, sources + strays, count).astype(ids)
    if score == "gatv2":
        arguments["attention_vector"] = floats(*row, scale=max(dims[0], 1) ** -0.5)
    if biased:
        arguments["bias"] = floats(count, *heads)
    arguments = nodes | arguments | {"score": score} | options
    if edit:
        edit(rng, arguments)
    return arguments


def sample(score, pattern, order="unsorted", dtype="float32", tags="", **options):
    words = [f"{name}={getattr(x, '__name__', x)}".replace(" ", "") for name, x in options.items()]
    return Sample(
        ATTENTION,
        "-".join([score, pattern, order, dtype, *words]),
        dtype,
        lambda rng: build(rng, score, pattern, order, dtype, **options),
        (*tags.split(), "rounded", "saved"),
    )


def masked(rng, arguments):
    """Half of the scores are -inf, and so are all those of some targets and of long stretches."""
    bias = arguments["bias"]
    bias[rng.random(bias.shape) < 0.5] = bias[100:1500] = -np.inf


def rising(rng, arguments):
    """Every part of a long segment has a greater score than those before it."""
    bias = arguments["bias"]
    bias += (np.arange(len(bias)) / 512)[:, None].astype(bias.dtype)


def rare_specials(rng, arguments):
    """A hub has a few scores of +inf in one head, and a NaN in the other."""
    arguments["bias"][[500, 1200, 2000], 0], arguments["bias"][1300, 1] = np.inf, np.nan


def contested(rng, arguments):
    """Two targets each weigh several sources, on both sides of `leaky_relu`, and one is skipped."""
    order = np.argsort(arguments.get("segment_ids", range(7)), kind="stable")
    arguments["rows"][order] = [0, 1, 2, -1, 2, 0, 1]
    query, key = arguments["query"], arguments["key"]
    query[:], key[0], key[2] = np.tanh(query) / 2, -0.5 - abs(key[0]) / 2, 0.5 + abs(key[2]) / 2


def wide_bias(rng, arguments):
    arguments["bias"] = rng.normal(0, 1, arguments["bias"].shape).astype("float32")


def array_seed(rng, arguments):
    arguments["seed"] = np.array([2**32 - 1, 7], "uint32")


def _patterns():
    for pattern in sorted(PATTERNS.keys() - {"even", "tiny"}):
        yield sample("gatv2", pattern, "offsets" if pattern in ("wild", "gaps") else "unsorted")
    for score in SCORES:
        yield sample(score, "wild", as_groups=True, scale=0.75, negative_slope=-0.5)
        yield sample(score, "skew", "offsets", edit=masked, tags="repeatable streams")
    yield sample("dot", "skew", "offsets", edit=masked, scale=-1, tags="gradient")
    yield sample("dot", "hub", "sorted", sources=1)
    yield sample("dot", "skew", "sorted", edit=rising)
    yield sample("dot", "skew", "sorted", edit=rare_specials)
    yield sample("dot", "even", sources=0)
    yield sample("dot", "even", sources=3000)
    yield sample("dot", "wild", "offsets", sources=None)
    yield sample("dot", "skew", sources=None, biased=False)


def _shapes():
    yield sample("additive", "skew", heads=(8,), dims=(1, 8), biased=False, ids="int32")
    yield sample("additive", "wild", heads=(), dims=(1, 3))
    yield sample("dot", "wild", heads=(2, 3))
    yield sample("dot", "skew", heads=(3,), dims=(5, 70))
    yield sample("dot", "skew", dims=(4,))
    yield sample("gatv2", "skew", heads=(16,), dims=(16,), biased=False)
    yield sample("gatv2", "wild", heads=(), dims=(300,), ids="int8")
    for dims in (0, 4), (4, 0):
        yield sample("dot", "even", dims=dims)
    yield sample("dot", "even", heads=(0,))
    yield sample("dot", "skew", dtype="float16", edit=wide_bias)
    yield sample("gatv2", "skew", dtype="bfloat16", dims=(4,))


def _dropout():
    yield sample("dot", "wild", dropout=0.25, seed=2**61 + 5)
    yield sample("dot", "skew", "offsets", dropout=0.6, seed=[3, -4], tags="repeatable")
    yield sample("dot", "even", dropout=0.5, edit=array_seed, tags="gradient streams")
    yield sample("dot", "even", dropout=1, seed=0)


_TINY = {"pattern": "tiny", "dtype": "float64", "sources": 3, "heads": (), "edit": contested}
SAMPLES = [
    *_patterns(),
    *_shapes(),
    *_dropout(),
    sample("gatv2", "even", tags="gradient layouts"),
    sample("dot", **_TINY, tags="calculus", dims=(2,), dropout=0.25, seed=1),
    sample("additive", **_TINY, tags="calculus", order="offsets", dims=(1, 2), biased=False),
    sample("gatv2", **_TINY, tags="calculus", dims=(2,), biased=False),
]
