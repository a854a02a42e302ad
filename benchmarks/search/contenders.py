"""How shoal and each peer search. CuPy and NumPy can only write int64."""

from functools import partial
from typing import Any

import torch

from benchmarks.peers import jitted, require, view
from benchmarks.race import Call, Contender
from benchmarks.search.problem import Tables

_LONGEST_COMPARED = 32  # entries; JAX can compare each query with all of them
_LARGEST_FOR_NUMPY = 2**20  # queries, in as many entries: it waits for one cache miss at a time


def _shoal(shoal: Any, case: Tables) -> Call:
    options: dict[str, Any] = {"index_dtype": "int32"} if case.problem.int32 else {}
    return partial(shoal.searchsorted, case.table, case.queries, sorter=case.sorter, **options)


def _torch(_: Any, case: Tables) -> Call:
    search, int32 = torch.searchsorted, case.problem.int32
    return partial(search, case.table, case.queries, sorter=case.sorter, out_int32=int32)


def _jax(method: str, jax: Any, case: Tables) -> Call:
    require(method != "compare_all" or case.problem.entries <= _LONGEST_COMPARED, "a long table")

    def search(table: Any, queries: Any, sorter: Any = None) -> Any:
        return jax.numpy.searchsorted(table, queries, sorter=sorter, method=method)

    sorter = [] if case.sorter is None else [case.sorter.int()]
    function = jax.vmap(search) if case.problem.rows else search
    return jitted(jax, function, case.table, case.queries, *sorter)


def _searchsorted(xp: Any, case: Tables) -> Call:
    require(not case.problem.rows, "takes one table")
    size = min(case.problem.queries, case.problem.entries)
    require(case.table.is_cuda or size <= _LARGEST_FOR_NUMPY, "takes seconds")
    sorter = None if case.sorter is None else view(xp, case.sorter)
    return partial(xp.searchsorted, view(xp, case.table), view(xp, case.queries), sorter=sorter)


SHOAL = Contender("shoal", "shoal", _shoal)
TORCH = Contender("torch", "torch", _torch)
PEERS = (
    TORCH,
    Contender("jax.scan", "jax", partial(_jax, "scan"), ("cpu",)),
    Contender("jax.scan_unrolled", "jax", partial(_jax, "scan_unrolled")),
    Contender("jax.compare_all", "jax", partial(_jax, "compare_all")),
    Contender("jax.sort", "jax", partial(_jax, "sort"), ("cuda",)),
    Contender("cupy", "cupy", _searchsorted, ("cuda",)),
    Contender("numpy", "numpy", _searchsorted, ("cpu",)),
)
