"""Problems for the plans that sort and select inside segments, and for their backward plans."""

from itertools import product

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.segment import inputs
from tests.cases.segment_sort.reference import SORT, TOPK
from tests.cases.segment_sort.samples import PATTERNS
from tests.cases.sort.inputs import keys

OPS = ("sort", "sort_backward", "argsort", "topk", "topk_backward")


def sample(op, pattern, kind="mixed", dtype="float32", tags="", ids="int64", width=2, **options):
    """`ids` is also the type of the indices that a backward plan reads."""
    function = TOPK if "topk" in op else SORT
    options = ({"k": 3} if function is TOPK else {}) | options

    def build(rng):
        rows, _, segments = inputs.segments(rng, pattern, "unsorted", ids, PATTERNS)
        data = keys(rng, kind, (rows, width), dtype)
        values, indices = function.reference(data, index_dtype="int32", **segments, **options)
        sizes = {"num_inputs": rows, "embedding_dim": width, **options}
        if op != "sort_backward":
            sizes["num_segments"] = segments["num_segments"]
        if not op.endswith("backward"):
            outputs = {} if op == "argsort" else {"values": values}
            given = {"input": data, "segment_ids": segments["segment_ids"]}
            return PlanProblem(sizes, given, outputs | {"indices": indices})
        dy = keys(rng, "distinct", values.shape, dtype)
        dx = function.derivatives["data"].vjp(dy, data, **segments, **options).astype(dtype)
        return PlanProblem(sizes, {"dy": dy, "indices": indices.astype(ids)}, {"dx": dx})

    words = [pattern, kind, dtype, ids, f"Nx{width}", *(f"{a}={b}" for a, b in options.items())]
    kernel, label, tags = f"segment_{op}", "-".join(words), tuple(tags.split())
    name = kernel.title().replace("_", "")
    return PlanSample(name, label, dtype, build, "segment_sort", kernel, tags=tags, keeps_bits=True)


PLAN_SAMPLES = [
    *(sample(op, "wild", tags="typical streams") for op in OPS),
    *(sample(op, "even", "ties", tags="refusals") for op in OPS),
    *(sample(*each) for each in product(OPS, ("no_rows", "all_dropped", "no_segments"))),
    *(sample(op, "wild", ids="int32") for op in OPS),
    *(sample(op, "even", width=0) for op in OPS),
    *(sample(op, "ladder", tags="streams", width=1) for op in ("sort", "topk")),
    *(sample(op, "wild", descending=True) for op in ("sort", "argsort")),
    *(sample(op, "wild", k=0) for op in ("topk", "topk_backward")),
    sample("topk", "gaps", largest=False, fill_value=-2.5),
    sample("sort", "wild", dtype="bfloat16", tags="typical"),
]
