"""Time a training step of a 3-layer GraphSAGE, with shoal's layer and with PyTorch Geometric's."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric import nn

from benchmarks.harness.inputs import M, segment_ids
from benchmarks.harness.machine import Machine, versions
from shoal.compat import pyg

WIDTH, CLASSES, COMPARED_STEPS, ROUNDS = 128, 16, 5, 9


class Network(torch.nn.Module):
    def __init__(self, layer: Callable[..., torch.nn.Module]) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(layer(WIDTH, WIDTH) for _ in range(3))

    def forward(self, x: Tensor, edges: Any) -> Tensor:
        for layer in self.layers[:-1]:
            x = layer(x, edges).relu()
        scores: Tensor = self.layers[-1](x, edges)
        return scores


def _as_given(edges: Tensor, nodes: int) -> Tensor:
    return edges


def _as_matrix(edges: Tensor, nodes: int) -> Tensor:
    """Build the CSR adjacency matrix directly, since PyG's conversion merges repeated edges."""
    sources, targets = edges[:, (edges[1] * nodes + edges[0]).argsort()]
    starts = torch.searchsorted(targets, torch.arange(nodes + 1, device=edges.device))
    ones = torch.ones_like(sources, dtype=torch.float32)
    return torch.sparse_csr_tensor(starts, sources, ones, (nodes, nodes), check_invariants=False)


def _sage_with_shoal_aggregation(*sizes: int) -> torch.nn.Module:
    layer: torch.nn.Module = nn.SAGEConv(*sizes, aggr=pyg.Aggregation("mean"))
    return layer


class Variant(NamedTuple):
    layer: Callable[..., torch.nn.Module]
    edges: Callable[[Tensor, int], Any] = _as_given
    compiled: bool = False


VARIANTS = {
    "PyG": Variant(nn.SAGEConv),
    "PyG, sparse matrix": Variant(nn.SAGEConv, _as_matrix),
    "PyG, compiled": Variant(nn.SAGEConv, compiled=True),
    "PyG with shoal's Aggregation": Variant(_sage_with_shoal_aggregation),
    "shoal": Variant(pyg.SAGEConv),
    "shoal, compiled, on a Graph": Variant(pyg.SAGEConv, pyg.Graph, compiled=True),
}


class Training:
    """A network and its optimiser. Every variant starts from the same data and weights."""

    def __init__(self, variant: Variant, edges: Tensor, nodes: int) -> None:
        torch.manual_seed(0)
        self._x = torch.randn(nodes, WIDTH, device=edges.device)
        self._labels = self._x[:, :CLASSES].argmax(1)
        self.network = Network(variant.layer).to(edges.device)
        self._call = torch.compile(self.network) if variant.compiled else self.network
        self._edges = variant.edges(edges.clone(), nodes)
        self._optimiser = torch.optim.Adam(self.network.parameters(), lr=0.003)

    def step(self) -> Tensor:
        self._optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(self._call(self._x, self._edges), self._labels)
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def losses(self) -> Tensor:
        return torch.stack([self.step() for _ in range(COMPARED_STEPS)])


def _warm_up(variant: Variant, edges: Tensor, nodes: int) -> tuple[Training, Tensor, float]:
    """Start training, and return it with its first losses and peak GPU GiB, data included."""
    if not edges.is_cuda:
        return (training := Training(variant, edges, nodes)), training.losses(), float("nan")
    before = torch.cuda.memory_allocated()
    losses = (training := Training(variant, edges, nodes)).losses()
    torch.cuda.reset_peak_memory_stats()
    training.step()
    return training, losses, (torch.cuda.max_memory_allocated() - before) / 2**30


def _is_deterministic(edges: Tensor, nodes: int) -> bool:
    """Return whether two runs with shoal's layer end with bitwise equal parameters."""
    runs = [Training(VARIANTS["shoal"], edges, nodes) for _ in range(2)]
    for run in runs:
        run.losses()
    return all(map(torch.equal, *(run.network.parameters() for run in runs)))


def report(machine: Machine, edges: Tensor, nodes: int) -> Iterator[str]:
    """Yield the lines of the report. The variants take turns, since the host's speed drifts."""
    warm = {name: _warm_up(variant, edges, nodes) for name, variant in VARIANTS.items()}
    rounds = [
        {name: machine.time(training.step) for name, (training, *_) in warm.items()}
        for _ in range(ROUNDS)
    ]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in VARIANTS}
    yield f"{nodes:,} nodes and {edges.shape[1]:,} edges:\n"
    yield "| Form | Step, ms | Speedup | Peak, GiB | Losses differ from PyG's by |"
    yield "|---|--:|--:|--:|--:|"
    for name, (_, losses, peak) in warm.items():
        gap = (losses / warm["PyG"][1] - 1).abs().max()
        speedup = seconds["PyG"] / seconds[name]
        yield f"| {name} | {1e3 * seconds[name]:.2f} | {speedup:.2f}x | {peak:.2f} | {gap:.0e} |"
    yield f"\nTwo runs of shoal's form end with the same bits: {_is_deterministic(edges, nodes)}."


def main() -> None:
    # The examples are scripts and not a package, so their file reader is imported by its folder.
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from input_files import FORMATS, add_options, read_edges

    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    add = parser.add_argument
    add(
        "--edges",
        help=f"[2, E] or [E, 2] edges in {FORMATS} (default: 16 edges a node, both ends zipf)",
    )
    add_options(parser, "the columns of the source and the target")
    add("--nodes", type=int, default=M, help="the size of a generated graph (default: %(default)s)")
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    if args.edges:
        ids = read_edges(args.edges, args.columns, args.layout)
        if ids.max() >= ids.size:  # Renumber sparse ids, since each id gets a row of features.
            ids = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
        edges = torch.from_numpy(np.ascontiguousarray(ids.T, np.int64)).to(args.device)
        nodes = int(edges.max()) + 1
    else:
        nodes = args.nodes
        ends = [segment_ids("zipf", 16 * nodes, nodes, args.device) for _ in range(2)]
        edges = torch.stack(ends)
    machine = Machine.of(args.device)
    print(machine.hardware(), *report(machine, edges, nodes), versions(), sep="\n")


if __name__ == "__main__":
    main()
