"""Benchmarks of `segment_attention`, beside the usual composition of gathers and scatters."""

import math
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

import shoal
from benchmarks.harness.check import Expected
from benchmarks.harness.comparison import Call, Comparison, Implementation
from benchmarks.harness.inputs import K, M, join_labels, segment_ids, size_label
from benchmarks.harness.peers import compiled, jitted_with_gradient, with_backward
from benchmarks.harness.sampling import log_uniform
from benchmarks.harness.workload import AHEAD, Target, Workload

_SLOPE = 0.2
_TOLERANCE, _PEER_TOLERANCE = 1e-4, 1e-2  # relative to a result's largest value, or to 1


@dataclass(frozen=True)
class AttentionProblem:
    """Both passes of attention over unsorted edges, whose sorts are part of shoal's time."""

    score: str
    edges: int
    nodes: int
    heads: int = 8
    channels: int = 16
    distribution: str = "zipf"

    @property
    def name(self) -> str:
        size = f"{size_label(self.edges)} edges {self.heads}x{self.channels}"
        return join_labels("attention+grad", self.score, size, self.distribution)

    def generate(self, device: str) -> "AttentionCase":
        torch.manual_seed(0)
        row = self.heads, self.channels
        nodes = self.nodes, *row
        query = nodes[:2] if self.score == "additive" else nodes
        shapes = query, query, row if self.score == "gatv2" else nodes, nodes
        *inputs, grad_output = (torch.randn(shape, device=device) for shape in shapes)
        targets = segment_ids(self.distribution, self.edges, self.nodes, device)
        sources = segment_ids(self.distribution, self.edges, self.nodes, device)
        return AttentionCase(self, inputs, targets, sources, grad_output)


@dataclass(frozen=True)
class AttentionCase:
    problem: AttentionProblem
    inputs: list[Tensor]  # The query, the key, and the value or else GATv2's attention vector.
    targets: Tensor
    sources: Tensor
    grad_output: Tensor

    @property
    def floor_bytes(self) -> int:
        values = sum(x.nbytes for x in (*self.inputs, self.grad_output))
        return 2 * values + self.targets.nbytes + self.sources.nbytes

    def expected(self) -> list[Expected]:
        """Compute in float64, one head at a time."""
        axes = 1, 1, 0 if self.problem.score == "gatv2" else 1, 1
        arrays = zip((*self.inputs, self.grad_output), axes, strict=True)
        heads = []
        for parts in zip(*(x.split(1, axis) for x, axis in arrays), strict=True):
            *inputs, grad_output = (part.double() for part in parts)
            heads.append(with_backward(partial(_composed, self), inputs, grad_output)())
        results = map(torch.cat, zip(*heads, strict=True), (1, *axes))
        # A gradient's terms are of order 1, even if they nearly cancel.
        scaled = ((x, x.abs().max().clamp(min=1)) for x in results)
        return [Expected(x, _TOLERANCE * scale, _PEER_TOLERANCE * scale) for x, scale in scaled]


# Implementations


def _attend(score: Any, query: Any, key: Any, third: Any, targets: Any, sources: Any) -> Any:
    value, vector = (None, third) if score == "gatv2" else (third, None)
    return shoal.segment_attention(
        query, key, value, targets, rows=sources, score=score, attention_vector=vector
    )


def _shoal(_: Any, case: AttentionCase) -> Call:
    attend = partial(_attend, case.problem.score, targets=case.targets, sources=case.sources)
    return with_backward(attend, case.inputs, case.grad_output)


def _shoal_in_jax(jax: Any, case: AttentionCase) -> Call:
    attend, ends = partial(_attend, case.problem.score), [case.targets.int(), case.sources.int()]
    return jitted_with_gradient(jax, attend, case.inputs, ends, case.grad_output)


