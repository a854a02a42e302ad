"""The rows of the table for sorting and selection."""

from tests.cases.sort.answers import ANSWERS as ANSWERS
from tests.cases.sort.failures import FAILURES as FAILURES
from tests.cases.sort.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.sort.reference import OPERATIONS as OPERATIONS
from tests.cases.sort.samples import SAMPLES as SAMPLES
