"""The problems and their target leads, by device."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.changing import calls, jobs
from benchmarks.changing.race import Case, Race
from benchmarks.inputs import K, size_word
from benchmarks.workload import Target

_CALLS_IN_A_TURN, _STEPS_IN_A_TURN = 20, 10
_GPU_ROWS = 4 * K, 64 * K, 512 * K
_GPU_LEADS = {
    "unsorted sum": (1.1, 1.5, 2.8),
    "sum+grad": (1.0, 1.0, 2.5),
    "max+grad": (2, 2, 5),
    "softmax+grad": (3, 2.5, 6),
    "sort": (2.5, 1.4, 1.4),
    "topk": (1.5, 3, 2.5),
    "unique+inverse": (2, 1.5, 1.5),
    "searchsorted": (0.9, 0.9, 0.9),
}
_GRAPHS = (12 * K, 26 * K), (100 * K, 400 * K)  # nodes and edges
_LAYER_LEADS = {"SAGEConv": (1.3, 1.8), "GCNConv": (1.8, 3)}


def _calls(wide: tuple[int, ...], heads: tuple[int, ...]) -> dict[str, Callable[..., Case]]:
    """The arguments are the shapes of a row: of sums and maxima, and of the softmax."""
    return {
        "unsorted sum": partial(calls.segmented, "sum", wide, False),
        "sum+grad": partial(calls.segmented, "sum", wide, True),
        "max+grad": partial(calls.segmented, "max", wide, True),
        "softmax+grad": partial(calls.segmented, "softmax", heads, True),
        "sort": calls.sort,
        "topk": calls.topk,
        "unique+inverse": calls.unique,
        "searchsorted": calls.search,
    }


def _gpu() -> Iterator[Race]:
    for name, case in _calls((64,), (8,)).items():
        for rows, lead in zip(_GPU_ROWS, _GPU_LEADS[name], strict=True):
            yield Race(f"{name} {size_word(rows)}", case, rows, _CALLS_IN_A_TURN, Target(lead=lead))
    for layer, leads in _LAYER_LEADS.items():
        for (nodes, edges), lead in zip(_GRAPHS, leads, strict=True):
            name = f"{layer} step {size_word(nodes)} nodes {size_word(edges)} edges"
            case = partial(jobs.training, layer, edges / nodes)
            yield Race(name, case, nodes, _STEPS_IN_A_TURN, Target(lead=lead))
    # Few numbers of tokens are near 64, so those turns are short.
    yield Race("experts 64 tokens", jobs.experts, 64, 4, Target(lead=1.3))
    yield Race("experts 8K tokens", jobs.experts, 8 * K, _STEPS_IN_A_TURN, Target(lead=1.9))
    for edges, lead in (16 * K, 1.0), (256 * K, 1.2):
        name, case = f"jax loop {size_word(edges)} edges", partial(jobs.jitted_loop, edges)
        yield Race(name, case, edges, _CALLS_IN_A_TURN, Target(lead=lead))


def _cpu() -> Iterator[Race]:
    for name, case in _calls((), ()).items():
        yield Race(f"{name} 1000", case, 1000, _CALLS_IN_A_TURN, Target(lead=1 / 1.5))


SUITES = {"cuda": list(_gpu()), "cpu": list(_cpu())}
