"""The rows of the table for `gather`, `scatter_add` and `scatter_reduce`."""

from tests.cases.scatter.answers import ANSWERS as ANSWERS
from tests.cases.scatter.failures import FAILURES as FAILURES
from tests.cases.scatter.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.scatter.reference import OPERATIONS as OPERATIONS
from tests.cases.scatter.samples import SAMPLES as SAMPLES
