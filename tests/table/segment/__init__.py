"""The segment reductions' rows of the table."""

from tests.table.segment.answers import ANSWERS as ANSWERS
from tests.table.segment.failures import FAILURES as FAILURES
from tests.table.segment.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.table.segment.reference import OPERATIONS as OPERATIONS
from tests.table.segment.samples import SAMPLES as SAMPLES
