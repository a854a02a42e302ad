"""The steps of a CPU kernel that follow a `Recipe`, a vector of one row's columns at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64
from shoal._ops.segment.cpu.recipes import Feed, Recipe
from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.lib.floats import absolute, as_doubles, exp_neg
from shoal._runtime.cpu.lib.gathers import gather, lane_quotients, repeat_lanes
from shoal._runtime.cpu.lib.intrinsics import in_range, minimum, prefetch, prefetch_part, select
from shoal._runtime.cpu.lib.lanes import converter, load
from shoal._runtime.cpu.tuning import MAX_PREFETCH_ROWS, PREFETCH_BYTES


class Reader(NamedTuple):
    """`fetch` starts the loads that `read` will need, and is best called `lead` rows before it.

    It takes the place of the row in the `order`, if there is one, and an `end` to look short of.
    Only a row that the recipe `keeps`, whose source is in the data, may be read.
    """

    keeps: Callable[[Feed, Any], bool]
    read: Callable[[Feed, Any, Any, int, int], Any]
    fetch: Callable[[Feed, int, int, int, int], None]
    lead: int


def reader(recipe: Recipe, lanes: int) -> Reader:
    permuted, sourced = recipe.order is not None, recipe.source is not None
    weighted, converted = recipe.weighting is not None, recipe.working is not None
    as_working = converter(recipe.working or FLOAT64)
    lead = min(PREFETCH_BYTES // (lanes * recipe.value.size), MAX_PREFETCH_ROWS)
    by_cell = recipe.weighting == "cell"
    has_term, term, weight = recipe.term is not None, terms(recipe), _weight(recipe, lanes)

    @inline
    def keeps(feed: Feed, row: int) -> Any:
        return in_range(feed.sources[row], 0, feed.length) if sourced else True

    @inline
    def read(feed: Feed, row: int, segment: int, column: int, width: int) -> Any:
        source, left = np.int64(feed.sources[row]) if sourced else row, width - column
        values = load(feed.data + (source * width + column), left, lanes)
        if has_term:
            cell = segment * width + column
            pivots, summaries = feed.pivots + cell, feed.summaries + cell
            values = term(values, load(pivots, left, lanes), load(summaries, left, lanes))
        made = as_working(values) if converted else values
        return made * weight(feed, row, column, width) if weighted else made

    @inline
    def fetch(feed: Feed, place: int, end: int, column: int, width: int) -> None:
        row = np.int64(feed.order[place]) if permuted else place
        if permuted:
            if sourced:
                prefetch(feed.sources + feed.order[minimum(place + lead, end - 1)], 1)
            if weighted:
                prefetch(feed.weights + row * feed.heads, 1)
        values = feed.data + (np.int64(feed.sources[row]) if sourced else row) * width
        prefetch_part(values + column, width - column, lanes)
        if by_cell:
            prefetch_part(feed.weights + (row * width + column), width - column, lanes)

    return Reader(keeps, read, fetch, lead)


def terms(recipe: Recipe) -> Callable[[Any, Any, Any], Any]:
    """From elements, their pivots and their summaries to terms. What is not used is not loaded."""
    logarithmic, scaled = recipe.term == "log_softmax", recipe.term == "softmax"
    refined = recipe.value is FLOAT64 and recipe.term != "deviation"
    squared = recipe.term == "square"
    rescaled = squared and refined

    @inline
    def exponential(values: Any, pivots: Any, summaries: Any) -> Any:
        exponents = select(values == pivots, 0.0, values - pivots)
        if logarithmic:
            return exponents - summaries
        return exp_neg(exponents) * summaries if scaled else exp_neg(exponents)

    @inline
    def moment(values: Any, pivots: Any, summaries: Any) -> Any:
        deviations = as_doubles(values) - pivots
        if refined:
            deviations = deviations - summaries
        if rescaled:
            deviations = deviations * rescaling(summaries)
        return deviations * deviations if squared else deviations

    return exponential if recipe.is_exponential else moment


@inline
def rescaling(spreads: Any) -> Any:
    """The power of two that keeps in range the squares of float64s of about these sizes."""
    sizes = absolute(spreads)
    ones = select(sizes == sizes, 1.0, sizes)
    return select(sizes > 2.0**400, 2.0**-600, select(sizes < 2.0**-400, 2.0**600, ones))


def _weight(recipe: Recipe, lanes: int) -> Callable[[Feed, int, int, int], Any]:
    by_row, by_cell = recipe.weighting == "row", recipe.weighting == "cell"
    sharing = min(recipe.weighting, lanes) if isinstance(recipe.weighting, int) else 1
    distinct = lanes // sharing

    @inline
    def weight(feed: Feed, row: int, column: int, width: int) -> Any:
        if by_row:
            return feed.weights[row]
        if by_cell:
            return load(feed.weights + (row * width + column), width - column, lanes)
        heads = lane_quotients(column // sharing, width // feed.heads // sharing, distinct)
        return repeat_lanes(gather(feed.weights + row * feed.heads, heads, feed.heads), sharing)

    return weight
