"""The sharding rules of histograms. Each device counts its own samples, and those are added."""

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.sharding import ROWS, Labels, Rule, Shards, rule_of
from shoal._ops.combining import add
from shoal._ops.histogram.op import CHECK_EDGES, DIGITIZE, HISTOGRAM, LOCATE, Histogram


def _input_labels(params: Histogram, specs: tuple[Spec | None, ...]) -> list[Labels]:
    samples, edges, _ = params.split(specs)
    sample = (..., ROWS, None) if params.packed else (..., ROWS)
    weights = (..., ROWS, None) if params.is_complex else (..., ROWS)
    return [*[sample] * len(samples), *[()] * len(edges), weights]


def _count(shards: Shards, params: Histogram, *inputs: Array) -> Arrays:
    sums, *maximum = shards.call(HISTOGRAM, params, *inputs)
    return [add(shards, sums, ROWS), *(shards.all_reduce(each, "max", ROWS) for each in maximum)]


@rule_of(HISTOGRAM)
def _histogram_rule(params: Histogram, *specs: Spec | None) -> Rule:
    sums = (..., None, None) if params.channels > 1 else (..., None)
    return Rule(_input_labels(params, specs), [sums, (...,)], _count)


@rule_of(LOCATE)
def _locate_rule(params: Histogram, *specs: Spec | None) -> Rule:
    return Rule(_input_labels(params, specs), [(..., ROWS)])


@rule_of(CHECK_EDGES)
def _edges_rule(*_: object) -> Rule:
    return Rule([(..., None)], [(..., None)])


@rule_of(DIGITIZE)
def _digitize_rule(*_: object) -> Rule:
    return Rule([(...,)], [(...,)])
