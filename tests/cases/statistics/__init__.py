"""The rows of the table for the softmax, logsumexp and variance of segments."""

from tests.cases.statistics.answers import ANSWERS as ANSWERS
from tests.cases.statistics.failures import FAILURES as FAILURES
from tests.cases.statistics.reference import OPERATIONS as OPERATIONS
from tests.cases.statistics.samples import SAMPLES as SAMPLES
