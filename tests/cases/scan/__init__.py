"""The rows of the table for the scans inside segments."""

from tests.cases.scan.answers import ANSWERS as ANSWERS
from tests.cases.scan.failures import FAILURES as FAILURES
from tests.cases.scan.plans import PLAN_SAMPLES as PLAN_SAMPLES
from tests.cases.scan.problems import PROBLEMS as PROBLEMS
from tests.cases.scan.reference import OPERATIONS as OPERATIONS
from tests.cases.scan.samples import SAMPLES as SAMPLES
