"""shoal's calls on ragged segments, and its peers: torch's compositions and other libraries."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.comparison import Call, Implementation
from benchmarks.harness.peers import cub, cub_sort, polars_peer, require, series, with_backward
from benchmarks.ops.ragged import compositions
from benchmarks.ops.ragged.compositions import (
    BY_PADDING,
    BY_SCANNING,
    BY_SORTING,
    QUANTILES,
    TOP_K,
    Argsort,
    Layout,
    Padding,
)
from benchmarks.ops.ragged.problem import RaggedCase, RaggedProblem

# With more padding than this, the compositions that need none are faster.
_MAX_PADDING_FACTOR = 16
# On a GPU, `nanmedian` gives each row to one block.
_MAX_NANMEDIAN_LENGTH = 2**20
# The GPU kernels of jagged tensors make an illegal access when they pad to about 2^30 elements.
_MAX_JAGGED_ELEMENTS = 2**29


def _call(case: RaggedCase, function: Callable[[Tensor], Any]) -> Call:
    return with_backward(function, [case.data], case.grad_output)


def shoal_function(shoal: Any, op: str, layout: Layout) -> Callable[..., Any]:
    """Return shoal's function, with all its arguments bound but the data and the segments."""
    options: dict[str, dict[str, Any]] = {
        "topk": {"k": TOP_K},
        "quantile": {"q": QUANTILES},
        "to_padded": {"max_length": layout.longest},
        "from_padded": {"num_rows": len(layout.ids)},
    }
    name = op if op.endswith("_padded") else f"segment_{op}"
    return partial(getattr(shoal, name), **options.get(op, {}))


def _shoal(shoal: Any, case: RaggedCase) -> Call:
    problem = case.problem
    options: dict[str, Any] = {"index_dtype": "int32"} if problem.position_bits == 32 else {}
    if problem.form == "offsets":
        options["offsets"] = case.offsets
    else:
        options |= {"segment_ids": case.layout.ids32, "num_segments": problem.segments}
    return _call(case, partial(shoal_function(shoal, problem.op, case.layout), **options))


# torch


def _by_sorting(_: Any, case: RaggedCase, argsort: Argsort) -> Call:
    return _call(case, partial(BY_SORTING[case.problem.op], argsort, case.layout))


def _by_scanning(_: Any, case: RaggedCase) -> Call:
    return _call(case, partial(BY_SCANNING[case.problem.op], case.layout))


def _by_padding(
    _: Any,
    case: RaggedCase,
    padding: Callable[[Layout], Padding],
    composition: Callable[..., Any] | None = None,
) -> Call:
    problem, layout = case.problem, case.layout
    require(problem.form != "shuffled", "needs sorted rows")
    fits = problem.segments * layout.longest <= _MAX_PADDING_FACTOR * problem.rows
    require(fits, f"pads to over {_MAX_PADDING_FACTOR} times the data")
    function = composition or BY_PADDING[problem.op]
    return _call(case, lambda x: function(padding(layout), layout, x))


def _jagged(_: Any, case: RaggedCase) -> Call:
    require(not case.problem.gradient, "these kernels have no derivative")
    padded = case.problem.segments * case.layout.longest * case.data[0].numel()
    require(padded <= _MAX_JAGGED_ELEMENTS, "overruns its memory at this size")
    return _by_padding(_, case, compositions.jagged_padding)


def _nanmedian(_: Any, case: RaggedCase) -> Call:
    if case.data.is_cuda:
        require(case.layout.longest <= _MAX_NANMEDIAN_LENGTH, "one block walks a huge row")
    return _by_padding(_, case, compositions.indexed_padding, compositions.padded_nanmedian)


def _first(_: Any, case: RaggedCase) -> Call:
    return partial(compositions.first, case.layout, case.data)


def _bincount(_: Any, case: RaggedCase) -> Call:
    return partial(torch.bincount, case.layout.ids32, minlength=case.problem.segments)


def _add_ones(_: Any, case: RaggedCase) -> Call:
    ids = case.layout.ids
    ones = ids.new_ones(1).expand_as(ids)
    return lambda: ids.new_zeros(case.problem.segments).scatter_add_(0, ids, ones)


def _cub(compute: Any, case: RaggedCase) -> Call:
    rows = torch.arange(case.problem.rows, device=case.data.device)
    rows = rows.to(getattr(torch, f"int{case.problem.position_bits}"))
    return cub_sort(compute, case.data, rows, case.offsets)


# The CPU libraries. Where one only sorts, torch reads the results from its order.


def _numpy_lexsort(_: Any, case: RaggedCase) -> Call:
    ids = case.layout.ids32.numpy()

    def argsort(_: Layout, x: Tensor, descending: bool) -> Tensor:
        return torch.from_numpy(np.lexsort(((-x if descending else x).numpy(), ids)))

    return _by_sorting(_, case, argsort)


def _numpy_cumsum(_: Any, case: RaggedCase) -> Call:
    x, starts, lengths = case.data.numpy(), case.layout.starts.numpy(), case.layout.lengths.numpy()

    def call() -> Any:
        totals = np.cumulative_sum(x, include_initial=True)
        return totals[1:] - totals[starts].repeat(lengths)

    return call


