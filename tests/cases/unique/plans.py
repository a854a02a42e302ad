"""Problems for the plans that find distinct elements."""

import numpy as np

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.sort.inputs import keys
from tests.cases.sort.samples import LONG, MIDDLE, SHORT
from tests.cases.unique.reference import OPERATIONS


def samples(kind, numel, size, dtype="float32", tags=""):
    for function in OPERATIONS:

        def build(rng, reference=function.reference):
            x = keys(rng, kind, (numel,), dtype)
            values, counts = reference(x, return_counts=True, size=size, index_dtype="int32")
            counter = np.array([len(reference(x))], "int32")
            outputs = {"values": values, "counts": counts, "counter": counter}
            return PlanProblem({"numel": numel, "max_unique": size}, {"input": x}, outputs)

        name, label = function.name.title().replace("_", ""), f"{kind}-{dtype}-{numel}-into-{size}"
        options = {"tags": tuple(tags.split()), "keeps_bits": True}
        yield PlanSample(name, label, dtype, build, "unique", function.name, **options)


PLAN_SAMPLES = [
    *samples("specials", MIDDLE, MIDDLE, tags="typical streams"),
    *samples("ties", SHORT, 20, tags="refusals"),
    *(row for size in (0, 1, SHORT, 500) for row in samples("distinct", SHORT, size)),
    *samples("constant", MIDDLE, 4),
    *samples("mixed", LONG, 1000, tags="streams"),
    *samples("ties", 0, 0),
    *samples("ties", 0, 3),
    *samples("specials", SHORT, 20, "int64", "typical"),
]
