"""The rows of the table for the softmax, logsumexp and variance of segments."""

from tests.table.statistics.answers import ANSWERS as ANSWERS
from tests.table.statistics.failures import FAILURES as FAILURES
from tests.table.statistics.reference import OPERATIONS as OPERATIONS
from tests.table.statistics.samples import SAMPLES as SAMPLES

PLAN_SAMPLES = []
