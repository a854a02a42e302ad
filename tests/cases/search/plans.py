"""Problems for the plan that searches."""

from tests.cases.records import PlanProblem, PlanSample
from tests.cases.search import inputs
from tests.cases.search.reference import SEARCHSORTED
from tests.cases.search.samples import LARGE


def sample(length, count, side="left", tags=""):
    def build(rng):
        given = inputs.arguments(rng, "mixed", (length,), (count,), "float32")
        output = SEARCHSORTED.reference(**given, side=side, index_dtype="int32")
        sizes = {"num_queries": count, "len_sorted": length, "right": side == "right"}
        return PlanProblem(sizes, given, {"output": output})

    label, tags = f"{count}-in-{length}-{side}", tuple(tags.split())
    return PlanSample("Searchsorted", label, "float32", build, "search", "searchsorted", tags=tags)


PLAN_SAMPLES = [
    sample(100, 333, "right", "refusals"),
    sample(LARGE, LARGE, tags="typical streams"),
    sample(0, 5),
    sample(5, 0),
]
