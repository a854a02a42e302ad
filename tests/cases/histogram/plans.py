"""Problems for the plans that count."""

from tests.cases.histogram.samples import LONG, ids, line, points
from tests.cases.records import PlanProblem, PlanSample
from tests.support.checks import as_tuple

_SIZES = {
    "histogram": lambda bins, range: {"num_bins": bins, "lo": range[0], "hi": range[1]},
    "histogramdd": lambda bins, range: {"ndim": len(bins), "bins": bins, "ranges": range},
    "bincount": lambda length: {"num_bins": length},
}


def planned(sample, tags=""):
    """The plan's form of a function's sample."""
    op = sample.operation.name

    def build(rng):
        arguments = sample.build(rng)
        counts = as_tuple(sample.operation.reference(**arguments))[0].astype("int32").ravel()
        input = arguments.pop(next(iter(arguments)))
        sizes = {"numel": len(input)} | _SIZES[op](**arguments)
        return PlanProblem(sizes, {"input": input}, {"output": counts})

    options = {"tags": tuple(tags.split()), "keeps_bits": True}
    return PlanSample(op.title(), sample.label, sample.dtype, build, "histogram", op, **options)


PLAN_SAMPLES = [
    planned(line("sevenths"), "typical"),
    planned(line("many", (LONG,)), "typical streams"),
    planned(line("tenths", (0,))),
    planned(line("times", dtype="int64")),
    planned(points("tenths sevenths"), "typical refusals streams"),
    planned(points("sevenths")),
    planned(ids(999, LONG, "int32", "wild", length=1000), "typical refusals streams"),
    planned(ids(99, spread="wild", length=0)),
]
