"""The rows of the table for `histogram`, `histogramdd` and `bincount`."""

from tests.table.histogram.answers import ANSWERS as ANSWERS
from tests.table.histogram.failures import FAILURES as FAILURES
from tests.table.histogram.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.table.histogram.reference import OPERATIONS as OPERATIONS
from tests.table.histogram.samples import SAMPLES as SAMPLES