def _pandas(pandas: Any, case: RaggedCase) -> Call:
    # Categorical ids need no hashing, and keep the empty segments.
    ids = pandas.Categorical.from_codes(case.layout.ids32.numpy(), range(case.problem.segments))
    frame = pandas.DataFrame({"id": ids, "x": case.data.numpy()})

    def groups() -> Any:
        return frame.groupby("id", observed=False)["x"]

    def argsort(_: Layout, __: Tensor, descending: bool) -> Tensor:
        ordered = frame.sort_values(["id", "x"], ascending=[True, not descending])
        return torch.tensor(ordered.index.to_numpy())

    if case.problem.op == "median":
        return lambda: groups().median().to_numpy(na_value=0, copy=True)
    if case.problem.op == "cumsum":
        return lambda: groups().cumsum().to_numpy(copy=True)
    return _by_sorting(pandas, case, argsort)


def _polars(polars: Any, case: RaggedCase) -> Call:
    ids = series(polars, case.layout.ids32, "id").set_sorted()
    frame, x = polars.DataFrame([ids, series(polars, case.data)]), polars.col("x")

    def argsort(_: Layout, __: Tensor, descending: bool) -> Tensor:
        order = polars.arg_sort_by("id", "x", descending=[False, descending]).cast(polars.Int64)
        return torch.tensor(frame.select(order).to_series().to_numpy())

    def median() -> Any:
        groups, output = frame.group_by("id").median(), np.zeros(case.problem.segments, "float32")
        output[groups["id"].to_numpy()] = groups["x"].to_numpy()
        return output

    if case.problem.op == "cumsum":
        return lambda: frame.select(x.cum_sum().over("id")).to_series().to_numpy()
    return median if case.problem.op == "median" else _by_sorting(polars, case, argsort)


def _awkward(awkward: Any, case: RaggedCase) -> Call:
    layout = case.layout
    lists = awkward.unflatten(case.data.numpy(), layout.lengths.numpy())

    def flatten(array: Any) -> Tensor:
        return torch.from_numpy(awkward.to_numpy(awkward.flatten(array)))

    def argsort(_: Layout, __: Tensor, descending: bool) -> Tensor:
        return flatten(awkward.argsort(lists, ascending=not descending)) + layout.starts[layout.ids]

    def median() -> Tensor:
        ordered = flatten(awkward.sort(lists, stable=False))
        return compositions.median_of_sorted(layout, case.data, ordered.__getitem__)

    return median if case.problem.op == "median" else _by_sorting(awkward, case, argsort)


def _groupies(groupies: Any, case: RaggedCase) -> Call:
    ids, x, problem = case.layout.ids.numpy(), case.data.numpy(), case.problem
    aggregate = partial(groupies.aggregate, ids, x, problem.op, size=problem.segments)
    if problem.op == "cumsum":
        return aggregate
    if problem.op == "median":
        return partial(aggregate, fill_value=0)
    # It sorts and selects only the values, so the positions are ready-made.
    options = {"k": TOP_K, "fill_value": 0} if problem.op == "topk" else {}
    _, positions = BY_SORTING[problem.op](compositions.packed_argsort, case.layout, case.data)
    return lambda: (aggregate(**options), positions)


def _torch(name: str, prepare: Callable[..., Call], **options: Any) -> Implementation:
    return Implementation(f"torch.{name}", "torch", partial(prepare, **options))


SHOAL = Implementation("shoal", "shoal", _shoal)

_FOUR_OPS = ("sort", "topk", "median", "cumsum")
# Each entry is a peer, and the operations that it has.
_PEERS: list[tuple[Implementation, Collection[str]]] = [
    (_torch("packed_sort", _by_sorting, argsort=compositions.packed_argsort), BY_SORTING),
    (_torch("two_sorts", _by_sorting, argsort=compositions.argsort_twice), BY_SORTING),
    (_torch("flat_scan", _by_scanning), BY_SCANNING),
    (_torch("padded", _by_padding, padding=compositions.indexed_padding), BY_PADDING),
    (_torch("jagged", _jagged), BY_PADDING),
    (_torch("nanmedian", _nanmedian), ["median"]),
    (_torch("index", _first), ["first"]),
    (_torch("bincount", _bincount), ["count"]),
    (_torch("scatter_add", _add_ones), ["count"]),
    (cub("segmented_sort", _cub), ["sort"]),
    (polars_peer(_polars), _FOUR_OPS),
    (Implementation("numpy.lexsort", "numpy", _numpy_lexsort, ("cpu",)), BY_SORTING),
    (Implementation("numpy.cumsum", "numpy", _numpy_cumsum, ("cpu",)), ["cumsum"]),
    (Implementation("pandas", "pandas", _pandas, ("cpu",)), _FOUR_OPS),
    (Implementation("awkward", "awkward", _awkward, ("cpu",)), BY_SORTING),
    (Implementation("numpy_groupies", "numpy_groupies", _groupies, ("cpu",)), _FOUR_OPS),
]


def peers(problem: RaggedProblem) -> list[Implementation]:
    """Return the peers that have the operation. Only torch's take more than a sorted vector."""
    is_plain = problem.width == 1 and problem.form != "shuffled" and not problem.gradient
    return [peer for peer, ops in _PEERS if problem.op in ops if peer.module == "torch" or is_plain]
