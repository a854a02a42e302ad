"""Problems for the eight scan plans."""

from itertools import product

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.scan.reference import SCANS
from tests.cases.segment import inputs


def sample(op, backward, pattern, order="unsorted", dtype="float32", tags="", **switches):
    function = SCANS[op]

    def build(rng):
        rows, longest, segments = inputs.segments(rng, pattern, order, "int64")
        data = inputs.values(rng, op, (rows, 4), dtype, longest)
        if switches.get("skip_nan"):
            data[rng.random(data.shape) < 0.3] = float("nan")
        sizes = {"num_inputs": rows, "embedding_dim": 4, "num_segments": segments["num_segments"]}
        given, options = {"segment_ids": segments["segment_ids"]}, segments | switches
        if not backward or op != "sum":
            given["input"] = data
        if backward:
            given["d_output"] = abs(inputs.values(rng, "sum", data.shape, dtype))
            gradient = function.derivatives["data"].vjp(given["d_output"], data, **options)
            outputs = {"d_input": gradient.astype(dtype)}
        else:
            outputs = {"output": function.reference(data, dtype=dtype, **options)}
        return PlanProblem(sizes | switches, given, outputs)

    kernel = function.name + "_backward" * backward
    name, label = kernel.title().replace("_", ""), "-".join([pattern, order, dtype, *switches])
    tags = tuple(tags.split())
    return PlanSample(name, label, dtype, build, "scan", kernel, function.ulps, tags, floor=64)


KINDS = list(product(SCANS, (False, True)))

PLAN_SAMPLES = [
    *(sample(*kind, "wild", tags="typical streams", reverse=True) for kind in KINDS),
    *(sample(*kind, "even", "sorted", tags="refusals", exclusive=True) for kind in KINDS),
    *(sample("prod", True, pattern) for pattern in ("no_rows", "all_dropped", "no_segments")),
    *(sample(*kind, "wild", skip_nan=True) for kind in (("sum", False), ("max", True))),
    sample("sum", False, "skew", "sorted"),
    sample("sum", False, "wild", dtype="int32"),
]
