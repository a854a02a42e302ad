"""How shoal and each peer give sorted or selected values with their positions."""

from functools import partial
from typing import Any

import torch

from benchmarks.peers import jitted, require, view
from benchmarks.race import Call, Contender
from benchmarks.sort.problem import Keys

_LONGEST_UNSTABLE = 32  # torch sorts longer rows on a GPU with its stable kernels
_LONGEST_FOR_A_BLOCK = 2**22  # torch.kthvalue gives a row to one block: a second for 2^26 keys


def _shoal(shoal: Any, case: Keys) -> Call:
    problem = case.problem
    arguments = (problem.axis,) if problem.op == "sort" else (problem.k,)
    options = {"index_dtype": "int32"} if problem.position_bits == 32 else {}
    return partial(getattr(shoal, problem.op), case.x, *arguments, **options)


def _torch_sort(_: Any, case: Keys, stable: bool = True) -> Call:
    problem = case.problem
    if not stable:
        require(problem.length <= _LONGEST_UNSTABLE or not case.x.is_cuda, "the stable kernel")
    descending = problem.op == "topk"
    sort = partial(torch.sort, case.x, dim=problem.axis, descending=descending, stable=stable)
    return sort if problem.op == "sort" else lambda: problem.kept(*sort())


def _torch_select(_: Any, case: Keys) -> Call:
    problem = case.problem
    if problem.op == "kthvalue" and case.x.is_cuda:
        require(problem.length <= _LONGEST_FOR_A_BLOCK, "one block walks a huge row")
    return partial(getattr(torch, problem.op), case.x, problem.k)


def _jax_sort(jax: Any, case: Keys, stable: bool = True) -> Call:
    problem, axis = case.problem, case.problem.axis % case.x.ndim

    def sort(x: Any) -> tuple[Any, Any]:
        positions = jax.lax.broadcasted_iota("int32", x.shape, axis)
        return problem.kept(*jax.lax.sort_key_val(x, positions, axis, is_stable=stable))

    return jitted(jax, sort, case.x)


def _jax_top_k(jax: Any, case: Keys) -> Call:
    return jitted(jax, lambda x: tuple(jax.lax.top_k(x, case.problem.k)), case.x)


def _argsort(xp: Any, case: Keys, **options: str) -> Call:
    x, axis = view(xp, case.x), case.problem.axis

    def call() -> tuple[Any, Any]:
        positions = xp.argsort(x, axis, **options)
        return xp.take_along_axis(x, positions, axis), positions

    return call


def _sort_twice(xp: Any, case: Keys) -> Call:
    """NumPy's vector sort of the values alone can be quicker than gathering them."""
    x, axis = view(xp, case.x), case.problem.axis
    return lambda: (xp.sort(x, axis), xp.argsort(x, axis))


def _argpartition(xp: Any, case: Keys) -> Call:
    x, problem, k = view(xp, case.x), case.problem, case.problem.k
    take = partial(xp.take_along_axis, axis=-1)

    def kthvalue() -> tuple[Any, Any]:
        positions = xp.argpartition(x, k - 1, -1)[..., k - 1 : k]
        return take(x, positions)[..., 0], positions[..., 0]

    def topk() -> tuple[Any, Any]:
        if case.x.is_cuda:  # CuPy selects only from the low end without a whole sort
            positions = xp.argpartition(-x, k - 1, -1)[..., :k]
        else:
            positions = xp.argpartition(x, -k, -1)[..., -k:]
        values = take(x, positions)
        order = xp.argsort(-values, -1)
        return take(values, order), take(positions, order)

    return topk if problem.op == "topk" else kthvalue


SHOAL = Contender("shoal", "shoal", _shoal)
_TORCH_SORT = Contender("torch.sort", "torch", _torch_sort)
_JAX_SORT = Contender("jax.sort", "jax", _jax_sort)
_PARTITIONS = (
    Contender("cupy.argpartition", "cupy", _argpartition, ("cuda",)),
    Contender("numpy.argpartition", "numpy", _argpartition, ("cpu",)),
)
# By operation. The first is torch's own call.
PEERS = {
    "sort": (
        _TORCH_SORT,
        Contender("torch.sort_unstable", "torch", partial(_torch_sort, stable=False)),
        _JAX_SORT,
        Contender("jax.sort_unstable", "jax", partial(_jax_sort, stable=False)),
        Contender("cupy.argsort", "cupy", _argsort, ("cuda",)),
        Contender("numpy.argsort", "numpy", _argsort, ("cpu",)),
        Contender("numpy.argsort_stable", "numpy", partial(_argsort, kind="stable"), ("cpu",)),
        Contender("numpy.argsort+sort", "numpy", _sort_twice, ("cpu",)),
    ),
    "topk": (
        Contender("torch.topk", "torch", _torch_select),
        _TORCH_SORT._replace(devices=("cuda",)),
        Contender("jax.top_k", "jax", _jax_top_k),
        *_PARTITIONS,
    ),
    "kthvalue": (
        Contender("torch.kthvalue", "torch", _torch_select),
        _TORCH_SORT._replace(devices=("cuda",)),
        _JAX_SORT._replace(devices=("cuda",)),
        *_PARTITIONS,
    ),
}
