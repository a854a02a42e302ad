"""Attention and its derivatives in plain NumPy, with an array of edges by channels."""

from functools import partial
from math import prod

import numpy as np

import shoal
from tests.cases.records import Derivative, Operation

GOLDEN = 0x9E3779B97F4A7C15


def split_mix(state):
    """Return SplitMix64's next output, in Python's integers."""
    state = (state + GOLDEN) % 2**64
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ state >> shift) * factor % 2**64
    return state ^ state >> 31


def dropout_mask(shape, rate, seed):
    key = 0
    for word in np.ravel(seed).tolist():
        key = split_mix(key + word)
    draws = [split_mix(key + at * GOLDEN) >> 11 for at in range(prod(shape))]
    return np.reshape(draws, shape) >= round(rate * 2**53)


class Attention:
    """One call, in float64. An attribute with a row for each edge lacks the skipped edges."""

    def __init__(
        self,
        query,
        key,
        value,
        segment_ids=None,
        offsets=None,
        rows=None,
        score="dot",
        attention_vector=None,
        scale=None,
        negative_slope=0.2,
        bias=None,
        dropout=0,
        seed=None,
        as_groups=False,
    ):
        self.dtype = np.result_type(*(x for x in (query, key, value) if x is not None))
        self.score, self.shares_values = score, value is None
        rows = np.arange(len(key)) if rows is None else np.asarray(rows)
        if offsets is not None:
            segment_ids = np.searchsorted(offsets, range(len(rows)), "right") - 1
        ids = np.asarray(segment_ids)
        self.valid = (ids >= 0) & (ids < len(query)) & (rows >= 0) & (rows < len(key))
        self.targets, self.sources = ids[self.valid].astype(int), rows[self.valid].astype(int)
        self.num_targets, self.num_sources = len(query), len(key)

        self.query = self.with_channels(query.astype(float)[self.targets])
        self.key = self.with_channels(key.astype(float)[self.sources])
        self.value = (key if value is None else value).astype(float)[self.sources]
        self.vector = 1 if attention_vector is None else np.asarray(attention_vector, float)
        default = max(query.shape[-1], 1) ** -0.5 if score == "dot" else 1
        self.scale = default if scale is None else scale

        # The derivatives of each channel's term of the unscaled score.
        if score == "dot":
            terms, self.by_query, self.by_key = self.query * self.key, self.key, self.query
        else:
            slopes = np.where(self.query + self.key > 0, 1, negative_slope)
            self.by_vector = slopes * (self.query + self.key)
            terms = self.vector * self.by_vector
            self.by_query = self.by_key = self.vector * slopes
        scores = self.scale * terms.sum(-1)
        self.edges_shape = len(rows), *scores.shape[1:]
        self.softmax = self.normalize(scores + (0 if bias is None else bias[self.valid]))
        self.kept = 1
        if dropout:
            mask = dropout_mask(self.edges_shape, dropout, seed)[self.valid]
            self.kept = mask / (1 - dropout) if dropout < 1 else mask
        self.weights = (self.softmax * self.kept)[..., None]

    def with_channels(self, array):
        return array[..., None] if self.score == "additive" else array

    def by_target(self, terms):
        return _scatter(np.add, 0, terms, self.targets, self.num_targets)

    def by_source(self, terms):
        return _scatter(np.add, 0, terms, self.sources, self.num_sources)

    def normalize(self, scores):
        largest = np.finfo(float).max
        scores = np.minimum(scores, largest)
        greatest = _scatter(np.maximum, -largest, scores, self.targets, self.num_targets)
        weights = np.exp(scores - greatest[self.targets])
        totals = self.by_target(weights)[self.targets]
        return weights / np.where(totals == 0, 1, totals)

    def through_softmax(self, change):
        """Apply the softmax's Jacobian, which is symmetric."""
        return self.softmax * (change - self.by_target(self.softmax * change)[self.targets])

    def output(self):
        return self.by_target(self.weights * self.value).astype(self.dtype)

    def jvp(self, name, tangent):
        terms = 0
        if name == "value" or (name == "key" and self.shares_values):
            terms = self.weights * tangent[self.sources]
        if name == "bias":
            change = tangent[self.valid]
        elif name == "attention_vector":
            change = self.scale * (self.by_vector * tangent).sum(-1)
        elif name == "value":
            change = 0
        else:
            ends = {"query": (self.by_query, self.targets), "key": (self.by_key, self.sources)}
            factors, nodes = ends[name]
            change = self.scale * (factors * self.with_channels(tangent[nodes])).sum(-1)
        weights = self.kept * self.through_softmax(change)
        return self.by_target(terms + weights[..., None] * self.value)

    def vjp(self, name, cotangent):
        cotangent = cotangent[self.targets]
        by_value = self.by_source(self.weights * cotangent)
        if name == "value":
            return by_value
        by_score = self.through_softmax(self.kept * (cotangent * self.value).sum(-1))
        if name == "bias":
            gradient = np.zeros(self.edges_shape)
            gradient[self.valid] = by_score
            return gradient
        by_term = self.scale * by_score[..., None]
        if name == "attention_vector":
            return (by_term * self.by_vector).sum(0)
        if name == "query":
            gradient = self.by_target(by_term * self.by_query)
        else:
            gradient = self.by_source(by_term * self.by_key)
            gradient = gradient + by_value if self.shares_values else gradient
        return gradient[..., 0] if self.score == "additive" else gradient


def _scatter(ufunc, start, terms, nodes, count):
    result = np.full((count, *terms.shape[1:]), start, float)
    ufunc.at(result, nodes, terms)
    return result


@np.errstate(all="ignore")
def reference(**arguments):
    return Attention(**arguments).output()


@np.errstate(all="ignore")
def _product(method, name, vector, **arguments):
    return method(Attention(**arguments), name, vector.astype(float))


class _Operation(Operation):
    def __call__(self, as_groups=False, **arguments):
        for ends, nodes in (("segment_ids", "query"), ("rows", "key")) * as_groups:
            arguments[ends] = shoal.group(arguments[ends], arguments[nodes].shape[0])
        return super().__call__(**arguments)

    def differentiable(self, arguments):
        return [name for name in self.derivatives if arguments.get(name) is not None]


ATTENTION = _Operation(
    "segment_attention",
    reference,
    ulps=32,
    floor=1,
    derivatives={
        name: Derivative(
            partial(_product, Attention.vjp, name), partial(_product, Attention.jvp, name)
        )
        for name in ("query", "key", "value", "bias", "attention_vector")
    },
)
OPERATIONS = [ATTENTION]
