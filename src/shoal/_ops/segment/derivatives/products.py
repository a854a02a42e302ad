"""The derivatives of products, which never divide."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

from shoal._core.arrays import Array
from shoal._core.derivative import Derivative, LinearMap, LinearMaps
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Caller
from shoal._ops.segment.derivatives.sums import Heads, Sums
from shoal._ops.segment.op import COFACTORS, GROUP, Cofactors, Group


def cofactor_sum(sums: Sums, data: Array, first: Array = None, second: Array = None) -> LinearMap:
    """The sum over each segment of rows times the cofactors of `data`, along two tangents."""

    def cofactors(table: Array) -> Array:
        params = Cofactors(sums.order, sums.segments)
        return sums.call(COFACTORS, params, data, sums.ids, table, first, second)[0]

    return LinearMap(lambda rows: sums.reduce(rows * cofactors(None)), cofactors)


@COFACTORS.define_derivative
def of_cofactors(params: Cofactors, inputs: Sequence[Array], _: Sequence[Array]) -> Derivative:
    def maps(
        call: Caller, data: Array, ids: Array, scale: Array, first: Array, second: Array
    ) -> LinearMaps:
        def along(tangents: Callable[[Array], tuple[Array, Array]]) -> LinearMap:
            return LinearMap.symmetric(
                lambda change: call(COFACTORS, params, data, ids, scale, *tangents(change))[0]
            )

        def one_more(change: Array) -> tuple[Array, Array]:
            if second is not None:
                raise UnsupportedError("a segment product has derivatives up to the third order")
            return (change, None) if first is None else (first, change)

        sums = Sums(call, params.order, data.shape[0], params.num_segments, ids)
        return {
            0: along(one_more),
            2: cofactor_sum(sums, data, first, second).transposed,
            3: along(lambda change: (change, second)),
            4: along(lambda change: (first, change)),
        }

    return Derivative(tuple(inputs), maps)


def product_maps(sums: Sums, data: Array, weights: Array) -> LinearMaps:
    """Cofactors need stored rows, so any others are made, a few columns at a time."""
    if sums.sources is None and weights is None:
        return {0: cofactor_sum(sums, data)}
    call, plain, (ids, sources) = sums.call, sums, sums.kept_indices()
    copies = Sums.unsorted(call, sources, data.shape[0])
    if sums.sources is not None:
        plain = Sums.unsorted(call, call(GROUP, Group(sums.segments), ids)[0], sums.segments)
    heads = () if weights is None else weights.shape[1:]
    head = prod(data.shape[1 + len(heads) :])
    step = max(head * data.shape[0] // max(sums.rows, 1), 1)  # as many elements as `data` has

    def cut(array: Array) -> Iterator[Array]:
        flat = array.reshape(array.shape[0], *heads, head)
        return (flat[..., start : start + step] for start in range(0, max(head, 1), step))

    def joined(parts: Iterator[Array]) -> Array:
        flat = call.xp.concatenate(list(parts), -1)
        return flat.reshape(flat.shape[0], *data.shape[1:])

    def chained(first: Callable[[Array], LinearMap]) -> Iterator[LinearMap]:
        for part in cut(data):
            yield first(part).then(cofactor_sum(plain, copies.spread(part, weights)))

    def by_data(change: Array) -> Iterator[tuple[LinearMap, Array]]:
        return zip(chained(lambda _: copies.by_data(weights).transposed), cut(change), strict=True)

    def by_weights() -> Iterator[LinearMap]:
        return chained(lambda part: copies.spread_by_weights(part, Heads.of(weights, part.ndim)))

    return {
        0: LinearMap(
            lambda change: joined(each.apply(part) for each, part in by_data(change)),
            lambda table: joined(each.adjoint(part) for each, part in by_data(table)),
        ),
        3: LinearMap(
            lambda change: joined(each.apply(change) for each in by_weights()),
            lambda table: sum(map(lambda each, part: each.adjoint(part), by_weights(), cut(table))),
        ),
    }
