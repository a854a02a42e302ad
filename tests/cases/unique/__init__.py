"""The rows of the table for `unique` and `unique_consecutive`."""

from tests.cases.unique.answers import ANSWERS as ANSWERS
from tests.cases.unique.failures import FAILURES as FAILURES
from tests.cases.unique.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.unique.problems import PROBLEMS as PROBLEMS
from tests.cases.unique.reference import OPERATIONS as OPERATIONS
from tests.cases.unique.samples import SAMPLES as SAMPLES
