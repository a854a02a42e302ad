"""Samples that cover each value of each dimension. Most share a few kernel variants."""

from itertools import product

import numpy as np

from tests.cases.segment import samples
from tests.cases.segment.inputs import UNUSUAL
from tests.cases.segment.missing import holes, one_hole
from tests.cases.segment.samples import distinct, inferred, overhanging, specials
from tests.cases.statistics.reference import BY_NAME, OPS

EXPONENTIAL = ("softmax", "log_softmax", "logsumexp")


def sample(op, *problem, tags="", **options):
    tags += " rounded" + " saved" * (op in ("softmax", "log_softmax", "std"))
    return samples.sample(op, *problem, tags=tags, among=BY_NAME, **options)


def far(rng, arguments):
    """Thousands of deviations from 0, where an exponential overflows and squares lose them all."""
    arguments["data"] += rng.choice([-8192, 8192], arguments["data"].shape[1:])


def huge(rng, arguments):
    arguments["data"] *= 2.0**100


def masked(rng, arguments):
    """Half of the elements are -inf, and so are some whole segments."""
    data = arguments["data"]
    data[rng.random(data.shape) < 0.5] = -np.inf


def rare_specials(rng, arguments):
    """So few that a long segment holds one kind in a column, far from its ends."""
    data = arguments["data"]
    for column, value in enumerate([np.inf, -np.inf, np.nan]):
        data[rng.integers(0, len(data), 4), column] = value


def _patterns():
    for pattern in UNUSUAL:
        yield sample("softmax", "sorted", pattern, tags="gradient")
        yield sample("softmax", "offsets", pattern)
        yield sample("softmax", "unsorted", pattern)
        yield sample("var", "sorted", pattern)
        yield sample("var", "unsorted", pattern, tags="gradient")
    for op, order in product(OPS, ("sorted", "deterministic")):
        streams = " streams" * (op in ("softmax", "std"))
        yield sample(op, order, "skew", tags="gradient" + streams)
        yield sample(op, order, "skew", edit=far, tags="gradient" * (order == "sorted"))
        yield sample(op, order, "skew", edit=rare_specials)
        yield sample(op, order, "even", edit=specials)
        if op in EXPONENTIAL:
            yield sample(op, order, "even", edit=huge)
            yield sample(op, order, "wild", edit=masked, tags="gradient")
            yield sample(op, order, "skew", edit=masked)
    for op in OPS:
        yield sample(op, "offsets", "even", edit=overhanging, tags="gradient")
        yield sample(op, "unsorted", "even", row=(0,), tags="gradient")
        yield sample(op, "grouped", "wild", tags="gradient repeatable", deterministic=True)
    for op, pattern in product(
        ("log_softmax", "logsumexp", "std"), ("singles", "no_rows", "no_segments")
    ):
        yield sample(op, "sorted", pattern, tags="gradient" * (pattern != "no_rows"))
    for op, correction in product(("var", "std"), (1, 3)):
        yield sample(op, "sorted", "wild", tags="gradient", correction=correction)
    for order in ("sorted", "unsorted"):
        yield sample("softmax", order, "even", edit=inferred)
        yield sample("logsumexp", order, "gaps", fill_value=-np.inf)
        yield sample("softmax", order, "skew", row=(), tags="gradient")
        yield sample("softmax", order, "skew", row=(40,), tags="gradient")


def _missing():
    for op, order in zip(OPS, ("sorted", "unsorted", "sorted", "unsorted", "sorted"), strict=True):
        yield sample(op, order, "wild", edit=holes, skip_nan=True, tags="gradient")
        yield sample(op, order, "skew", edit=holes, skip_nan=True)
        yield sample(op, order, "even", edit=specials, skip_nan=True)
    options = {"correction": 1, "fill_value": -1}
    yield sample("std", "sorted", "wild", tags="gradient", **options)
    yield sample("std", "sorted", "wild", edit=holes, skip_nan=True, tags="gradient", **options)
    for op in ("softmax", "var"):
        yield sample(op, "unsorted", "skew", row=(), edit=holes, skip_nan=True)
        yield sample(op, "sorted", "wild", "bool" if op == "softmax" else "int16", row=(2,))
    yield sample("std", "unsorted", "tiny", "int32", row=(), skip_nan=True, correction=1)
    yield sample("var", "unsorted", "skew", row=(), edit=specials)
    for op in ("std", "logsumexp"):
        options = {"tags": "calculus", "edit": one_hole, "skip_nan": True, "fill_value": 0}
        yield sample(op, "sorted", "tiny", "float64", row=(2,), **options)


SAMPLES = [
    *_missing(),
    *_patterns(),
    sample("softmax", "offsets", "skew", tags="gradient streams repeatable"),
    sample("var", "offsets", "skew", tags="gradient"),
    sample("softmax", "sorted", "even", row=(2, 2), tags="layouts"),
    sample("var", "unsorted", "even", tags="layouts"),
    sample("softmax", "sorted", "wild", row=(1, 2, 1, 1, 2, 1, 1), tags="gradient"),
    sample("var", "sorted", "wild", row=(300,)),
    sample("logsumexp", "unsorted", "skew", row=(3,)),
    sample("softmax", "sorted", "skew", "float16", "int32", (16,), tags="gradient"),
    sample("softmax", "unsorted", "skew", "bfloat16", "int32", (8,), tags="gradient"),
    sample("log_softmax", "offsets", "wild", "bfloat16", "uint16", (3,)),
    sample("logsumexp", "sorted", "skew", "float16", "int16", (33,), fill_value=0.1),
    sample("std", "unsorted", "wild", "bfloat16", "uint64", (2,)),
    sample("softmax", "sorted", "skew", "float64", row=(2,), tags="gradient"),
    sample("var", "sorted", "skew", "float64", row=(2,), edit=far),
    *(
        sample(op, order, "tiny", "float64", row=(2,), tags="calculus", edit=distinct, **options)
        for op, order, options in [
            ("softmax", "sorted", {}),
            ("log_softmax", "unsorted", {}),
            ("logsumexp", "offsets", {}),
            ("var", "sorted", {"correction": 1}),
            ("std", "sorted", {}),
        ]
    ),
]
