"""The sharding rule of a search. The queries stay sharded, and each sequence is gathered."""

from shoal._core.sharding import Rule, rule_of
from shoal._ops.search.op import SEARCH


@rule_of(SEARCH)
def _rule(*_: object) -> Rule:
    return Rule([(..., None), (...,), (..., None)], [(...,)])
