"""Cases that time part of a model: a training step, expert routing and a `jax.jit` loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn

import shoal
from benchmarks.changing.comparison import Case
from benchmarks.harness.comparison import Call
from benchmarks.harness.peers import jitted
from benchmarks.networks import CLASSES, MODELS, WIDTH, as_given
from benchmarks.training import Network
from shoal.compat import pyg

_EXPERTS, _CHOICES, _TOKEN_WIDTH = 256, 8, 4096
_LOOP_ROUNDS, _LOOP_WIDTH, _EDGES_PER_NODE = 20, 64, 16


def training(layer: str, edges_per_node: float, max_rows: int, device: str) -> Case:
    """Time an Adam step of three layers on a new, uniformly random graph. Each row is a node."""
    inputs = _graphs(as_given, edges_per_node, max_rows, device)
    ours, theirs = (_trainer(partial(Network, getattr(each, layer)), device) for each in (pyg, nn))
    return Case(inputs, ours, {"PyG": theirs})


def converted(name: str, edges_per_node: float, max_rows: int, device: str) -> Case:
    """Time the same step for one of `MODELS`, with and without `convert`."""
    model = MODELS[name]
    _, sample, _ = _graphs(as_given, edges_per_node, max_rows, device)(max_rows)
    build = partial(model.build, WIDTH, sample)
    ours, theirs = _trainer(lambda: pyg.convert(build()), device), _trainer(build, device)
    return Case(_graphs(model.prepare, edges_per_node, max_rows, device), ours, {"PyG": theirs})


def _graphs(
    prepare: Callable[[Tensor, int], Any], edges_per_node: float, max_rows: int, device: str
) -> Callable[[int], tuple[Any, ...]]:
    x = torch.randn(max_rows, WIDTH, device=device)
    labels = x[:, :CLASSES].argmax(1)

    def inputs(nodes: int) -> tuple[Any, ...]:
        edges = torch.randint(nodes, (2, round(edges_per_node * nodes)), device=device)
        return x[:nodes], prepare(edges, nodes), labels[:nodes]

    return inputs


def _trainer(build: Callable[[], torch.nn.Module], device: str) -> Callable[..., Call]:
    torch.manual_seed(0)
    network = build().to(device)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.003)

    def step(x: Tensor, edges: Any, labels: Tensor) -> Tensor:
        optimiser.zero_grad()
        scores: Tensor = network(x, edges)
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimiser.step()
        return scores

    return partial(partial, step)


def _inverse(order: Tensor) -> Tensor:
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))


def _by_index_add(rows: Tensor, gates: Tensor, order: Tensor, tokens: Tensor) -> Tensor:
    weighted = rows * gates.view(-1, 1).index_select(0, order)
    return rows.new_zeros(len(gates), rows.shape[1]).index_add_(0, tokens, weighted)


def _by_bmm(rows: Tensor, gates: Tensor, order: Tensor, _: Tensor) -> Tensor:
    by_token = rows.index_select(0, _inverse(order)).view(*gates.shape, -1)
    return torch.bmm(gates.unsqueeze(1), by_token).squeeze(1)


def _by_embedding_bag(rows: Tensor, gates: Tensor, order: Tensor, _: Tensor) -> Tensor:
    bags = _inverse(order).view(gates.shape)
    return torch.nn.functional.embedding_bag(bags, rows, mode="sum", per_sample_weights=gates)


def experts(max_rows: int, device: str) -> Case:
    """Route each token to its top experts, and combine the copies by their gates.

    The experts' own computation is left out. The outputs are the combined tokens, the copies
    sorted by expert, and the offset of each expert's copies. Each row is a token.
    """
    x = torch.randn(max_rows, _TOKEN_WIDTH, dtype=torch.bfloat16, device=device)
    logits = torch.randn(max_rows, _EXPERTS, device=device)
    expert_ids = torch.arange(_EXPERTS + 1, device=device)
    expert_ids_int32 = expert_ids.int()

    def ours(x: Tensor, logits: Tensor) -> tuple[Tensor, ...]:
        best, chosen = shoal.topk(logits, _CHOICES, index_dtype="int32")
        slots, order = shoal.sort(chosen.view(-1))
        starts, tokens = shoal.searchsorted(slots, expert_ids_int32), order // _CHOICES
        rows, gates = x.index_select(0, tokens), best.softmax(1).view(-1).index_select(0, order)
        return shoal.unsorted_segment_sum(rows, tokens, len(x), weights=gates), rows, starts

    def theirs(combine: Callable[..., Tensor], x: Tensor, logits: Tensor) -> tuple[Tensor, ...]:
        best, chosen = logits.topk(_CHOICES)
        slots, order = chosen.view(-1).sort(stable=True)
        starts, tokens = torch.searchsorted(slots, expert_ids), order // _CHOICES
        rows, gates = x.index_select(0, tokens), best.softmax(1).to(x.dtype)
        return combine(rows, gates, order, tokens), rows, starts

    ways = {"index_add_": _by_index_add, "bmm": _by_bmm, "embedding_bag": _by_embedding_bag}
    peers = {f"torch.{name}": partial(partial, theirs, way) for name, way in ways.items()}
    return Case(lambda tokens: (x[:tokens], logits[:tokens]), partial(partial, ours), peers)


def jitted_loop(edges: int, _: int, device: str) -> Case:
    """Time a loop of gather, sum and tanh. The shape is fixed, since JAX compiles for each one."""
    import jax

    nodes = edges // _EDGES_PER_NODE
    x = torch.randn(nodes, _LOOP_WIDTH, device=device)
    ends = [torch.randint(nodes, (edges,), dtype=torch.int32, device=device) for _ in range(2)]

    def looped(propagate: Callable[..., Any]) -> Callable[[], Call]:
        def loop(x: Any, sources: Any, targets: Any) -> Any:
            def body(_: Any, x: Any) -> Any:
                return jax.numpy.tanh(propagate(x, sources, targets))

            return jax.lax.fori_loop(0, _LOOP_ROUNDS, body, x)

        call = jitted(jax, loop, x, *ends)
        return lambda: call

    ours = looped(lambda x, rows, ids: shoal.unsorted_segment_sum(x, ids, nodes, rows=rows))
    theirs = looped(lambda x, rows, ids: jax.ops.segment_sum(x[rows], ids, nodes))
    return Case(lambda _: (), ours, {"jax.ops.segment_sum": theirs})
