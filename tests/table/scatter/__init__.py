"""The rows of the table for `gather`, `scatter_add` and `scatter_reduce`."""

from tests.table.scatter.answers import ANSWERS as ANSWERS
from tests.table.scatter.failures import FAILURES as FAILURES
from tests.table.scatter.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.table.scatter.reference import OPERATIONS as OPERATIONS
from tests.table.scatter.samples import SAMPLES as SAMPLES
