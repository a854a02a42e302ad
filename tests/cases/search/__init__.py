"""The rows of the table for `searchsorted`."""

from tests.cases.search.answers import ANSWERS as ANSWERS
from tests.cases.search.failures import FAILURES as FAILURES
from tests.cases.search.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.search.reference import OPERATIONS as OPERATIONS
from tests.cases.search.samples import SAMPLES as SAMPLES