def _scores(score: str, leaky_relu: Any, queries: Any, keys: Any, vector: Any) -> Any:
    if score == "dot":
        return (queries * keys).sum(-1) / math.sqrt(keys.shape[-1])
    rectified = leaky_relu(queries + keys, _SLOPE)
    return rectified if score == "additive" else (rectified * vector).sum(-1)


def _composed(case: AttentionCase, query: Tensor, key: Tensor, third: Tensor) -> Tensor:
    score, targets = case.problem.score, case.targets
    queries, keys = query.index_select(0, targets), key.index_select(0, case.sources)
    scores = _scores(score, torch.nn.functional.leaky_relu, queries, keys, third)
    zeros, index = query.new_zeros(query.shape[:2]), targets[:, None].expand_as(scores)
    greatest = zeros.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    weights = (scores - greatest.index_select(0, targets)).exp()
    weights = weights / zeros.scatter_add(0, index, weights).index_select(0, targets)
    values = keys if score == "gatv2" else third.index_select(0, case.sources)
    output = values.new_zeros(len(query), *values.shape[1:])
    return output.index_add_(0, targets, weights[..., None] * values)


def _torch(_: Any, case: AttentionCase) -> Call:
    return with_backward(partial(_composed, case), case.inputs, case.grad_output)


def _jax(jax: Any, case: AttentionCase) -> Call:
    score, nodes = case.problem.score, case.problem.nodes

    def attend(query: Any, key: Any, third: Any, targets: Any, sources: Any) -> Any:
        scores = _scores(score, jax.nn.leaky_relu, query[targets], key[sources], third)
        greatest = jax.ops.segment_max(jax.lax.stop_gradient(scores), targets, nodes)
        weights = jax.numpy.exp(scores - greatest[targets])
        weights = weights / jax.ops.segment_sum(weights, targets, nodes)[targets]
        values = (key if score == "gatv2" else third)[sources]
        return jax.ops.segment_sum(weights[..., None] * values, targets, nodes)

    ends = [case.targets.int(), case.sources.int()]
    return jitted_with_gradient(jax, attend, case.inputs, ends, case.grad_output)


SHOAL = Implementation("shoal", "shoal", _shoal, in_jax=_shoal_in_jax)
_TORCH = Implementation("torch", "torch", _torch)
PEERS = (_TORCH, compiled(_TORCH), Implementation("jax", "jax", _jax))


# Workloads


_EDGES_PER_NODE = 16
_SCORES = "additive", "gatv2", "dot"
_HEADS = (1, 7), (8, 8), (4, 32), (2, 121), (1, 256)


def _main(edges: int) -> list[Workload]:
    problems = (AttentionProblem(score, edges, edges // _EDGES_PER_NODE) for score in _SCORES)
    return [Comparison(each, SHOAL, PEERS, AHEAD, reports_memory=True) for each in problems]


def _sweep(edges: int) -> list[Workload]:
    plain = AttentionProblem("dot", edges, edges // _EDGES_PER_NODE)
    problems = [
        *(replace(plain, heads=heads, channels=channels) for heads, channels in _HEADS),
        *(replace(plain, distribution=each) for each in ("uniform", "mostly-empty")),
    ]
    return [Comparison(each, SHOAL, PEERS, AHEAD) for each in problems]


def random_workload(rng: Random, size: int, target: Target) -> Comparison:
    heads, channels = log_uniform(rng, 1, 8), log_uniform(rng, 4, 64)
    edges = max(size // (heads * channels), 64)
    nodes, distribution = edges // log_uniform(rng, 2, 32), rng.choice(["uniform", "zipf"])
    problem = AttentionProblem(rng.choice(_SCORES), edges, nodes, heads, channels, distribution)
    return Comparison(problem, SHOAL, PEERS, target)


SUITES = {
    "main": {"cpu": _main(256 * K), "cuda": _main(4 * M)},
    "sweep": {"cpu": _sweep(128 * K), "cuda": _sweep(2 * M)},
}
