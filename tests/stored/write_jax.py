"""Writes serialized JAX programs into the folder that is named after shoal's version.

`0.1.0/*.jax` were written with JAX 0.10.2, on a machine that has no GPU:

    python -m tests.stored.write_jax

Those files stand for what users have on disk, so they are never written again.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import shoal
from tests.support.jax_export import export, spec


def reductions(x, ids, offsets):
    size = num_segments(offsets)
    return (
        shoal.unsorted_segment_mean(x, ids, size),
        shoal.segment_sum(x, ids, size, rows=ids, weights=x[:, 0]),
        shoal.segment_max(x, offsets=offsets, return_indices=True),
        shoal.segment_prod(x, shoal.group(ids, size)),
        shoal.segment_sum(x.T, ids, size, axis=1),
    )


def statistics(x, ids, offsets):
    return (
        shoal.unsorted_segment_softmax(x, ids, num_segments(offsets)),
        shoal.segment_var(x, offsets=offsets, correction=1),
        shoal.segment_cummax(x, offsets=offsets),
    )


def attention(x, ids, offsets):
    query = x[: num_segments(offsets)]
    return shoal.segment_attention(query, x, x, ids, scale=0.5, dropout=0.25, seed=7)


def orders(x, ids, offsets):
    return (
        shoal.topk(x, num_segments(offsets), axis=0),
        shoal.searchsorted(offsets, ids, "right"),
        shoal.unique(ids, return_counts=True, size=num_segments(offsets)),
    )


def ragged_orders(x, ids, offsets):
    return (
        shoal.segment_sort(x, offsets=offsets),
        shoal.segment_topk(x, 2, offsets=offsets),
        shoal.segment_rank(x, offsets=offsets),
        shoal.segment_quantile(x, [0.25, 0.5], offsets=offsets),
    )


def layouts(x, ids, offsets):
    padded = shoal.to_padded(x, ids, num_segments(offsets), max_length=x.shape[0] // 2)
    return (
        padded,
        shoal.from_padded(padded.padded, ids),
        shoal.segment_last(x, offsets=offsets),
        shoal.offsets_to_ids(offsets, x.shape[0]),
        shoal.lengths_to_offsets(shoal.offsets_to_lengths(offsets)),
    )


def indexing(x, ids, offsets):
    index = jnp.broadcast_to(ids[:, None], x.shape)
    return (
        shoal.scatter_add(x, 0, index, shoal.gather(x, 0, index)),
        shoal.histogram(x, 4, (-2, 2), weights=x),
        shoal.histogram(x, offsets),
        shoal.digitize(x, offsets),
    )


FUNCTIONS = reductions, statistics, attention, orders, ragged_orders, layouts, indexing


def num_segments(offsets):
    return offsets.shape[0] - 1


def arguments(rows, columns, segments):
    rng = np.random.default_rng(rows)
    ids = rng.integers(0, segments, rows)
    offsets = np.cumsum([0, *np.bincount(ids, minlength=segments)])
    x = rng.normal(size=(rows, columns))
    return jnp.asarray(x, "float32"), jnp.asarray(ids, "int32"), jnp.asarray(offsets, "int32")


def with_gradient(function, x, *others):
    """Return the leaves of the result, and then the gradient of its floats' squares."""

    def loss(x):
        leaves = jax.tree.leaves(function(x, *others))
        return sum((each**2).sum() for each in leaves if each.dtype.kind == "f"), leaves

    gradient, leaves = jax.jit(jax.grad(loss, has_aux=True))(x)
    return [*leaves, gradient]


if __name__ == "__main__":
    jax.config.update("jax_traceback_in_locations_limit", 0)  # it would store the paths of files
    n, c, s = jax.export.symbolic_shape("n, c, s", constraints=["n >= s"])
    for function in FUNCTIONS:
        exported = export(function, spec((n, c)), spec((n,), "int32"), spec((s + 1,), "int32"))
        path = Path(__file__).parent / shoal.__version__ / f"{function.__name__}.jax"
        with path.open("xb") as file:
            file.write(exported.serialize(vjp_order=1))
