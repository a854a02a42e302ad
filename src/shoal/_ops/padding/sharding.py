"""The sharding rules of padding. The columns stay sharded, and the rows are gathered."""

from shoal._core.sharding import Rule, rule_of
from shoal._ops.padding.op import PAD, UNPAD


@rule_of(PAD)
def _pad_rule(*_: object) -> Rule:
    return Rule([(None, ...)], [(None, None, ...)])


@rule_of(UNPAD)
def _unpad_rule(*_: object) -> Rule:
    return Rule([(None, None, ...)], [(None, ...)])
