"""The rows of the table for sorting and selection."""

from tests.table.sort.answers import ANSWERS as ANSWERS
from tests.table.sort.failures import FAILURES as FAILURES
from tests.table.sort.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.table.sort.reference import OPERATIONS as OPERATIONS
from tests.table.sort.samples import SAMPLES as SAMPLES
