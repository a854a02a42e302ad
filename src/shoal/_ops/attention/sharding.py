"""The sharding rules of attention. The heads stay sharded, and nodes and edges are gathered."""

from shoal._core.arrays import Spec
from shoal._core.sharding import WHOLE, Labels, Rule, rule_of
from shoal._ops.attention.op import ATTEND, ATTEND_VJP, Attend, AttendVjp, Score

_EDGES, _SOURCES, _TARGETS = (None, ...), (None, ..., None), (WHOLE, ..., None)


def _operand_labels(score: Score) -> list[Labels]:
    query, key = ((WHOLE, ...), (None, ...)) if score == "additive" else (_TARGETS, _SOURCES)
    return [query, key, _SOURCES, (), (), _EDGES, _SOURCES, _EDGES]


@rule_of(ATTEND)
def _attend_rule(params: Attend, *_: Spec | None) -> Rule:
    return Rule(_operand_labels(params.score), [_TARGETS] * 2)


@rule_of(ATTEND_VJP)
def _vjp_rule(params: AttendVjp, _: Spec, *specs: Spec | None) -> Rule:
    operands = _operand_labels(params.score)
    outputs = [operands[at] for at in params.positions(specs[2], specs[6])]
    return Rule([_TARGETS, *operands, _TARGETS, _TARGETS], outputs)
