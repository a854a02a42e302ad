"""The workloads with changing shapes and their target speedups, by device."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from random import Random

from benchmarks.changing import calls, models, pyg_functions, ragged
from benchmarks.changing.comparison import Case, ChangingComparison
from benchmarks.harness.inputs import K, size_label
from benchmarks.harness.sampling import log_uniform
from benchmarks.harness.workload import AHEAD, Target

_CALLS_PER_TURN, _STEPS_PER_TURN = 20, 10
_GPU_ROWS = 4 * K, 64 * K, 512 * K
_MIN_RANDOM_ROWS, _RANDOM_CALLS_PER_TURN = 256, 8
_GPU_SPEEDUPS = {
    "unsorted sum": (1.1, 1.5, 2.8),
    "sum+grad": (1.0, 1.0, 2.5),
    "max+grad": (2, 2, 5),
    "softmax+grad": (3, 2.5, 6),
    "sort": (2.5, 1.4, 1.4),
    "topk": (1.5, 3, 2.5),
    "unique+inverse": (2, 1.5, 1.5),
    "searchsorted": (0.9, 0.9, 0.9),
}
_RAGGED_CALLS: dict[str, Callable[..., Case]] = {
    "ragged sort": partial(ragged.case, "sort", False),
    "ragged sort shuffled-ids": partial(ragged.case, "sort", True),
    "ragged topk": partial(ragged.case, "topk", False),
    "ragged median": partial(ragged.case, "median", False),
    "ragged cumsum": partial(ragged.case, "cumsum", False),
    "ragged to_padded": partial(ragged.case, "to_padded", False),
}
_PYG_CALLS: dict[str, Callable[..., Case]] = {
    "pyg.scatter sum+grad": partial(pyg_functions.scatter, "sum"),
    "pyg.scatter max+grad": partial(pyg_functions.scatter, "max"),
    "pyg.softmax+grad": pyg_functions.softmax,
    "pyg.to_dense_batch+grad": pyg_functions.to_dense_batch,
    "pyg.coalesce": pyg_functions.coalesce,
    "pyg.global_mean_pool+grad": pyg_functions.global_mean_pool,
    "PNA aggregation+grad": pyg_functions.pna,
}
_GRAPHS = (12 * K, 26 * K), (100 * K, 400 * K)  # Each pair is (nodes, edges).
_LAYER_SPEEDUPS = {"SAGEConv": (1.3, 1.8), "GCNConv": (1.8, 3)}


def _calls(
    row_shape: tuple[int, ...], softmax_row_shape: tuple[int, ...]
) -> dict[str, Callable[..., Case]]:
    """Return the single-call cases by name. `row_shape` is for the sums and maxima."""
    return {
        "unsorted sum": partial(calls.segmented, "sum", row_shape, False),
        "sum+grad": partial(calls.segmented, "sum", row_shape, True),
        "max+grad": partial(calls.segmented, "max", row_shape, True),
        "softmax+grad": partial(calls.segmented, "softmax", softmax_row_shape, True),
        "sort": calls.sort,
        "topk": calls.topk,
        "unique+inverse": calls.unique,
        "searchsorted": calls.search,
    }


def _gpu() -> Iterator[ChangingComparison]:
    for name, case in _calls((64,), (8,)).items():
        for rows, speedup in zip(_GPU_ROWS, _GPU_SPEEDUPS[name], strict=True):
            yield ChangingComparison(
                f"{name} {size_label(rows)}", case, rows, _CALLS_PER_TURN, Target(speedup=speedup)
            )
    for (name, case), rows in product((_RAGGED_CALLS | _PYG_CALLS).items(), _GPU_ROWS):
        yield ChangingComparison(f"{name} {size_label(rows)}", case, rows, _CALLS_PER_TURN, AHEAD)
    for layer, speedups in _LAYER_SPEEDUPS.items():
        for (nodes, edges), speedup in zip(_GRAPHS, speedups, strict=True):
            name = f"{layer} step {size_label(nodes)} nodes {size_label(edges)} edges"
            case = partial(models.training, layer, edges / nodes)
            yield ChangingComparison(name, case, nodes, _STEPS_PER_TURN, Target(speedup=speedup))
    for model in "GAT", "GIN", "PNA", "hetero":
        nodes, edges = _GRAPHS[0]
        name = f"converted {model} step {size_label(nodes)} nodes {size_label(edges)} edges"
        case = partial(models.converted, model, edges / nodes)
        yield ChangingComparison(name, case, nodes, _STEPS_PER_TURN, AHEAD)
    # There are few distinct token counts near 64, so these turns are short.
    yield ChangingComparison("experts 64 tokens", models.experts, 64, 4, Target(speedup=1.3))
    yield ChangingComparison(
        "experts 8K tokens", models.experts, 8 * K, _STEPS_PER_TURN, Target(speedup=1.9)
    )
    for edges, speedup in (16 * K, 1.0), (256 * K, 1.2):
        name, case = f"jax loop {size_label(edges)} edges", partial(models.jitted_loop, edges)
        yield ChangingComparison(name, case, edges, _CALLS_PER_TURN, Target(speedup=speedup))


def _cpu() -> Iterator[ChangingComparison]:
    for name, case in _calls((), ()).items():
        yield ChangingComparison(
            f"{name} 1000", case, 1000, _CALLS_PER_TURN, Target(speedup=1 / 1.5)
        )
    for name, case in (_RAGGED_CALLS | _PYG_CALLS).items():
        yield ChangingComparison(f"{name} 1000", case, 1000, _CALLS_PER_TURN, AHEAD)


def random_workload(rng: Random, size: int, target: Target) -> ChangingComparison:
    """Return a mini-batch of about `size` elements, or fewer if those would be too many rows."""
    width = log_uniform(rng, 1, 128)
    name, case = rng.choice([*(_calls((width,), (width,)) | _RAGGED_CALLS).items()])
    width = width if "sum" in name.split() or "+grad" in name else 1
    rows = min(max(size // width, _MIN_RANDOM_ROWS), log_uniform(rng, *_GPU_ROWS[1:]))
    name = f"changing {name} {size_label(rows)}x{width}"
    return ChangingComparison(name, case, rows, _RANDOM_CALLS_PER_TURN, target)


SUITES = {"cuda": list(_gpu()), "cpu": list(_cpu())}
