"""The sharding rule of scans. The columns stay sharded, and the rows are gathered."""

from shoal._core.sharding import WHOLE, Rule, rule_of
from shoal._ops.scan.op import RECURRENCE, SCAN


@rule_of(SCAN, RECURRENCE)
def _rule(*_: object) -> Rule:
    rows = WHOLE, ...
    return Rule([rows, (), *[rows] * 4], [rows] * 3)
