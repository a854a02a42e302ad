"""The rows of the table for `segment_attention`."""

from tests.cases.attention.answers import ANSWERS as ANSWERS
from tests.cases.attention.failures import FAILURES as FAILURES
from tests.cases.attention.problems import PROBLEMS as PROBLEMS
from tests.cases.attention.reference import OPERATIONS as OPERATIONS
from tests.cases.attention.samples import SAMPLES as SAMPLES
