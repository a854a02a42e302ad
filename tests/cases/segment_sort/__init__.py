"""The rows of the table for sorting, ranking and selection inside segments."""

from tests.cases.segment_sort.answers import ANSWERS as ANSWERS
from tests.cases.segment_sort.failures import FAILURES as FAILURES
from tests.cases.segment_sort.kernels import PROBLEMS as PROBLEMS
from tests.cases.segment_sort.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.segment_sort.reference import OPERATIONS as OPERATIONS
from tests.cases.segment_sort.samples import SAMPLES as SAMPLES
