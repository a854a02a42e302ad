"""Problems for the plans that scatter and gather."""

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.scatter import inputs
from tests.cases.scatter.reference import GATHER, SCATTER_ADD


def _scatter_add(input, axis, index, updates):
    sizes = {"upd_shape": index.shape, "scatter_dim": axis, "out_dim_size": input.shape[axis]}
    out = SCATTER_ADD.reference(input, axis=axis, index=index, updates=updates)
    return PlanProblem(sizes, {"updates": updates, "index": index}, {"out": out}, {"out": input})


def _gather(input, axis, index, updates):
    sizes = {"out_shape": index.shape, "gather_dim": axis, "src_dim_size": input.shape[axis]}
    out = GATHER.reference(input, axis, index)
    return PlanProblem(sizes, {"src": input, "index": index}, {"out": out})


def samples(shapes, dtype="float32", ids="int64", tags=""):
    for op, problem in [("scatter_add", _scatter_add), ("gather", _gather)]:

        def build(rng, problem=problem):
            return problem(**inputs.arguments(rng, "add", shapes, "wild", dtype, ids))

        name, shown = op.title().replace("_", ""), shapes if isinstance(shapes, str) else "8d"
        options = {"tags": tuple(tags.split()), "keeps_bits": op == "gather"}
        yield PlanSample(name, f"{shown}-{dtype}-{ids}", dtype, build, "indexing", op, **options)


PLAN_SAMPLES = [
    *samples("middle", tags="typical refusals streams strided"),
    *samples("rows", tags="typical streams strided"),
    *samples("planes", ids="int32", tags="strided"),
    *samples("sparse", ids="int32", tags="typical strided"),
    *samples(inputs.Shapes((2, 3, 1, 2, 5, 2, 1, 2), 4, (2, 3, 1, 2, 3, 2, 1, 2)), tags="strided"),
    *samples("first", "float16", "int32", "typical"),
    *(row for name in ("last", "long_lines", "columns") for row in samples(name)),
    *(row for name in ("no_updates", "no_lines", "no_cells") for row in samples(name)),
]
