"""The rows of the table for `unique` and `unique_consecutive`."""

from tests.table.unique.answers import ANSWERS as ANSWERS
from tests.table.unique.failures import FAILURES as FAILURES
from tests.table.unique.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.table.unique.reference import OPERATIONS as OPERATIONS
from tests.table.unique.samples import SAMPLES as SAMPLES
