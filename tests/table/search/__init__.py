"""The rows of the table for `searchsorted`."""

from tests.table.search.answers import ANSWERS as ANSWERS
from tests.table.search.failures import FAILURES as FAILURES
from tests.table.search.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.table.search.reference import OPERATIONS as OPERATIONS
from tests.table.search.samples import SAMPLES as SAMPLES
