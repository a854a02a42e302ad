"""Train attention pooling over sets of different sizes, under `jax.jit` and `jax.grad`."""

import argparse

import jax
import jax.numpy as jnp
from jax import Array

import shoal


def attention_pool(query: Array, members: Array, set_of_member: Array, sets: int) -> Array:
    """Return the attention-weighted mean of each set's members."""
    # Grouping sorts the ids once, for both calls below and for their gradients.
    groups = shoal.group(set_of_member, sets)
    attention = shoal.segment_softmax(members @ query, groups)
    means: Array = shoal.segment_sum(members, groups, weights=attention)
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=10_000)
    sets = parser.parse_args().sets

    member_key, set_key = jax.random.split(jax.random.key(0))
    members = jax.random.normal(member_key, (8 * sets, 3))
    set_of_member = jax.random.randint(set_key, (8 * sets,), 0, sets)
    target = attention_pool(jnp.array([1.0, -2.0, 0.5]), members, set_of_member, sets)

    def loss(query: Array) -> Array:
        return jnp.mean((attention_pool(query, members, set_of_member, sets) - target) ** 2)

    step = jax.jit(lambda query: query - 2 * jax.grad(loss)(query))
    query = jnp.zeros(3)
    for _ in range(500):
        query = step(query)
    print("the query is", *(f"{part:.1f}" for part in query.tolist()))


if __name__ == "__main__":
    main()
