"""How shoal and each peer gather and scatter. What is outside the returned call is not timed."""

import functools
from typing import Any

import torch

from benchmarks.peers import deterministically, jitted, require, view
from benchmarks.race import Call, Contender
from benchmarks.scatter.problem import Operands

_TORCH_NAMES = {"max": "amax", "mean": "mean"}


def _shoal(shoal: Any, case: Operands) -> Call:
    problem = case.problem
    input, axis, index, updates = case.input.clone(), problem.axis, case.index, case.updates
    if problem.op == "gather":
        return functools.partial(shoal.gather, input, axis, index)
    options: dict[str, Any] = {"out": input} if problem.in_place else {}
    options |= {"deterministic": True} if problem.deterministic else {}
    if problem.op == "add":
        return functools.partial(shoal.scatter_add, input, axis, index, updates, **options)
    reduce = shoal.scatter_reduce
    return functools.partial(reduce, input, axis, index, updates, problem.op, **options)


def _method(case: Operands, gather: str, scatter: str, index: torch.Tensor) -> Call:
    """The tensor's method `gather`, or the one of the family `scatter`."""
    problem, input = case.problem, case.input.clone()
    if problem.op == "gather":
        return functools.partial(getattr(input, gather), problem.axis, index)
    kind, reduce = ("add", []) if problem.op == "add" else ("reduce", [_TORCH_NAMES[problem.op]])
    method = getattr(input, f"{scatter}_{kind}" + "_" * problem.in_place)
    call = functools.partial(method, problem.axis, index, case.updates, *reduce)
    if not problem.deterministic:
        return call
    require(problem.op == "add", "not deterministic")
    return deterministically(call)


def _torch(_: Any, case: Operands) -> Call:
    return _method(case, "gather", "scatter", case.index)


def _torch_index(_: Any, case: Operands) -> Call:
    require(case.is_one_line, "needs one line of indices")
    return _method(case, "index_select", "index", case.stored.flatten())


def _places(xp: Any, case: Operands, index: Any) -> tuple[Any, ...]:
    """The subscripts that name the cells of the input."""
    axis, shape = case.problem.axis, case.problem.shape
    if case.is_one_line:
        return (*[slice(None)] * axis, index.ravel())
    grid = xp.ix_(*(xp.arange(1 if at == axis else n) for at, n in enumerate(shape)))
    return (*grid[:axis], index, *grid[axis + 1 :])


def _take(xp: Any, case: Operands, input: Any, index: Any) -> Any:
    if case.is_one_line:
        return xp.take(input, index.ravel(), case.problem.axis)
    return xp.take_along_axis(input, index, case.problem.axis)


def _jax(jax: Any, case: Operands) -> Call:
    problem, xp = case.problem, jax.numpy
    require(not problem.deterministic, "not deterministic without a process-wide flag")
    require(not problem.in_place, "cannot work in place")
    if problem.op == "gather":
        return jitted(jax, functools.partial(_take, xp, case), case.input, case.stored)

    def scatter(input: Any, index: Any, updates: Any) -> Any:
        places = _places(xp, case, index)
        if problem.op == "max":
            return input.at[places].max(updates)
        total = input.at[places].add(updates)
        return total if problem.op == "add" else total / xp.ones_like(input).at[places].add(1)

    return jitted(jax, scatter, case.input, case.stored, case.updates)


def _ufunc_at(xp: Any, case: Operands) -> Call:
    problem = case.problem
    require(problem.op != "mean", "has no mean")
    require(not (problem.deterministic and case.input.is_cuda), "not deterministic")
    input, index = view(xp, case.input.clone()), view(xp, case.stored)
    if problem.op == "gather":
        return functools.partial(_take, xp, case, input, index)
    places, updates = _places(xp, case, index), view(xp, case.updates)

    def call() -> Any:
        output = input if problem.in_place else input.copy()
        (xp.maximum if problem.op == "max" else xp.add).at(output, places, updates)
        return output

    return call


SHOAL = Contender("shoal", "shoal", _shoal)
TORCH = Contender("torch", "torch", _torch)
PEERS = (
    TORCH,
    Contender("torch.index", "torch", _torch_index),
    Contender("jax", "jax", _jax),
    Contender("cupy", "cupy", _ufunc_at, ("cuda",)),
    Contender("numpy", "numpy", _ufunc_at, ("cpu",)),
)
