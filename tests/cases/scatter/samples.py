"""Samples that cover each value of each dimension. Most share a few kernel variants."""

from itertools import product

from tests.cases.records import Sample
from tests.cases.scatter import inputs
from tests.cases.scatter.inputs import EMPTY, SHAPES, Shapes
from tests.cases.scatter.reference import BY_OP
from tests.cases.segment import inputs as segment
from tests.cases.segment.inputs import with_specials
from tests.cases.segment.reference import OPS

FIXED, ALONE = {"deterministic": True}, {"include_self": False}


def sample(op, shapes, spread="wild", dtype="float32", ids="int64", tags="", edit=None, **options):
    """`edit(rng, values)` replaces the input and the updates; `options` are passed on."""

    def build(rng):
        arguments = inputs.arguments(rng, op, shapes, spread, dtype, ids)
        for name in BY_OP[op].derivatives if edit else ():
            arguments[name] = edit(rng, arguments[name])
        return arguments | options

    name = shapes if isinstance(shapes, str) else f"{len(shapes.index)}d_axis{shapes.axis}"
    words = [op, name, spread, dtype, ids, *([edit.__name__] if edit else [])]
    words += [f"{name}={value}" for name, value in options.items()]
    tags += " saved" * (op in ("max", "min")) + " rounded" * (op in ("mean", "prod"))
    return Sample(BY_OP[op], "-".join(words), dtype, build, tuple(tags.split()))


def distinct(rng, values):
    """No ties, and one zero among the updates, which are the larger array."""
    values = segment.distinct(rng, values.shape)
    values.flat[7:8] = 0
    return values


def _shapes():
    for name in SHAPES | EMPTY:
        yield sample("gather", name, tags="gradient" * (name in EMPTY or "rows" in name))
        yield sample("add", name, tags="gradient" * (name in EMPTY))
        yield sample("add", name, "skew", **FIXED)
        yield sample("mean", name, **ALONE)
        yield sample("max", name, edit=with_specials)
    for rank in range(1, 9):
        for axis in range(rank) if rank in (4, 8) else [-rank]:
            index = (2, 3, 2, 1, 2, 2, 1, 2)[:rank]
            input = tuple(n + (at % 3 == 0) + 2 * (at == axis) for at, n in enumerate(index))
            yield from (sample(op, Shapes(input, axis, index)) for op in ("gather", "add"))


def _reductions():
    for op, name in product(OPS, ("middle", "rows")):
        yield sample(op, name, tags="gradient")
        yield sample(op, name, "skew", tags="gradient" * (name == "middle"), **FIXED, **ALONE)
        yield sample(op, name, edit=with_specials, **ALONE)
        yield sample(op, name, edit=with_specials, **FIXED)
    for op in OPS[1:]:
        yield sample(op, "smaller", "skew", tags="gradient" + " streams" * (op != "min"))
        yield sample(op, "sparse", "skew")
        yield sample(op, "no_updates", tags="gradient", **ALONE)
        yield sample(op, "no_cells", tags="gradient" * (op in ("max", "prod")))
    yield sample("max", "middle", reduce="amax")
    yield sample("min", "middle", reduce="amin")


def _types():
    for dtype, ids in [("int8", "uint8"), ("float16", "int16"), ("float64", "uint64")]:
        yield sample(
            "gather", "middle", "wild", dtype, ids, edit=with_specials if "f" in dtype else None
        )
    yield sample("gather", "middle", edit=with_specials)
    yield sample("gather", "smaller", tags="gradient")
    yield sample("gather", "rows", "wild", "bool", "int32")
    yield sample("gather", "wide_rows", "wild", "bfloat16", "int32", "gradient")
    yield sample("add", "long_lines", "skew", "float16", "int32")
    yield sample("add", "sparse", "skew", "bfloat16", "int32")
    yield sample("mean", "wide_rows", "skew", "bfloat16", "uint16")
    yield sample("add", "first", "wild", "float64", "uint32", **FIXED)
    yield sample("min", "last", "wild", "float16", "int8", edit=with_specials)
    yield sample("add", "last", "wild", "int8", "int8")
    yield sample("max", "sparse_columns", "skew", "uint8", "int16")
    yield sample("prod", "line", "wild", "int16", "uint8", **ALONE)
    yield sample("add", "rows", "wild", "uint16", "uint64")
    yield sample("min", "middle", "wild", "int32", "int32")
    yield sample("max", "line", "wild", "uint32", "uint16", **FIXED)
    yield sample("add", "sparse", "skew", "int64", "int32")
    yield sample("max", "first", "wild", "uint64", "uint64", **ALONE)
    yield sample("max", "sparse_columns", "wild", "bool", "int32")


SAMPLES = [
    *_shapes(),
    *_reductions(),
    *_types(),
    *(sample("gather", name, "uniform", tags="layouts streams") for name in ("smaller", "rows")),
    *(
        sample("add", name, "uniform", tags=tags, **options)
        for name in ("smaller", "rows")
        for tags, options in [("layouts gradient streams", {}), ("streams repeatable", FIXED)]
    ),
    sample("add", "long_lines", "uniform", tags="repeatable", **FIXED),
    *(
        sample(op, name, "wild", "float64", tags="calculus", edit=distinct, **options)
        for op, name, options in [
            ("gather", "tiny", {}),
            ("add", "tiny_rows", {}),
            ("mean", "tiny", ALONE),
            ("max", "tiny", {}),
            ("prod", "tiny", {}),
        ]
    ),
]
