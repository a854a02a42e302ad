"""Problems for the 20 segment plans."""

from itertools import product

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.segment import inputs
from tests.cases.segment.reference import OPS, operation


def sample(op, order, backward, pattern, dtype="float32", ids="int64", width=4, tags="", **options):
    function = operation(op, order)

    def build(rng):
        rows, longest, segments = inputs.segments(rng, pattern, order, ids)
        data = inputs.values(rng, op, (rows, width), dtype, longest)
        if options.get("skip_nan"):
            data[rng.random(data.shape) < 0.3] = float("nan")
        output = function.reference(data, dtype=dtype, **segments, **options)
        sizes = {"num_inputs": rows, "embedding_dim": width, "num_segments": len(output), **options}
        given = {"segment_ids": segments["segment_ids"]}
        if not backward or op not in ("sum", "mean"):
            given["input"] = data
        if not backward:
            return PlanProblem(sizes, given, {"output": output})
        if op == "prod":
            given["output"] = output
        given["d_output"] = inputs.values(rng, "sum", output.shape, dtype)
        gradient = function.derivatives["data"].vjp(given["d_output"], data, **segments)
        return PlanProblem(sizes, given, {"d_input": gradient.astype(dtype)})

    kernel = function.name + "_backward" * backward
    name, label = kernel.title().replace("_", ""), f"{pattern}-{dtype}-{ids}-Nx{width}"
    label += "".join(f"-{key}={value}" for key, value in options.items())
    return PlanSample(
        name, label, dtype, build, "segment", kernel, function.ulps, tuple(tags.split())
    )


KINDS = list(product(OPS, ("sorted", "unsorted"), (False, True)))
PATTERNS = ("wild", "gaps", "no_rows", "all_dropped", "no_segments")

PLAN_SAMPLES = [
    *(sample(*kind, "skew", tags="typical streams") for kind in KINDS),
    *(sample(*kind, "even", tags="refusals") for kind in KINDS),
    *(sample(*kind, pattern) for kind in KINDS for pattern in PATTERNS),
    *(sample("mean", order, False, "skew", width=40) for order in ("sorted", "unsorted")),
    sample("sum", "sorted", False, "even", width=0),
    sample("mean", "unsorted", False, "wild", skip_nan=True),
    sample("max", "sorted", False, "wild", skip_nan=True, fill_value=7),
    sample("sum", "sorted", False, "wild", "float16", "int32", 64, "typical"),
    sample("mean", "unsorted", False, "wild", "float16", "int32", 33, "typical"),
    sample("mean", "unsorted", True, "wild", "float16", "int32", 33),
    sample("sum", "unsorted", False, "wild", "bfloat16", "int32", 64, "typical"),
    sample("sum", "unsorted", False, "wild", "int64", "int32"),
    sample("max", "unsorted", False, "wild", "bool", "int32", 3),
]
