"""Folds a `vmap` of `Unique` into two calls.

The first ranks the values of the whole batch. The second finds the distinct pairs of a slice's
number and a rank, which come out slice by slice.
"""

from math import prod

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import INT64
from shoal._core.primitive import Batch, Caller, Primitive
from shoal._ops.indexing.op import TAKE, Take
from shoal._ops.linear import cast_to, dtype_of, merge_items
from shoal._ops.unique.op import UNIQUE, Unique


def _fold(call: Caller, primitive: Primitive, params: Unique, batch: Batch) -> Arrays | None:
    (x,), xp, size = batch.inputs, call.xp, batch.size
    specs = primitive.infer(params, Spec(tuple(x.shape[1:]), dtype_of(x)))
    x = x if params.rows else x.reshape(size, prod(x.shape[1:]))
    length, total = x.shape[1], size * x.shape[1]
    plain = Unique(params.consecutive, False, total, INT64, inverse=True)
    ranking = plain._replace(rows=params.rows, size=1, equal_nan=params.equal_nan)
    ranks, numbers = call(primitive, ranking, merge_items(x))[2], call.arange(size, x)[:, None]
    pairs = merge_items(numbers * total + ranks.reshape(size, length))
    *_, inverse, counts, first = call(primitive, plain._replace(counts=True, first=True), pairs)

    inverse = inverse.reshape(size, length)
    if length:
        start = xp.amin(inverse, 1)[:, None]
        counter = xp.amax(inverse, 1)[:, None] + 1 - start
    else:
        start = counter = 0 * numbers
    places = call.arange(params.size, x)
    is_used = places < counter
    places = merge_items(xp.where(is_used, start + places, -1))

    def own(results: Array) -> Array:
        return call(TAKE, Take(), results, places)[0].reshape(size, params.size)

    first = xp.where(is_used, own(first) - numbers * length, length)
    found = {"counter": counter, "inverse": inverse - start, "first": first}
    found["values"] = call(TAKE, Take(params.fill), x, first)[0]
    if params.counts:
        found["counts"] = own(counts)
    return [
        cast_to(call, found[name], spec.dtype).reshape(size, *spec.shape)
        for name, spec in zip(params.outputs, specs, strict=True)
    ]


UNIQUE.fold = _fold
