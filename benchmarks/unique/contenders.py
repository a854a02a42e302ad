"""How shoal and each peer find distinct items. Only JAX is told how many there are."""

from functools import partial
from typing import Any

import torch

from benchmarks.peers import jitted, require, view
from benchmarks.race import Call, Contender
from benchmarks.unique.problem import Items


def _options(case: Items, axis: str = "axis") -> dict[str, Any]:
    return {**case.problem.switches, axis: 0 if case.problem.has_rows else None}


def _shoal(shoal: Any, case: Items) -> Call:
    return partial(getattr(shoal, case.problem.op), case.x, **_options(case))


def _torch(_: Any, case: Items) -> Call:
    return partial(getattr(torch, case.problem.op), case.x, **_options(case, "dim"))


def _jax(jax: Any, case: Items) -> Call:
    size = len(case.results[0])
    return jitted(jax, partial(jax.numpy.unique, size=size, **_options(case)), case.x)


def _unique(xp: Any, case: Items) -> Call:
    require(not (case.problem.has_rows and case.x.is_cuda), "does not sort rows on the device")
    return partial(xp.unique, view(xp, case.x), **_options(case))


def _mask(xp: Any, case: Items) -> Call:
    """Runs, by comparing neighbours."""
    x, problem = view(xp, case.x), case.problem

    def call() -> tuple[Any, ...]:
        heads = xp.ones(len(x) + 1, bool)
        xp.not_equal(x[1:], x[:-1], out=heads[1:-1])
        bounds = xp.flatnonzero(heads)
        results = [x[bounds[:-1]]]
        if problem.inverse:
            heads[0] = False
            results.append(xp.cumsum(heads[:-1]))
        if problem.counts:
            results.append(xp.diff(bounds))
        return tuple(results)

    return call


SHOAL = Contender("shoal", "shoal", _shoal)
PEERS = {
    "unique": (
        Contender("torch.unique", "torch", _torch),
        Contender("jax.unique", "jax", _jax),
        Contender("cupy.unique", "cupy", _unique, ("cuda",)),
        Contender("numpy.unique", "numpy", _unique, ("cpu",)),
    ),
    "unique_consecutive": (
        Contender("torch.unique_consecutive", "torch", _torch),
        Contender("cupy.mask", "cupy", _mask, ("cuda",)),
        Contender("numpy.mask", "numpy", _mask, ("cpu",)),
    ),
}
