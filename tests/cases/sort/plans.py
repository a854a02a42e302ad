"""Problems for the plans that sort and select, and for their backward plans."""

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.sort.inputs import keys
from tests.cases.sort.reference import KTHVALUE, SORT, TOPK
from tests.cases.sort.samples import LONG, MIDDLE, SHORT

FORWARD = {"sort": SORT, "msort": SORT, "argsort": SORT, "topk": TOPK, "kthvalue": KTHVALUE}
BACKWARD = [f"{op}_backward" for op in FORWARD if op != "argsort"]
OPS = [*FORWARD, *BACKWARD]


def sample(op, kind, shape, dtype="float32", tags="", ids="int32", k=5, **switches):
    """`ids` is the type of the indices that a backward plan reads."""
    function = FORWARD[op.removesuffix("_backward")]
    options = switches | ({} if function is SORT else {"k": k})

    def build(rng):
        x, sizes = keys(rng, kind, shape, dtype), {"batch": shape[0], "row_len": shape[1]} | options
        values, indices = results = function.reference(x, index_dtype="int32", **options)
        if function is KTHVALUE:
            values, indices = (result[:, None] for result in results)
        if op in FORWARD:
            outputs = {} if op == "argsort" else {"values": values}
            return PlanProblem(sizes, {"input": x}, outputs | {"indices": indices})
        dy = keys(rng, "distinct", values.shape, dtype)
        dx = function.derivatives["x"].vjp(dy.reshape(results[0].shape), x, **options).astype(dtype)
        return PlanProblem(sizes, {"dy": dy, "indices": indices.astype(ids)}, {"dx": dx})

    words = [kind, dtype, ids, "x".join(map(str, shape)), *(f"{a}={b}" for a, b in options.items())]
    name, tags = op.title().replace("_", ""), tuple(tags.split())
    return PlanSample(name, "-".join(words), dtype, build, "sort", op, tags=tags, keeps_bits=True)


PLAN_SAMPLES = [
    *(sample(op, "mixed", (9, SHORT), tags="typical streams") for op in OPS),
    *(sample(op, "ties", (4, SHORT), tags="refusals") for op in OPS),
    *(sample(op, "ties", (0, SHORT)) for op in OPS),
    *(sample(op, "ties", (3, 0), k=0) for op in OPS if "kthvalue" not in op),
    *(sample(op, "ties", (3, SHORT), k=0) for op in OPS if "topk" in op),
    *(sample(op, "ties", (3, SHORT), k=SHORT) for op in OPS if "sort" not in op),
    *(sample(op, "mixed", (9, SHORT), descending=True) for op in FORWARD if "sort" in op),
    sample("topk", "mixed", (9, SHORT), largest=False),
    *(sample(op, "ties", (2, MIDDLE), ids="int64", k=100) for op in BACKWARD),
    *(sample(op, "mixed", (1, LONG), tags="streams", k=50) for op in ("sort", "topk", "kthvalue")),
    sample("argsort", "mixed", (1, LONG), tags="typical"),
    sample("sort", "mixed", (9, SHORT), "bfloat16", "typical"),
    sample("topk", "mixed", (9, SHORT), "int64"),
    sample("topk_backward", "ties", (9, SHORT), "float16", "typical"),
]
